//! One instance, from its launch to its end.

use jiff::SignedDuration;

use super::{Storm, mishaps::Mishap, truth::Plight};
use crate::{
    model::{Transition::*, *},
    sim::{fixtures::*, master::SimMaster, world::pause},
};

/// The hooks' time-out, in seconds. The slowest states take a quarter of it.
const TIME_OUT: u64 = 600;
/// From a Spot warning to the interruption, in seconds.
const NOTICE: u64 = 120;

#[derive(Clone, Copy)]
enum Step {
    Wait(Transition),
    WaitForThePool(Transition),
    /// An instance refresh drains it, and launches it again from a fresh disk.
    Refresh,
    /// EC2 stops it after a warning, and soon starts it again.
    SpotStop,
    /// EC2 terminates it after a warning, whether or not its terminate hook is done.
    SpotEnd,
}

use Step::*;

impl Storm<'_> {
    pub(super) async fn live(&self, id: String) {
        let (world, id, is_spot) = (self.world, id.as_str(), !self.one_in(4));
        pause(self.below(60)).await;
        world.launch(Instance { is_spot, ..instance(id) });
        self.announce(world.event(id, State::Running));
        let through_the_pool = [WaitForThePool(Launch), Wait(Launch), WaitForThePool(Terminate), Wait(Launch)];
        let mut way = match self.below(4) {
            0 => through_the_pool.to_vec(),
            1 => vec![Wait(Launch), Refresh],
            2 if is_spot => vec![Wait(Launch), SpotStop],
            _ => vec![Wait(Launch)],
        };
        way.push(if is_spot && !self.one_in(4) { SpotEnd } else { Wait(Terminate) });
        let steps = async {
            let mut earlier = Vec::new();
            for step in way {
                earlier.push(self.take(step, id).await);
                if !matches!(step, SpotEnd) {
                    pause(5 + self.below(20)).await;
                    self.mislead(id, is_spot, &earlier);
                    pause(15 + self.below(60)).await;
                }
            }
        };
        tokio::join!(self.boot(id, id.into()), steps);
        self.die(id).await;
    }

    /// Returns its first event.
    async fn take(&self, step: Step, id: &str) -> Event {
        let world = self.world;
        match step {
            Wait(transition) => self.wait(id, world.begin(id, transition, false)).await,
            WaitForThePool(transition) => {
                // Only its event says which way it is going, and that may be lost.
                self.truth.begin(id, Plight::Troubled);
                self.wait(id, world.begin(id, transition, true)).await
            }
            Refresh => {
                let event = self.wait(id, world.begin_replacing_root(id)).await;
                self.shut_down(id);
                pause(20 + self.below(20)).await;
                world.cloud.replace_root(id);
                let launch = self.wait(id, world.begin(id, Launch, false));
                tokio::join!(self.boot(id, format!("{id} rebuilt")), launch);
                event
            }
            SpotStop => {
                if self.draw_mishap(id) == Some(Mishap::StatesMissed) {
                    self.truth.begin(id, Plight::Troubled);
                }
                let warning = self.warn(id);
                pause(NOTICE).await;
                self.take_away(id, State::Stopped);
                pause(10 + self.below(20)).await;
                world.cloud.change(id, State::Running);
                [Plight::Down, Plight::Troubled].into_iter().for_each(|plight| self.truth.end(id, plight));
                self.keys.borrow_mut().insert(id.into(), id.into());
                self.reconnect(id);
                self.deliver(self.below(20), Request::Event(warning.clone()));
                warning
            }
            SpotEnd => {
                let (mishap, warning) = (self.draw_mishap(id), self.warn(id));
                let hook = async {
                    pause(self.below(NOTICE + 30)).await;
                    self.announce(world.begin(id, Terminate, false));
                    world.time_out(id, TIME_OUT).await;
                };
                let interruption = async {
                    pause(NOTICE).await;
                    self.take_away(id, State::Terminated);
                };
                self.suffer(id, mishap, async { tokio::join!(hook, interruption).0 }).await;
                warning
            }
        }
    }

    async fn wait(&self, id: &str, event: Event) -> Event {
        self.announce(event.clone());
        self.suffer(id, self.draw_mishap(id), self.world.time_out(id, TIME_OUT)).await;
        event
    }

    fn warn(&self, id: &str) -> Event {
        self.truth.begin(id, Plight::Interrupted);
        let warning = self.world.spot_warning(id);
        (0..3).for_each(|_| self.announce(warning.clone()));
        warning
    }

    /// Between two waits, someone replays an old event, and makes up a termination and a Spot warning.
    fn mislead(&self, id: &str, is_spot: bool, earlier: &[Event]) {
        let (world, now) = (self.world, self.world.clock.now());
        self.announce(self.pick(earlier));
        if world.cloud.groups.state(id) == "InService" {
            self.deliver(0, Request::Event(world.hook_event(id, Terminate, self.one_in(2), 0)));
        }
        let warning = match is_spot {
            false => SpotWarning { time: now, hibernates: false },
            true if self.one_in(3) => SpotWarning { time: now, hibernates: true },
            true => SpotWarning { time: now - SignedDuration::from_secs(181), hibernates: false },
        };
        self.deliver(0, Request::Event(Event { notice: Some(Notice::Spot(warning)), ..world.spot_warning(id) }));
    }

    /// Starts a minion with the key of `holder`, which hears the masters a while after all have accepted that.
    async fn boot(&self, id: &str, holder: String) {
        let (world, key) = (self.world, key_of(&holder));
        self.truth.begin(id, Plight::Keyless);
        world.minions.set(id, |minion| minion.is_offline = true);
        pause(self.below(30)).await;
        world.prove(id, key);
        world.cloud.tag(id, FINGERPRINT_TAG, Some(&key.to_string()));
        world.minion_as(id, key);
        // A new key takes two steps, since the old one must go before its minion can ask again.
        (holder == id).then(|| self.truth.begin(id, Plight::KeyIsDue));
        let has_it = |master: &SimMaster| master.store().held.get(id) == Some(&(KeyState::Accepted, key));
        if until(|| world.masters.iter().all(has_it)).await {
            [Plight::KeyIsDue, Plight::Keyless].into_iter().for_each(|plight| self.truth.end(id, plight));
            pause(self.below(40)).await;
            self.keys.borrow_mut().insert(id.into(), holder);
            self.reconnect(id);
        }
    }

    pub(super) fn has_joined(&self, id: &str) -> bool {
        self.keys.borrow().contains_key(id)
    }

    pub(super) fn reconnect(&self, id: &str) {
        self.world.minions.set(id, |minion| minion.is_offline = !self.has_joined(id));
    }

    /// Its minion neither answers nor asks again.
    fn shut_down(&self, id: &str) {
        self.world.silence(&self.keys.borrow_mut().remove(id).unwrap_or(id.into()));
        self.world.minions.switch_off(id, self.world.clock.now());
    }

    fn take_away(&self, id: &str, state: State) {
        self.truth.end(id, Plight::Interrupted);
        self.truth.begin(id, Plight::Down);
        self.shut_down(id);
        self.world.cloud.change(id, state);
        self.announce(self.world.event(id, state));
    }

    async fn die(&self, id: &str) {
        self.take_away(id, State::Terminated);
        self.truth.begin(id, Plight::KeyIsDue);
        if until(|| self.world.masters.iter().all(|master| !master.store().accepted().contains(&id))).await {
            self.truth.end(id, Plight::KeyIsDue);
        }
    }
}

/// Whether it came true within a hook's time-out.
async fn until(is_true: impl Fn() -> bool) -> bool {
    for _ in (0..TIME_OUT).take_while(|_| !is_true()) {
        pause(1).await;
    }
    is_true()
}
