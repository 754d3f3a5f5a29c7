//! One pass over all masters: observe, plan, apply.

use std::sync::Arc;

use super::masters::Masters;
use crate::{
    apply::Writer,
    model::Rules,
    observe::Observer,
    plan::{self, Covers, HooksOutcome, Intent, MasterOutcome, Outcome, Reads, Snapshot},
    ports::{Cloud, Master},
};

/// Each answer can raise new questions. Whatever is still open after this many is held.
const ROUNDS: usize = 12;

/// Without a writer, it is a dry run.
pub async fn run<'a, M: Master, C: Cloud>(
    rules: &Arc<Rules>,
    intent: &Intent,
    reads: Reads,
    masters: &mut Masters<'a, M>,
    observer: &mut Observer<'a, C>,
    writer: Option<&Writer<'a, C>>,
) -> Outcome {
    let mut outcome = Outcome::default();
    // Keys come first. A key exists only after its instance does, so a later inventory cannot be too old to know it.
    // Hooks go on even while no master answers, since an instance that is no minion needs none.
    let has_hooks = reads.inventory && intent.needs_jobs(rules) && masters.covers != Covers::SlowMasters;
    if masters.list(reads).await || has_hooks {
        let mut seen = observer.observe(rules, intent, &masters.keys(), reads).await;

        // Reads are dear, so a plan says what it lacked, and is made again once that has been fetched.
        let (now, mut rounds) = (observer.clock.now(), 0..ROUNDS);
        let mut plan = loop {
            let plan =
                plan::plan(rules, intent, &Snapshot { masters: &masters.keys(), inventory: &seen.inventory, now });
            // Each kind of answer may call for more of the next, so this order takes the fewest calls.
            let has_fetched = rounds.next().is_some()
                && (observer.fetch(rules, intent, &plan.missing, &mut seen).await
                    || masters.read_keys(&plan.missing.keys).await
                    || observer.read_consoles(intent, &plan, reads, &mut seen).await);
            if !has_fetched {
                break plan;
            }
        };
        outcome.hooks = HooksOutcome::take(&mut plan, seen.failed_scaling);
        outcome.fleet = plan.fleet.take();
        (outcome.asked, outcome.failed_lookups) = (Some(seen.asked), seen.failures);
        (outcome.is_cut_short, outcome.awaits_scaling) = (seen.inventory.is_cut_short, seen.inventory.scaling.is_late);

        if let Some(writer) = writer {
            masters
                .apply(plan.masters, outcome.is_cut_short, |master, plan| {
                    writer.clone().apply(master, plan, rules.clone())
                })
                .await;
            plan.adoptions.into_iter().for_each(|(scope, receipt)| writer.follow_ups.write_receipt(scope, receipt));
            writer.complete(outcome.hooks.as_mut()).await;
        } else {
            masters
                .apply(plan.masters, outcome.is_cut_short, async |master, plan| {
                    MasterOutcome::unapplied(master.name(), plan)
                })
                .await;
            outcome.receipts.extend(plan.adoptions.into_iter().map(|(_, receipt)| receipt.instance));
        }
    }
    (outcome.masters, outcome.health) = (masters.outcomes(), masters.health());
    outcome.hooks.iter_mut().for_each(|hooks| hooks.add_jids(&outcome.masters));
    outcome.has_backlog = writer.is_some_and(|writer| writer.follow_ups.has_backlog());
    observer.scaling.note(&outcome);
    outcome
}
