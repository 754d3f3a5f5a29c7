//! The pass that every entry point runs: observe, plan, act, read back, report.

mod accept;
mod apply;
mod delete;
mod ledger;
mod observe;
mod pace;
mod wait;

use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::Timestamp;

use self::{ledger::Ledger, observe::Sight};
use crate::{
    clock::Clock,
    model::*,
    plan::{self, Occasion, Plan, Snapshot},
    ports::{Cloud, Master},
};

/// Everything that lasts as long as a warm function does.
pub struct Gate<M, C> {
    pub masters: Vec<M>,
    pub cloud: C,
    pub rules: Rules,
    /// Told of each accept and revoke as soon as the master shows it.
    pub on_change: fn(&Decision),
}

/// One request's work on one master.
struct Pass<'a, M, C> {
    master: &'a M,
    cloud: &'a C,
    rules: &'a Rules,
    scopes: &'a [Scope],
    occasion: &'a Occasion,
    event_id: Option<&'a str>,
    on_change: fn(&Decision),
    clock: Clock,
}

/// What came of one look.
#[derive(Default)]
struct Look {
    decisions: Vec<Decision>,
    failures: Vec<Failure>,
    awaited: BTreeMap<InstanceId, Timestamp>,
    /// The accepts that were sent, but could not be read back.
    unconfirmed: Vec<accept::Granted>,
    /// A key changed under the look, so another might decide differently.
    stale: bool,
}

impl<M: Master, C: Cloud> Gate<M, C> {
    pub async fn run(&self, requests: &[Request], clock: Clock) -> Report {
        let mut ledger = Ledger::default();
        for request in requests {
            let Request::Event(event) = request;
            if let Err(failure) = self.event(event, clock, &mut ledger).await {
                ledger.fail(failure);
            }
        }
        ledger.into_report(self.rules.dry_run)
    }

    async fn event(&self, event: &Event, clock: Clock, ledger: &mut Ledger) -> Fallible<()> {
        let scope = event.scope(&self.cloud.home().await?);
        let scopes = self.cloud.watched().await?;
        if !scopes.contains(&scope) {
            let detail = format!("the event is from {scope}, and saltgate watches {}", some_of(&scopes));
            let decision = Decision::new(Ignore::Unwatched, detail).on_id(&event.instance, Some(&scope));
            ledger.record(Decision { event_id: event.id.clone(), ..decision }, true);
            return Ok(());
        }
        // An event from the future must not stretch the wait.
        let time = event.time.map_or(clock.now(), |time| time.min(clock.now()));
        let occasion = Occasion::Event { instance: event.instance.clone(), scope, state: event.state, time };
        // Each master is settled on its own, so that a slow one delays no other.
        let passes = self.masters.iter().map(async |master| {
            let (cloud, rules, on_change) = (&self.cloud, &self.rules, self.on_change);
            let event_id = event.id.as_deref();
            Pass { master, cloud, rules, scopes: &scopes, occasion: &occasion, event_id, on_change, clock }.wait().await
        });
        join_all(passes).await.into_iter().for_each(|one| ledger.merge(one));
        Ok(())
    }
}

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    /// Plans on what was observed, and carries the plan out.
    async fn settle(&self, mut sight: Sight) -> Fallible<Look> {
        let mut plan = self.plan(&sight);
        if !plan.unread.is_empty() {
            sight.keys.extend(self.master.print(&Vec::from_iter(plan.unread)).await?);
            plan = self.plan(&sight);
        }
        let stale = !plan.unread.is_empty();
        let mut look = Look { failures: sight.failures, awaited: plan.awaited, stale, ..Look::default() };
        self.apply(plan.steps, &mut look).await;
        Ok(look)
    }

    fn plan(&self, sight: &Sight) -> Plan {
        let Sight { keys, inventory, .. } = sight;
        plan::plan(&Snapshot { rules: self.rules, occasion: self.occasion, keys, inventory, now: self.clock.now() })
    }

    fn on_master(&self, failure: Failure) -> Failure {
        // AWS failed in a scope, whichever master's pass was asking.
        Failure { master: failure.account.is_none().then(|| self.master.name().into()), ..failure }
    }

    fn signed(&self, decision: Decision) -> Decision {
        Decision { master: Some(self.master.name().into()), event_id: self.event_id.map(Into::into), ..decision }
    }
}
