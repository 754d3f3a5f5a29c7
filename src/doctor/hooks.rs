//! Judging the lifecycle hooks: the settings, and the Auto Scaling groups.

use std::collections::BTreeSet;

use super::finding::Finding;
use crate::model::{Fallible, Fault, Hook, Rules, Scope, quoted, some_of};

const CHECK: &str = "hooks";

/// A scope's Auto Scaling groups that have instances, each with its hooks.
pub type Groups = Vec<(String, Vec<Hook>)>;

pub fn judge(rules: &Rules, scopes: &[(&Scope, Fallible<Groups>)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    if rules.dry_run {
        let detail = "DryRun is on, so saltgate answers no hook, and each instance waits for the hook's time-out and \
            default result";
        let fix = "set DryRun to false, or take the hooks off the groups";
        findings.push(Finding::fail_with(CHECK, Fault::Refused, detail, fix));
    }
    if !rules.salt_extension {
        let detail = "SaltExtension is off, so no states run: a launch goes on once its key is accepted";
        findings.push(Finding::warn(CHECK, detail, "accept that, or install the extension and set SaltExtension=true"));
    }
    let mut found = BTreeSet::new();
    for (scope, groups) in scopes {
        let finding = match groups {
            Ok(groups) => {
                found.extend(groups.iter().flat_map(|group| &group.1).map(|hook| hook.name.to_ascii_lowercase()));
                let served = groups.iter().filter(|group| group.1.iter().any(|hook| rules.answers(hook)));
                let served = Some(some_of(served.map(|group| quoted(&group.0)))).filter(|names| !names.is_empty());
                Finding::pass(CHECK, format!("groups with a listed hook: {}", served.as_deref().unwrap_or("none")))
            }
            Err(failure) => Finding::fail(CHECK, failure.clone()),
        };
        findings.push(finding.in_scope(scope));
    }
    let missing = some_of(rules.lifecycle_hooks.iter().filter(|name| !found.contains(&name.to_ascii_lowercase())));
    if !missing.is_empty() && scopes.iter().all(|scope| scope.1.is_ok()) {
        let detail = format!("no Auto Scaling group with instances has a hook named {missing}");
        findings.push(Finding::warn(CHECK, detail, "add the hook to a group, or correct its name in LifecycleHooks"));
    }
    findings
}
