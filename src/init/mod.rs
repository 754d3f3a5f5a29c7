//! `init`: from the file that `setup-master.sh` wrote to a folder that SAM or Terraform can deploy.
//!
//! It reads everything, plans, shows the plan, asks, and only then writes. Each write is safe to repeat.

mod config;
mod network;
mod plan;
mod samconfig;
mod setup_file;
mod show;
#[cfg(test)]
mod tests;
mod tfvars;
mod user_data;
mod variables;
mod wanted;

use std::{
    env, fs,
    io::{self, IsTerminal, Write},
    net::IpAddr,
    path::{Path, PathBuf},
};

pub use self::wanted::Options;
use self::{
    config::Config,
    plan::{Change, Found, Plan},
    samconfig::{SAMCONFIG, Samconfig, TEMPLATE},
    setup_file::SetupFile,
    tfvars::{FUNCTION_ZIP, TFVARS, Tfvars},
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
    let setup = SetupFile::read(&options.file)?;
    let config = config(options.terraform)?;
    let wanted = Wanted::new(setup, config, stack, given, options)?;
    let aws = Caller::from_environment().await?;

    let progress = log::start_plain("Looking at the account");
    let found = look(&aws, &wanted, options).await;
    progress.finish_and_clear();

    let plan = plan::make(wanted, found?)?;
    say(&show::plan(&plan))?;
    if given.is_dry_run()? {
        return say("Dry run, nothing was changed.");
    }
    if !options.yes {
        confirm()?;
    }
    let next = show::next_steps(&plan, &options.file, Path::new("Cargo.toml").exists());
    apply(&aws, plan)
        .await
        .map_err(|failure| Failure { message: format!("{failure}; then run init again"), ..failure })?;
    say(&next)
}

/// A folder that was set up for Terraform stays so, or a later run would set up a second stack beside it.
fn config(is_for_terraform: bool) -> Fallible<Config> {
    let terraform = Tfvars::parse(read(TFVARS)?.as_deref()).map(Config::Terraform);
    if is_for_terraform {
        return terraform;
    }
    let sam = Config::Sam(Samconfig::parse(read(SAMCONFIG)?.as_deref())?);
    let has_a_stack = |config: &Config| config.parameter("SaltApiUrls").is_some();
    Ok(terraform.ok().filter(|terraform| has_a_stack(terraform) && !has_a_stack(&sam)).unwrap_or(sam))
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
        Some(network) => aws.security_group(&network.vpc, &wanted.resource_name()).await?,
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

fn confirm() -> Fallible<()> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Err(Fault::BadSettings.because("nothing was changed, as there is no terminal to ask on; add --yes"));
    }
    // Not `Confirm`, which leaves the cursor hidden after Ctrl-C.
    let answer = dialoguer::Input::<String>::new().with_prompt("Go ahead? [y/N]").allow_empty(true).interact();
    let is_agreed = answer.is_ok_and(|text| ["y", "yes"].contains(&&*text.trim().to_ascii_lowercase()));
    is_agreed.then_some(()).ok_or_else(|| Fault::Refused.because("init was stopped, and nothing was changed"))
}

async fn apply(aws: &Caller, Plan { mut wanted, found, login, certificate, user_data, .. }: Plan) -> Fallible<()> {
    // First what can fail for want of rights and harms nothing, then the login that a deployed stack uses.
    if let Some(network) = found.network {
        let group = match found.security_group {
            Some(id) => id,
            None => aws.create_security_group(&network.vpc, &wanted.resource_name()).await?,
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

fn read(name: &str) -> Fallible<Option<String>> {
    match fs::read_to_string(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| {
            Fault::BadSettings.because(format!("{name} cannot be read ({error}); save it as UTF-8, or move it away"))
        }),
    }
}

/// Copies a file that it changes to `NAME.bak`.
fn write(name: &str, text: &str) -> Fallible<()> {
    let written = match read(name)? {
        Some(old) if old == text => Ok(()),
        Some(_) => fs::copy(name, format!("{name}.bak")).and_then(|_| fs::write(name, text)),
        None => fs::write(name, text),
    };
    written.map_err(|error| {
        Fault::BadSettings.because(format!("{name} cannot be written ({error}); go to a folder that you may write in"))
    })
}

/// A failure stops `init`, so that it never acts on a plan that nobody saw.
fn say(text: &str) -> Fallible<()> {
    writeln!(io::stdout(), "{text}")
        .map_err(|error| Fault::BadSettings.because(format!("init cannot write to standard output ({error})")))
}
