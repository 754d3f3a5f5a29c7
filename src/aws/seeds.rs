//! The parameters that carry preseeded keys.

use aws_sdk_ssm::{
    config::retry::RetryConfig,
    operation::put_parameter::builders::PutParameterFluentBuilder,
    types::{Parameter, ParameterType, Tag},
};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{Aws, error::call, throttle::Throttle};
use crate::{model::*, ports::Seedbed};

const CLAIM: &str = "pending";
/// IAM can tie an instance to its own parameter only through a tag.
const OWNER_TAG: &str = "saltgate:instance";
/// Of ten each. An account holds 10,000 standard parameters.
const MAX_PAGES: usize = 2000;

/// SSM takes three writes a second. The SDK's retries absorb what two invocations add up to.
pub fn throttle() -> Throttle {
    Throttle::new(2, 2)
}

impl Aws {
    fn seed_name(&self, instance: &InstanceId) -> String {
        format!("{}/{instance}", self.preseed_path)
    }

    fn put(&self, _: &Scope, instance: &InstanceId, value: &str) -> PutParameterFluentBuilder {
        self.ssm.put_parameter().name(self.seed_name(instance)).r#type(ParameterType::SecureString).value(value)
    }

    /// Puts back a version that a losing claim wrote over, if that was the winner's key.
    async fn restore(&self, seed: &Seed, version: i64) -> Fallible<()> {
        let name = format!("{}:{version}", self.seed_name(&seed.instance));
        let old = call("ssm:GetParameter", self.ssm.get_parameter().name(name).with_decryption(true).send()).await?;
        match old.parameter().and_then(Parameter::value).filter(|value| *value != CLAIM) {
            Some(key) => self.put_key(&seed.scope, &seed.instance, key).await,
            None => Ok(()),
        }
    }

    async fn put_key(&self, scope: &Scope, instance: &InstanceId, json: &str) -> Fallible<()> {
        self.seeding.turn().await?;
        let put = call("ssm:PutParameter", self.put(scope, instance, json).overwrite(true).send()).await;
        // A refusal for a bad value quotes the value.
        put.map(drop).map_err(|refusal| refusal.without_words("ssm:PutParameter"))
    }
}

impl Seedbed for Aws {
    async fn seeds(&self, scope: &Scope) -> Fallible<Vec<Seed>> {
        let request = self.ssm.get_parameters_by_path().path(&self.preseed_path).with_decryption(true);
        let (mut seeds, mut token) = (Vec::new(), None);
        for _ in 0..MAX_PAGES {
            let page = call("ssm:GetParametersByPath", request.clone().set_next_token(token).send()).await?;
            seeds.extend(page.parameters().iter().filter_map(|parameter| seed(parameter, scope)));
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(seeds);
            }
        }
        Err(Fault::AwsFailed.because(format!("ssm:GetParametersByPath did not end within {MAX_PAGES} pages")))
    }

    async fn claim(&self, scope: &Scope, instance: &InstanceId) -> Fallible<bool> {
        let tag = Tag::builder().key(OWNER_TAG).value(instance.as_str()).build();
        let tag = tag.map_err(|error| Fault::AwsFailed.because(error.to_string()))?;
        self.seeding.turn().await?;
        match call("ssm:PutParameter", self.put(scope, instance, CLAIM).tags(tag).send()).await {
            Ok(_) => Ok(true),
            Err(refusal) if refusal.is("ParameterAlreadyExists") || refusal.is("TooManyUpdates") => Ok(false),
            Err(refusal) => Err(refusal.into()),
        }
    }

    /// SSM has no conditional write, but it numbers the versions: whoever makes the next one wins.
    /// The read just before keeps a late loser from writing over the winner's key.
    async fn reclaim(&self, stale: &Seed) -> Fallible<bool> {
        self.seeding.turn().await?;
        match call("ssm:GetParameter", self.ssm.get_parameter().name(self.seed_name(&stale.instance)).send()).await {
            Ok(now) if now.parameter().is_some_and(|now| now.version == stale.version) => {}
            Err(refusal) if !refusal.is("ParameterNotFound") => return Err(refusal.into()),
            _ => return Ok(false),
        }
        // A retry could land after the winner has stored its key.
        let once = aws_sdk_ssm::Config::builder().retry_config(RetryConfig::disabled());
        let put = self.put(&stale.scope, &stale.instance, CLAIM).overwrite(true).customize().config_override(once);
        match call("ssm:PutParameter", put.send()).await {
            Ok(put) if put.version == stale.version + 1 => Ok(true),
            Ok(put) => self.restore(stale, put.version - 1).await.map(|()| false),
            Err(refusal) if refusal.is("TooManyUpdates") => Ok(false),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn store(&self, scope: &Scope, instance: &InstanceId, minion: &MinionId, pair: &KeyPair) -> Fallible<()> {
        let value = json!({"id": minion, "private_key": pair.private.expose_secret(), "public_key": pair.public});
        self.put_key(scope, instance, &value.to_string()).await
    }

    async fn discard(&self, _: &Scope, instance: &InstanceId) -> Fallible<()> {
        self.seeding.turn().await?;
        match call("ssm:DeleteParameter", self.ssm.delete_parameter().name(self.seed_name(instance)).send()).await {
            Err(refusal) if !refusal.is("ParameterNotFound") => Err(refusal.into()),
            _ => Ok(()),
        }
    }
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
