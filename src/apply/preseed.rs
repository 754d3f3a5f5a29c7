//! Having the master make an instance's key, and leaving it where only that instance can read it.
//!
//! The invocation may die or stall between any two steps. Until the last, the parameter is a lock,
//! which keeps other invocations off and tells a later sweep to start over.

use std::{collections::BTreeMap, slice};

use futures::{StreamExt, stream};

use super::{Applying, Effect, Writer};
use crate::{
    model::{
        Evidence, Fallible, Fault, Fingerprint, Hold, InstanceId, Key, KeyPair, KeyState, KeyWithFacts, LOCK_LIFE,
        Lock, MinionId, Scope,
    },
    plan::{Preseed, Problem, Step, When},
    ports::{Cloud, Master},
};

/// SSM's rate limit is each scope's own, and one that hangs must not stop the rest.
const SCOPES_AT_ONCE: usize = 4;

/// Each with the parameter's latest version.
#[derive(PartialEq, Eq)]
enum LockState {
    Held(i64),
    /// Another invocation has stored a key.
    Filled(i64),
    Lost,
}

impl<M: Master, C: Cloud> Applying<'_, M, C> {
    pub(super) async fn preseed(&self, preseeds: Vec<(Step, Preseed)>) {
        let mut scopes = BTreeMap::<_, Vec<_>>::new();
        preseeds.into_iter().for_each(|one| scopes.entry(one.1.scope.clone()).or_default().push(one));
        let in_turn = |all| stream::iter(all).for_each(|(step, preseed)| self.preseed_one(step, preseed));
        stream::iter(scopes.into_values()).for_each_concurrent(SCOPES_AT_ONCE, in_turn).await;
    }

    async fn preseed_one(&self, mut step: Step, preseed: Preseed) {
        let Writer { cloud, clock, .. } = self.writer;
        let locked = match &preseed.stale {
            Some(stale) => clock.bound_aws(cloud.take_over(stale)).await,
            None => clock.bound_aws(cloud.lock(&preseed.scope, &preseed.instance)).await,
        };
        let effect = match locked {
            Ok(Some(lock)) => self.generate(&preseed, &lock).await.unwrap_or_else(Effect::Failed),
            Ok(None) => {
                let detail = "its parameter exists, so another invocation has made its key or is making it";
                step.decision.overrule(Hold::NoKey, detail);
                return self.outcome.borrow_mut().decisions.push(step.decision);
            }
            Err(failure) => Effect::Failed(failure.in_scope(&preseed.scope)),
        };
        if let (&Effect::Done(Some(fingerprint)), When::After) = (&effect, preseed.write_receipt) {
            let receipt =
                self.rules.new_receipt((preseed.instance, preseed.id, fingerprint), Evidence::Preseed, clock.now());
            self.writer.follow_ups.write_receipt(preseed.scope, receipt);
        }
        self.conclude(step, effect);
    }

    async fn generate(&self, preseed: &Preseed, lock: &Lock) -> Fallible<Effect> {
        let (Writer { cloud, clock, .. }, Preseed { id, instance, scope, stale, .. }) = (&self.writer, preseed);
        let pair = match self.ask_for_key(preseed, lock).await? {
            Ok(pair) => pair,
            // A new lock has made nothing, and need not keep the next pass waiting.
            Err(effect) if stale.is_none() && self.lock_state(lock).await? == LockState::Held(lock.version) => {
                return clock.bound_aws(cloud.discard(scope, instance)).await.map(|()| effect);
            }
            Err(effect) => return Ok(effect),
        };
        let made = Fingerprint::of(&pair.public);
        let lost = format!("the master does not hold the key that it made for {id}; a sweep will start over");
        let judge = |_, key: &Key| match key.state() {
            Some(KeyState::Rejected) => Effect::Rejected,
            Some(KeyState::Accepted) if key.fingerprint() == Some(made) => Effect::Done(Some(made)),
            _ => Effect::Failed(Fault::KeyMismatch.because(&lost)),
        };
        let mut effect = self.read_back(slice::from_ref(id), judge).await?.pop().unwrap_or(Effect::Changed);
        // Before the minion can have its key, so that its first pillar has them.
        if let (Effect::Done(_), Some(facts)) = (&effect, &preseed.facts) {
            let key = KeyWithFacts { id: id.clone(), fingerprint: made, facts: Some(facts.clone()) };
            effect = self.store_facts(&[key]).await.pop().unwrap_or(Effect::Changed);
        }
        let is_overtaken = matches!(effect, Effect::Done(_)) && !self.store(lock, id, &pair).await?;
        Ok(if is_overtaken { Effect::Changed } else { effect })
    }

    /// The key pair, or why the master certainly made none.
    async fn ask_for_key(&self, Preseed { id, stale, .. }: &Preseed, lock: &Lock) -> Fallible<Result<KeyPair, Effect>> {
        // Salt would make a key beside a pending or a rejected one, and `force` erases a rejection.
        let force = match self.read_keys(slice::from_ref(id)).await.map(|keys| keys.get(id.as_str())?.state()) {
            Ok(None) => false,
            Ok(Some(KeyState::Accepted)) if stale.is_some() => true,
            Ok(Some(KeyState::Rejected)) => return Ok(Err(Effect::Rejected)),
            Ok(Some(_)) => return Ok(Err(Effect::Changed)),
            Err(failure) => return Ok(Err(Effect::Failed(failure))),
        };
        if force && !matches!(self.lock_state(lock).await?, LockState::Held(_)) {
            return Ok(Err(Effect::Changed));
        }
        match self.writer.clock.bound_salt(self.master.generate(id, force)).await {
            Err(failure) if matches!(failure.fault, Fault::SaltForbidden | Fault::SaltLogin) => {
                Ok(Err(Effect::Failed(failure)))
            }
            made => Ok(made?.ok_or(Effect::Changed)),
        }
    }

    /// A sweep may have started over meanwhile. Whenever another has written, the key that the
    /// master holds is the one to keep.
    async fn store(&self, lock: &Lock, id: &MinionId, pair: &KeyPair) -> Fallible<bool> {
        let Writer { cloud, clock, .. } = self.writer;
        let is_the_masters = async || -> Fallible<bool> {
            let keys = self.read_keys(slice::from_ref(id)).await?;
            Ok(keys.get(id.as_str()).and_then(Key::fingerprint) == Some(Fingerprint::of(&pair.public)))
        };
        let seen = match self.lock_state(lock).await? {
            LockState::Held(version) if version == lock.version => version,
            LockState::Held(version) | LockState::Filled(version) if is_the_masters().await? => version,
            _ => return Ok(false),
        };
        let written = clock.bound_aws(cloud.store(lock, id, pair)).await?;
        if written == seen + 1 || is_the_masters().await == Ok(true) {
            return Ok(true);
        }
        clock.bound_aws(cloud.undo(lock, written)).await.map(|()| false)
    }

    async fn lock_state(&self, lock: &Lock) -> Fallible<LockState> {
        let read = |version| self.writer.clock.bound_aws(self.writer.cloud.parameter(lock, version));
        Ok(match read(None).await? {
            Some(now) if now.has_key => LockState::Filled(now.version),
            Some(now) if now.version == lock.version => LockState::Held(now.version),
            // Those who lost the race for a stale lock write over it too, but at once. Both times are SSM's.
            Some(now) => match read(Some(lock.version)).await? {
                Some(own) if now.changed.duration_since(own.changed) < LOCK_LIFE / 2 => LockState::Held(now.version),
                _ => LockState::Lost,
            },
            None => LockState::Lost,
        })
    }

    pub(super) async fn discard(&self, spent: impl IntoIterator<Item = (Scope, InstanceId)>) {
        for (scope, instance) in spent {
            let result = self.writer.clock.bound_aws(self.writer.cloud.discard(&scope, &instance)).await;
            let mut outcome = self.outcome.borrow_mut();
            match result {
                Ok(()) => outcome.deleted_parameters += 1,
                Err(failure) => {
                    outcome.problems.push(Problem::WriteFailed(failure.in_scope(&scope).on_instance(&instance)))
                }
            }
        }
    }
}
