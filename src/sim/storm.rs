//! A few bad minutes in a fleet's life, drawn from a seed.

use std::{collections::BTreeSet, sync::Arc};

use fastrand::Rng;
use futures::future::join_all;

use super::{
    fixtures::*,
    store::Store,
    world::{Run, World, pause},
};
use crate::model::*;

/// `invariants` knows what these mean by itself, and must change along with them.
const SETTINGS: &[(&str, &str)] = &[
    ("MinionIdTemplates", "{instance_id}, {instance_id}.*"),
    ("RequiredTags", "Salt=yes"),
    ("ProtectedMinions", "*.vault"),
    ("AdmissionWindow", "30m"),
    ("KeyWait", "20s"),
];
const INSTANCES: usize = 6;
/// The second by which everything that was scripted has happened.
const END: u64 = 150;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weather {
    /// Honest minions and sound services. Only the events are lost, late and repeated.
    Unsettled,
    /// Also impostors, misfits, false events, outages and every mishap on the master.
    Hostile,
}

pub struct History {
    pub runs: Vec<Run>,
    /// Invocations made after the fleet had settled.
    pub afterwards: Vec<Run>,
    /// The instances that were not terminated.
    pub survivors: BTreeSet<String>,
    pub store: Arc<Store>,
}

struct Storm {
    world: World,
    rng: Rng,
    hostile: bool,
    /// Each with the second at which it is delivered.
    events: Vec<(u64, Event)>,
    survivors: BTreeSet<String>,
}

pub fn run(seed: u64, weather: Weather) -> History {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let (world, rng, hostile) = (World::new(SETTINGS), Rng::with_seed(seed), weather == Weather::Hostile);
        let mut storm = Storm { world, rng, hostile, events: Vec::new(), survivors: BTreeSet::new() };
        storm.script();
        storm.play().await
    })
}

impl Storm {
    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn misfortune(&mut self, one_in: u32) -> bool {
        self.hostile && self.one_in(one_in)
    }

    fn script(&mut self) {
        let (rng, bad_luck) = (self.rng.fork(), if self.hostile { 0.4 } else { 0.0 });
        self.world.master.set(|master| (master.latency, master.bad_luck, master.rng) = ((20, 600), bad_luck, rng));
        for id in (0..INSTANCES).map(nth_id) {
            let listed = if self.one_in(3) { self.veteran(&id) } else { self.newcomer(&id) };
            self.fate(&id, listed);
            if self.hostile {
                self.strangers(&id);
            }
        }
        if self.hostile {
            self.world.minion_as("*", key_of("stranger"));
            self.world.minion_as("packer-1", key_of("stranger"));
            self.world.minion_as(&nth_id(999), key_of("stranger"));
            let (from, length) = (self.rng.u64(..80), self.rng.u64(5..40));
            self.world.after(from, |world| world.cloud.set_down(home(), true));
            self.world.after(from + length, |world| world.cloud.set_down(home(), false));
        }
    }

    fn draw_instance(&mut self, id: &str) -> Instance {
        let instance = instance(id).tagged("Salt", if self.misfortune(6) { "no" } else { "yes" });
        if self.one_in(4) { instance.proving(key_of(id)) } else { instance }
    }

    /// An instance from long ago. Returns the second from which EC2 lists it.
    fn veteran(&mut self, id: &str) -> u64 {
        let instance = self.draw_instance(id).aged("2h");
        if self.misfortune(4) {
            self.world.cloud.list(instance);
            self.world.minion(id);
        } else {
            self.world.member(instance);
        }
        0
    }

    /// A launch. Returns the second from which EC2 lists it.
    fn newcomer(&mut self, id: &str) -> u64 {
        let launched = self.rng.u64(..30);
        let (listed, asks) = (launched + self.rng.u64(..15), launched + self.rng.u64(..25));
        let instance = self.draw_instance(id).aged(&format!("-{launched}s"));
        self.world.after(listed, |world| world.cloud.list(instance));
        let name = id.to_owned();
        self.world.after(asks, move |world| world.minion(&name));
        self.announce(launched, id, State::Running);
        listed
    }

    fn fate(&mut self, id: &str, listed: u64) {
        let at = listed + self.rng.u64(1..50);
        if self.one_in(3) {
            self.change(at, id, State::ShuttingDown);
            self.change(at + 5, id, State::Terminated);
            if self.misfortune(3) {
                let id = id.to_owned();
                self.world.after(at + 6, move |world| world.cloud.forget(&id));
            }
            return;
        }
        self.survivors.insert(id.into());
        if self.misfortune(5) {
            self.change(at, id, State::Stopped);
        }
        if self.misfortune(2) {
            self.announce(at, id, State::Terminated);
        }
    }

    fn strangers(&mut self, id: &str) {
        for suffix in ["", ".twin", ".vault", "-unmanaged", ".*", ".a,packer-1"] {
            if self.one_in(7) {
                let name = format!("{id}{suffix}");
                self.world.after(self.rng.u64(..50), move |world| world.minion_as(&name, key_of("stranger")));
            }
        }
        if self.one_in(8) {
            let id = id.to_owned();
            self.world.after(self.rng.u64(..50), move |world| world.master.edit(|store| store.reject(&id)));
        }
    }

    fn change(&mut self, at: u64, id: &str, state: State) {
        self.announce(at, id, state);
        let id = id.to_owned();
        self.world.after(at, move |world| world.cloud.change(&id, state));
    }

    /// Sends an event on time, late, twice or never.
    fn announce(&mut self, at: u64, id: &str, state: State) {
        let event =
            Event { time: Some(NOW + jiff::SignedDuration::from_secs(at as i64)), ..self.world.event(id, state) };
        for _ in 0..self.rng.choice([0, 1, 1, 2]).unwrap() {
            let delay = if self.one_in(3) { self.rng.u64(..45) } else { 0 };
            self.events.push((at + delay, event.clone()));
        }
    }

    async fn play(self) -> History {
        let Self { world, events, survivors, .. } = self;
        let deliveries = events.into_iter().map(async |(at, event)| {
            pause(at).await;
            world.deliver(event).await
        });
        let (mut runs, ()) = tokio::join!(join_all(deliveries), pause(END));

        // Any later event covers for those that were lost, so two about a stranger must do.
        world.master.set(|master| master.bad_luck = 0.0);
        let bystander = || world.send(OTHER, State::Terminated);
        runs.extend(join_all([bystander(), bystander()]).await);
        let store = world.master.store();

        // Only its own event revokes an instance that EC2 has forgotten.
        let ids = Vec::from_iter((0..INSTANCES).map(nth_id));
        let state_of = |id: &String| if survivors.contains(id) { State::Running } else { State::Terminated };
        let replay = || join_all(ids.iter().map(|id| world.send(id, state_of(id))));
        pause(15).await;
        runs.extend(replay().await);
        pause(15).await;
        History { runs, afterwards: replay().await, survivors, store }
    }
}
