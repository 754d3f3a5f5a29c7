//! Whether lifecycle hooks are worth another pass.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::{Failure, InstanceId},
    plan::outcome::{Outcome, Problem},
};

/// How long the passes go on after a hook was due to be completed, to close its record or to try again.
const AFTER_HOOK: SignedDuration = SignedDuration::from_secs(3);

#[derive(Default)]
pub struct OpenHooks {
    /// How often failed states were ordered to run again.
    pub retries: usize,
    /// Whether the last pass that decided on them left any under way.
    is_under_way: bool,
    /// The instances that have been due to go on, and when the latest of them first was.
    due: BTreeSet<InstanceId>,
    last_due: Option<Timestamp>,
    /// Auto Scaling has been asked, and no pass has had its answer.
    awaits_scaling: bool,
    /// The steps that were refused, and would be again: by a master or else by AWS, for one instance or else for all.
    refused: BTreeSet<(Option<String>, Option<InstanceId>)>,
}

impl OpenHooks {
    pub(super) fn record(&mut self, outcome: &Outcome, now: Timestamp) {
        for master in &outcome.masters {
            for problem in &master.problems {
                if let Problem::JobsFailed(failure) = problem {
                    self.note(Some(&master.master), failure);
                }
            }
        }
        self.awaits_scaling = outcome.hooks.is_none() && (self.awaits_scaling || outcome.awaits_scaling);
        let Some(hooks) = &outcome.hooks else { return };
        hooks.failed_writes.iter().for_each(|failure| self.note(None, failure));

        let has_a_chance = |id: &&InstanceId| !self.is_hopeless(id, outcome.health.count);
        let has_work = hooks.under_way.iter().any(|id| has_a_chance(&id));
        let newly_due = Vec::from_iter(hooks.due.difference(&self.due).filter(has_a_chance).cloned());
        let was_cut_off = self.is_under_way && hooks.failed_lookups.iter().any(|failure| failure.fault.is_transient());
        self.is_under_way = has_work || was_cut_off;
        self.last_due = newly_due.first().map(|_| now).or(self.last_due);
        self.due.extend(newly_due);
        self.retries += hooks.retries;
    }

    fn note(&mut self, master: Option<&String>, failure: &Failure) {
        self.refused.extend((!failure.fault.is_transient()).then(|| (master.cloned(), failure.instance_id.clone())));
    }

    /// Whether AWS, or else every master, refuses what this instance needs.
    fn is_hopeless(&self, id: &InstanceId, masters: usize) -> bool {
        let for_it = self.refused.iter().filter(|(_, whom)| whom.as_ref().is_none_or(|whom| whom == id));
        let by = BTreeSet::from_iter(for_it.map(|(by, _)| by));
        by.contains(&None) || by.len() >= masters
    }

    pub(super) fn go_on(&self, now: Timestamp) -> bool {
        self.is_under_way || self.awaits_scaling || self.are_closing(now)
    }

    /// Whether a hook was due just now, so that its record is yet to be closed.
    pub(super) fn are_closing(&self, now: Timestamp) -> bool {
        self.last_due.is_some_and(|due| now < due + AFTER_HOOK)
    }
}
