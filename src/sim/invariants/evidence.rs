//! Whether each write rested on what its invocation had been told.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    Audit, Change, audit, changes, last_printed,
    masters::calls_to,
    name_tag, owner, reads,
    receipt::{holds, holds_signed, is_for_key, says},
    require,
};
use crate::{
    model::{Failure, Fingerprint, Instance, KeyState, Query, Scope, State},
    sim::{
        fixtures::key_of,
        journal::{Call, Ec2Call, Entry, Op, SaltCall},
        storm::History,
    },
};

fn is_dead(instance: &Instance) -> bool {
    matches!(instance.state, State::ShuttingDown | State::Terminated)
}

fn is_expired(instance: &Instance, at: Timestamp) -> bool {
    instance.tags.get("saltgate:expires").is_some_and(|time| time.parse::<Timestamp>().unwrap() <= at)
}

/// Whether these calls had shown the line that the instance itself prints for this key.
pub(super) fn has_printed(calls: &[Entry], instance: &Instance, key: Fingerprint) -> bool {
    let line = format!("[   21.000000] saltgate-fingerprint {} {key}", instance.id);
    calls.iter().any(|entry| matches!(&entry.call, Call::Console(id, text) if *id == instance.id && text.lines().any(|one| one == line)))
}

fn is_called(instance: &Instance, name: &str) -> bool {
    name_tag(name).is_some_and(|tag| instance.tags.get("Name").is_some_and(|own| own == tag))
}

/// EC2's last word in these calls on each instance that it showed.
pub(super) fn shown(calls: &[Entry]) -> BTreeMap<&str, &Instance> {
    let instances = calls.iter().filter_map(Entry::ec2).flat_map(|call| call.answer.iter().flatten());
    instances.map(|instance| (instance.id.as_str(), instance)).collect()
}

impl Change<'_> {
    /// EC2's last word to this invocation on one instance. `Some(None)` is "absent from every scope".
    fn last_answer(&self, id: &str, scopes: &[Scope]) -> Option<Option<&Instance>> {
        let mut unheard = BTreeSet::from_iter(scopes);
        self.earlier.iter().rev().filter_map(Entry::ec2).find_map(|call| {
            let found = call.answer.as_ref()?.iter().find(|instance| instance.id.as_str() == id);
            if matches!(&call.query, Query::Ids(ids) if ids.iter().any(|one| one.as_str() == id)) {
                unheard.remove(&call.scope);
            }
            (found.is_some() || unheard.is_empty()).then_some(found)
        })
    }

    /// The live instance whose receipt for this key the invocation wrote or saw.
    fn receipted(&self, key: Fingerprint) -> Option<&Instance> {
        let written = |instance: &Instance| {
            let mut tags = self.earlier.iter().filter_map(Entry::tag);
            tags.any(|tag| {
                tag.succeeded && tag.instance == instance.id && says(&tag.value, instance, self.name, key) == Some(true)
            })
        };
        shown(self.earlier).into_values().rfind(|one| !is_dead(one) && (written(one) || holds(one, self.name, key)))
    }

    /// Whether a sweep had read a key that its instance's proof denies, and another one behind it.
    fn clears_a_squatter(&self) -> bool {
        let Some(read) = reads(self.earlier, self.name).rfind(|read| read.op == Op::Print) else { return false };
        let (Some((state, key)), Some(denied)) = (read.after.held.get(self.name), read.after.denied.get(self.name))
        else {
            return false;
        };
        let is_its = |one: &&Instance| owner(self.name) == Some(one.id.as_str()) || is_called(one, self.name);
        let mut proofs =
            shown(self.earlier).into_values().filter(is_its).flat_map(|one| one.tags.get("saltgate:fingerprint"));
        let unmasks = |proof: &String| *proof == denied.to_string() || *state == KeyState::Pending;
        self.run.event().is_none() && key != denied && proofs.any(|proof| *proof != key.to_string() && unmasks(proof))
    }

    /// Whether every scope, asked about this very name, showed nobody with a claim on it.
    fn is_confirmed_orphan(&self, key: Fingerprint, scopes: &[Scope]) -> bool {
        let is_about_it = |call: &Ec2Call| {
            call.answer.is_some()
                && matches!(&call.query, Query::Receipts(ids) if ids.iter().any(|id| id.as_str() == self.name))
        };
        let calls = || self.earlier.iter().filter_map(Entry::ec2);
        let asked = scopes.iter().all(|scope| calls().any(|call| call.scope == *scope && is_about_it(call)));
        let has_claim = |one: &&Instance| holds(one, self.name, key) || !is_dead(one) && is_called(one, self.name);
        asked && !shown(self.earlier).values().any(has_claim)
    }
}

