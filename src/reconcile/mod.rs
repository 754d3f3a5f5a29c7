//! The pass that every entry point runs: observe, plan, apply, read back, report.

mod apply;
mod background;
mod cache;
mod consoles;
mod follow_ups;
mod masters;
mod observe;
mod outcome;
mod report;
mod scaling;
mod scopes;

use std::sync::Arc;

use futures::future::OptionFuture;

pub use self::{
    apply::{Change, OnChange, Writer},
    background::Background,
    follow_ups::FollowUps,
    masters::{Grace, Masters},
    observe::{Due, Observer, Young},
    outcome::{HooksOutcome, MasterOutcome, Outcome, Problem},
    report::ReportBuilder,
    scopes::{Patience, ask_each},
};
use crate::{
    model::Rules,
    plan::{self, Snapshot, Trigger},
    ports::{Cloud, Master},
};

/// Each answer can raise new questions. Whatever is still open after this many is held.
const ROUNDS: usize = 12;

/// One pass over all masters. Without a writer, it is a dry run.
pub async fn reconcile<'a, M: Master, C: Cloud>(
    rules: &Arc<Rules>,
    trigger: &Trigger,
    due: Due,
    masters: &mut Masters<'a, M>,
    observer: &mut Observer<'a, C>,
    writer: Option<&Writer<'a, C>>,
) -> Outcome {
    // Keys come first. A key exists only after its instance does, so an inventory that is taken
    // afterwards cannot be too old to know it.
    let has_work = masters.list(due.inventory).await;
    // An instance that is no minion goes on from its hook even while no master answers.
    if !(has_work || due.inventory && trigger.serves_hooks(rules)) {
        return Outcome { masters: masters.outcomes(), ..Outcome::default() };
    }
    let mut observed = observer.observe(rules, trigger, &masters.keys(), due).await;

    // Reads are dear, so a plan says what it lacked, and is made again once that has been fetched.
    let (now, mut rounds) = (observer.clock.now(), 0..ROUNDS);
    let mut plan = loop {
        let snapshot = Snapshot { masters: &masters.keys(), inventory: &observed.inventory, now };
        let plan = plan::plan(rules, trigger, &snapshot);
        // Each kind of answer may call for more of the next, so that order takes the fewest calls.
        let has_fetched = rounds.next().is_some()
            && (observer.fetch(rules, trigger, &plan.wants, &mut observed).await
                || masters.print(&plan.wants.prints).await
                || observer.read_consoles(trigger, &plan, due, &mut observed).await);
        if !has_fetched {
            break plan;
        }
    };

    // Each write is read back, and counts only once its master shows it.
    let mut outcome = Outcome::of(observed, &mut plan);
    match writer {
        Some(writer) => {
            masters.apply(plan.masters, |master, plan| writer.clone().apply(master, plan, rules.clone())).await;
            plan.adoptions.into_iter().for_each(|(scope, receipt)| writer.follow_ups.write_receipt(scope, receipt));
            OptionFuture::from(outcome.hooks.as_mut().map(|hooks| writer.complete(hooks))).await;
        }
        None => {
            masters.apply(plan.masters, async |master, plan| MasterOutcome::unapplied(master.name(), plan)).await;
            outcome.receipts.extend(plan.adoptions.into_iter().map(|(_, receipt)| receipt.instance));
        }
    }
    outcome.masters = masters.outcomes();
    observer.scaling.note(&outcome);
    outcome
}
