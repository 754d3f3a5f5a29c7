//! One Auto Scaling group in each scope, with a hook for each transition. Its answers may lag.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use super::{
    cloud::SimCloud,
    journal::Call,
    world::{World, pause},
};
use crate::{model::*, ports::AutoScaling};

pub const HOOKS: (&str, &str) = ("LifecycleHooks", "salt-launch, salt-drain");
const LATENCY: Duration = Duration::from_millis(80);

/// The truth about one wait of one instance.
#[derive(Clone, Debug)]
pub struct Stay {
    pub id: String,
    pub transition: Transition,
    pub began: Timestamp,
    /// By saltgate's word, or by the hook's time-out.
    pub ended: Option<Timestamp>,
    pub is_continued: bool,
    then: &'static str,
}

#[derive(Default)]
struct Inner {
    /// Every state that each instance has had, and since when.
    states: BTreeMap<String, Vec<(Timestamp, &'static str)>>,
    stays: Vec<Stay>,
    lag: SignedDuration,
    is_down: bool,
    /// How much longer each call takes, in seconds.
    delay: u64,
    hangs_until: Timestamp,
}

#[derive(Clone, Default)]
pub struct Groups(Arc<Mutex<Inner>>);

fn hook(transition: Transition) -> Hook {
    Hook { name: format!("salt-{}", transition.states()), transition }
}

impl Groups {
    pub fn stays(&self) -> Vec<Stay> {
        self.0.lock().unwrap().stays.clone()
    }

    pub fn state(&self, id: &str) -> &'static str {
        self.0.lock().unwrap().states[id].last().unwrap().1
    }

    pub fn set_lag(&self, seconds: i64) {
        self.0.lock().unwrap().lag = SignedDuration::from_secs(seconds);
    }

    pub fn set_down(&self, is_down: bool) {
        self.0.lock().unwrap().is_down = is_down;
    }

    pub fn set_delay(&self, seconds: u64) {
        self.0.lock().unwrap().delay = seconds;
    }

    /// The calls that begin before this time get no answer, and do nothing.
    pub fn hang_until(&self, end: Timestamp) {
        self.0.lock().unwrap().hangs_until = end;
    }

    /// Whether the instance was waiting for that.
    fn end(&self, id: &str, transition: Option<Transition>, now: Timestamp) -> bool {
        let Inner { stays, states, .. } = &mut *self.0.lock().unwrap();
        let is_meant = |stay: &&mut Stay| stay.id == id && transition.is_none_or(|it| it == stay.transition);
        let Some(stay) = stays.iter_mut().filter(is_meant).find(|stay| stay.ended.is_none()) else { return false };
        (stay.ended, stay.is_continued) = (Some(now), transition.is_some());
        states.entry(id.into()).or_default().push((now, stay.then));
        true
    }
}

impl World {
    pub fn put_in_service(&self, id: &str) {
        self.cloud.groups.0.lock().unwrap().states.entry(id.into()).or_default().push((self.clock.now(), "InService"));
    }

    /// Has the instance wait on its hook, and returns the event.
    pub fn begin(&self, id: &str, transition: Transition, into_warm_pool: bool) -> Event {
        let (state, then) = match transition {
            _ if into_warm_pool => ("Warmed:Pending:Wait", "Warmed:Running"),
            Transition::Launch => ("Pending:Wait", "InService"),
            _ => ("Terminating:Wait", "Terminating:Proceed"),
        };
        self.wait_in(id, transition, state, then)
    }

    /// The terminate hook of an instance refresh that keeps the instance.
    pub fn begin_replacing_root(&self, id: &str) -> Event {
        self.wait_in(id, Transition::Terminate, "ReplacingRootVolume:Wait", "ReplacingRootVolume:Proceed")
    }

    pub fn spot_warning(&self, id: &str) -> Event {
        let warning = SpotWarning { time: self.clock.now(), hibernates: false };
        Event { notice: Some(Notice::Spot(warning)), ..self.event(id, State::Running) }
    }

    fn wait_in(&self, id: &str, transition: Transition, state: &'static str, then: &'static str) -> Event {
        let (mut inner, began) = (self.cloud.groups.0.lock().unwrap(), self.clock.now());
        inner.states.entry(id.into()).or_default().push((began, state));
        inner.stays.push(Stay { id: id.into(), transition, began, ended: None, is_continued: false, then });
        self.hook_event(id, transition, state.starts_with("Warmed"), inner.stays.len())
    }

    pub fn hook_event(&self, id: &str, transition: Transition, into_warm_pool: bool, token: usize) -> Event {
        let (token, time) = (Some(token.to_string()), Some(self.clock.now()));
        let action = HookEvent { hook: hook(transition), token, avoids_warm_pool: !into_warm_pool, time };
        Event { notice: Some(Notice::Hook(action)), ..self.event(id, State::Running) }
    }

    /// Until the instance goes on, by saltgate's word or else after `seconds`.
    pub async fn time_out(&self, id: &str, seconds: u64) {
        for _ in (0..seconds).take_while(|_| self.cloud.groups.state(id).ends_with(":Wait")) {
            pause(1).await;
        }
        self.cloud.groups.end(id, None, self.clock.now());
    }
}

impl SimCloud {
    async fn ask_groups<T>(&self, answer: impl FnOnce(Timestamp) -> T) -> Fallible<T> {
        let hang = self.groups.0.lock().unwrap().hangs_until.duration_since(self.journal.clock.now());
        if hang.is_positive() {
            sleep(hang.unsigned_abs()).await;
            return Err(Fault::AwsFailed.because("Auto Scaling did not answer in time"));
        }
        let delay = Duration::from_secs(self.groups.0.lock().unwrap().delay);
        sleep(LATENCY / 2 + delay).await;
        self.journal.record(Call::AutoScaling);
        let is_down = self.groups.0.lock().unwrap().is_down;
        let answer = (!is_down).then(|| answer(self.journal.clock.now()));
        sleep(LATENCY / 2).await;
        answer.ok_or_else(|| Fault::AwsFailed.because("Auto Scaling did not answer"))
    }
}

impl AutoScaling for SimCloud {
    async fn members(&self, scope: &Scope, ids: Option<&[InstanceId]>) -> Fallible<Vec<Member>> {
        let ids = ids.map(|ids| BTreeSet::from_iter(ids.iter().map(InstanceId::as_str)));
        let is_asked =
            |id: &str| self.scope_of(id).as_ref() == Some(scope) && ids.as_ref().is_none_or(|ids| ids.contains(id));
        self.ask_groups(|now| {
            let inner = self.groups.0.lock().unwrap();
            let member = |(id, states): (&String, &Vec<(Timestamp, &str)>)| {
                let state = states.iter().rfind(|state| state.0 <= now - inner.lag)?.1;
                Some(Member { id: id.parse().unwrap(), group: "web".into(), state: state.into() })
            };
            inner.states.iter().filter(|(id, _)| is_asked(id)).filter_map(member).collect()
        })
        .await
    }

    async fn hooks(&self, _: &Scope, _: &str) -> Fallible<Vec<Hook>> {
        self.ask_groups(|_| vec![hook(Transition::Launch), hook(Transition::Terminate)]).await
    }

    async fn complete(&self, hook: &HookDecision) -> Fallible<bool> {
        self.ask_groups(|now| self.groups.end(hook.instance_id.as_str(), Some(hook.transition), now)).await
    }
}