pub fn accepts_only_on_evidence(history: &History) -> Audit {
    audit(changes(history).filter(|change| change.write.op == Op::Accept), |change| {
        let Change { name, write, at, run, .. } = *change;
        let seen = last_printed(change.earlier, name).ok_or("the key was never read")?;
        let instance = match owner(name) {
            Some(id) => change.last_answer(id, &history.scopes).flatten().ok_or("EC2 had not shown its instance")?,
            None => change.receipted(seen).filter(|one| is_called(one, name)).ok_or("it had no receipt")?,
        };
        require(instance.state == State::Running, "its instance was not running")?;
        require(instance.tags["Salt"] == "yes", "its instance fails the policy")?;
        // The clock runs on between the decision and the write.
        require(!is_expired(instance, at - SignedDuration::from_secs(5)), "its instance had expired")?;
        match (instance.tags.get("saltgate:fingerprint"), instance.tags.get("saltgate:receipt")) {
            _ if history.takes_console => {
                let is_own = [instance.id.as_str(), "image"].into_iter().any(|holder| seen == key_of(holder));
                require(is_own, "it is a stranger's key")?;
                let is_shown = has_printed(change.earlier, instance, seen) || holds_signed(instance, name, seen);
                require(is_shown, "neither its instance's console nor a signed receipt had shown it")?;
            }
            (Some(proof), _) => require(*proof == seen.to_string(), "its instance proves another key")?,
            (None, Some(_)) => require(holds(instance, name, seen), "its instance joined with another key")?,
            _ => require(at < instance.started + SignedDuration::from_mins(30), "its instance is too old")?,
        }
        let is_sibling = |other: &str| {
            owner(other) == Some(instance.id.as_str())
                || write.after.key(other).is_some_and(|key| holds(instance, other, key))
        };
        let has_sibling = write.after.accepted().into_iter().any(|other| other != name && is_sibling(other));
        require(!has_sibling, "its instance now has two accepted keys")?;
        let is_undone = |call: &SaltCall| call.after.held.get(name) != write.after.held.get(name);
        let is_named = |error: &Failure| {
            error.message.contains(name) && ["took the place", "read back"].iter().any(|it| error.message.contains(it))
        };
        let was_noticed =
            change.later.iter().filter_map(Entry::salt).any(is_undone) || run.report.errors.iter().any(is_named);
        require(write.after.key(name) == Some(seen) || was_noticed || run.dropped, "a swapped key got in unremarked")
    })
}

pub fn revokes_only_on_evidence(history: &History) -> Audit {
    audit(changes(history).filter(|change| change.write.op == Op::Delete), |change| {
        let Change { name, at, run, .. } = *change;
        let is_over = |instance: &Instance| is_dead(instance) || is_expired(instance, at);
        let may_prune = history.prunes_orphans && run.event().is_none();
        let has_evidence = match owner(name).map(|id| (id, change.last_answer(id, &history.scopes))) {
            Some((_, Some(Some(instance)))) => is_over(instance),
            Some((id, Some(None))) => {
                may_prune
                    || run
                        .event()
                        .is_some_and(|event| event.state == State::Terminated && event.instance.as_str() == id)
            }
            Some((_, None)) => false,
            None => {
                let read =
                    &reads(change.earlier, name).rfind(|read| read.op == Op::Print).ok_or("it was never read")?.after;
                let key = read.key(name).or(read.denied.get(name).copied()).ok_or("it was not there when read")?;
                let holders = Vec::from_iter(shown(change.earlier).into_values().filter(|one| holds(one, name, key)));
                !holders.is_empty() && holders.into_iter().all(is_over)
                    || may_prune && change.is_confirmed_orphan(key, &history.scopes)
            }
        };
        require(
            has_evidence || change.undoes_a_swap() || change.clears_a_squatter(),
            "EC2 had not shown that its instance is dead, expired or gone",
        )
    })
}

/// A receipt for a key that is accepted already needs as much evidence as an accept.
pub fn adopts_only_on_evidence(history: &History) -> Audit {
    let mut examined = 0;
    for run in &history.runs {
        for (n, at, tag) in run.calls.iter().enumerate().filter_map(|(n, entry)| Some((n, entry.at, entry.tag()?))) {
            let (earlier, name) = (&run.calls[..n], tag.value.rsplit(' ').next().unwrap());
            let is_accept = |call: &SaltCall| call.op == Op::Accept && call.is_about(name);
            let elsewhere = history.other_masters.iter().flat_map(|master| calls_to(earlier, *master));
            let elsewhere = Vec::from_iter(elsewhere.filter(|call| call.op == Op::Print && call.is_about(name)));
            let is_pending = |read: &&SaltCall| matches!(read.after.held.get(name), Some((KeyState::Pending, key)) if is_for_key(&tag.value, *key));
            // Such a receipt is audited in the other master's history.
            let read = match reads(earlier, name).rfind(|read| read.op == Op::Print) {
                _ if elsewhere.iter().any(is_pending) => continue,
                None if !elsewhere.is_empty() => continue,
                read => read.ok_or("a receipt for an unread key")?,
            };
            if run.event().is_some() || run.salt_calls().any(is_accept) || !read.after.accepted().contains(&name) {
                continue;
            }
            let (key, fleet) = (read.after.key(name).unwrap(), shown(earlier));
            let instance = fleet[tag.instance.as_str()];
            let is_rival = |one: &&Instance| {
                one.id != instance.id && (holds(one, name, key) || !is_dead(one) && is_called(one, name))
            };
            let is_sole_heir = is_called(instance, name)
                && instance.started + SignedDuration::from_mins(30) <= at
                && read.after.denied.get(name).is_none_or(|denied| *denied == key)
                && !fleet.values().any(is_rival);
            let is_sound = says(&tag.value, instance, name, key) == Some(true)
                && (!instance.tags.contains_key("saltgate:receipt")
                    || instance.tags.contains_key("saltgate:fingerprint"))
                && instance.tags.get("saltgate:fingerprint").is_none_or(|proof| *proof == key.to_string())
                && (owner(name) == Some(instance.id.as_str()) || is_sole_heir);
            if !is_sound {
                return Err(format!("{name} was adopted at {at} for {instance:?}"));
            }
            examined += 1;
        }
    }
    Ok(examined)
}
