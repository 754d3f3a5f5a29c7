//! An audit of a storm's journal. It uses nothing of the planner, the templates or the policy, so
//! that a mistake in those cannot hide itself.
//!
//! Each check returns how many acts it examined, or the first that broke the invariant.

use jiff::{SignedDuration, Timestamp};

use super::{
    journal::{Entry, Op, SaltCall},
    storm::History,
    world::Run,
};
use crate::model::{Fingerprint, Instance, KeyState, Query, State, Verdict};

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

fn audit<'a>(changes: impl Iterator<Item = Change<'a>>, check: fn(&Change) -> Result<(), &'static str>) -> Audit {
    let describe = |change: &Change, why| format!("{:?} of {:?} at {}: {why}", change.write.op, change.name, change.at);
    changes.map(|change| check(&change).map(|()| 1).map_err(|why| describe(&change, why))).sum()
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
    /// EC2's last word to this invocation on the key's instance. `Some(None)` is "absent".
    fn last_answer(&self) -> Option<Option<&Instance>> {
        let id = owner(self.name)?;
        self.earlier.iter().rev().filter_map(Entry::ec2).find_map(|call| {
            let found = call.answer.as_ref()?.iter().find(|instance| instance.id.as_str() == id);
            let asked = matches!(&call.query, Query::Ids(ids) if ids.iter().any(|one| one.as_str() == id));
            (found.is_some() || asked && call.scope == super::fixtures::home()).then_some(found)
        })
    }

    /// Whether this deletes another key than the one that the invocation last meant to accept.
    fn undoes_a_swap(&self) -> bool {
        let is_accept =
            |entry: &Entry| entry.salt().is_some_and(|call| call.op == Op::Accept && call.is_about(self.name));
        let accept = self.earlier.iter().rposition(is_accept);
        accept.is_some_and(|n| last_printed(&self.earlier[..n], self.name) != self.write.before.key(self.name))
    }
}

pub fn accepts_only_on_evidence(history: &History) -> Audit {
    audit(changes(history).filter(|change| change.write.op == Op::Accept), |change| {
        let Change { name, write, .. } = *change;
        let instance = change.last_answer().flatten().ok_or("EC2 had not shown its instance")?;
        require(instance.state == State::Running, "its instance was not running")?;
        require(instance.tags["Salt"] == "yes", "its instance fails the policy")?;
        let seen = last_printed(change.earlier, name).ok_or("the key was never read")?;
        match instance.tags.get("saltgate:fingerprint") {
            Some(proof) => require(*proof == seen.to_string(), "its instance proves another key")?,
            None => require(change.at < instance.started + SignedDuration::from_mins(30), "its instance is too old")?,
        }
        let siblings = write.after.accepted().into_iter().filter(|other| owner(other) == owner(name));
        require(siblings.count() == 1, "its instance now has two accepted keys")?;
        let is_undone = |call: &SaltCall| call.after.held.get(name) != write.after.held.get(name);
        let was_noticed = change.later.iter().filter_map(Entry::salt).any(is_undone)
            || !change.run.report.errors.is_empty()
            || !change.run.report.warnings.is_empty();
        require(write.after.key(name) == Some(seen) || was_noticed, "a swapped key got in, and nothing was said")
    })
}

pub fn revokes_only_on_evidence(history: &History) -> Audit {
    audit(changes(history).filter(|change| change.write.op == Op::Delete), |change| {
        let event = &change.run.event;
        let is_dead = match change.last_answer() {
            Some(Some(instance)) => matches!(instance.state, State::ShuttingDown | State::Terminated),
            Some(None) => event.state == State::Terminated && owner(change.name) == Some(event.instance.as_str()),
            None => false,
        };
        require(is_dead || change.undoes_a_swap(), "EC2 had not shown that its instance is dead")
    })
}

pub fn changes_only_our_keys(history: &History) -> Audit {
    audit(changes(history), |&Change { name, earlier, .. }| {
        require(owner(name).is_some(), "it fits no template")?;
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
    for run in &history.runs {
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
            return Err(format!("a write did nothing, and yet {:?} succeeded", run.event));
        }
    }
    Ok(examined)
}

/// Whether the master claimed a write for the event's instance, and then showed no trace of it.
fn leaves_its_own_write_undone(run: &Run) -> bool {
    let name = run.event.instance.as_str();
    let mut calls = run.salt_calls().skip_while(|call| !(call.is_write() && call.is_about(name))).peekable();
    let Some(&write) = calls.peek() else { return false };
    let from = if write.op == Op::Accept { KeyState::Pending } else { KeyState::Accepted };
    write.before.state(name) == Some(from)
        && calls.all(|call| call.succeeded && call.after.held.get(name) == write.before.held.get(name))
}

pub fn is_quiet_once_settled(history: &History) -> Audit {
    let calls = history.runs.iter().flat_map(Run::salt_calls);
    if let Some(empty) = calls.filter(|call| call.is_write()).find(|write| write.names.is_empty()) {
        return Err(format!("an empty {:?} was sent", empty.op));
    }
    match history.afterwards.iter().flat_map(Run::salt_calls).find(|call| call.is_write()) {
        Some(write) => Err(format!("nothing had changed, and yet {:?} of {:?} was sent", write.op, write.names)),
        None => Ok(history.afterwards.len()),
    }
}

/// Every survivor and nobody else is in, and no name went in or out twice.
pub fn converges_without_flapping(history: &History) -> Audit {
    if !history.store.accepted().into_iter().eq(&history.survivors) {
        return Err(format!("{:?} are accepted, but {:?} are alive", history.store.accepted(), history.survivors));
    }
    let mut moves = Vec::new();
    for Change { name, write, .. } in changes(history) {
        if write.op == Op::Accept || write.before.state(name) == Some(KeyState::Accepted) {
            if moves.contains(&(write.op, name)) {
                return Err(format!("{name} flapped: a second {:?}", write.op));
            }
            moves.push((write.op, name));
        }
    }
    Ok(moves.len())
}
