//! What `init` will do, from what it was given and what it found. It does no I/O.

use std::{net::IpAddr, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

use super::{
    config::Config,
    network,
    setup_file::SetupFile,
    user_data::{self, USER_DATA},
    wanted::Wanted,
};
use crate::{
    aws::MasterNetwork,
    model::{Accounts, Fallible, Fault, ReceiptKey, Region, quoted},
    settings::{items_of, master_url},
};

/// Lambda lets no function reserve an account's last 100 invocations.
const NEVER_RESERVED: i32 = 100;

pub struct Found {
    pub identity: String,
    pub region: Region,
    pub is_deployed: bool,
    pub kms_key: Option<String>,
    pub login: Option<SecretString>,
    /// Random, for a login that has none yet.
    pub new_receipt_key: SecretString,
    pub certificate: Option<String>,
    pub network: Option<MasterNetwork>,
    /// The one that an earlier `init` made.
    pub security_group: Option<String>,
    pub unreserved_concurrency: Fallible<i32>,
    pub template: Option<PathBuf>,
    pub function_zip: Option<PathBuf>,
    pub has_config: bool,
    pub user_data: Option<String>,
}

pub struct Plan {
    /// Its `config` is still without the ids of what has to be created.
    pub wanted: Wanted,
    /// It has a `network` only if `init` chooses the functions' place there.
    pub found: Found,
    pub login: Stored,
    pub certificate: Stored,
    pub user_data: Stored,
    /// Only the login or the certificate of a deployed stack changes, which needs no deploy.
    pub is_rotation: bool,
    pub notes: Vec<String>,
}

impl Plan {
    /// Where `init` gives the functions a security group and a rule. With Terraform, a plan would undo that.
    pub fn network_to_open(&self) -> Option<&MasterNetwork> {
        self.found.network.as_ref().filter(|_| matches!(self.wanted.config, Config::Sam(_)))
    }
}

/// A parameter or a file.
pub struct Stored {
    pub name: String,
    pub change: Change,
    value: SecretString,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Create,
    Replace,
    /// All that was there stays.
    Add,
    /// The same value is stored again, since it may be under another KMS key.
    Encrypt,
    Keep,
}

pub fn make(mut wanted: Wanted, mut found: Found) -> Fallible<Plan> {
    let mut notes = Vec::from_iter(match &mut wanted.config {
        Config::Sam(config) => config.prepare(&wanted.stack, &found.region, found.template.as_deref())?,
        Config::Terraform(config) => config.prepare(&wanted.stack, found.function_zip.as_deref()),
    });
    choose_network(&mut wanted, &mut found, &mut notes)?;
    // A stack that is there keeps each parameter that is not named, and holds its own reservation.
    if !found.is_deployed {
        concurrency(&mut wanted.config, &found.unreserved_concurrency, &mut notes);
        first_run(&mut wanted, &mut notes);
    }
    if found.kms_key.is_none() && !wanted.kms_key().starts_with("alias/") {
        let (named, fix) = (quoted(&wanted.kms_key()), "correct KmsKeyArn, or remove it to have init choose a key");
        return Err(Fault::BadSettings
            .because(format!("{} names the KMS key {named}, which does not exist; {fix}", wanted.config.file())));
    }
    let is_unknown_stack = found.is_deployed && !wanted.before.has_stack();
    let mut login = login(wanted.settings.secrets.credentials.clone(), &wanted.setup, &found)?;
    let is_its_master =
        found.certificate.as_ref().is_some_and(|stored| stored.contains(wanted.setup.certificate.trim()));
    // The stack could not read a login under a new key, and only its folder tells whether a new certificate is one more.
    if is_unknown_stack && found.login.is_some() && !(is_its_master && found.kms_key.is_some()) {
        return Err(Fault::Refused.because(format!(
            "the stack {} is deployed already, with another certificate or KMS key, and this folder does not have its \
             settings; for a second stack, name it with --stack NAME, and to change this one, run init in the folder \
             that you deployed from",
            wanted.stack
        )));
    }
    notes.extend(cautions(&wanted, found.is_deployed, is_unknown_stack));
    let Wanted { setup, settings, before, .. } = &wanted;
    if login.change == Change::Keep && (found.kms_key.is_none() || before.parameter("KmsKeyArn") != found.kms_key) {
        login.change = Change::Encrypt;
    }
    let may_have_others = settings.masters.len() > 1 || is_unknown_stack;
    let certificate = certificate(wanted.ca_parameter().into(), setup, found.certificate.as_deref(), may_have_others);
    let is_replaced = [&login, &certificate].iter().any(|one| one.change == Change::Replace);
    let is_as_before = |name: &String| wanted.config.parameter(name) == before.parameter(name);
    let is_rotation = found.is_deployed && is_replaced && wanted.config.parameter_names().iter().all(is_as_before);
    // A new password is no reason to take an operator's edits out of the boot script.
    let kept = found.user_data.clone().filter(|_| is_rotation);
    let script = kept.unwrap_or_else(|| user_data::render(&setup.address, settings));
    let user_data = Stored::new(USER_DATA.into(), found.user_data.as_deref(), script);
    Ok(Plan { wanted, found, login, certificate, user_data, is_rotation, notes })
}

/// What the operator has to see to, because `init` cannot.
fn cautions(wanted: &Wanted, is_deployed: bool, is_unknown_stack: bool) -> Vec<String> {
    let (Wanted { stack, config, setup, .. }, rules) = (wanted, &wanted.settings.rules);
    let mut notes = Vec::new();
    if is_unknown_stack {
        notes.push(format!(
            "The stack {stack} is DEPLOYED ALREADY, but this folder does not have its settings. A deploy from here \
             would leave it only this master, and {USER_DATA} may not suit it. Run init in the folder that you deployed from."
        ));
    }
    let old_url = wanted.before.given("SaltApiUrls").filter(|urls| is_deployed && !urls.contains(','));
    notes.extend(old_url.and_then(|old| lock_out(&old, wanted)));
    if is_deployed && config.parameter("Admission").is_none() {
        let admission = match config {
            Config::Sam(_) => "A deployed stack keeps its Admission, whatever the default. `saltgate doctor` shows it.",
            Config::Terraform(_) => {
                "With no admission in this file, an apply sets console, under which every launch must print its proof."
            }
        };
        notes.push(format!("{admission} CHANGELOG.md has the steps from inventory to console."));
    }
    if rules.salt_extension != setup.has_extension {
        notes.push(format!(
            "SaltExtension is {}, which this master's login does NOT allow. Set every master up alike, and give init \
             --salt-extension={}.",
            rules.salt_extension, setup.has_extension
        ));
    }
    if rules.watch.accounts == Accounts::Organization && config.given("OrganizationId").is_none() {
        notes.push(format!("Before you deploy, add OrganizationId to {}.", config.file()));
    }
    notes
}

/// A note if the new settings leave out `old`, the address at which a deployed stack calls its one master.
fn lock_out(old: &str, Wanted { setup, settings, .. }: &Wanted) -> Option<String> {
    let parsed = master_url(old, true).ok();
    if parsed.as_ref().is_some_and(|url| settings.masters.contains(url)) {
        return None;
    }
    // `--salt-api-urls` may have another name for the master than the set-up file has.
    let mut new_urls = settings.masters.iter().chain([&setup.url]);
    let is_other_port =
        parsed.is_some_and(|url| new_urls.any(|new| new.host() == url.host() && new.port() != url.port()));
    Some(match is_other_port {
        true => format!(
            "The deployed stack calls {old}, and this master is now set up on another port. Unless something still \
             serves the old one, the stack is LOCKED OUT until you deploy."
        ),
        false => format!(
            "The deployed stack calls {old}. If that is another master than this one, the stack is LOCKED OUT until \
             you deploy. If it is the same, keep that address by adding --salt-api-urls {old}."
        ),
    })
}

fn choose_network(wanted: &mut Wanted, found: &mut Found, notes: &mut Vec<String>) -> Fallible<()> {
    // Whether somebody has chosen subnets already, or chosen to have none.
    let has_network = wanted.config.parameter("SubnetIds").is_some();
    let SetupFile { address, instance_id, region, url, .. } = &wanted.setup;
    let Some(network) = &found.network else {
        let is_private = matches!(address.parse(), Ok(IpAddr::V4(address)) if address.is_private());
        let (here, otherwise) =
            (&found.region, "or name the functions' network with --subnet-ids and --security-group-ids");
        return Err(Fault::BadSettings.because(match (instance_id, region) {
            _ if wanted.adds_ingress_rule => format!(
                "--add-ingress-rule needs the master's instance, which this account does not have in {here}; log in \
                 to its account and region, or set MasterSecurityGroupId yourself"
            ),
            _ if has_network => return Ok(()),
            (_, Some(region)) if region != here => {
                format!("the master is in {region}, and your AWS login uses {here}; set AWS_REGION={region}, {otherwise}")
            }
            (Some(id), _) => format!("this account has no master {id} in {here}; log in to its account, {otherwise}"),
            _ if is_private => format!(
                "the master's address {address} is private, and is not that of one instance in {here}; log in to \
                 its account, {otherwise}"
            ),
            _ => {
                notes.push(format!(
                    "The master is not on EC2 here, so the functions run outside any VPC, and must reach {url} over the internet."
                ));
                return Ok(());
            }
        }));
    };
    let [earlier, groups] = ["SubnetIds", "SecurityGroupIds"].map(|name| wanted.config.given(name).unwrap_or_default());
    let mut subnets = Vec::from_iter(items_of(&earlier));
    if wanted.adds_ingress_rule {
        wanted.config.set_parameter("MasterSecurityGroupId", &network.security_group);
    }
    let is_in_vpc = |id: &&str| network.subnets.iter().any(|subnet| subnet.id == *id);
    let has_modules_group = groups.is_empty() && !subnets.is_empty() && subnets.iter().all(is_in_vpc);
    let is_inits = Some(&groups) == found.security_group.as_ref()
        || (matches!(wanted.config, Config::Terraform(_)) && has_modules_group)
        || (wanted.adds_ingress_rule && subnets.is_empty());
    // A network that somebody else chose stays. One that an earlier init chose stays while it works.
    let is_chosen_here = !has_network || is_inits;
    if is_chosen_here {
        if subnets.is_empty() || !subnets.iter().all(|subnet| network::reaches_aws(network, subnet)) {
            subnets = network::subnets(network);
        }
        if subnets.is_empty() {
            subnets.push(&network.subnet);
        }
        wanted.config.set_parameter("SubnetIds", &subnets.join(","));
    }
    let groups = Vec::from_iter(items_of(&groups));
    notes.extend(network::obstacles(network, &subnets, &groups, &wanted.settings.rules, &found.region));
    if !is_chosen_here {
        found.network = None;
    }
    Ok(())
}

fn concurrency(config: &mut Config, unreserved: &Fallible<i32>, notes: &mut Vec<String>) {
    match unreserved.as_ref().map(|unreserved| (unreserved, unreserved - NEVER_RESERVED)) {
        _ if config.parameter("MaxConcurrency").is_some() => {}
        Ok((_, 3..)) => {}
        Ok((_, 2)) => {
            config.set_parameter("RevokeConcurrency", "0");
            notes.push(
                "This account can reserve only 2 more Lambda invocations, so terminations get none of their own."
                    .into(),
            );
        }
        Ok((unreserved, _)) => {
            config.set_parameter("MaxConcurrency", "0");
            notes.push(format!(
                "This account has only {unreserved} unreserved Lambda invocations, too few to reserve any, so \
                 MaxConcurrency is 0. A burst of launches can then take them all from your other functions. Have the \
                 quota \"Concurrent executions\" raised, then set MaxConcurrency to 2."
            ));
        }
        Err(failure) => notes.push(format!(
            "The account's Lambda concurrency is not known, since {failure}. If the deploy cannot reserve any, set \
             MaxConcurrency to 0."
        )),
    }
}

fn first_run(wanted: &mut Wanted, notes: &mut Vec<String>) {
    if !wanted.has_alarm_target() {
        notes.push("The alarms will tell nobody. To change that, add --alarm-email or --alarm-topic-arn.".into());
    }
    let Wanted { config, setup, stack, .. } = wanted;
    if setup.keys > 0 && config.parameter("DryRun").is_none() {
        config.set_parameter("DryRun", "true");
        notes.push(format!(
            "The master has keys already ({}), so the stack starts in DryRun, and changes none. When `saltgate plan \
             --stack {stack}` shows what you expect, run init again with --dry-run=false, and deploy again.",
            setup.keys
        ));
    }
}

/// A stored login's other members, such as a client certificate, stay. So does its receipt key, which every receipt rests on.
fn login(name: String, setup: &SetupFile, found: &Found) -> Fallible<Stored> {
    let stored = found.login.as_ref().map(ExposeSecret::expose_secret);
    let receipt_key = ReceiptKey::of_credentials(stored.unwrap_or_default())
        .map_err(|problem| Fault::BadParameter.because(format!("the parameter {name} {problem}")))?;
    let old = stored.and_then(|text| serde_json::from_str::<Map<_, _>>(text.trim_start_matches('\u{feff}')).ok());
    let mut new = old.clone().unwrap_or_default();
    let members =
        [("username", &*setup.username), ("password", setup.password.expose_secret()), ("eauth", &setup.eauth)];
    new.extend(members.map(|(name, text)| (name.into(), text.into())));
    let change = match (stored, &receipt_key) {
        (None, _) => Change::Create,
        _ if old.as_ref() != Some(&new) => Change::Replace,
        (Some(_), None) => Change::Add,
        (Some(_), Some(_)) => Change::Keep,
    };
    if receipt_key.is_none() {
        new.insert(ReceiptKey::MEMBER.into(), found.new_receipt_key.expose_secret().into());
    }
    Ok(Stored { name, change, value: Value::from(new).to_string().into() })
}

/// With several masters, the others' certificates stay.
fn certificate(name: String, setup: &SetupFile, stored: Option<&str>, has_others: bool) -> Stored {
    let new = setup.certificate.trim();
    let text = match stored {
        Some(stored) if stored.contains(new) => stored.into(),
        Some(stored) if has_others => {
            return Stored { name, change: Change::Add, value: format!("{}\n{new}\n", stored.trim_end()).into() };
        }
        _ => format!("{new}\n"),
    };
    Stored::new(name, stored, text)
}

impl Stored {
    fn new(name: String, old: Option<&str>, new: String) -> Self {
        let change = old.map_or(Change::Create, |old| if old == new { Change::Keep } else { Change::Replace });
        Self { name, change, value: new.into() }
    }

    pub fn value(&self) -> &str {
        self.value.expose_secret()
    }
}
