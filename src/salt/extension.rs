//! The wheel functions of saltgate's Salt extension, which is in `saltext/`.

use std::{collections::BTreeMap, rc::Rc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use super::wire::{INSTALL, LIST};
use super::{
    AcceptedNames, SaltApi, limits,
    wire::{malformed, wheel},
};
use crate::{
    model::{
        Fallible, Fault, Flaw, Jobs, Key, KeyState, Keys, Membership, MinionId, Order, StoredFacts, Transition, quoted,
        some_of,
    },
    ports::{Detail, Listed, SecretStore, Skipped, Swapped},
};

pub const RUN: &str = "saltgate.run";

/// The oldest version of the extension's protocol that will do. Later ones only add to it.
const PROTOCOL: u64 = 1;
const BATCH_ITEMS: usize = 1000;
/// salt-api takes a request of 1 MiB.
const BATCH_BYTES: usize = 900_000;

pub struct Extension<'a, V> {
    api: &'a SaltApi<V>,
}

impl<V> SaltApi<V> {
    pub fn extension(&self) -> Option<Extension<'_, V>> {
        self.has_extension.then_some(Extension { api: self })
    }
}

/// Each state's ids with their entries, and each accepted id's facts, all as text: Salt is slow on deep replies.
#[derive(Deserialize)]
struct ListReply {
    accepted: BTreeMap<String, String>,
    pending: BTreeMap<String, String>,
    denied: BTreeMap<String, String>,
    rejected: BTreeMap<String, String>,
    facts: BTreeMap<String, String>,
    stamp: Option<String>,
    names: Option<String>,
}

#[derive(Deserialize)]
struct Written {
    /// Each id with the reason.
    skipped: BTreeMap<MinionId, String>,
}

/// The master's settings that bear on saltgate, which salt-api does not show.
#[derive(Debug, Deserialize)]
pub struct Setup {
    #[serde(skip)]
    pub version: String,
    pub ext_pillar: bool,
    /// The settings that accept keys, and are on.
    pub auto_accept: Vec<String>,
    pub rotate_aes_key: bool,
    /// What the master runs for each transition, or else what is wrong with that setting.
    #[serde(default)]
    pub states: BTreeMap<Transition, Vec<String>>,
    pub states_error: Option<String>,
}

impl<V: SecretStore> Extension<'_, V> {
    pub async fn list(&self, detail: Detail, with_jobs: bool) -> Fallible<Listed> {
        let known = self.api.accepted_names.borrow().clone();
        let which = match detail {
            Detail::Facts => ("everything", json!(true)),
            Detail::Names => ("since", json!(known.as_ref().map(|known| &known.stamp))),
        };
        let call = if with_jobs { wheel(LIST, [which, ("jobs", json!(true))]) } else { wheel(LIST, [which]) };
        let reply = self.api.read(&call).await??;
        let jobs = if with_jobs { parse_reply(LIST, &reply)? } else { Jobs::default() };
        let mut listed: ListReply = parse_reply(LIST, &reply)?;
        drop(reply);
        if detail == Detail::Facts {
            return listed.into_listed("", jobs);
        }
        let known = match listed.names.take() {
            Some(names) => Rc::new(AcceptedNames { stamp: listed.stamp.take(), names }),
            None => known
                .filter(|known| known.stamp.is_some() && known.stamp == listed.stamp)
                .ok_or_else(|| malformed(LIST))?,
        };
        self.api.accepted_names.replace(Some(known.clone()));
        listed.into_listed(&known.names, jobs)
    }

    pub async fn read_keys(&self, ids: &[MinionId]) -> Fallible<Keys> {
        let mut keys = Keys::new();
        for ids in ids.chunks(BATCH_ITEMS) {
            let reply = self.api.read(&wheel(LIST, [("ids", json!(ids))])).await??;
            keys.extend(parse_reply::<ListReply>(LIST, &reply)?.into_listed("", Jobs::default())?.keys);
        }
        Ok(keys)
    }

    pub async fn setup(&self) -> Fallible<Setup> {
        #[derive(Deserialize)]
        struct Reply {
            version: String,
            setup: Setup,
        }
        let call = wheel(LIST, [("ids", json!([])), ("setup", json!(true))]);
        let Reply { version, setup } = parse_reply(LIST, &self.api.read(&call).await??)?;
        Ok(Setup { version, ..setup })
    }

    pub async fn delete(&self, keys: &[(&MinionId, &Key)]) -> Fallible<Skipped> {
        let as_read = |(id, key): &(&MinionId, &Key)| {
            let mut entries = BTreeMap::<_, Vec<_>>::new();
            key.entries()
                .for_each(|(state, found)| entries.entry(state).or_default().push(found.map(|one| one.plain())));
            json!({"id": id, "entries": entries})
        };
        self.write("saltgate.delete", &Vec::from_iter(keys.iter().map(as_read))).await
    }

    pub async fn run(&self, orders: &[Order], as_of: &str) -> Fallible<()> {
        self.send(RUN, orders, |batch| wheel(RUN, [("jobs", batch), ("as_of", json!(as_of))])).await.map(drop)
    }

    pub(super) async fn write(&self, function: &str, items: &[impl Serialize]) -> Fallible<Skipped> {
        let (mut by_reason, mut skipped) = (BTreeMap::<_, Vec<_>>::new(), Skipped::default());
        for batch in batches(items) {
            let reply = self.api.call(&wheel(function, [("keys", batch.into())])).await?;
            for (id, why) in parse_reply::<Written>(function, &reply)?.skipped {
                by_reason.entry(why).or_default().push(id);
            }
        }
        for (why, ids) in by_reason {
            if let Some(error) = why.strip_prefix("error: ") {
                let fix = "check the master's disk, and that its user owns its key folders";
                let message = format!("{function} failed on {}: {}; {fix}", some_of(&ids), quoted(error));
                skipped.failed.extend(ids.into_iter().map(|id| (id, Fault::SaltFailed.because(&message))));
            } else if why == "changed" {
                skipped.swapped.extend(ids);
            }
        }
        Ok(skipped)
    }

    async fn send(&self, function: &str, items: &[impl Serialize], call: impl Fn(Value) -> Value) -> Fallible<Swapped> {
        let mut skipped = BTreeMap::new();
        for batch in batches(items) {
            skipped.extend(parse_reply::<Written>(function, &self.api.call(&call(batch.into())).await?)?.skipped);
        }
        if let Some((id, error)) = skipped.iter().find_map(|(id, why)| Some((id, why.strip_prefix("error: ")?))) {
            let fix = "check the master's disk, and that its user owns its key folders";
            return Err(Fault::SaltFailed.because(format!("{function} failed on {id}: {}; {fix}", quoted(error))));
        }
        Ok(skipped.into_iter().filter(|(_, why)| why == "changed").map(|(id, _)| id).collect())
    }
}

