//! The pass that every entry point runs: observe, plan, act, read back, report.

mod accept;
mod announce;
mod apply;
mod ask;
mod bell;
mod command;
mod delete;
mod ledger;
mod memory;
mod observe;
mod pace;
mod receipts;
mod shared;
mod sow;
mod wait;

use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::Timestamp;

use self::{ask::Sight, ledger::Ledger, memory::Memory};
use crate::{
    clock::Clock,
    model::*,
    plan::Occasion,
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
    dry_run: bool,
    receipts: &'a receipts::Queue,
    announcements: announce::Queue,
    shared: &'a shared::Shared,
    on_change: fn(&Decision),
    clock: Clock,
}

/// What came of one look.
#[derive(Default)]
struct Look {
    decisions: Vec<Decision>,
    failures: Vec<Failure>,
    warnings: Vec<Failure>,
    checks: Option<Vec<Check>>,
    awaited: BTreeMap<InstanceId, Timestamp>,
    /// How many receipts were written ahead of their accepts.
    receipts: usize,
    /// An accept was sent, but could not be read back.
    unconfirmed: bool,
    /// A key changed under the look, so another might decide differently.
    stale: bool,
}

impl<M: Master, C: Cloud> Gate<M, C> {
    pub async fn run(&self, requests: &[Request], clock: Clock) -> Report {
        let dry_run = self.rules.dry_run || requests.iter().all(Request::only_reads);
        let (queue, writer) = receipts::writer(&self.cloud, dry_run);
        let work = async move {
            let mut ledger = Ledger::default();
            for request in requests {
                match self.handle(request, dry_run, &queue, clock).await {
                    Ok(outcome) => ledger.merge(outcome),
                    Err(failure) => ledger.fail(failure),
                }
            }
            ledger
        };
        let (mut ledger, written) = tokio::join!(work, writer);
        ledger.merge(written);
        ledger.into_report(dry_run)
    }

    async fn handle(
        &self,
        request: &Request,
        dry_run: bool,
        receipts: &receipts::Queue,
        clock: Clock,
    ) -> Fallible<Ledger> {
        let scopes = &self.cloud.watched().await?;
        let mut ledger = Ledger::default();
        let occasion = &match request {
            Request::Event(event) => {
                let scope = event.scope(&self.cloud.home().await?);
                if !scopes.contains(&scope) {
                    ledger.record(unwatched(event, &scope, scopes), true);
                    return Ok(ledger);
                }
                // An event from the future must not stretch the wait.
                let time = event.time.map_or(clock.now(), |time| time.min(clock.now()));
                Occasion::Event { instance: event.instance.clone(), scope, state: event.state, time }
            }
            Request::Sweep | Request::Plan => Occasion::Sweep,
            Request::List => Occasion::List,
            Request::Explain(text) => Occasion::Explain(text.clone()),
            Request::Admit(id) => Occasion::Admit(id.clone()),
            Request::Prune(ids) => Occasion::Prune(ids.clone()),
            // Not a pass: the app runs it.
            Request::Doctor => return Ok(ledger),
        };
        let event_id = if let Request::Event(event) = request { event.id.as_deref() } else { None };
        let shared = &shared::Shared::default();
        // Each master is settled on its own, so that a slow one delays no other.
        let passes = self.masters.iter().map(async |master| {
            let (cloud, rules, on_change) = (&self.cloud, &self.rules, self.on_change);
            let (announcements, sender) = announce::sender(master);
            let pass = Pass {
                master,
                cloud,
                rules,
                scopes,
                occasion,
                event_id,
                dry_run,
                receipts,
                announcements,
                shared,
                on_change,
                clock,
            };
            let work = async move {
                match occasion {
                    Occasion::Event { instance, scope, state, .. } => pass.wait(instance, scope, *state).await,
                    _ => pass.command().await,
                }
            };
            let (mut ledger, unsent) = tokio::join!(work, sender);
            unsent.into_iter().for_each(|failure| ledger.warn(failure));
            ledger
        });
        join_all(passes).await.into_iter().for_each(|one| ledger.merge(one));
        command::refusals(occasion, &mut ledger);
        Ok(ledger)
    }
}

fn unwatched(event: &Event, scope: &Scope, watched: &[Scope]) -> Decision {
    let detail = format!("the event is from {scope}, and saltgate watches {}", some_of(watched));
    Decision {
        event_id: event.id.clone(),
        ..Decision::new(Ignore::Unwatched, detail).on_id(&event.instance, Some(scope))
    }
}

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    /// Plans on what was observed, and carries the plan out.
    async fn settle(&self, mut sight: Sight, memory: &mut Memory) -> Fallible<Look> {
        let plan = self.plan_fully(&mut sight, memory).await?;
        let mut look = Look {
            failures: sight.failures,
            warnings: plan.warnings,
            checks: plan.checks,
            awaited: plan.awaited,
            stale: !plan.wants.prints.is_empty(),
            ..Look::default()
        };
        self.apply(plan.steps, &mut look).await;
        if self.rules.salt_events && !self.dry_run {
            self.announcements.add_changes(&look.decisions, &sight.inventory);
        }
        self.discard(plan.discards, &mut look).await;
        plan.adoptions.into_iter().for_each(|(scope, receipt)| self.receipts.add(scope, receipt));
        Ok(look)
    }

    fn on_master(&self, failure: Failure) -> Failure {
        // AWS failed in a scope, whichever master's pass was asking.
        Failure { master: failure.account.is_none().then(|| self.master.name().into()), ..failure }
    }

    fn signed(&self, decision: Decision) -> Decision {
        Decision { master: Some(self.master.name().into()), event_id: self.event_id.map(Into::into), ..decision }
    }
}
