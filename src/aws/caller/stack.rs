//! Finding a deployed stack, and calling its function.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_sdk_lambda::{config::Builder, primitives::Blob};
use serde_json::Value;

use super::{Caller, call};
use crate::{
    aws::{
        config,
        error::{Login, call_as},
    },
    model::{Failure, Fallible, Fault, StackName, some_of},
};

/// Each stack announces itself under this path.
const STACKS: &str = "/saltgate/stacks";
/// Longer than any function can run.
const INVOKE_LIMIT: Duration = Duration::from_secs(910);

impl Caller {
    pub async fn is_deployed(&self, stack: &StackName) -> Fallible<bool> {
        Ok(self.parameter(&format!("{STACKS}/{stack}")).await?.is_some())
    }

    /// The function that takes an operator's commands.
    pub async fn function_of(&self, stack: &StackName) -> Fallible<String> {
        let name = format!("{STACKS}/{stack}");
        let Some(text) = self.parameter(&name).await? else { return Err(self.unknown(stack).await) };
        let json = serde_json::from_str(&text).unwrap_or(Value::Null);
        json["function"].as_str().filter(|arn| !arn.is_empty()).map(Into::into).ok_or_else(|| {
            Fault::BadParameter.because(format!(
                r#"the parameter {name} was changed by hand; set it to {{"function": ARN}}, with the ARN of the stack's SweepFunction"#
            ))
        })
    }

    async fn unknown(&self, stack: &StackName) -> Failure {
        // Only a hint, so a login that may not list them does without.
        let listed = call("ssm:GetParametersByPath", self.ssm().get_parameters_by_path().path(STACKS).send()).await;
        let parameters = listed.ok().and_then(|output| output.parameters).unwrap_or_default();
        let others = some_of(parameters.iter().filter_map(|one| one.name()?.rsplit('/').next()));
        let others = if others.is_empty() { others } else { format!(" (it has {others})") };
        Fault::BadSettings.because(format!(
            "this account has no saltgate stack named {stack} in {}{others}; check the name, AWS_PROFILE and \
             AWS_REGION, or run `sam deploy`, which creates the parameter {STACKS}/{stack}",
            self.region
        ))
    }

    /// Sends the payload once. A second try could repeat a write, or hide what the first one did.
    pub async fn invoke(&self, function: &str, payload: &Value) -> Fallible<Vec<u8>> {
        let once = Builder::from(&self.config).retry_config(RetryConfig::disabled());
        let client = aws_sdk_lambda::Client::from_conf(once.timeout_config(config::timeouts(INVOKE_LIMIT)).build());
        let request = client.invoke().function_name(function).payload(Blob::new(payload.to_string()));
        let error = match call_as(Login::Operator, INVOKE_LIMIT, "lambda:InvokeFunction", request.send()).await {
            Ok(output) => return Ok(output.payload.map(Blob::into_inner).unwrap_or_default()),
            Err(error) => error,
        };
        let advice = match () {
            () if error.is("TooManyRequestsException") => "; the command did not run, so try again in a moment",
            () if error.is("ResourceNotFoundException") => "; deploy the stack again",
            () if error.is_definite() => "",
            () => "; the command was sent once and may have run, so run status before you try again",
        };
        let failure = Failure::from(error);
        Err(Failure { message: failure.message + advice, ..failure })
    }

    /// How many of the account's concurrent invocations no function has reserved.
    pub async fn unreserved_concurrency(&self) -> Fallible<i32> {
        let request = aws_sdk_lambda::Client::new(&self.config).get_account_settings();
        let limit = call("lambda:GetAccountSettings", request.send()).await?.account_limit;
        let unreserved = limit.and_then(|limit| limit.unreserved_concurrent_executions);
        unreserved.ok_or_else(|| Fault::AwsFailed.because("lambda:GetAccountSettings gave no concurrency"))
    }
}
