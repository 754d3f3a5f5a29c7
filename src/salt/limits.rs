//! How much saltgate takes from a master. Anyone who can reach one can fill it with keys, and the
//! function has 128 MB.

use std::collections::HashSet;

use crate::model::{Failure, Fault, KeyState, MinionId};

/// Room for about 60,000 printed keys.
pub const REPLY_BYTES: usize = 32 << 20;
/// A parsed value takes many times the room of its text.
const REPLY_VALUES: usize = 150_000;
const KEYS: usize = 50_000;
const NAME_BYTES: usize = 4 << 20;

/// Not `salt-key -d`, whose globs would take accepted keys too.
const CLEAR: &str = "block whoever floods port 4506, then clear the pending and denied keys, which real minions send \
    again, with: find /etc/salt/pki/master/minions_pre /etc/salt/pki/master/minions_denied -type f -delete";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Excess {
    #[error("salt-api's reply is over the limit of 32 MiB")]
    Bytes {
        /// The limit fell inside a JSON string. In a reply to `key.print`, that may be one huge key.
        in_text: bool,
    },
    #[error("salt-api's reply is over the limit of 150,000 JSON values")]
    Values,
    #[error("the master's keys are over the limit of 50,000, or of 4 MiB of names")]
    Keys,
}

impl From<Excess> for Failure {
    fn from(excess: Excess) -> Self {
        Fault::SaltFailed.because(format!("{excess}; {CLEAR}"))
    }
}

/// Measures JSON without parsing it. `is_cut` says that there was more than `REPLY_BYTES`.
pub fn of_reply(json: &[u8], is_cut: bool) -> Option<Excess> {
    let (mut values, mut in_text, mut is_escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_text = !in_text,
            b',' | b'[' | b'{' if !in_text => values += 1,
            _ => {}
        }
    }
    if is_cut { Some(Excess::Bytes { in_text }) } else { (values > REPLY_VALUES).then_some(Excess::Values) }
}

/// Brings a listing within the limits, and says so if that took anything. Strangers can add only pending and denied
/// keys, so those go: first those whose names could never be accepted, then the rest. A revocation needs neither.
pub fn trim<T>(entries: &mut Vec<(KeyState, &str, T)>) -> Result<Option<Failure>, Excess> {
    let fits = |entries: &[(KeyState, &str, T)]| {
        entries.len() <= KEYS && entries.iter().map(|entry| entry.1.len()).sum::<usize>() <= NAME_BYTES
    };
    if fits(entries) {
        return Ok(None);
    }
    let is_decided = |state| matches!(state, KeyState::Accepted | KeyState::Rejected);
    let decided: HashSet<_> = entries.iter().filter(|entry| is_decided(entry.0)).map(|entry| entry.1).collect();
    let listed = entries.len();
    entries.retain(|(_, name, _)| decided.contains(name) || name.parse::<MinionId>().is_ok());
    if !fits(entries) {
        entries.retain(|(_, name, _)| decided.contains(name));
    }
    let message = format!("{}, so {} of them were not judged; {CLEAR}", Excess::Keys, listed - entries.len());
    fits(entries).then(|| Some(Fault::SaltFailed.because(message))).ok_or(Excess::Keys)
}

#[cfg(test)]
mod tests {
    use super::{KeyState::*, *};

    /// The entries that are left of two real minions' keys, among this many strangers' names.
    fn left_among(count: usize, name: fn(usize) -> String) -> Vec<(KeyState, String)> {
        let names = Vec::from_iter((0..count).map(name));
        let mut entries = vec![(Accepted, "old", ()), (Denied, "old", ()), (Pending, "new", ())];
        entries.extend(names.iter().map(|name| (Pending, name.as_str(), ())));
        assert!(trim(&mut entries).unwrap().unwrap().message.contains("minions_pre"));
        entries.into_iter().map(|(state, name, ())| (state, name.into())).collect()
    }

    #[test]
    fn a_flood_costs_no_accepted_key_and_no_pending_one_while_the_strangers_names_are_unsafe() {
        let old = [(Accepted, "old".into()), (Denied, "old".into())];
        assert_eq!(left_among(17_000, |n| format!("{n:0250}")), [&old[..], &[(Pending, "new".into())]].concat());
        assert_eq!(left_among(KEYS, |n| n.to_string()), old);
    }
}
