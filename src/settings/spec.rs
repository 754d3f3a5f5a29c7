//! Every setting, once. The flags, the variables and `--help` all come from this table.

pub struct Spec {
    /// The stack parameter's name.
    pub name: &'static str,
    /// What `--help` calls the value.
    pub value: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

const fn spec(name: &'static str, value: &'static str, default: &'static str, help: &'static str) -> Spec {
    Spec { name, value, default, help }
}

const SWITCH: &str = "BOOL";

#[rustfmt::skip]
pub const SPECS: &[Spec] = &[
    spec("SaltApiUrls", "URLS", "", "salt-api's address, one for each master (required)"),
    spec("AllowPlainHttp", SWITCH, "false", "Allow http:// to other hosts than loopback"),
    spec("CredentialsParameter", "NAME", "/saltgate/credentials", "The SSM parameter with salt-api's login"),
    spec("CaParameter", "NAME", "", "The SSM parameter with a private CA or a certificate to pin; else public roots"),
    spec("MinionIdTemplates", "TEMPLATES", "{instance_id}", "The shapes that minion ids have"),
    spec("GroupsParameter", "NAME", "", "The SSM parameter with the groups, which give each part of the fleet its own rules"),
    spec("Receipts", SWITCH, "true", "Tag each instance with the key that it joined with"),
    spec("Admission", "MODE", "console", "The evidence that a key needs: console, tag, preseed or inventory"),
    spec("AdmissionWindow", "DURATION", "30m", "How long after its start an instance is new: its console may then replace its key, and inventory admits it"),
    spec("KeyWait", "DURATION", "5m", "How long after its start an instance's key is waited for; 0s does not wait"),
    spec("RequiredTags", "TAGS", "", "Key=Value or Key; an instance needs all of them to join"),
    spec("AllowedVpcs", "IDS", "", "Only instances in these VPCs may join"),
    spec("AllowedImages", "IDS", "", "Only instances of these images may join"),
    spec("AllowedProfiles", "PROFILES", "", "Only instances with these instance profiles (ARNs or names) may join"),
    spec("ProtectedMinions", "GLOBS", "", "Minion ids that are never changed"),
    spec("RevokeOn", "WHEN", "event", "When a dead instance's key is deleted: event or sweep"),
    spec("PruneOrphans", SWITCH, "false", "Let a sweep delete accepted keys that no instance has"),
    spec("MaxPrune", "COUNT", "10", "With more orphans than this, a sweep deletes none"),
    spec("PreseedPath", "PATH", "/saltgate/keys", "The SSM path under which preseeded keys wait"),
    spec("Accounts", "IDS", "", "The accounts to watch, or `organization`; else its own"),
    spec("ExcludedAccounts", "IDS", "", "Accounts not to watch"),
    spec("Regions", "REGIONS", "", "The regions to watch; else its own"),
    spec("MemberRoleName", "NAME", "saltgate-member", "The role to assume in each other account"),
    spec("HopRoleArn", "ARN", "", "A role to pass through on the way to those"),
    spec("ExternalId", "ID", "", "The external id that the roles ask for"),
    spec("SaltExtension", SWITCH, "false", "Call saltgate's extension on the master, in place of Salt's own key functions"),
    spec("MaxRoleLoss", "COUNT", "10", "A sweep that would take roles from more of a group's minions than this takes none of theirs"),
    spec("LifecycleHooks", "NAMES", "", "The Auto Scaling lifecycle hooks to answer, by name"),
    spec("SaltEvents", SWITCH, "false", "Put each accept and revocation on the master's event bus"),
    spec("DryRun", SWITCH, "false", "Decide and report, but write nothing"),
];

impl Spec {
    pub fn is_switch(&self) -> bool {
        self.value == SWITCH
    }

    /// A value as CloudFormation takes it, which is stricter than saltgate about case and separators.
    pub fn for_stack(&self, text: &str) -> String {
        let items = Vec::from_iter(text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())).join(",");
        if [SWITCH, "MODE", "WHEN", "IDS", "REGIONS"].contains(&self.value) {
            items.to_ascii_lowercase()
        } else {
            items
        }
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