fn batches(items: &[impl Serialize]) -> Vec<Vec<Value>> {
    let (mut batches, mut bytes) = (Vec::<Vec<Value>>::new(), 0);
    for item in items.iter().map(|item| json!(item)) {
        let size = item.to_string().len();
        bytes += size;
        match batches.last_mut().filter(|last| last.len() < BATCH_ITEMS && bytes <= BATCH_BYTES) {
            Some(last) => last.push(item),
            None => {
                batches.push(vec![item]);
                bytes = size;
            }
        }
    }
    batches
}

fn parse_reply<T: DeserializeOwned>(function: &str, reply: &Value) -> Fallible<T> {
    if reply["protocol"].as_u64().is_none_or(|protocol| protocol < PROTOCOL) {
        let version = quoted(reply["version"].as_str().unwrap_or("unknown"));
        let message = format!("the master's saltgate extension, version {version}, is too old; {INSTALL}");
        return Err(Fault::SaltMisconfigured.because(message));
    }
    if let Some(error) = reply["error"].as_str() {
        return Err(Fault::SaltMisconfigured.because(format!("{function} refused the call: {}", quoted(error))));
    }
    T::deserialize(reply).map_err(|_| malformed(function))
}

impl ListReply {
    fn into_listed(self, accepted_names: &str, jobs: Jobs) -> Fallible<Listed> {
        let Self { accepted, pending, denied, rejected, facts, .. } = self;
        let unread = accepted_names.split_terminator('/').filter(|name| !accepted.contains_key(*name));
        let mut entries = Vec::from_iter(unread.map(|name| (KeyState::Accepted, name, None)));
        for (state, ids) in [
            (KeyState::Accepted, &accepted),
            (KeyState::Pending, &pending),
            (KeyState::Denied, &denied),
            (KeyState::Rejected, &rejected),
        ] {
            entries.extend(ids.iter().map(|(name, read)| (state, name.as_str(), Some(read))));
        }
        let (flood, mut keys) = (limits::trim(&mut entries)?, Keys::new());
        for (state, name, read) in entries {
            let key = keys.entry(name.into()).or_default();
            match read {
                Some(read) => {
                    read.split(' ').try_for_each(|entry| add(key, state, entry)).ok_or_else(|| malformed(LIST))?
                }
                None => key.add(state, None),
            }
        }
        for (name, text) in facts {
            let (key, stored) = keys.get_mut(&name).zip(stored_facts(&text)).ok_or_else(|| malformed(LIST))?;
            key.facts = Some(stored.into());
        }
        Ok(Listed { keys, jobs, flood })
    }
}

fn add(key: &mut Key, state: KeyState, entry: &str) -> Option<()> {
    match (entry, entry.strip_prefix("malformed:")) {
        ("too_large", _) => key.add_flawed(state, None, Some(Flaw::TooLarge)),
        ("unreadable", _) => key.add_flawed(state, None, Some(Flaw::Unreadable)),
        (_, Some(fingerprint)) => key.add_flawed(state, Some(fingerprint.parse().ok()?), Some(Flaw::Malformed)),
        (fingerprint, None) => key.add(state, Some(fingerprint.parse().ok()?)),
    }
    Some(())
}

fn stored_facts(text: &str) -> Option<StoredFacts> {
    let [digest, instance, group, roles] = Vec::from_iter(text.split(' '))[..] else { return None };
    let (group, roles) =
        ((!group.is_empty()).then(|| group.into()), roles.split_terminator(',').map(Into::into).collect());
    let digest = hex::decode(digest).ok()?.try_into().ok()?;
    Some(StoredFacts { digest, instance: instance.parse().ok()?, membership: Membership { group, roles } })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_ends_at_either_limit() {
        let sizes = |items: &[String]| Vec::from_iter(batches(items).iter().map(Vec::len));
        assert_eq!(sizes(&vec!["x".into(); 2001]), [1000, 1000, 1]);
        assert_eq!(sizes(&vec!["x".repeat(20_000); 50]), [44, 6]);
    }

    #[test]
    fn an_older_extension_is_told_apart_from_one_that_refuses() {
        let message = |reply| parse_reply::<Written>(LIST, &reply).err().unwrap().message;
        assert!(message(json!({"protocol": 0, "version": "0.0.1"})).contains("\"0.0.1\", is too old; install it"));
        assert!(message(json!({"protocol": 2, "error": "no"})).contains("refused the call: \"no\""));
    }
}
