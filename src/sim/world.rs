//! One master, EC2 and the real gate between them.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    cloud::SimCloud,
    fixtures::*,
    journal::{CALLER, Entry, Journal, Op, SaltCall},
    master::SimMaster,
};
use crate::{
    clock::{self, Clock},
    model::*,
    pass::Gate,
};

/// How often a minion asks to join.
const RESUBMIT: Duration = Duration::from_secs(10);
/// How long the function may run.
const TIME_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct World {
    pub master: SimMaster,
    pub cloud: SimCloud,
    pub clock: Clock,
    gate: Arc<Gate<SimMaster, SimCloud>>,
    journal: Journal,
}

/// One finished invocation.
#[derive(Debug)]
pub struct Run {
    pub event: Event,
    pub report: Report,
    pub calls: Vec<Entry>,
    pub took: Duration,
}

pub async fn pause(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

impl World {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let clock = Clock::starting_at(NOW);
        let journal = Journal::new(clock);
        let (master, cloud) = (SimMaster::new(journal.clone()), SimCloud::new(journal.clone()));
        let gate =
            Gate { masters: vec![master.clone()], cloud: cloud.clone(), rules: rules(settings), on_change: |_| () };
        Self { master, cloud, clock, gate: Arc::new(gate), journal }
    }

    /// Has something happen in `seconds`.
    pub fn after(&self, seconds: u64, happen: impl FnOnce(&Self) + Send + 'static) {
        let world = self.clone();
        tokio::spawn(async move {
            pause(seconds).await;
            happen(&world);
        });
    }

    /// Starts an instance now, and has EC2 list it at once.
    pub fn launch(&self, instance: Instance) {
        self.cloud.list(Instance { started: self.clock.now(), ..instance });
    }

    /// Starts the real minion of an instance, named after it.
    pub fn minion(&self, id: &str) {
        self.minion_as(id, key_of(id));
    }

    /// Starts a minion or a stranger. It asks for ever, even after its instance is said to be dead.
    pub fn minion_as(&self, name: &str, key: Fingerprint) {
        let (master, name) = (self.master.clone(), name.to_owned());
        let submit = move || master.edit(|store| store.submit(&name, key));
        submit();
        tokio::spawn(async move {
            loop {
                sleep(RESUBMIT).await;
                submit();
            }
        });
    }

    /// An instance whose minion was accepted before the test began.
    pub fn member(&self, instance: Instance) {
        self.minion(instance.id.as_str());
        self.master.edit(|store| store.accept(instance.id.as_str()));
        self.cloud.list(instance);
    }

    /// The event that EC2 would send now.
    pub fn event(&self, id: &str, state: State) -> Event {
        let Scope { account, region } = home();
        let (instance, time) = (id.parse().unwrap(), Some(self.clock.now()));
        Event { id: None, instance, state, account: Some(account), region: Some(region), time }
    }

    pub async fn send(&self, id: &str, state: State) -> Run {
        self.deliver(self.event(id, state)).await
    }

    /// Runs one invocation, and fails if Lambda would have had to stop it.
    pub async fn deliver(&self, event: Event) -> Run {
        let (caller, began) = (self.journal.new_caller(), Instant::now());
        let requests = [Request::Event(event.clone())];
        let work = clock::with_deadline(TIME_LIMIT, self.gate.run(&requests, self.clock));
        let report = tokio::time::timeout(TIME_LIMIT, CALLER.scope(caller, work)).await;
        let report = report.expect("the invocation should end before its time limit");
        Run { event, report, calls: self.journal.take(caller), took: began.elapsed() }
    }
}

impl Run {
    /// The report's verdict on a key or a keyless instance, such as "hold no_key".
    #[track_caller]
    pub fn on(&self, name: &str) -> String {
        in_words(decision_on(name, &self.report.decisions))
    }

    pub fn faults(&self) -> Vec<Fault> {
        self.report.errors.iter().map(|failure| failure.fault).collect()
    }

    pub fn salt_calls(&self) -> impl Iterator<Item = &SaltCall> {
        self.calls.iter().filter_map(Entry::salt)
    }

    pub fn writes(&self) -> Vec<Op> {
        self.salt_calls().filter(|call| call.is_write()).map(|call| call.op).collect()
    }

    #[track_caller]
    pub fn assert_took(&self, seconds: std::ops::Range<u64>) {
        assert!(seconds.contains(&self.took.as_secs()), "took {:?}, expected {seconds:?} s", self.took);
    }
}
