//! Running an SDK call within a time limit, and putting its failure into words.

use std::{error::Error, time::Duration};

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

use crate::model::{Failure, Fallible, Fault, causes, quoted};

/// For one call, with the SDK's retries.
pub const CALL_LIMIT: Duration = Duration::from_secs(60);

/// Whose credentials a call used. The fix for a refusal depends on it.
#[derive(Clone, Copy)]
pub enum Login {
    Role,
    Operator,
}

/// A failure, with AWS's code for callers that expect some.
pub struct CallError {
    code: Option<String>,
    message: String,
    failure: Failure,
}

impl CallError {
    /// Without AWS's message, for a call whose request was a secret.
    pub fn without_message(self, action: &str) -> Failure {
        match self.code {
            Some(code) => self.failure.fault.because(format!("{action} failed with {code}; see CloudTrail")),
            None => self.failure,
        }
    }

    /// Whether AWS itself said no. Otherwise the call may have taken effect.
    pub fn is_definite(&self) -> bool {
        self.code.as_deref().is_some_and(|code| code != "ServiceException")
    }

    pub fn is(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }

    /// Whether AWS's own message has these words.
    pub fn says(&self, words: &str) -> bool {
        self.message.contains(words)
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        error.failure
    }
}

/// `None` if AWS answered with one of these codes.
pub fn unless<T>(codes: &[&str], result: Result<T, CallError>) -> Fallible<Option<T>> {
    match result {
        Err(error) if codes.iter().any(|code| error.is(code)) => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// `action` is the call's name in IAM.
pub fn call<T, E>(
    action: &str,
    sent: impl Future<Output = Result<T, SdkError<E>>>,
) -> impl Future<Output = Result<T, CallError>>
where
    E: ProvideErrorMetadata + Error + 'static,
{
    call_as(Login::Role, CALL_LIMIT, action, sent)
}

pub async fn call_as<T, E>(
    login: Login,
    limit: Duration,
    action: &str,
    sent: impl Future<Output = Result<T, SdkError<E>>>,
) -> Result<T, CallError>
where
    E: ProvideErrorMetadata + Error + 'static,
{
    // The SDK's futures are huge, and would swell every future that awaits one.
    match tokio::time::timeout(limit, Box::pin(sent)).await {
        Ok(Ok(output)) => Ok(output),
        Ok(Err(error)) => Err(CallError {
            code: error.code().map(Into::into),
            message: error.message().unwrap_or_default().into(),
            failure: explain(login, action, &error),
        }),
        Err(_) => {
            let failure = no_answer(login, action, &format!("{} s passed", limit.as_secs()));
            Err(CallError { code: None, message: String::new(), failure })
        }
    }
}

fn explain<E: ProvideErrorMetadata + Error + 'static>(login: Login, action: &str, error: &SdkError<E>) -> Failure {
    let Some(code) = error.code() else {
        if let Some(cause) = causes(error).find_map(|cause| cause.downcast_ref()) {
            return no_credentials(action, cause);
        }
        return match error.raw_response() {
            // The cause may quote the body, and the body may be a secret.
            Some(response) => {
                Fault::AwsFailed.because(format!("{action} got an unreadable reply ({})", response.status()))
            }
            None => no_answer(login, action, &causes(error).last().map(ToString::to_string).unwrap_or_default()),
        };
    };
    let said = format!("{action} failed with {code}: {}", quoted(error.message().unwrap_or_default()));
    let is = |words: &[&str]| words.iter().any(|word| code.contains(word));
    if is(&["AccessDenied", "Unauthorized"]) {
        let whose = match login {
            Login::Role => "saltgate's role",
            Login::Operator => "your AWS login",
        };
        Fault::AwsDenied.because(format!("{said}; check that {whose} allows it, and that no other policy denies it"))
    } else if is(&["AuthFailure", "ExpiredToken", "ClientToken", "UnrecognizedClient", "Signature", "RequestExpired"]) {
        Fault::AwsDenied.because(format!("{said}; renew the AWS credentials, and check that the region is enabled"))
    } else {
        Fault::AwsFailed.because(said)
    }
}

/// The SDK's own words are left out, since they can quote what a credential process printed.
fn no_credentials(action: &str, cause: &CredentialsError) -> Failure {
    Fault::AwsDenied.because(match cause {
        CredentialsError::CredentialsNotLoaded(_) => {
            format!("{action} has no AWS credentials; log in with `aws login`, or set AWS_PROFILE")
        }
        _ => format!(
            "{action} cannot use the AWS login, which may have expired; renew it with `aws login` or `aws sso login`, \
             or else check the profile and this machine's network"
        ),
    })
}

fn no_answer(login: Login, action: &str, cause: &str) -> Failure {
    let fix = match login {
        Login::Role => "in a VPC, saltgate needs NAT or an endpoint for it",
        Login::Operator => "check this machine's network, and any proxy",
    };
    Fault::AwsFailed.because(format!("{action} got no answer ({cause}); {fix}"))
}
