//! Raw settings become usable ones here, or stop the start.

mod given;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashSet;

pub use given::{Given, STACK, STACK_NAME, items_of, stray_variables, variable_names};
use globset::GlobSet;
use url::Url;
pub use values::master_url;

use crate::model::{
    Accounts, Admission, Fallible, Fault, Policy, Rules, Secrets, Template, Templates, Watch, profile, resource_id,
    switch,
};

#[derive(Debug)]
pub struct Settings {
    pub masters: Vec<Url>,
    pub secrets: Secrets,
    pub groups_parameter: Option<String>,
    pub described: Vec<(&'static str, String)>,
    pub preseed_path: String,
    pub rules: Rules,
}

impl Settings {
    pub fn new(given: &Given) -> Fallible<Self> {
        let secrets = Secrets {
            credentials: given.one("CredentialsParameter", values::parameter_name)?,
            ca: given.optional("CaParameter", values::parameter_name)?,
        };
        let (masters, rules) = (masters(given)?, rules(given)?);
        let can_preseed = masters.len() == 1 && rules.templates.can_be_preseeded();
        if rules.admission == Admission::Preseed && !can_preseed {
            let expected = "another mode, since preseed takes one master in SaltApiUrls and one template in \
                MinionIdTemplates, with an instance id, without * or _, and without a dot at either end";
            return Err(given.refuse("Admission", "preseed", expected));
        }
        let groups_parameter = given.optional("GroupsParameter", values::parameter_name)?;
        // An error about the groups quotes the parameter, and would show the password.
        if groups_parameter.as_ref().map(|name| name.trim_matches('/')) == Some(secrets.credentials.trim_matches('/')) {
            return Err(given.refuse("GroupsParameter", "", "another parameter than the one that holds the login"));
        }
        // The keys of a template for an unwatched account would all look like orphans.
        let is_unwatched = |one: &&Template| one.account.as_ref().is_some_and(|id| rules.watch.rules_out(id));
        if let Some(template) = rules.templates.0.iter().find(is_unwatched).map(ToString::to_string) {
            return Err(given.refuse("MinionIdTemplates", &template, "an account that is watched after the @"));
        }
        Ok(Self {
            masters,
            secrets,
            groups_parameter,
            described: given.describe(),
            preseed_path: given.one("PreseedPath", values::parameter_path)?,
            rules,
        })
    }

    /// Settings by name, with a master that is never called.
    #[cfg(test)]
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Fallible<Self> {
        assert!(pairs.iter().all(|pair| crate::model::Spec::named(pair.0).is_some()), "unknown setting in {pairs:?}");
        Self::new(&Given::from_sources(
            |spec| pairs.iter().rfind(|pair| pair.0 == spec.name).map(|pair| pair.1.into()),
            |spec| (spec.name == "SaltApiUrls").then(|| "https://salt.invalid".into()),
        ))
    }
}

fn masters(given: &Given) -> Fallible<Vec<Url>> {
    let allow_plain = given.one("AllowPlainHttp", switch)?;
    let mut urls = given.list("SaltApiUrls", |text| values::master_url(text, allow_plain))?;
    // Two spellings of one address are one master.
    let mut seen = HashSet::new();
    urls.retain(|url| seen.insert(url.clone()));
    if urls.is_empty() {
        return Err(Fault::BadSettings.because(
            "SaltApiUrls is not set; name a deployed stack with --stack or SALTGATE_STACK, or give salt-api's \
             address, such as https://salt.example.com:8443, in --salt-api-urls or SALTGATE_SALT_API_URLS",
        ));
    }
    Ok(urls)
}

fn watch(given: &Given) -> Fallible<Watch> {
    let accounts = if given.text("Accounts").eq_ignore_ascii_case("organization") {
        Accounts::Organization
    } else {
        let account = |text: &str| text.parse().map_err(|_| "account ids of 12 digits, or the word organization alone");
        let listed = given.list("Accounts", account)?;
        if listed.is_empty() { Accounts::Own } else { Accounts::Listed(listed) }
    };
    Ok(Watch {
        accounts,
        excluded: given.list("ExcludedAccounts", str::parse)?,
        regions: given.list("Regions", str::parse)?,
        member_role: given.one("MemberRoleName", values::role_name)?,
        hop_role: given.optional("HopRoleArn", values::role_arn)?,
        external_id: given.optional("ExternalId", values::external_id)?,
    })
}

fn rules(given: &Given) -> Fallible<Rules> {
    let protected = GlobSet::new(given.list("ProtectedMinions", values::glob)?)
        .map_err(|error| given.refuse("ProtectedMinions", "…", format!("fewer globs ({error})")))?;
    let templates = Templates(given.list("MinionIdTemplates", str::parse)?);
    let tags = given.list("RequiredTags", values::required_tag)?;
    given.one("RequiredTags", |_| values::satisfiable(&tags))?;
    let policy = Policy::new(
        tags,
        given.list("AllowedVpcs", |text| resource_id(text, "vpc-"))?,
        given.list("AllowedImages", |text| resource_id(text, "ami-"))?,
        given.list("AllowedProfiles", profile)?,
    );
    let hooks = given.list("LifecycleHooks", values::hook_name)?;
    let rules = Rules::read(|name| given.text(name), templates, watch(given)?, protected, policy, hooks)
        .map_err(|(name, expected)| given.refuse(name, given.text(name), expected))?;
    if let (Some(template), false) = (rules.templates.name_only().next(), rules.receipts) {
        let expected = format!("true, since only a receipt can tie a key named {template} to its instance");
        return Err(given.refuse("Receipts", "false", expected));
    }
    if rules.spot_drain && !rules.salt_extension {
        return Err(given.refuse(
            "SpotDrain",
            "true",
            "false, or else SaltExtension=true, since the extension runs the states",
        ));
    }
    Ok(rules)
}
