//! One instance has one key across all masters.

use super::{
    Audit, audit, changes,
    evidence::{has_printed, shown},
    last_printed, owner,
    receipt::{holds, is_for_key},
    require,
};
use crate::{
    model::{Instance, KeyState},
    sim::{
        journal::{Call, Entry, Op, SaltCall},
        storm::History,
    },
};

pub(super) fn calls_to(calls: &[Entry], master: usize) -> impl DoubleEndedIterator<Item = &SaltCall> {
    calls.iter().filter_map(move |entry| match &entry.call {
        Call::Elsewhere(call) if call.master == master => Some(call),
        _ => None,
    })
}

/// Unless its instance already vouches for the key, an accept rests on what every other master last
/// showed: no other key of that instance, accepted or pending. Only one that hangs or fails may be left out.
pub fn accepts_no_second_key(history: &History) -> Audit {
    audit(changes(history).filter(|change| change.write.op == Op::Accept), |change| {
        let (name, earlier) = (change.name, change.earlier);
        let key = last_printed(earlier, name).ok_or("the key was never read")?;
        let vouches = |instance: &&Instance| {
            holds(instance, name, key)
                || instance.tags.get("saltgate:fingerprint") == Some(&key.to_string())
                || has_printed(earlier, instance, key)
        };
        if shown(earlier).values().any(vouches) {
            return Ok(());
        }
        let is_receipted = |id: &str| {
            let mut tags = earlier.iter().filter_map(Entry::tag);
            tags.any(|tag| tag.instance.as_str() == id && is_for_key(&tag.value, key))
        };
        for &master in &history.other_masters {
            let hung = earlier.iter().any(|entry| matches!(entry.call, Call::Hang(hung) if hung == master));
            let is_unreliable = hung || calls_to(earlier, master).any(|call| !call.succeeded);
            let Some(listing) = calls_to(earlier, master).rfind(|call| call.op == Op::List && call.succeeded) else {
                require(is_unreliable, "another master would have answered, and was not asked")?;
                continue;
            };
            let is_its = |other: &&String| *other == name || owner(other).is_some() && owner(other) == owner(name);
            for other in listing.after.held.keys().filter(is_its) {
                // What came after a write in the same pass was too late to be planned on.
                let since = calls_to(earlier, master).skip_while(|call| !std::ptr::eq(*call, listing));
                let last = since
                    .take_while(|call| !call.is_write())
                    .filter(|call| call.succeeded && call.is_about(other))
                    .last();
                let is_a_predecessors = |rival| {
                    let is_another = |one: &Instance| owner(name).is_none() && !is_receipted(one.id.as_str());
                    shown(earlier).values().any(|one| holds(one, other, rival) && is_another(one))
                };
                let rival = last.and_then(|call| call.after.held.get(other));
                let rival = rival.filter(|held| held.1 != key && !is_a_predecessors(held.1));
                match rival.map(|held| held.0) {
                    Some(KeyState::Accepted) => return Err("another master had shown another accepted key"),
                    Some(KeyState::Pending) if other == name => {
                        require(is_unreliable, "another master had shown another pending key")?
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    })
}
