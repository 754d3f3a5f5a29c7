//! A master's keys, through Salt's own wheel functions or the extension's.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{SaltApi, limits};
use crate::{
    model::{Failure, Fallible, Fault, Key, KeyPair, KeyState, KeyWithFacts, Keys, MinionId, Order},
    ports::{Detail, Listed, Master, SecretStore, Swapped},
};

pub const STATES: [KeyState; 4] = [KeyState::Accepted, KeyState::Pending, KeyState::Rejected, KeyState::Denied];

pub fn folder(state: KeyState) -> &'static str {
    match state {
        KeyState::Accepted => "minions",
        KeyState::Pending => "minions_pre",
        KeyState::Rejected => "minions_rejected",
        KeyState::Denied => "minions_denied",
    }
}

/// Without `print_event`, masters before 3008 format each result and write it to their output: every
/// listing, and the private key that `key.gen_accept` makes.
pub fn wheel<const N: usize>(function: &str, arguments: [(&str, Value); N]) -> Value {
    let call = [("client", json!("wheel")), ("fun", json!(function)), ("print_event", json!(false))];
    call.into_iter().chain(arguments).collect()
}

impl<V: SecretStore> Master for SaltApi<V> {
    fn name(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    async fn list(&self, detail: Detail, with_jobs: bool) -> Fallible<Listed> {
        if let Some(extension) = self.extension() {
            return extension.list(detail, with_jobs).await;
        }
        let reply = self.read(&wheel("key.list_all", [])).await??;
        let mut names = listing(&reply).ok_or_else(|| malformed("key.list_all"))?;
        let mut listed = Listed { flood: limits::trim(&mut names)?, ..Listed::default() };
        names.into_iter().for_each(|(state, name, ())| listed.keys.entry(name.into()).or_default().add(state, None));
        Ok(listed)
    }

    async fn read_keys(&self, ids: &[MinionId]) -> Fallible<Keys> {
        match self.extension() {
            Some(extension) => extension.print(ids).await,
            None => self.print_each(ids).await,
        }
    }

    /// Not `key.accept_dict`, which stops at a missing id and, on 3008, accepts a rejected key.
    async fn accept(&self, keys: &[KeyWithFacts]) -> Fallible<Swapped> {
        if let Some(extension) = self.extension() {
            return extension.accept(keys).await;
        }
        let ids = Vec::from_iter(keys.iter().map(|key| &key.id));
        self.call(&wheel("key.accept", [("match", json!(ids))])).await.map(|_| Swapped::new())
    }

    async fn delete(&self, keys: &[(&MinionId, &Key)]) -> Fallible<Swapped> {
        if let Some(extension) = self.extension() {
            return extension.delete(keys).await;
        }
        let mut folders = BTreeMap::<_, Vec<_>>::new();
        for (id, key) in keys {
            key.states().for_each(|state| folders.entry(folder(state)).or_default().push(id));
        }
        self.call(&wheel("key.delete_dict", [("match", json!(folders))])).await.map(|_| Swapped::new())
    }

    async fn set_facts(&self, keys: &[KeyWithFacts]) -> Fallible<Swapped> {
        self.extension().ok_or_else(needs_extension)?.set_facts(keys).await
    }

    async fn run(&self, orders: &[Order], as_of: &str) -> Fallible<()> {
        self.extension().ok_or_else(needs_extension)?.run(orders, as_of).await
    }

    async fn generate(&self, id: &MinionId, force: bool) -> Fallible<Option<KeyPair>> {
        let reply = self.call(&wheel("key.gen_accept", [("id_", json!(id)), ("force", json!(force))])).await?;
        match (reply["priv"].as_str(), reply["pub"].as_str()) {
            (Some(private), Some(public)) => Ok(Some(KeyPair { private: private.into(), public: public.into() })),
            _ if reply == json!({}) => Ok(None),
            _ => Err(malformed("key.gen_accept")),
        }
    }

    /// Not through `/hook`, which would put saltgate's token on the bus too.
    async fn announce(&self, tag: &str, data: Value) -> Fallible<()> {
        self.call(&json!({"client": "runner", "fun": "event.send", "kwarg": {"tag": tag, "data": data}}))
            .await
            .map(drop)
    }
}

/// Every state must be there: a listing without the rejected keys would lift every ban.
fn listing(reply: &Value) -> Option<Vec<(KeyState, &str, ())>> {
    let mut names = Vec::new();
    for state in STATES {
        for name in reply.get(folder(state))?.as_array()? {
            names.push((state, name.as_str()?, ()));
        }
    }
    Some(names)
}

fn needs_extension() -> Failure {
    Fault::BadSettings.because("only the extension keeps facts and runs states; set SaltExtension=true")
}

pub fn malformed(function: &str) -> Failure {
    Fault::SaltFailed.because(format!("{function} returned something other than keys; see the master's log"))
}
