//! What the operator asks for: the options, the set-up file and the parameters that are written down already.

use std::path::PathBuf;

use super::{config::Config, setup_file::SetupFile, variables};
use crate::{
    model::{Fallible, Fault, Kind, StackName, quoted, resource_id},
    settings::{Given, Settings, items_of},
};

const DEFAULT_STACK: &str = "saltgate";
/// The module begins its roles' and rules' names with the stack's.
const LONGEST_MODULE_NAME: usize = 40;

#[derive(Default, clap::Args)]
pub struct Options {
    /// The file that setup-master.sh wrote
    pub file: PathBuf,
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
    /// Write terraform.tfvars.json for the Terraform module, in place of samconfig.toml
    #[arg(long)]
    pub terraform: bool,
    /// The subnets for the functions, if not those that init finds in the master's VPC
    #[arg(long, value_name = "IDS", value_delimiter = ',', requires = "security_group_ids")]
    #[arg(value_parser = |text: &str| resource_id(text.trim(), "subnet-"))]
    pub subnet_ids: Vec<String>,
    /// With --subnet-ids: the functions' security groups, which the master must let in
    #[arg(long, value_name = "IDS", value_delimiter = ',', requires = "subnet_ids")]
    #[arg(value_parser = |text: &str| resource_id(text.trim(), "sg-"))]
    pub security_group_ids: Vec<String>,
    /// Run the functions outside any VPC, for a master with a public address
    #[arg(long, conflicts_with = "subnet_ids")]
    pub no_vpc: bool,
    /// The SNS topic that the alarms notify
    #[arg(long, value_name = "ARN", value_parser = topic_arn)]
    pub alarm_topic_arn: Option<String>,
}

fn topic_arn(text: &str) -> Result<String, &'static str> {
    let is_topic =
        matches!(Vec::from_iter(text.trim().split(':'))[..], ["arn", _, "sns", _, _, name] if !name.contains('.'));
    is_topic
        .then(|| text.trim().into())
        .ok_or("expected the ARN of a standard SNS topic, such as arn:aws:sns:us-east-1:111122223333:ops")
}

/// All that is known before AWS is asked.
pub struct Wanted {
    pub setup: SetupFile,
    pub stack: StackName,
    pub settings: Settings,
    /// The file as it is now, and as it will be.
    pub before: Config,
    pub config: Config,
}

impl Wanted {
    /// What the operator gives beats the set-up file, which beats the parameters that are written down.
    pub fn new(
        setup: SetupFile,
        before: Config,
        stack: Option<StackName>,
        given: &Given,
        options: &Options,
    ) -> Fallible<Self> {
        let stack = stack_of(&before, stack)?;
        if matches!(before, Config::Terraform(_)) && stack.as_str().len() > LONGEST_MODULE_NAME {
            let fix = format!("the Terraform module takes up to {LONGEST_MODULE_NAME} characters");
            return Err(Fault::BadSettings.because(format!("the name {stack} is too long; {fix}")));
        }
        let mut config = before.clone();
        let url = setup.url.as_str().trim_end_matches('/');
        let urls = config.parameter("SaltApiUrls").unwrap_or_default();
        let listed = Vec::from_iter(items_of(&urls).map(|one| one.trim_end_matches('/')));
        match listed[..] {
            _ if listed.contains(&url) => {}
            // The one master was rebuilt, or has moved. Of several, none may drop out unasked.
            [] | [_] => config.set_parameter("SaltApiUrls", url),
            _ => config.set_parameter("SaltApiUrls", &format!("{},{url}", listed.join(","))),
        }
        // Every master of a stack must have the extension, so with several the operator decides.
        let is_alone = config.parameter("SaltApiUrls").is_some_and(|urls| !urls.contains(','));
        if is_alone && (setup.has_extension || config.parameter("SaltExtension").is_some()) {
            config.set_parameter("SaltExtension", &setup.has_extension.to_string());
        }
        // Each stack has a login of its own, so that a second one does not replace the first one's.
        let path =
            if stack.as_str() == DEFAULT_STACK { "/saltgate".into() } else { format!("/saltgate/logins/{stack}") };
        for (name, leaf) in [("CredentialsParameter", "credentials"), ("CaParameter", "ca")] {
            if config.parameter(name).is_none_or(|value| value.is_empty()) {
                config.set_parameter(name, &format!("{path}/{leaf}"));
            }
        }
        let settings = Settings::new(&given.clone().or(config.file(), |name| config.parameter(name)))?;

        // `--dry-run` is about init itself. Only `--dry-run=false` is about the stack.
        let is_for_stack = |name| name != "DryRun" || !settings.rules.dry_run;
        for (spec, text, _) in given.chosen().filter(|(spec, ..)| is_for_stack(spec.name)) {
            config.set_parameter(spec.name, &for_stack(spec.kind, text));
        }
        if options.no_vpc || !options.subnet_ids.is_empty() {
            config.set_parameter("SubnetIds", &options.subnet_ids.join(","));
            config.set_parameter("SecurityGroupIds", &options.security_group_ids.join(","));
        }
        options.alarm_topic_arn.iter().for_each(|arn| config.set_parameter("AlarmTopicArn", arn));
        variables::check_size(&config, &stack)?;
        Ok(Self { setup, stack, settings, before, config })
    }

    /// salt-api's.
    pub fn port(&self) -> u16 {
        self.setup.url.port_or_known_default().unwrap_or_default()
    }

    /// `new` always sets one.
    pub fn ca_parameter(&self) -> &str {
        self.settings.secrets.ca.as_deref().unwrap_or_default()
    }

    /// For the KMS key and the security group.
    pub fn resource_name(&self) -> String {
        if self.stack.as_str() == DEFAULT_STACK { DEFAULT_STACK.into() } else { format!("saltgate-{}", self.stack) }
    }

    /// The ARN or the alias to look for.
    pub fn kms_key(&self) -> String {
        let named = self.config.parameter("KmsKeyArn").filter(|arn| !arn.is_empty());
        named.unwrap_or_else(|| format!("alias/{}", self.resource_name()))
    }
}

/// A value as CloudFormation takes it, which is stricter than saltgate about case and separators.
fn for_stack(kind: Kind, text: &str) -> String {
    let items = Vec::from_iter(items_of(text)).join(",");
    if matches!(kind, Kind::Switch | Kind::Choice(_) | Kind::Ids(_)) { items.to_ascii_lowercase() } else { items }
}

/// Another stack's parameters would give this one that stack's login.
fn stack_of(config: &Config, asked: Option<StackName>) -> Fallible<StackName> {
    let (file, named) = (config.file(), config.stack_name());
    let named = named.as_deref().unwrap_or(DEFAULT_STACK);
    match asked {
        Some(asked) if asked.as_str() != named && config.parameter("SaltApiUrls").is_some() => {
            let fix = format!("run init for {asked} in another folder");
            Err(Fault::BadSettings.because(format!("{file} here is for the stack {}; {fix}", quoted(named))))
        }
        Some(asked) => Ok(asked),
        None => named.parse().map_err(|expected| {
            Fault::BadSettings.because(format!("{file} names the stack {}; expected {expected}", quoted(named)))
        }),
    }
}
