//! EC2 as its API shows it. It lists an instance only once told to, which may be long after the
//! launch, may be slow to show a new tag, and forgets a terminated instance within the hour.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use secrecy::SecretString;
use tokio::time::{Instant, sleep};

use super::{
    fixtures::{credentials, home, key_of, receipt_key},
    journal::{Call, Ec2Call, Journal, TagCall},
    preseed_store::Parameters,
    scaling::Groups,
};
use crate::{
    model::*,
    ports::{Cloud, SecretStore},
};

const LATENCY: Duration = Duration::from_millis(80);
/// After this, the SDK has used up its tries.
const TIME_OUT: Duration = Duration::from_secs(105);
const REMEMBERED: Duration = Duration::from_secs(55 * 60);

#[derive(Default)]
struct Inner {
    /// Each with the time of its last change.
    instances: BTreeMap<InstanceId, (Instance, Instant)>,
    watched: Vec<Scope>,
    down: BTreeSet<Scope>,
    hangs_until: BTreeMap<Scope, Instant>,
    tag_lag: Duration,
    tag_stalls: BTreeMap<InstanceId, Duration>,
    refuses_tags: bool,
    refuses_consoles: bool,
    groups: String,
    consoles: BTreeMap<InstanceId, String>,
}

#[derive(Clone)]
pub struct SimCloud {
    inner: Arc<Mutex<Inner>>,
    pub(super) journal: Journal,
    pub parameters: Parameters,
    pub groups: Groups,
}

