//! `init`: from the file that `setup-master.sh` wrote to a folder that SAM or Terraform can deploy.
//!
//! It reads everything, plans, shows the plan, asks, and only then writes. Each write is safe to repeat.

mod config;
mod folder;
mod names;
mod network;
mod options;
mod overrides;
mod plan;
mod remove;
mod samconfig;
mod setup_file;
mod show;
mod terminal;
#[cfg(test)]
mod tests;
mod tfvars;
mod user_data;
mod variables;
mod wanted;

use std::{
    env,
    net::IpAddr,
    path::{Path, PathBuf},
};

pub use self::options::Options;
use self::{
    folder::{Folder, read, write},
    plan::{Change, Found, Plan},
    samconfig::TEMPLATE,
    setup_file::SetupFile,
    terminal::{confirm, say},
    tfvars::FUNCTION_ZIP,
    user_data::USER_DATA,
    wanted::Wanted,
};
use crate::{
    aws::Caller,
    model::{Failure, Fallible, Fault, StackName},
    output::log,
    settings::Given,
};

pub async fn run(options: &Options, stack: Option<StackName>, given: &Given) -> Fallible<()> {
    let folder = Folder::read(options.terraform)?;
    let config = folder.config.clone();
    let done = match &options.file {
        Some(file) => set_up(file, options, folder, stack, given).await,
        None => remove::run(options, folder, stack, given).await,
    };
    done.map_err(|failure| Failure { message: config.in_its_words(&failure.message), ..failure })
}

async fn set_up(
    file: &Path,
    options: &Options,
    folder: Folder,
    stack: Option<StackName>,
    given: &Given,
) -> Fallible<()> {
    let mut wanted = Wanted::new(SetupFile::read(file)?, folder.config, stack, given, options)?;
    let aws = Caller::from_environment().await?;

    let progress = log::start_plain("Looking at the account");
    let found = look(&aws, &wanted, options).await;
    progress.finish_and_clear();

    let (found, is_dry_run) = (found?, given.is_dry_run()?);
    // A deployed stack may have a topic that the folder does not name.
    let should_ask = !(options.yes || is_dry_run || found.is_deployed || wanted.has_alarm_target());
    if should_ask && let Some(address) = terminal::ask_for_alarm_email()? {
        wanted.config.set_parameter("AlarmEmail", &address);
    }
    let plan = plan::make(wanted, found)?;
    say(&show::plan(&plan))?;
    if is_dry_run {
        return say("Dry run, nothing was changed.");
    }
    if !options.yes {
        confirm()?;
    }
    let next = show::next_steps(&plan, file, Path::new("Cargo.toml").exists());
    apply(&aws, plan)
        .await
        .map_err(|failure| Failure { message: format!("{failure}; then run init again"), ..failure })?;
    say(&next)
}

async fn look(aws: &Caller, wanted: &Wanted, options: &Options) -> Fallible<Found> {
    let identity = aws.identity().await?;
    let network = match (&wanted.setup.instance_id, wanted.setup.address.parse::<IpAddr>()) {
        _ if options.no_vpc || !options.subnet_ids.is_empty() => None,
        (Some(id), _) => aws.network_of("instance-id", id.as_str()).await?,
        (None, Ok(address)) => aws.network_of("private-ip-address", &address.to_string()).await?,
        (None, Err(_)) => None,
    };
    let security_group = match &network {
        Some(network) => aws.security_group(&network.vpc, &names::security_group(&wanted.stack)).await?,
        None => None,
    };
    // A release's files are here, or else beside the program, as in dist/.
    let released = |name: &str| {
        let beside = env::current_exe().ok().map(|program| program.with_file_name(name));
        [name.into()].into_iter().chain(beside).find(|path: &PathBuf| path.exists())
    };
    let mut random = [0; 32];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| Fault::BadSettings.because("this machine gives no random bytes"))?;
    Ok(Found {
        new_receipt_key: hex::encode(random).into(),
        identity,
        region: aws.region.clone(),
        is_deployed: aws.is_deployed(&wanted.stack).await?,
        kms_key: aws.kms_key(&wanted.kms_key()).await?,
        login: aws.parameter(&wanted.settings.secrets.credentials).await?.map(Into::into),
        certificate: aws.parameter(wanted.ca_parameter()).await?,
        network,
        security_group,
        unreserved_concurrency: aws.unreserved_concurrency().await,
        template: released(TEMPLATE),
        function_zip: released(FUNCTION_ZIP),
        has_config: Path::new(wanted.config.file()).exists(),
        user_data: read(USER_DATA)?,
    })
}

async fn apply(aws: &Caller, plan: Plan) -> Fallible<()> {
    let network = plan.network_to_open().cloned();
    let Plan { mut wanted, found, login, certificate, user_data, .. } = plan;
    // First what can fail for want of rights and harms nothing, then the login that a deployed stack uses.
    if let Some(network) = network {
        let group = match found.security_group {
            Some(id) => id,
            None => aws.create_security_group(&network.vpc, &names::security_group(&wanted.stack)).await?,
        };
        aws.allow(&group, &network.security_group, wanted.port()).await?;
        wanted.config.set_parameter("SecurityGroupIds", &group);
    }
    let key = if let Some(arn) = found.kms_key { arn } else { aws.create_kms_key(&wanted.kms_key()).await? };
    wanted.config.set_parameter("KmsKeyArn", &key);
    for (parameter, key) in [(login, Some(&*key)), (certificate, None)] {
        if parameter.change != Change::Keep {
            aws.put_parameter(&parameter.name, parameter.value(), key).await?;
        }
    }
    write(wanted.config.file(), &wanted.config.to_string())?;
    write(USER_DATA, user_data.value())
}
