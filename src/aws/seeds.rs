//! The parameters that carry preseeded keys, each in its instance's own scope.

use aws_sdk_ssm::{
    config::retry::RetryConfig,
    operation::put_parameter::builders::PutParameterFluentBuilder,
    types::{Parameter, ParameterType, Tag},
};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{Aws, Site, error::call, pages::all_pages};
use crate::{model::*, ports::Seedbed};

const CLAIM: &str = "pending";
/// IAM can tie an instance to its own parameter only through a tag.
const OWNER_TAG: &str = "saltgate:instance";

impl Seedbed for Aws {
    async fn seeds(&self, scope: &Scope) -> Fallible<Vec<Seed>> {
        self.at(scope, async |site| list(site, scope, &self.preseed_path).await).await
    }

    async fn claim(&self, scope: &Scope, instance: &InstanceId) -> Fallible<bool> {
        self.on_slot(scope, instance, async |slot| slot.claim(instance).await).await
    }

    async fn reclaim(&self, stale: &Seed) -> Fallible<bool> {
        self.on_slot(&stale.scope, &stale.instance, async |slot| slot.reclaim(stale.version).await).await
    }

    async fn store(&self, scope: &Scope, instance: &InstanceId, minion: &MinionId, pair: &KeyPair) -> Fallible<()> {
        let value = json!({"id": minion, "private_key": pair.private.expose_secret(), "public_key": pair.public});
        self.on_slot(scope, instance, async |slot| slot.store(&value.to_string()).await).await
    }

    async fn discard(&self, scope: &Scope, instance: &InstanceId) -> Fallible<()> {
        self.on_slot(scope, instance, async |slot| slot.discard().await).await
    }
}

impl Aws {
    /// Every use of a slot writes, so each waits its turn.
    async fn on_slot<T>(
        &self,
        scope: &Scope,
        instance: &InstanceId,
        work: impl AsyncFnOnce(Slot) -> Fallible<T>,
    ) -> Fallible<T> {
        self.at(scope, async |site| {
            site.seeding.turn().await?;
            work(Slot { ssm: site.ssm().clone(), name: format!("{}/{instance}", self.preseed_path) }).await
        })
        .await
    }
}

/// One instance's parameter.
struct Slot {
    ssm: aws_sdk_ssm::Client,
    name: String,
}

impl Slot {
    fn put(&self, value: &str) -> PutParameterFluentBuilder {
        self.ssm.put_parameter().name(&self.name).r#type(ParameterType::SecureString).value(value)
    }

    async fn claim(&self, owner: &InstanceId) -> Fallible<bool> {
        let tag = Tag::builder().key(OWNER_TAG).value(owner.as_str()).build();
        let tag = tag.map_err(|error| Fault::AwsFailed.because(error.to_string()))?;
        match call("ssm:PutParameter", self.put(CLAIM).tags(tag).send()).await {
            Ok(_) => Ok(true),
            Err(refusal) if refusal.is("ParameterAlreadyExists") || refusal.is("TooManyUpdates") => Ok(false),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// SSM has no conditional write, but it numbers the versions: whoever makes the next one wins.
    async fn reclaim(&self, stale: i64) -> Fallible<bool> {
        match call("ssm:GetParameter", self.ssm.get_parameter().name(&self.name).send()).await {
            Ok(now) if now.parameter().is_some_and(|now| now.version == stale) => {}
            Err(refusal) if !refusal.is("ParameterNotFound") => return Err(refusal.into()),
            _ => return Ok(false),
        }
        // A retry could land after the winner has stored its key.
        let once = aws_sdk_ssm::Config::builder().retry_config(RetryConfig::disabled());
        match call("ssm:PutParameter", self.put(CLAIM).overwrite(true).customize().config_override(once).send()).await {
            Ok(put) if put.version == stale + 1 => Ok(true),
            Ok(put) => self.restore(put.version - 1).await.map(|()| false),
            Err(refusal) if refusal.is("TooManyUpdates") => Ok(false),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// Puts back a version that a losing claim wrote over, if that was the winner's key.
    async fn restore(&self, version: i64) -> Fallible<()> {
        let request = self.ssm.get_parameter().name(format!("{}:{version}", self.name)).with_decryption(true);
        let old = call("ssm:GetParameter", request.send()).await?;
        match old.parameter().and_then(Parameter::value).filter(|value| *value != CLAIM) {
            Some(key) => self.store(key).await,
            None => Ok(()),
        }
    }

    async fn store(&self, json: &str) -> Fallible<()> {
        let put = call("ssm:PutParameter", self.put(json).overwrite(true).send()).await;
        // A refusal for a bad value quotes the value.
        put.map(drop).map_err(|refusal| refusal.without_words("ssm:PutParameter"))
    }

    async fn discard(&self) -> Fallible<()> {
        match call("ssm:DeleteParameter", self.ssm.delete_parameter().name(&self.name).send()).await {
            Err(refusal) if !refusal.is("ParameterNotFound") => Err(refusal.into()),
            _ => Ok(()),
        }
    }
}

async fn list(site: &Site, scope: &Scope, path: &str) -> Fallible<Vec<Seed>> {
    let request = site.ssm().get_parameters_by_path().path(path).with_decryption(true);
    all_pages("ssm:GetParametersByPath", async |action, token| {
        let page = call(action, request.clone().set_next_token(token).send()).await?;
        Ok((page.parameters().iter().filter_map(|parameter| seed(parameter, scope)).collect(), page.next_token))
    })
    .await
}

/// `None` for a parameter that is not named after an instance, and so is not saltgate's.
fn seed(parameter: &Parameter, scope: &Scope) -> Option<Seed> {
    Some(Seed {
        instance: parameter.name()?.rsplit('/').next()?.parse().ok()?,
        scope: scope.clone(),
        is_stored: parameter.value()? != CLAIM,
        version: parameter.version,
        changed: Timestamp::from_second(parameter.last_modified_date?.secs()).ok()?,
    })
}
