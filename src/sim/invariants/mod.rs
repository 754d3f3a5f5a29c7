//! An audit of a storm's journal. It uses nothing of the planner, the templates or the policy, so
//! that a mistake in those cannot hide itself.
//!
//! Each check returns how many acts it examined, or the first that broke the invariant.

mod evidence;
mod groups;
mod hooks;
mod isolation;
mod masters;
mod outcome;
mod preseed;
mod receipt;
mod squatters;

use jiff::Timestamp;

pub use self::{evidence::*, groups::*, hooks::*, isolation::*, masters::*, outcome::*, preseed::*, squatters::*};
use super::{
    journal::{Entry, Op, SaltCall},
    storm::History,
    world::Run,
};
use crate::model::{Fingerprint, KeyState, Verdict};

pub type Audit = Result<usize, String>;

/// One name that one write changed.
struct Change<'a> {
    name: &'a str,
    write: &'a SaltCall,
    at: Timestamp,
    run: &'a Run,
    /// The same invocation's calls before the write, and after it.
    earlier: &'a [Entry],
    later: &'a [Entry],
}

fn changes(history: &History) -> impl Iterator<Item = Change<'_>> {
    history.runs.iter().chain(&history.afterwards).flat_map(|run| {
        let calls = run.calls.iter().enumerate().filter_map(|(n, entry)| Some((n, entry.at, entry.salt()?)));
        calls.filter(|call| call.2.is_write()).flat_map(move |(n, at, write)| {
            let (earlier, later) = (&run.calls[..n], &run.calls[n + 1..]);
            write.changed().into_iter().map(move |name| Change { name, write, at, run, earlier, later })
        })
    })
}

fn audit<'a>(changes: impl Iterator<Item = Change<'a>>, check: impl Fn(&Change) -> Result<(), &'static str>) -> Audit {
    let describe = |change: &Change, why| format!("{:?} of {:?} at {}: {why}", change.write.op, change.name, change.at);
    changes.map(|change| check(&change).map(|()| 1).map_err(|why| describe(&change, why))).sum()
}

fn each<T: std::fmt::Debug>(acts: impl Iterator<Item = T>, holds: impl Fn(&T) -> bool, otherwise: &str) -> Audit {
    acts.map(|act| if holds(&act) { Ok(1) } else { Err(format!("{otherwise}: {act:?}")) }).sum()
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}

/// The instance id in a name that the storm's templates cover.
fn owner(name: &str) -> Option<&str> {
    let id = name.split('.').next()?;
    (id.len() == 19 && id.starts_with("i-")).then_some(id)
}

fn reads<'a>(calls: &'a [Entry], name: &'a str) -> impl DoubleEndedIterator<Item = &'a SaltCall> {
    calls.iter().filter_map(Entry::salt).filter(move |call| !call.is_write() && call.succeeded && call.is_about(name))
}

fn last_printed(calls: &[Entry], name: &str) -> Option<Fingerprint> {
    reads(calls, name).rfind(|read| read.op == Op::Print)?.after.key(name)
}

impl Change<'_> {
    fn deletes_an_accepted_key(&self) -> bool {
        self.write.op == Op::Delete && self.write.before.state(self.name) == Some(KeyState::Accepted)
    }

    /// Whether this deletes another key than the one that the invocation last meant to accept.
    fn undoes_a_swap(&self) -> bool {
        let is_accept =
            |entry: &Entry| entry.salt().is_some_and(|call| call.op == Op::Accept && call.is_about(self.name));
        let accept = self.earlier.iter().rposition(is_accept);
        accept.is_some_and(|n| last_printed(&self.earlier[..n], self.name) != self.write.before.key(self.name))
    }
}

/// The `Name` tag in a name that the storm's name-only template covers.
fn name_tag(name: &str) -> Option<&str> {
    name.strip_suffix(".us-east-1")
}

pub fn changes_only_our_keys(history: &History) -> Audit {
    audit(changes(history), |&Change { name, earlier, .. }| {
        require(owner(name).or(name_tag(name)).is_some(), "it fits no template")?;
        require(!name.ends_with(".vault"), "it is protected")?;
        // Salt has no compare-and-swap, so a rejection after the last read cannot be honoured.
        let last_read = reads(earlier, name).next_back().ok_or("it was never read")?;
        require(last_read.after.state(name) != Some(KeyState::Rejected), "it is rejected")
    })
}

pub fn writes_exact_names(history: &History) -> Audit {
    audit(changes(history), |&Change { name, write, .. }| {
        require(write.is_about(name), "the write did not name it")?;
        require(!write.names.concat().contains(['*', '?', '[', ',']), "the write held a pattern")
    })
}

pub fn says_only_what_is_done(history: &History) -> Audit {
    let mut examined = 0;
    for run in history.runs.iter().filter(|run| !run.dropped) {
        for decision in &run.report.decisions {
            let name = decision.minion_id.as_deref().unwrap_or_default();
            let accepted = decision.fingerprint.map(|key| (KeyState::Accepted, key));
            let (op, should_be_accepted) = match decision.verdict {
                Verdict::Accept(_) => (Op::Accept, true),
                Verdict::Revoke(_) => (Op::Delete, false),
                _ => continue,
            };
            let is_write = |entry: &Entry| entry.salt().is_some_and(|call| call.op == op && call.is_about(name));
            let shows_it = |read: &SaltCall| (read.after.held.get(name) == accepted.as_ref()) == should_be_accepted;
            if !run.calls.iter().position(is_write).is_some_and(|n| reads(&run.calls[n..], name).any(shows_it)) {
                return Err(format!("the master never showed {decision:?}"));
            }
            examined += 1;
        }
        if leaves_its_own_write_undone(run) && run.report.errors.is_empty() {
            return Err(format!("a write did nothing, and yet {:?} succeeded", run.request));
        }
    }
    Ok(examined)
}

/// Whether the master claimed a write for the event's instance, and then showed no trace of it.
fn leaves_its_own_write_undone(run: &Run) -> bool {
    let Some(name) = run.event().map(|event| event.instance.as_str()) else { return false };
    let mut calls = run.salt_calls().skip_while(|call| !(call.is_write() && call.is_about(name))).peekable();
    let Some(&write) = calls.peek() else { return false };
    let from = if write.op == Op::Accept { KeyState::Pending } else { KeyState::Accepted };
    write.before.state(name) == Some(from)
        && calls.all(|call| call.succeeded && call.after.held.get(name) == write.before.held.get(name))
}
