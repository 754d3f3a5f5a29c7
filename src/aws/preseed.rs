//! The parameters that carry preseeded keys, each in its instance's own scope.

use aws_sdk_ssm::{
    config::retry::RetryConfig,
    operation::put_parameter::builders::PutParameterFluentBuilder,
    types::{Parameter, ParameterType, Tag},
};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::json;

use super::{
    Aws,
    accounts::Clients,
    error::{call, unless},
    pages::all_pages,
};
use crate::{
    model::{Fallible, Fault, InstanceId, KeyPair, Lock, MinionId, PreseedParameter, Scope},
    ports::PreseedStore,
};

const LOCK: &str = "pending";
/// IAM can tie an instance to its own parameter only through a tag.
const OWNER_TAG: &str = "saltgate:instance";

impl PreseedStore for Aws {
    async fn parameters(&self, scope: &Scope) -> Fallible<Vec<PreseedParameter>> {
        self.with_clients(scope, async |clients| {
            let request = clients.ssm().get_parameters_by_path().path(&self.preseed_path).with_decryption(true);
            all_pages("ssm:GetParametersByPath", async |action, token| {
                let page = call(action, request.clone().set_next_token(token).send()).await?;
                let parameters = page.parameters().iter().filter_map(|parameter| parse(parameter, scope));
                Ok((parameters.collect(), page.next_token))
            })
            .await
        })
        .await
    }

    async fn lock(&self, scope: &Scope, instance: &InstanceId) -> Fallible<Option<Lock>> {
        let tag = Tag::builder().key(OWNER_TAG).value(instance.as_str()).build();
        let tag = tag.map_err(|error| Fault::AwsFailed.because(error.to_string()))?;
        self.write_parameter(scope, instance, async |it| {
            let put = call("ssm:PutParameter", it.put(LOCK).tags(tag).send()).await;
            let put = unless(&["ParameterAlreadyExists", "TooManyUpdates"], put)?;
            Ok(put.map(|put| Lock { instance: instance.clone(), scope: scope.clone(), version: put.version }))
        })
        .await
    }

    async fn take_over(&self, stale: &PreseedParameter) -> Fallible<Option<Lock>> {
        let PreseedParameter { instance, scope, version, .. } = stale;
        let has_won = self.write_parameter(scope, instance, async |it| it.take_over(*version).await).await?;
        Ok(has_won.then(|| Lock { instance: instance.clone(), scope: scope.clone(), version: version + 1 }))
    }

    async fn parameter(&self, lock: &Lock, version: Option<i64>) -> Fallible<Option<PreseedParameter>> {
        let Lock { instance, scope, .. } = lock;
        let found =
            self.with_clients(scope, async |clients| self.parameter_of(clients, instance).read(version).await).await?;
        Ok(found.and_then(|parameter| parse(&parameter, scope)))
    }

    async fn store(&self, lock: &Lock, minion: &MinionId, pair: &KeyPair) -> Fallible<i64> {
        let value = json!({"id": minion, "private_key": pair.private.expose_secret(), "public_key": pair.public});
        self.write_parameter(&lock.scope, &lock.instance, async |it| it.store(&value.to_string()).await).await
    }

    async fn undo(&self, lock: &Lock, version: i64) -> Fallible<()> {
        self.write_parameter(&lock.scope, &lock.instance, async |it| {
            let old = it.read(Some(version - 1)).await?.and_then(|old| old.value);
            match (old, it.read(None).await?) {
                (Some(old), Some(now)) if now.version == version => it.store(&old).await.map(drop),
                (None, Some(now)) if now.version == version => it.discard().await,
                _ => Ok(()),
            }
        })
        .await
    }

    async fn discard(&self, scope: &Scope, instance: &InstanceId) -> Fallible<()> {
        self.write_parameter(scope, instance, async |it| it.discard().await).await
    }
}

impl Aws {
    fn parameter_of(&self, clients: &Clients, instance: &InstanceId) -> InstanceParameter {
        InstanceParameter { ssm: clients.ssm().clone(), name: format!("{}/{instance}", self.preseed_path) }
    }

    /// For work that writes, and so waits its turn.
    async fn write_parameter<T>(
        &self,
        scope: &Scope,
        instance: &InstanceId,
        work: impl AsyncFnOnce(InstanceParameter) -> Fallible<T>,
    ) -> Fallible<T> {
        self.with_clients(scope, async |clients| {
            clients.preseeding.wait().await;
            work(self.parameter_of(clients, instance)).await
        })
        .await
    }
}

/// One instance's parameter.
struct InstanceParameter {
    ssm: aws_sdk_ssm::Client,
    name: String,
}

impl InstanceParameter {
    fn put(&self, value: &str) -> PutParameterFluentBuilder {
        self.ssm.put_parameter().name(&self.name).r#type(ParameterType::SecureString).value(value)
    }

    /// SSM has no conditional write, but it numbers the versions: whoever makes the next one wins.
    async fn take_over(&self, stale: i64) -> Fallible<bool> {
        if self.read(None).await?.is_none_or(|now| now.version != stale) {
            return Ok(false);
        }
        // A retry could land after the winner has stored its key.
        let once = aws_sdk_ssm::Config::builder().retry_config(RetryConfig::disabled());
        let put =
            call("ssm:PutParameter", self.put(LOCK).overwrite(true).customize().config_override(once).send()).await;
        let Some(put) = unless(&["TooManyUpdates"], put)? else { return Ok(false) };
        let has_won = put.version == stale + 1;
        // A loser's lock may have written over the winner's key, which is then put back.
        if !has_won
            && let Some(old) = self.read(Some(put.version - 1)).await?.and_then(|old| old.value)
            && old != LOCK
        {
            self.store(&old).await?;
        }
        Ok(has_won)
    }

    async fn read(&self, version: Option<i64>) -> Fallible<Option<Parameter>> {
        let name = version.map_or(self.name.clone(), |version| format!("{}:{version}", self.name));
        let reply = call("ssm:GetParameter", self.ssm.get_parameter().name(name).with_decryption(true).send()).await;
        Ok(unless(&["ParameterNotFound", "ParameterVersionNotFound"], reply)?.and_then(|found| found.parameter))
    }

    async fn store(&self, value: &str) -> Fallible<i64> {
        let put = call("ssm:PutParameter", self.put(value).overwrite(true).send()).await;
        // A refusal for a bad value quotes the value.
        put.map(|put| put.version).map_err(|error| error.without_message("ssm:PutParameter"))
    }

    async fn discard(&self) -> Fallible<()> {
        let request = self.ssm.delete_parameter().name(&self.name);
        unless(&["ParameterNotFound"], call("ssm:DeleteParameter", request.send()).await).map(drop)
    }
}

/// `None` for a parameter that is not named after an instance, and so is not saltgate's.
fn parse(parameter: &Parameter, scope: &Scope) -> Option<PreseedParameter> {
    Some(PreseedParameter {
        instance: parameter.name()?.rsplit('/').next()?.parse().ok()?,
        scope: scope.clone(),
        has_key: parameter.value()? != LOCK,
        version: parameter.version,
        changed: Timestamp::from_second(parameter.last_modified_date?.secs()).ok()?,
    })
}
