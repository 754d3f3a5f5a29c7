//! An Auto Scaling group that scales out and in, through a warm pool and a refresh too, and loses Spot instances.

mod life;
mod mishaps;
pub mod truth;

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use fastrand::Rng;
use futures::{
    StreamExt,
    channel::mpsc::{UnboundedSender, unbounded},
    future::join_all,
};

use self::truth::{Plight, Truth};
use super::{Delivery, History, on_paused_clock};
use crate::{
    model::*,
    sim::{
        fixtures::*,
        scaling::HOOKS,
        world::{World, pause},
    },
};

const HOSTS: usize = 2;
const SWEEP_EVERY: u64 = 60;

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Faults {
    /// Events go astray, invocations are killed, and minions miss probes or answer them late.
    LostEvents,
    /// Files on the masters are damaged, tags hold junk, strangers' keys are denied, and Auto Scaling hangs.
    BadThings,
    /// Calls to the masters fail, and a master goes down.
    Outages,
}

pub fn run(seed: u64, faults: Faults) -> History {
    on_paused_clock(async {
        let mut rng = Rng::with_seed(seed);
        let admission = ("Admission", rng.choice(["console", "tag"]).unwrap());
        let settings = [HOOKS, admission, ("SaltExtension", "true"), ("SpotDrain", "true"), ("KeyWait", "60s")];
        let world = World::of(rng.usize(1..=2), vec![home()], &settings);
        world.cloud.groups.set_lag(rng.choice([0, 0, 3]).unwrap());
        if faults == Faults::Outages {
            world.masters.iter().for_each(|master| master.set(|it| (it.bad_luck, it.rng) = (0.2, rng.fork())));
            let outage = rng.u64(..300);
            world.after(outage, |world| world.master.set(|master| master.down = true));
            world.after(outage + rng.u64(10..120), |world| world.master.set(|master| master.down = false));
        }
        let ((post, deliveries), truth) = (unbounded(), Truth::new(world.clock));
        let storm = Storm { world: &world, truth: &truth, faults, rng: rng.into(), keys: RefCell::default(), post };
        let invoke = async |Delivery { second, request, life }| {
            pause(second).await;
            world.run_for(life.unwrap_or(Duration::from_secs(600)), request).await
        };
        let runs = deliveries.map(&invoke).buffer_unordered(usize::MAX).collect();
        let (runs, ()) = tokio::join!(runs, storm.rage());
        let (stays, state_runs, probes) = (world.cloud.groups.stays(), world.minions.runs(), world.minions.probes());
        History { runs, stays, state_runs, probes, spells: truth.spells(), ..History::default() }
    })
}

struct Storm<'a> {
    world: &'a World,
    truth: &'a Truth,
    faults: Faults,
    rng: RefCell<Rng>,
    /// The holder of the key that each running minion has now.
    keys: RefCell<BTreeMap<String, String>>,
    post: UnboundedSender<Delivery>,
}

impl Storm<'_> {
    async fn rage(self) {
        if self.faults != Faults::LostEvents && self.one_in(2) {
            self.add_a_bad_neighbour();
        }
        let sweeps = async {
            loop {
                pause(SWEEP_EVERY).await;
                self.deliver(0, Request::Sweep);
            }
        };
        tokio::select! {
            biased;
            _ = join_all((0..HOSTS).map(|number| self.live(nth_id(number)))) => {}
            () = sweeps => {}
            () = self.slow_down_auto_scaling(), if self.faults != Faults::LostEvents => {}
        }
    }

    /// It waits throughout, and its job record can never be written.
    fn add_a_bad_neighbour(&self) {
        self.world.member(instance(ID).aged("2h").joined_as(ID));
        self.block_record(ID);
        self.world.begin(ID, self.pick(&[Transition::Launch, Transition::Terminate]), false);
    }

    async fn slow_down_auto_scaling(&self) {
        loop {
            pause(self.below(150)).await;
            self.truth.begin("", Plight::SlowScaling);
            let seconds = 30 + self.below(60);
            match self.one_in(3) {
                true => self.world.cloud.groups.set_delay(4),
                false => self.world.cloud.groups.hang_until(self.world.clock.now() + Duration::from_secs(seconds)),
            }
            pause(seconds).await;
            self.world.cloud.groups.set_delay(0);
            self.truth.end("", Plight::SlowScaling);
            pause(100).await;
        }
    }

    /// Sends an event on time, late, twice or never.
    fn announce(&self, event: Event) {
        for _ in 0..self.pick(&[0, 1, 1, 2]) {
            let delay = if self.one_in(3) { self.below(120) } else { 0 };
            self.deliver(delay, Request::Event(event.clone()));
        }
    }

    /// One invocation in four is killed.
    fn deliver(&self, second: u64, request: Request) {
        let life = self.one_in(4).then(|| Duration::from_millis(self.below(20_000)));
        self.post.unbounded_send(Delivery { second, request, life }).unwrap();
    }

    fn below(&self, limit: u64) -> u64 {
        self.rng.borrow_mut().u64(..limit)
    }

    fn one_in(&self, count: u64) -> bool {
        self.below(count) == 0
    }

    fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }
}
