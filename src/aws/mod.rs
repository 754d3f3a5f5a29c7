//! AWS. The SDK's types stay inside this module.

mod console;
mod error;
mod inventory;
mod parameters;
mod probe;
mod receipts;
mod seeds;
mod throttle;

use std::time::Duration;

use aws_config::{SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
pub use parameters::Parameters;
pub use probe::Storage;
use tokio::sync::OnceCell;

use self::{error::call, throttle::Throttle};
use crate::{model::*, ports::Cloud};

pub struct Aws {
    config: SdkConfig,
    region: Region,
    account: OnceCell<Account>,
    ec2: aws_sdk_ec2::Client,
    ssm: aws_sdk_ssm::Client,
    tagging: Throttle,
    seeding: Throttle,
    preseed_path: String,
}

impl Aws {
    pub async fn from_environment(preseed_path: String) -> Fallible<Self> {
        // By default the SDK would wait for a reply for ever.
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(4))
            .operation_attempt_timeout(Duration::from_secs(30))
            .build();
        let retries = RetryConfig::standard().with_max_attempts(5).with_initial_backoff(Duration::from_millis(400));
        let config = aws_config::from_env().timeout_config(timeouts).retry_config(retries).load().await;
        let named = config.region().map_or("", AsRef::as_ref);
        let region = named.parse().map_err(|expected| {
            Fault::BadSettings.because(format!("the AWS region is {}; set AWS_REGION to {expected}", quoted(named)))
        })?;
        Ok(Self {
            ec2: aws_sdk_ec2::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            seeding: seeds::throttle(),
            preseed_path,
            config,
            region,
            account: OnceCell::new(),
            tagging: receipts::throttle(),
        })
    }

    pub fn parameters(&self) -> Parameters {
        Parameters(self.ssm.clone())
    }

    async fn own_account(&self) -> Fallible<Account> {
        let identity = aws_sdk_sts::Client::new(&self.config).get_caller_identity();
        let identity = call("sts:GetCallerIdentity", identity.send()).await?;
        let account = identity.account().and_then(|account| account.parse().ok());
        account.ok_or_else(|| Fault::AwsFailed.because("sts:GetCallerIdentity named no account"))
    }
}

impl Cloud for Aws {
    async fn home(&self) -> Fallible<Scope> {
        let account = self.account.get_or_try_init(|| self.own_account()).await?;
        Ok(Scope { account: account.clone(), region: self.region.clone() })
    }

    async fn watched(&self) -> Fallible<Vec<Scope>> {
        Ok(vec![self.home().await?])
    }

    async fn instances(&self, scope: &Scope, query: &Query) -> Fallible<Vec<Instance>> {
        inventory::describe(&self.ec2, scope, query).await
    }

    async fn write_receipt(&self, _: &Scope, receipt: &Receipt) -> Fallible<()> {
        receipts::write(&self.ec2, &self.tagging, receipt).await
    }

    async fn console(&self, _: &Scope, instance: &InstanceId) -> Fallible<String> {
        console::read(&self.ec2, instance).await
    }
}
