//! EC2 as its API shows it. It lists an instance only once told to, which may be long after the
//! launch, and forgets a terminated one within the hour.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{
    fixtures::home,
    journal::{Call, Ec2Call, Journal},
};
use crate::{model::*, ports::Cloud};

const LATENCY: Duration = Duration::from_millis(80);
const REMEMBERED: Duration = Duration::from_secs(55 * 60);

#[derive(Default)]
struct Inner {
    /// Each with the time of its last change.
    instances: BTreeMap<InstanceId, (Instance, Instant)>,
    watched: Vec<Scope>,
    down: BTreeSet<Scope>,
}

#[derive(Clone)]
pub struct SimCloud {
    inner: Arc<Mutex<Inner>>,
    journal: Journal,
}

impl SimCloud {
    pub fn new(journal: Journal) -> Self {
        Self { inner: Arc::new(Mutex::new(Inner { watched: vec![home()], ..Inner::default() })), journal }
    }

    pub fn list(&self, instance: Instance) {
        self.inner.lock().unwrap().instances.insert(instance.id.clone(), (instance, Instant::now()));
    }

    pub fn change(&self, id: &str, state: State) {
        let mut instance = self.inner.lock().unwrap().instances[id].0.clone();
        match state {
            State::Running => instance.started = self.journal.clock.now(),
            State::Terminated => (instance.private_ip, instance.private_dns) = (None, None),
            _ => {}
        }
        self.list(instance.in_state(state));
    }

    pub fn forget(&self, id: &str) {
        self.inner.lock().unwrap().instances.remove(id);
    }

    pub fn set_down(&self, scope: Scope, down: bool) {
        let scopes = &mut self.inner.lock().unwrap().down;
        if down {
            scopes.insert(scope);
        } else {
            scopes.remove(&scope);
        }
    }
}

impl Inner {
    fn answer(&self, scope: &Scope, query: &Query) -> Option<Vec<Instance>> {
        let is_wanted = |instance: &&Instance| match query {
            Query::Ids(ids) => ids.contains(&instance.id),
            Query::Dead => matches!(instance.state, State::ShuttingDown | State::Terminated),
            Query::StartedBetween(from, to) => (*from..=*to).contains(&instance.started),
        };
        let listed = (self.instances.values())
            .filter(|(instance, changed)| instance.state != State::Terminated || changed.elapsed() < REMEMBERED)
            .map(|(instance, _)| instance)
            .filter(|instance| instance.scope == *scope);
        (!self.down.contains(scope)).then(|| listed.filter(is_wanted).cloned().collect())
    }
}

impl Cloud for SimCloud {
    async fn home(&self) -> Fallible<Scope> {
        Ok(home())
    }

    async fn watched(&self) -> Fallible<Vec<Scope>> {
        Ok(self.inner.lock().unwrap().watched.clone())
    }

    async fn instances(&self, scope: &Scope, query: &Query) -> Fallible<Vec<Instance>> {
        sleep(LATENCY / 2).await;
        let answer = self.inner.lock().unwrap().answer(scope, query);
        self.journal.record(Call::Ec2(Ec2Call { scope: scope.clone(), query: query.clone(), answer: answer.clone() }));
        sleep(LATENCY / 2).await;
        answer.ok_or_else(|| Fault::AwsFailed.because("EC2 did not answer"))
    }
}
