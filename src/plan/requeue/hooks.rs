//! Whether lifecycle hooks are worth another pass.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::InstanceId,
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
    /// A write was refused, and would be again.
    is_hopeless: bool,
}

impl OpenHooks {
    pub(super) fn record(&mut self, outcome: &Outcome, now: Timestamp) {
        self.is_hopeless |=
            outcome.problems().any(|one| matches!(one, Problem::JobsFailed(it) if !it.fault.is_transient()));
        let Some(hooks) = &outcome.hooks else { return };
        self.is_hopeless |= hooks.failed_writes.iter().any(|failure| !failure.fault.is_transient());
        let was_cut_off = self.is_under_way && hooks.failed_lookups.iter().any(|failure| failure.fault.is_transient());
        self.is_under_way = !hooks.under_way.is_empty() || was_cut_off;
        if !hooks.due.is_subset(&self.due) {
            self.due.extend(hooks.due.iter().cloned());
            self.last_due = Some(now);
        }
        self.retries += hooks.retries;
    }

    pub(super) fn go_on(&self, now: Timestamp) -> bool {
        !self.is_hopeless && self.is_under_way || self.are_closing(now)
    }

    /// Whether a hook was due just now, so that its record is yet to be closed.
    pub(super) fn are_closing(&self, now: Timestamp) -> bool {
        !self.is_hopeless && self.last_due.is_some_and(|due| now < due + AFTER_HOOK)
    }
}
