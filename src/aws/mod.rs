//! AWS. The SDK's types stay inside this module.

mod accounts;
mod autoscaling;
mod caller;
mod config;
mod console;
mod error;
mod inventory;
mod pages;
mod parameters;
mod preseed;
mod probe;
mod receipts;
mod roles;
mod throttle;

pub use caller::{Caller, MasterNetwork, Subnet};
pub use parameters::Parameters;
pub use probe::Storage;
use secrecy::SecretString;

use self::accounts::{Directory, Site};
use crate::{
    model::{Console, Failure, Fallible, Instance, InstanceId, Query, Receipt, Scope, Watch, Watched},
    ports::{Cloud, SecretStore},
};

pub struct Aws {
    directory: Directory,
    /// In saltgate's own scope, where the master's credentials are.
    ssm: aws_sdk_ssm::Client,
    preseed_path: String,
}

impl Aws {
    pub async fn from_environment(watch: Watch, preseed_path: String) -> Fallible<Self> {
        let (config, region) = config::load().await?;
        Ok(Self {
            ssm: aws_sdk_ssm::Client::new(&config),
            directory: Directory::new(config, region, watch),
            preseed_path,
        })
    }

    pub fn parameters(&self) -> Parameters {
        Parameters(self.ssm.clone())
    }

    /// Does some work in a scope. A failure says in which, and as whom.
    async fn at<T>(&self, scope: &Scope, work: impl AsyncFnOnce(&Site) -> Fallible<T>) -> Fallible<T> {
        let placed = |failure: Failure, role: &str| {
            Failure { message: format!("in {scope}{role}: {failure}"), ..failure }.in_scope(scope)
        };
        let site = self.directory.site(scope).await.map_err(|failure| placed(failure, ""))?;
        let result = work(&site).await;
        result.map_err(|failure| {
            placed(failure, &site.role.as_ref().map(|(arn, _)| format!(" as {arn}")).unwrap_or_default())
        })
    }
}

impl Cloud for Aws {
    async fn home(&self) -> Fallible<Scope> {
        self.directory.home().await
    }

    async fn watched(&self) -> Fallible<Watched> {
        self.directory.watched().await
    }

    async fn instances(&self, scope: &Scope, query: &Query) -> Fallible<Vec<Instance>> {
        self.at(scope, async |site| inventory::describe(site.ec2(), &site.describing, scope, query).await).await
    }

    async fn write_receipt(&self, scope: &Scope, receipt: &Receipt) -> Fallible<()> {
        self.at(scope, async |site| receipts::write(site.ec2(), &site.tagging, receipt).await).await
    }

    async fn console(&self, scope: &Scope, instance: &InstanceId) -> Fallible<Console> {
        self.at(scope, async |site| console::read(site.ec2(), &site.reading_consoles, instance).await).await
    }
}

impl SecretStore for Aws {
    async fn secret(&self, name: &str) -> Fallible<SecretString> {
        self.parameters().secret(name).await
    }
}
