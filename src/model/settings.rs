//! Every setting, once. The flags, the variables, `--help`, what `init` writes and `Rules` all come from this table.

use std::str::FromStr;

use globset::GlobSet;
use jiff::SignedDuration;
use strum::{EnumString, VariantNames};

use super::{Account, Admission, Failure, Group, Policy, ReceiptKey, Region, Scope, Templates};

/// Makes `SPECS` and `Rules` from the table below.
macro_rules! settings {
    ($($name:ident: $kind:expr, $default:literal, $help:literal $(=> $field:ident: $type:ty = $read:expr)?;)+) => {
        pub const SPECS: &[Spec] = {
            use Kind::*;
            &[$(Spec { name: stringify!($name), kind: $kind, default: $default, help: $help }),+]
        };

        /// The settings that bear on decisions.
        #[derive(Clone, Debug)]
        pub struct Rules {
            /// The stack's and every group's. They say whose a key is, and so which keys are kept and revoked.
            pub templates: Templates,
            /// Empty for a stack without groups.
            pub groups: Vec<Group>,
            /// While other groups are being tried, those that are in force.
            pub stored_groups: Option<Vec<Group>>,
            /// From the credentials parameter.
            pub receipt_key: Option<ReceiptKey>,
            pub watch: Watch,
            pub protected: GlobSet,
            pub policy: Policy,
            pub lifecycle_hooks: Vec<String>,
            $($(pub $field: $type,)?)+
        }

        impl Rules {
            /// `text` gives a setting's text by its name. An error has that name, and what was expected.
            pub fn read<'a>(
                text: impl Fn(&str) -> &'a str,
                templates: Templates,
                watch: Watch,
                protected: GlobSet,
                policy: Policy,
                lifecycle_hooks: Vec<String>,
            ) -> Result<Self, (&'static str, String)> {
                Ok(Self {
                    templates, watch, protected, policy, lifecycle_hooks,
                    groups: Vec::new(), stored_groups: None, receipt_key: None,
                    $($($field: $read(text(stringify!($name))).map_err(|it| (stringify!($name), it.to_string()))?,)?)+
                })
            }
        }
    };
}