impl SimCloud {
    pub fn new(watched: Vec<Scope>, journal: Journal) -> Self {
        let inner = Arc::new(Mutex::new(Inner { watched, ..Inner::default() }));
        Self { inner, journal, parameters: Parameters::default(), groups: Groups::default() }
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

    pub fn replace_root(&self, id: &str) {
        self.inner.lock().unwrap().instances.get_mut(id).unwrap().0.root_attached = Some(self.journal.clock.now());
    }

    pub fn tag_of(&self, id: &str, key: &str) -> Option<String> {
        self.inner.lock().unwrap().instances[id].0.tags.get(key).cloned()
    }

    pub fn scope_of(&self, id: &str) -> Option<Scope> {
        Some(self.inner.lock().unwrap().instances.get(id)?.0.scope.clone())
    }

    pub fn forget(&self, id: &str) {
        self.inner.lock().unwrap().instances.remove(id);
    }

    /// Sets or removes a tag behind saltgate's back.
    pub fn tag(&self, id: &str, key: &str, value: Option<&str>) {
        let mut inner = self.inner.lock().unwrap();
        let Some((instance, _)) = inner.instances.get_mut(id) else { return };
        match value {
            Some(value) => instance.tags.insert(key.into(), value.into()),
            None => instance.tags.remove(key),
        };
    }

    pub fn store_groups(&self, text: &str) {
        self.inner.lock().unwrap().groups = text.into();
    }

    /// Adds a line to an instance's console.
    pub fn print(&self, id: &str, line: &str) {
        *self.inner.lock().unwrap().consoles.entry(id.parse().unwrap()).or_default() += &format!("{line}\r\n");
    }

    pub fn receipt(&self, id: &str) -> Option<Receipt> {
        self.inner.lock().unwrap().instances[id].0.receipt()
    }

    /// The name on the instance's receipt, if that is signed and for its own key.
    pub fn joined_as(&self, id: &str) -> Option<String> {
        let is_sound = |receipt: &Receipt| receipt.fingerprint == key_of(id) && receipt.is_signed_with(&receipt_key());
        Some(self.receipt(id).filter(is_sound)?.minion.to_string())
    }

    /// How long a receipt takes to show.
    pub fn set_tag_lag(&self, seconds: u64) {
        self.inner.lock().unwrap().tag_lag = Duration::from_secs(seconds);
    }

    /// Has the instance's next receipt take this long to reach EC2, as one that is throttled does.
    pub fn stall_next_tag(&self, id: &str, seconds: u64) {
        self.inner.lock().unwrap().tag_stalls.insert(id.parse().unwrap(), Duration::from_secs(seconds));
    }

    pub fn set_refusing_tags(&self, refuses: bool) {
        self.inner.lock().unwrap().refuses_tags = refuses;
    }

    pub fn set_refusing_consoles(&self, refuses: bool) {
        self.inner.lock().unwrap().refuses_consoles = refuses;
    }

    /// Leaves the scope's lookups unanswered for this long.
    pub fn hang(&self, scope: Scope, seconds: u64) {
        self.inner.lock().unwrap().hangs_until.insert(scope, Instant::now() + Duration::from_secs(seconds));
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
            Query::All => true,
            Query::Having(field, values) => {
                field.value(instance).is_some_and(|one| values.contains(&one.to_ascii_lowercase()))
            }
            Query::Receipts(ids) => {
                instance.tag(RECEIPT_TAG).is_some_and(|tag| ids.iter().any(|id| tag.ends_with(&format!(" {id}"))))
            }
            Query::Proving(keys) => instance.tagged_key().is_some_and(|key| keys.contains(&key)),
            Query::Holding(keys) => instance.receipt().is_some_and(|receipt| keys.contains(&receipt.fingerprint)),
            Query::Ids(ids) => ids.contains(&instance.id),
            Query::Exactly(id) => *id == instance.id,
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

    async fn watched(&self) -> Fallible<Watched> {
        Ok(Watched { scopes: self.inner.lock().unwrap().watched.clone(), unlisted: None })
    }

    async fn instances(&self, scope: &Scope, query: &Query) -> Fallible<Vec<Instance>> {
        let hang =
            self.inner.lock().unwrap().hangs_until.get(scope).map_or(Duration::ZERO, |end| *end - Instant::now());
        sleep(hang.min(TIME_OUT) + LATENCY / 2).await;
        let answer = self.inner.lock().unwrap().answer(scope, query).filter(|_| hang <= TIME_OUT);
        self.journal.record(Call::Ec2(Ec2Call { scope: scope.clone(), query: query.clone(), answer: answer.clone() }));
        sleep(LATENCY / 2).await;
        answer.ok_or_else(|| Fault::AwsFailed.because(format!("EC2 did not answer in {scope}")))
    }

    async fn write_receipt(&self, scope: &Scope, receipt: &Receipt) -> Fallible<()> {
        let stall = self.inner.lock().unwrap().tag_stalls.remove(&receipt.instance).unwrap_or_default();
        sleep(stall + LATENCY / 2).await;
        let (instance, value) = (receipt.instance.clone(), receipt.to_string());
        let (succeeded, lag) = {
            let inner = self.inner.lock().unwrap();
            let exists = inner.instances.get(&instance).is_some_and(|(one, _)| one.scope == *scope);
            (exists && !inner.refuses_tags && !inner.down.contains(scope), inner.tag_lag)
        };
        self.journal.record(Call::Tag(TagCall { instance: instance.clone(), value: value.clone(), succeeded }));
        if succeeded {
            let cloud = self.clone();
            tokio::spawn(async move {
                sleep(lag).await;
                cloud.tag(instance.as_str(), RECEIPT_TAG, Some(&value));
            });
        }
        sleep(LATENCY / 2).await;
        succeeded.then_some(()).ok_or_else(|| Fault::AwsFailed.because("EC2 refused the tag"))
    }

    async fn console(&self, scope: &Scope, instance: &InstanceId) -> Fallible<Console> {
        sleep(LATENCY / 2).await;
        let text = {
            let inner = self.inner.lock().unwrap();
            let answers = !inner.down.contains(scope) && !inner.refuses_consoles;
            answers.then(|| inner.consoles.get(instance).cloned().unwrap_or_default())
        };
        self.journal.record(Call::Console(instance.clone(), text.clone().unwrap_or_default()));
        sleep(LATENCY / 2).await;
        let shown = text.map(|text| Console::read(&text, instance));
        shown.ok_or_else(|| Fault::AwsFailed.because(format!("EC2 did not answer in {scope}")))
    }
}

impl SecretStore for SimCloud {
    async fn secret(&self, name: &str) -> Fallible<SecretString> {
        if name == "/saltgate/credentials" {
            return Ok(credentials().into());
        }
        sleep(LATENCY).await;
        Ok(self.inner.lock().unwrap().groups.clone().into())
    }
}
