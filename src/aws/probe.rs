//! What `doctor` asks of AWS beyond the inventory. None of it writes.

use aws_sdk_ec2::types::Tag;
use aws_sdk_ssm::types::{ParameterStringFilter, ParameterType};

use super::{
    Aws,
    error::{call, unless},
    pages::all_pages,
};
use crate::model::{Fallible, Fault, Instance, RECEIPT_TAG};

/// How a parameter is stored.
pub enum Storage {
    Plain,
    /// With this KMS key.
    Encrypted(String),
}

impl Aws {
    /// Asks EC2 whether it would take a receipt for this instance.
    pub async fn rehearse_receipt(&self, instance: &Instance) -> Fallible<()> {
        let tag = Tag::builder().key(RECEIPT_TAG).value(instance.tag(RECEIPT_TAG).unwrap_or_default()).build();
        self.with_clients(&instance.scope, async |clients| {
            let request = clients.ec2().create_tags().dry_run(true).resources(instance.id.as_str()).tags(tag);
            unless(&["DryRunOperation"], call("ec2:CreateTags", request.send()).await).map(drop)
        })
        .await
    }

    pub async fn storage_of(&self, parameter: &str) -> Fallible<Storage> {
        let filter = ParameterStringFilter::builder().key("Name").option("Equals").values(parameter).build();
        let filter = filter.map_err(|error| Fault::AwsFailed.because(error.to_string()))?;
        let request = self.ssm.describe_parameters().parameter_filters(filter);
        let found = all_pages("ssm:DescribeParameters", async |action, token| {
            let page = call(action, request.clone().max_results(50).set_next_token(token).send()).await?;
            Ok((page.parameters.unwrap_or_default(), page.next_token))
        });
        let missing = || Fault::AwsFailed.because(format!("ssm:DescribeParameters did not list {parameter}"));
        let found = found.await?.pop().ok_or_else(missing)?;
        Ok(match found.r#type() {
            Some(ParameterType::SecureString) => Storage::Encrypted(found.key_id().unwrap_or("alias/aws/ssm").into()),
            _ => Storage::Plain,
        })
    }
}
