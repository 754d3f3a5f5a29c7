//! What the master holds under each name.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Fingerprint;

/// Every name on the master. The names are strangers' text.
pub type Keys = BTreeMap<String, Key>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum KeyState {
    /// The order is the precedence when one name is in several states.
    Rejected,
    Accepted,
    Pending,
    Denied,
}

/// The entries under one name. A listing gives their states; only a print, which is dearer, gives
/// their fingerprints.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key {
    entries: Vec<(KeyState, Option<Fingerprint>)>,
}

impl Key {
    pub fn add(&mut self, state: KeyState, fingerprint: Option<Fingerprint>) {
        self.entries.push((state, fingerprint));
        self.entries.sort();
    }

    /// Does what an accept does, as a listing would show it.
    pub fn accept(&mut self) {
        self.entries.retain(|entry| !matches!(entry.0, KeyState::Pending | KeyState::Accepted));
        self.add(KeyState::Accepted, None);
    }

    pub fn has(&self, state: KeyState) -> bool {
        self.states().any(|held| held == state)
    }

    pub fn states(&self) -> impl Iterator<Item = KeyState> {
        self.entries.iter().map(|entry| entry.0)
    }

    /// The state that decides how the name is treated.
    pub fn state(&self) -> Option<KeyState> {
        self.states().next()
    }

    pub fn is(&self, state: KeyState) -> bool {
        self.state() == Some(state)
    }

    /// The fingerprint of the entry that decides, once printed.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        self.entries.first()?.1
    }

    pub fn fingerprints(&self, state: KeyState) -> impl Iterator<Item = Fingerprint> {
        self.entries.iter().filter(move |entry| entry.0 == state).filter_map(|entry| entry.1)
    }

    /// A denied key that is more than a leftover copy of the deciding entry.
    pub fn rival(&self) -> Option<Fingerprint> {
        self.fingerprints(KeyState::Denied).find(|denied| Some(*denied) != self.fingerprint())
    }
}

/// The groups of accepted or pending names that have one key between them, among those printed.
pub fn shared_fingerprints(keys: &Keys) -> Vec<Vec<&str>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, key) in keys.iter().filter(|(_, key)| key.is(KeyState::Accepted) || key.is(KeyState::Pending)) {
        if let Some(fingerprint) = key.fingerprint() {
            groups.entry(fingerprint).or_default().push(name.as_str());
        }
    }
    groups.into_values().filter(|names| names.len() > 1).collect()
}
