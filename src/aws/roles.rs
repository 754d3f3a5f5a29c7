//! Assuming roles, and keeping their credentials until shortly before they expire.

use std::time::{Duration, SystemTime};

use aws_config::{SdkConfig, identity::IdentityCache};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use tokio::{sync::Mutex, time::Instant};

use super::error::{CALL_LIMIT, call};
use crate::model::{Failure, Fallible, Fault};

/// With room for clocks that differ, and for a renewal that fails.
const RENEW_BEFORE: Duration = Duration::from_mins(5);

pub struct Role {
    pub arn: String,
    external_id: Option<String>,
    /// The last attempt, and when it ended.
    last: Mutex<Option<(Instant, Fallible<Assumed>)>>,
}

#[derive(Clone)]
pub struct Assumed {
    pub config: SdkConfig,
    /// A change in this also shows that the credentials were renewed.
    pub expires: SystemTime,
}

impl Role {
    pub fn new(arn: String, external_id: Option<String>) -> Self {
        Self { arn, external_id, last: Mutex::default() }
    }

    /// `caller` is awaited only when the role has to be assumed anew.
    pub async fn assumed(&self, caller: impl Future<Output = Fallible<SdkConfig>>) -> Fallible<Assumed> {
        let asked = Instant::now();
        let mut last = self.last.lock().await;
        match &*last {
            Some((_, Ok(assumed))) if SystemTime::now() + RENEW_BEFORE < assumed.expires => Ok(assumed.clone()),
            // Those who queued behind an attempt share its result, and do not each wait for their own.
            Some((ended, result)) if *ended > asked => result.clone(),
            _ => {
                let result = async { self.assume(&caller.await?).await }.await;
                // A failed renewal does not spoil credentials that are still good.
                let old = last.take().and_then(|(_, old)| old.ok());
                let old = old.filter(|old| SystemTime::now() + CALL_LIMIT < old.expires);
                last.insert((Instant::now(), result.or_else(|failure| old.ok_or(failure)))).1.clone()
            }
        }
    }

    async fn assume(&self, caller: &SdkConfig) -> Fallible<Assumed> {
        let action = format!("sts:AssumeRole of {}", self.arn);
        let request = aws_sdk_sts::Client::new(caller).assume_role().role_arn(&self.arn).role_session_name("saltgate");
        let reply = call(&action, request.set_external_id(self.external_id.clone()).send()).await.map_err(|error| {
            let mut failure = Failure::from(error);
            if failure.fault == Fault::AwsDenied {
                failure.message += "; the role must exist, trust its caller, and have the same ExternalId";
            }
            failure
        })?;
        let unusable = || Fault::AwsFailed.because(format!("{action} gave no credentials"));
        let granted = reply.credentials.ok_or_else(unusable)?;
        let expires = granted.expiration.try_into().map_err(|_| unusable())?;
        let token = Some(granted.session_token);
        let credentials = Credentials::new(granted.access_key_id, granted.secret_access_key, token, None, "role");
        // The SDK's own cache would keep every set that it was ever given.
        let config = caller.to_builder().identity_cache(IdentityCache::no_cache());
        let config = config.credentials_provider(SharedCredentialsProvider::new(credentials)).build();
        Ok(Assumed { config, expires })
    }
}
