//! Whether the settings fit in a Lambda function's variables. Otherwise the deploy would fail only halfway through.

use std::collections::BTreeMap;

use super::config::Config;
use crate::{
    model::{Fallible, Fault, SPECS, Spec, StackName},
    settings::STACK_NAME,
};

/// Lambda measures the names and the values together, as a JSON object.
const MOST_BYTES: usize = 4096;

pub fn check_size(config: &Config, stack: &StackName) -> Fallible<()> {
    let value = |spec: &Spec| config.parameter(spec.name).unwrap_or_else(|| spec.default.into());
    let mut variables = BTreeMap::from_iter(SPECS.iter().map(|spec| (spec.variable(), value(spec))));
    variables.insert(STACK_NAME.into(), stack.to_string());
    let bytes = serde_json::json!(variables).to_string().len();
    if bytes <= MOST_BYTES {
        return Ok(());
    }
    let longest = SPECS.iter().max_by_key(|spec| value(spec).len()).map_or("", |spec| spec.name);
    let fix = match longest {
        "Accounts" => "set it to organization, and name the accounts to leave out in ExcludedAccounts",
        "ExcludedAccounts" => "name the accounts to watch in Accounts instead",
        "ProtectedMinions" => "use globs, such as db-*",
        "AllowedVpcs" | "AllowedImages" | "AllowedProfiles" => "use RequiredTags or GroupsParameter instead",
        _ => "shorten it",
    };
    Err(Fault::BadSettings.because(format!(
        "the settings take {bytes} bytes, and a Lambda function's variables hold {MOST_BYTES}; the longest is \
         {longest}, so {fix}"
    )))
}
