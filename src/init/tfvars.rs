//! The Terraform module's variables file. It is JSON, so that it can be changed in place.

use std::fmt;

use serde_json::{Map, Value};

use super::TFVARS;
use crate::{
    model::{Fallible, Fault},
    settings::in_lower_case,
};

/// The module's variables that are not strings or switches.
const LISTS: &str = "salt_api_urls minion_id_templates required_tags allowed_vpcs allowed_images allowed_profiles \
    protected_minions accounts excluded_accounts regions lifecycle_hooks subnet_ids security_group_ids";
const NUMBERS: &str = "max_prune max_role_loss max_concurrency revoke_concurrency";
const SWITCHES: &str = "allow_plain_http receipts prune_orphans salt_extension salt_events dry_run";

/// Its variables go by the names of the stack's parameters, such as `KeyWait` for `key_wait`.
#[derive(Clone)]
pub struct Tfvars {
    variables: Map<String, Value>,
    pub is_new: bool,
}

impl Tfvars {
    pub fn parse(text: Option<&str>) -> Fallible<Self> {
        let variables = serde_json::from_str(text.unwrap_or("{}")).map_err(|error| {
            Fault::BadSettings.because(format!("{TFVARS} is not a JSON object ({error}); mend it, or move it away"))
        })?;
        Ok(Self { variables, is_new: text.is_none() })
    }

    /// As the stack would have it.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        match self.variables.get(&in_lower_case(name, '_'))? {
            Value::Null => None,
            Value::Array(items) => Some(Vec::from_iter(items.iter().map(text)).join(",")),
            value => Some(text(value)),
        }
    }

    pub fn parameter_names(&self) -> Vec<String> {
        self.variables.keys().cloned().collect()
    }

    pub fn set_parameter(&mut self, name: &str, text: &str) {
        let name = in_lower_case(name, '_');
        let is_in = |names: &str| names.split(' ').any(|one| one == name);
        let value = match text.parse::<u32>() {
            _ if is_in(LISTS) => text.split(',').filter(|item| !item.is_empty()).collect(),
            _ if is_in(SWITCHES) => Value::Bool(text == "true"),
            Ok(number) if is_in(NUMBERS) => number.into(),
            _ => text.into(),
        };
        self.variables.insert(name, value);
    }
}

impl fmt::Display for Tfvars {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{:#}", Value::Object(self.variables.clone()))
    }
}
