//! Storms under `preseed`, in which invocations race for locks and die between any two steps.

use std::time::Duration;

use fastrand::Rng;

use super::{Delivery, Fate, History, Host, events::SendsEvents, on_paused_clock, rage, script::time, sweeps};
use crate::{
    model::*,
    sim::{
        fixtures::*,
        journal::Op,
        master::Mishap,
        world::{World, pause},
    },
};

const HOSTS: usize = 6;
/// Long enough for any lock to go stale.
const STALE: u64 = 120;
/// Long enough for a lock that was taken over to go stale again.
const LENGTH: u64 = 330;

struct Script<'a> {
    world: &'a World,
    rng: Rng,
    deliveries: Vec<Delivery>,
}

pub fn run(seed: u64) -> History {
    on_paused_clock(async {
        let world = World::new(&[("Admission", "preseed"), ("MinionIdTemplates", "{instance_id}"), ("KeyWait", "20s")]);
        let mut script = Script { world: &world, rng: Rng::with_seed(seed), deliveries: Vec::new() };
        script.services();
        let hosts = Vec::from_iter((0..HOSTS).map(|n| script.host(nth_id(n))));
        script.overlapping_sweeps();
        world.cloud.parameters.throttle_reads(if seed.is_multiple_of(3) { 0.8 } else { 0.0 }, seed);
        let (mut runs, ()) = tokio::join!(rage(&world, script.deliveries), pause(LENGTH));
        let after_events = world.master.store();

        world.master.clear_script();
        world.cloud.parameters.throttle_reads(0.0, seed);
        world.silence("squatter");
        hosts.iter().for_each(|host| world.master.race_after_deletes(&host.name, []));
        pause(STALE).await;
        runs.extend(sweeps(&world, 2).await);
        let (after_sweeps, parameters) = (world.master.store(), world.cloud.parameters.keys());
        let afterwards = sweeps(&world, 1).await;
        History { hosts, runs, afterwards, after_events, after_sweeps, parameters, ..History::default() }
    })
}

/// Once it has fetched its key, a minion asks with it for as long as its instance lives.
fn start_minion(world: &World, id: &str, fate: Fate) {
    let (world, id) = (world.clone(), id.to_owned());
    tokio::spawn(async move {
        let mut fetched = None;
        while !matches!(fate, Fate::Dies(end) if end <= world.clock.now()) {
            fetched = fetched.or_else(|| *world.cloud.parameters.keys().get(&id)?);
            if let Some(key) = fetched {
                world.master.edit(|store| store.submit(&id, key));
            }
            pause(10).await;
        }
    });
}

impl Script<'_> {
    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn services(&mut self) {
        let rng = self.rng.fork();
        self.world.master.set(|master| (master.latency, master.bad_luck, master.rng) = ((20, 600), 0.3, rng));
        // So that each storm has keys whose private halves are lost.
        (0..2).for_each(|_| self.world.master.on_next(Op::Generate, Mishap::ReplyLost));
        self.world.cloud.set_tag_lag(self.rng.choice([0, 2, 8]).unwrap());
        let from = self.rng.u64(..200);
        self.world.after(from, |world| world.cloud.set_refusing_tags(true));
        self.world.after(from + self.rng.u64(5..60), |world| world.cloud.set_refusing_tags(false));
    }

    fn overlapping_sweeps(&mut self) {
        for _ in 0..self.rng.usize(3..7) {
            let second = self.rng.u64(..LENGTH);
            for _ in 0..self.rng.usize(1..3) {
                self.deliver(second, Request::Sweep);
            }
        }
    }

    fn host(&mut self, id: String) -> Host {
        let launched = self.rng.u64(..40);
        let running = launched + self.rng.u64(1..8);
        let listed = Instance { started: time(launched), ..instance(&id).in_state(State::Pending) };
        self.world.after(launched, |world| world.cloud.list(listed));
        self.announce(launched, &id, State::Pending);
        self.change(running, &id, State::Running);
        let mut fate = Fate::Survives;
        if self.one_in(5) {
            let end = running + self.rng.u64(1..150);
            self.change(end, &id, State::Terminated);
            fate = Fate::Dies(time(end));
        }
        start_minion(self.world, &id, fate);
        if self.one_in(3) {
            let (name, squatter) = (id.clone(), key_of("squatter"));
            self.world.after(launched + self.rng.u64(..3), move |world| world.minion_as(&name, squatter));
            self.world.master.race_after_deletes(&id, vec![vec![squatter]; self.rng.usize(..3)]);
        }
        if self.one_in(4) {
            let name = id.clone();
            self.world.after(self.rng.u64(launched..200), move |world| world.master.edit(|store| store.reject(&name)));
        }
        Host { name: id.clone(), id, scope: home(), fate }
    }
}

impl SendsEvents for Script<'_> {
    const LATEST: u64 = 20;

    fn stage(&mut self) -> (&World, &mut Rng) {
        (self.world, &mut self.rng)
    }

    fn deliver(&mut self, second: u64, request: Request) {
        // Most die, and within about the time that it takes to make a key.
        let life = (!self.one_in(4)).then(|| Duration::from_millis(self.rng.u64(400..1800)));
        self.deliveries.push(Delivery { second, request, life });
    }
}
