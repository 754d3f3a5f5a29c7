//! Having the master make an instance's key, and leaving it where only that instance can read it.
//!
//! The invocation may die between any two steps. Until the last, the parameter is a claim, which
//! keeps other invocations off and tells a later sweep to start over.

use super::{Look, Pass, apply::Effect};
use crate::{
    model::*,
    plan::Sowing,
    ports::{Cloud, Master},
};

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    pub(super) async fn sow(&self, mut decision: Decision, sowing: Sowing, look: &mut Look) {
        let claimed = match &sowing.stale {
            Some(seed) => self.cloud.reclaim(seed).await,
            None => self.cloud.claim(&sowing.scope, &sowing.instance).await,
        };
        let effect = match claimed {
            Ok(true) => self.generate(&sowing).await.unwrap_or_else(Effect::Failed),
            Ok(false) => {
                decision.overrule(
                    Hold::NoKey,
                    "its parameter exists, so another invocation has made its key or is making it",
                );
                return look.decisions.push(decision);
            }
            Err(failure) => Effect::Failed(failure.in_scope(&sowing.scope)),
        };
        if let (Effect::Done(Some(fingerprint)), true) = (&effect, self.rules.receipts) {
            self.receipts.add((
                sowing.scope,
                Receipt { instance: sowing.instance, fingerprint: *fingerprint, minion: sowing.id },
            ));
        }
        self.conclude(decision, effect, look);
    }

    /// The key pair, or why the master certainly made none.
    async fn ask_for_key(&self, Sowing { id, stale, .. }: &Sowing) -> Fallible<Result<KeyPair, Effect>> {
        // Salt would make a key beside a pending or a rejected one, and `force` erases a rejection.
        let force = match self.master.print(std::slice::from_ref(id)).await.map(|keys| keys.get(id.as_str())?.state()) {
            Ok(None) => false,
            Ok(Some(KeyState::Accepted)) if stale.is_some() => true,
            Ok(Some(KeyState::Rejected)) => return Ok(Err(Effect::Rejected)),
            Ok(Some(_)) => return Ok(Err(Effect::Changed)),
            Err(failure) => return Ok(Err(Effect::Failed(failure))),
        };
        match self.master.generate(id, force).await {
            Err(failure) if matches!(failure.fault, Fault::SaltForbidden | Fault::SaltLogin) => {
                Ok(Err(Effect::Failed(failure)))
            }
            made => Ok(made?.ok_or(Effect::Changed)),
        }
    }

    async fn generate(&self, sowing: &Sowing) -> Fallible<Effect> {
        let Sowing { id, instance, scope, stale } = sowing;
        let pair = match self.ask_for_key(sowing).await? {
            Ok(pair) => pair,
            Err(effect) if stale.is_some() => return Ok(effect),
            // A new claim has made nothing, and need not keep the next pass waiting.
            Err(effect) => return self.cloud.discard(scope, instance).await.map(|()| effect),
        };
        let made = Fingerprint::of(&pair.public);
        let judge = |_, key: &Key| match key.state() {
            Some(KeyState::Rejected) => Effect::Rejected,
            Some(KeyState::Accepted) if key.fingerprint() == Some(made) => Effect::Done(Some(made)),
            _ => Effect::not_done(
                &Ok(()),
                format!("the master does not hold the key that it made for {id}; a sweep will start over"),
            ),
        };
        let effect = self.read_back(std::slice::from_ref(id), judge).await?.pop().unwrap_or(Effect::Changed);
        if matches!(effect, Effect::Done(_)) {
            self.cloud.store(scope, instance, id, &pair).await.map_err(|failure| failure.in_scope(scope))?;
        }
        Ok(effect)
    }

    pub(super) async fn discard(&self, spent: impl IntoIterator<Item = (Scope, InstanceId)>, look: &mut Look) {
        for (scope, instance) in spent.into_iter().filter(|_| !self.dry_run) {
            if let Err(failure) = self.cloud.discard(&scope, &instance).await {
                look.failures.push(Failure { instance_id: Some(instance), ..failure.in_scope(&scope) });
            }
        }
    }
}
