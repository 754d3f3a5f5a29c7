//! The Lambda's reply, and the output of `--json`.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use serde::{Deserialize, Serialize};

use super::{Decision, Failure, Group, HookDecision, KeyState, Keys, Verdict};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub dry_run: bool,
    pub decisions: Vec<Decision>,
    /// How many decisions were left off the end, to fit one of Lambda's limits.
    pub omitted: usize,
    pub counts: Counts,
    /// How many were written, or would be in a dry run.
    pub receipts: usize,
    /// The same for the preseed parameters that are deleted, as they are no longer needed.
    pub deleted_parameters: usize,
    /// The same for the facts of keys that were accepted already.
    pub facts: usize,
    /// The instances that wait, or waited, on a lifecycle hook. Those that need a person come first.
    pub hooks: Vec<HookDecision>,
    /// Only from `explain` and `doctor`.
    pub checks: Option<Vec<Check>>,
    /// Only from `status`.
    pub status: Option<Status>,
    /// Only from `doctor`: groups that describe the fleet as it is, for a stack that has none.
    pub groups_file: Option<String>,
    /// Any of these fails the invocation.
    pub errors: Vec<Failure>,
    /// Failures that did not touch what was asked for.
    pub warnings: Vec<Failure>,
}

/// Counts every decision, listed or not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub accept: usize,
    pub revoke: usize,
    pub hold: usize,
    pub keep: usize,
    pub ignore: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// `DryRun` is on.
    pub paused: bool,
    /// Each master that answered.
    pub masters: Vec<KeyCounts>,
    /// In the document's order.
    pub groups: Vec<GroupCounts>,
}

/// The minions of one group. One that several masters have counts once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupCounts {
    pub group: String,
    pub accepted: usize,
    pub pending: usize,
}

impl GroupCounts {
    pub fn of<'a>(groups: &[Group], decisions: impl Iterator<Item = &'a Decision>) -> Vec<Self> {
        let mut minions = BTreeMap::<_, BTreeSet<_>>::new();
        for Decision { group, key_state, minion_id, .. } in decisions.filter(|one| one.group.is_some()) {
            minions.entry((group.as_deref(), *key_state)).or_default().insert(minion_id);
        }
        let counts = groups.iter().map(|Group { name, .. }| {
            let count = |state| minions.get(&(Some(name.as_str()), Some(state))).map_or(0, BTreeSet::len);
            Self { group: name.clone(), accepted: count(KeyState::Accepted), pending: count(KeyState::Pending) }
        });
        counts.collect()
    }
}

/// One master's keys, as `salt-key` counts them: an id can be both accepted and denied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyCounts {
    pub master: String,
    pub accepted: usize,
    pub pending: usize,
    pub denied: usize,
    pub rejected: usize,
}

impl KeyCounts {
    pub fn of(master: &str, keys: &Keys) -> Self {
        let count = |state| keys.values().filter(|key| key.has(state)).count();
        Self {
            master: master.into(),
            accepted: count(KeyState::Accepted),
            pending: count(KeyState::Pending),
            denied: count(KeyState::Denied),
            rejected: count(KeyState::Rejected),
        }
    }
}

impl Report {
    pub fn failed(failure: Failure) -> Self {
        Self { errors: vec![failure], ..Self::default() }
    }

    pub fn add(&mut self, decision: Decision, listed: bool) {
        *match decision.verdict {
            Verdict::Accept(_) => &mut self.counts.accept,
            Verdict::Revoke(_) => &mut self.counts.revoke,
            Verdict::Hold(_) => &mut self.counts.hold,
            Verdict::Keep(_) => &mut self.counts.keep,
            Verdict::Ignore(_) => &mut self.counts.ignore,
        } += 1;
        if listed {
            self.decisions.push(decision);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckOutcome {
    Pass,
    Warn,
    Fail,
    /// It could not be made, as after an earlier failure.
    Skip,
    /// It only shows something, such as a setting, and is not counted as a check.
    Info,
}

/// One line of `explain` or `doctor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub master: Option<String>,
    /// The key or the scope that was checked.
    pub subject: Option<String>,
    pub check: Cow<'static, str>,
    pub outcome: CheckOutcome,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn new(check: &'static str, outcome: CheckOutcome, detail: impl Into<String>) -> Self {
        Self { master: None, subject: None, check: check.into(), outcome, detail: detail.into(), fix: None }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }
}