// A row has the name, the kind, the default and the help. After `=>` come its field in `Rules`, and the function
// that reads it. `settings/mod.rs` reads the rows without one, which it combines or checks against each other.
settings! {
    SaltApiUrls: Urls, "", "salt-api's address, one for each master (required)";
    AllowPlainHttp: Switch, "false", "Allow http:// to other hosts than loopback";
    CredentialsParameter: Parameter, "/saltgate/credentials", "The SSM parameter with salt-api's login";
    CaParameter: Parameter, "", "The SSM parameter with a private CA or a certificate to pin; else public roots";
    MinionIdTemplates: List("TEMPLATES"), "{instance_id}", "The shapes that minion ids have";
    GroupsParameter: Parameter, "", "The SSM parameter with the groups, which give each part of the fleet its own rules";
    Receipts: Switch, "true", "Tag each instance with the key that it joined with"
        => receipts: bool = switch;
    Admission: Choice("MODE"), "console", "The evidence that a key needs: console, tag, preseed or inventory"
        => admission: Admission = choice;
    AdmissionWindow: Duration, "30m", "How long after its start an instance is new: its console may then replace its key, and inventory admits it"
        => window: SignedDuration = duration;
    KeyWait: Duration, "5m", "How long after its start an instance's key is waited for; 0s does not wait"
        => key_wait: SignedDuration = duration;
    RequiredTags: List("TAGS"), "", "Key=Value or Key; an instance needs all of them to join";
    AllowedVpcs: Ids("IDS"), "", "Only instances in these VPCs may join";
    AllowedImages: Ids("IDS"), "", "Only instances of these images may join";
    AllowedProfiles: List("PROFILES"), "", "Only instances with these instance profiles (ARNs or names) may join";
    ProtectedMinions: List("GLOBS"), "", "Minion ids that are never changed";
    RevokeOn: Choice("WHEN"), "event", "When a dead instance's key is deleted: event or sweep"
        => revoke_on: RevokeOn = choice;
    PruneOrphans: Switch, "false", "Let a sweep delete accepted keys that no instance has"
        => prune_orphans: bool = switch;
    MaxPrune: Count, "10", "With more orphans than this, a sweep deletes none"
        => max_prune: usize = count;
    PreseedPath: Text("PATH"), "/saltgate/keys", "The SSM path under which preseeded keys wait";
    Accounts: Ids("IDS"), "", "The accounts to watch, or `organization`; else its own";
    ExcludedAccounts: Ids("IDS"), "", "Accounts not to watch";
    Regions: Ids("REGIONS"), "", "The regions to watch; else its own";
    MemberRoleName: Text("NAME"), "saltgate-member", "The role to assume in each other account";
    HopRoleArn: Text("ARN"), "", "A role to pass through on the way to those";
    ExternalId: Secret("ID"), "", "The external id that the roles ask for";
    SaltExtension: Switch, "false", "Call saltgate's extension on the master, in place of Salt's own key functions"
        => salt_extension: bool = switch;
    MaxRoleLoss: Count, "10", "A sweep that would take roles from more of a group's minions than this takes none of theirs"
        => max_role_loss: usize = count;
    LifecycleHooks: List("NAMES"), "", "The Auto Scaling lifecycle hooks to answer, by name";
    SpotDrain: Switch, "false", "Run the master's drain states on a minion whose instance gets a Spot interruption warning"
        => spot_drain: bool = switch;
    SaltEvents: Switch, "false", "Put each accept and revocation on the master's event bus"
        => salt_events: bool = switch;
    DryRun: Switch, "false", "Decide and report, but write nothing"
        => dry_run: bool = switch;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum RevokeOn {
    Event,
    Sweep,
}

pub struct Spec {
    /// The stack parameter's name.
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub help: &'static str,
}

/// The word in a kind is what `--help` calls the value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Switch,
    Count,
    Duration,
    Choice(&'static str),
    List(&'static str),
    /// A list of AWS's ids, which are in lower case.
    Ids(&'static str),
    /// A list of addresses. One with a login in it is not shown.
    Urls,
    Text(&'static str),
    /// The name of an SSM parameter. A bad one is not shown, as it may be the parameter's secret value.
    Parameter,
    /// Text that is never shown.
    Secret(&'static str),
}

impl Spec {
    pub fn named(name: &str) -> Option<&'static Self> {
        SPECS.iter().find(|spec| spec.name == name)
    }

    /// `KeyWait` gives `key-wait`.
    pub fn flag(&self) -> String {
        in_lower_case(self.name, '-')
    }

    /// `KeyWait` gives `SALTGATE_KEY_WAIT`.
    pub fn variable(&self) -> String {
        format!("SALTGATE_{}", self.flag().replace('-', "_").to_ascii_uppercase())
    }
}

/// A parameter's name, with `separator` between its words. One that is in lower case already stays as it is.
pub fn in_lower_case(name: &str, separator: char) -> String {
    let mut words = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !words.is_empty() {
            words.push(separator);
        }
        words.push(letter.to_ascii_lowercase());
    }
    words
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Accounts {
    Own,
    Listed(Vec<Account>),
    Organization,
}

/// Which accounts and regions the fleet is in, and the way into them.
#[derive(Clone, Debug)]
pub struct Watch {
    pub accounts: Accounts,
    pub excluded: Vec<Account>,
    /// Empty for saltgate's own.
    pub regions: Vec<Region>,
    pub member_role: String,
    pub hop_role: Option<String>,
    pub external_id: Option<String>,
}

impl Watch {
    /// Whether the settings alone show that the account is not watched.
    pub fn rules_out(&self, account: &Account) -> bool {
        self.excluded.contains(account)
            || matches!(&self.accounts, Accounts::Listed(listed) if !listed.contains(account))
    }
}

/// The scopes to ask.
#[derive(Clone, Debug)]
pub struct Watched {
    pub scopes: Vec<Scope>,
    /// Why the organization could not be listed. The scopes are then only those known without it.
    pub unlisted: Option<Failure>,
}

/// The names of the SSM parameters with salt-api's login and its certificates.
#[derive(Clone, Debug)]
pub struct Secrets {
    pub credentials: String,
    pub ca: Option<String>,
}

// An error of these readers finishes the sentence "expected …".

pub fn switch(text: &str) -> Result<bool, &'static str> {
    text.to_ascii_lowercase().parse().map_err(|_| "true or false")
}

fn count(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "a whole number, such as 10")
}

fn choice<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("one of: {}", T::VARIANTS.join(", ")))
}

fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    let sane = SignedDuration::ZERO..=SignedDuration::from_hours(24 * 365 * 20);
    let duration = text.parse().ok().filter(|duration| sane.contains(duration));
    duration.ok_or("a duration in seconds, minutes or hours, such as 90s, 5m or 2h")
}
