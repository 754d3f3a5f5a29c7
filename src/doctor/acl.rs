//! Reading the login's ACL as Salt does, since trying a write is not an option.

use regex::Regex;
use serde_json::Value;

use super::finding::Finding;
use crate::{
    model::{Failure, Fault, quoted, some_of},
    salt::{Need, extension},
};

/// Salt's wheel functions and the extension's, to find what else a pattern lets through.
const WHEEL: &str = "key.accept key.accept_dict key.delete key.delete_dict key.finger key.finger_master key.gen \
    key.gen_accept key.gen_keys key.gen_signature key.list key.list_all key.master_key_str key.name_match key.print \
    key.reject key.reject_dict config.apply config.update_config config.values error.error file_roots.find \
    file_roots.list_env file_roots.list_roots file_roots.read file_roots.write minions.connected pillar_roots.find \
    pillar_roots.list_env pillar_roots.list_roots pillar_roots.read pillar_roots.write saltgate.accept saltgate.delete \
    saltgate.list saltgate.run saltgate.set_facts";

const SEND: &str = "event.send";

pub struct Acl {
    entries: Vec<Entry>,
    /// The function that lists the keys.
    pub listing: &'static str,
}

struct Entry {
    /// As the operator would find it in the configuration.
    text: String,
    grant: Grant,
}

enum Grant {
    /// The wheel functions that a pattern matches from their start.
    Wheel { pattern: Regex, is_anchored: bool },
    /// Wheel functions under a condition on their arguments, or a pattern that only Python reads.
    Unclear,
    /// The runner `event.send`, and perhaps more.
    Events { is_exact: bool },
    /// Other runners, the event stream, jobs, or functions on minions.
    Other,
}

impl Acl {
    pub fn new(perms: &Value, needs: &[Need]) -> Self {
        let mut entries = Vec::new();
        for perm in perms.as_array().into_iter().flatten() {
            match perm {
                Value::String(target) => entries.push(Entry { text: quoted(target), grant: grant(target, Some(".*")) }),
                Value::Object(targets) => {
                    for (target, patterns) in targets {
                        for pattern in patterns.as_array().map_or(std::slice::from_ref(patterns), Vec::as_slice) {
                            let shown = pattern.as_str().map_or_else(|| pattern.to_string(), Into::into);
                            let text = quoted(&format!("{target}: {shown}"));
                            entries.push(Entry { text, grant: grant(target, pattern.as_str()) });
                        }
                    }
                }
                _ => {}
            }
        }
        Self { entries, listing: needs.first().map_or("", |need| need.function) }
    }

    /// Whether a failed call is one that `judge` reports already.
    pub fn explains(&self, failure: &Failure, function: &str) -> bool {
        failure.fault == Fault::SaltForbidden && self.lacks(function) && self.is_reliable(function != self.listing)
    }

    /// `has_listed` says that the master did list its keys.
    pub fn judge(&self, needs: &[Need], has_listed: bool) -> Vec<Finding> {
        let findings = [self.too_narrow(needs, has_listed), self.cannot_announce(needs), self.too_wide(needs)];
        let findings = Vec::from_iter(findings.into_iter().flatten());
        if findings.is_empty() {
            return vec![Finding::pass("acl", format!("the login may call just {}", listed(needs, "")))];
        }
        findings
    }

    fn lacks(&self, function: &str) -> bool {
        !self.entries.iter().any(|entry| entry.allows(function))
    }

    /// salt-api reports the ACL from its own copy of the configuration, which may not be the master's.
    fn is_reliable(&self, has_listed: bool) -> bool {
        let is_contradicted = has_listed && self.lacks(self.listing);
        !is_contradicted && self.entries.iter().all(|entry| !matches!(entry.grant, Grant::Unclear))
    }

    fn too_narrow(&self, needs: &[Need], has_listed: bool) -> Option<Finding> {
        let missing = Vec::from_iter(of("wheel", needs).filter(|need| self.lacks(need.function)));
        if missing.is_empty() {
            return None;
        }
        let names = listed(missing.iter().copied(), "");
        let grant = format!(
            "add {} under '@wheel' for this user in the master's external_auth, then restart salt-master and salt-api",
            listed(missing.iter().copied(), "$")
        );
        // A login that cannot even list is most likely set up for the other way to call the master.
        let fix = match (self.lacks(self.listing), self.lacks(extension::LIST)) {
            (true, true) if self.listing == extension::LIST => {
                format!("the extension is not set up: {}", extension::INSTALL)
            }
            (true, false) => {
                format!("the login is set up for the extension, so set SaltExtension=true, or else {grant}")
            }
            _ => grant,
        };
        Some(if !self.is_reliable(has_listed) {
            Finding::warn("acl", format!("cannot tell from the ACL that salt-api shows whether it allows {names}"), fix)
        } else if missing.iter().any(|need| need.is_used) {
            Finding::fail_with("acl", Fault::SaltForbidden, &format!("the login may not call {names}"), &fix)
        } else {
            Finding::warn("acl", format!("the login may not call {names}, which it must once DryRun is off"), fix)
        })
    }

    /// Only a warning, as keys are settled without it.
    fn cannot_announce(&self, needs: &[Need]) -> Option<Finding> {
        let Need { function, .. } = of("runner", needs).find(|need| self.lacks(need.function))?;
        let fix = format!(
            "add {function}$ under '@runner' for this user in the master's external_auth, and runner to \
             netapi_enable_clients, then restart salt-master and salt-api"
        );
        Some(Finding::warn("acl", format!("SaltEvents is on, but the ACL does not show {function}"), fix))
    }

    fn too_wide(&self, needs: &[Need]) -> Option<Finding> {
        let excesses = Vec::from_iter(self.entries.iter().filter_map(|entry| entry.excess(needs)));
        (!excesses.is_empty()).then(|| {
            let entries = ["wheel", "runner"].into_iter().filter(|client| of(client, needs).next().is_some());
            let entries = entries.map(|client| format!("'@{client}': [{}]", listed(of(client, needs), "$")));
            let entries = Vec::from_iter(entries).join(" and ");
            let fix = format!("give this user only {entries}, and look for entries under '*'");
            Finding::warn("acl", format!("the ACL is wider than saltgate needs: {}", some_of(excesses)), fix)
        })
    }
}

impl Entry {
    fn allows(&self, function: &str) -> bool {
        match &self.grant {
            Grant::Wheel { pattern, .. } => function != SEND && pattern.is_match(function),
            Grant::Events { .. } => function == SEND,
            Grant::Unclear | Grant::Other => false,
        }
    }

    fn excess(&self, needs: &[Need]) -> Option<String> {
        let is_needed = |function: &str| needs.iter().any(|need| need.function == function);
        // The set-up script always grants it. It runs only what the master's own settings name.
        let is_harmless = |function: &str| function == extension::RUN && is_needed(extension::LIST);
        let mut extra = WHEEL.split(' ').filter(|one| self.allows(one) && !is_needed(one) && !is_harmless(one));
        let problem = match (&self.grant, extra.next(), extra.count()) {
            (Grant::Other, ..) => "is not needed".into(),
            (Grant::Events { .. }, ..) if !is_needed(SEND) => "is not needed".into(),
            (Grant::Events { is_exact: false }, ..) => "may allow other runners".into(),
            (Grant::Unclear, ..) => "may allow other functions".into(),
            (_, Some(function), 0) => format!("allows {function}"),
            (_, Some(function), more) => format!("allows {function} and {more} more"),
            (Grant::Wheel { is_anchored: false, .. }, ..) => "lacks its closing $".into(),
            _ => return None,
        };
        Some(format!("{} {problem}", self.text))
    }
}

/// Under `@wheel` a pattern is tried on `module.function`, and under `@module` on `function`.
fn grant(target: &str, pattern: Option<&str>) -> Grant {
    let module = match target.strip_prefix('@') {
        Some("wheel" | "wheels") => String::new(),
        Some("runner" | "runners") => return runner_grant(pattern, SEND),
        Some("event") => return runner_grant(pattern, "send"),
        Some(module) if WHEEL.split(' ').any(|function| function.split('.').next() == Some(module)) => {
            format!(r"{module}\.")
        }
        _ => return Grant::Other,
    };
    let read = |text: &str| {
        let pattern = Regex::new(&format!("^{module}(?:{})", text.trim_start_matches('^'))).ok()?;
        Some(Grant::Wheel { pattern, is_anchored: text.ends_with('$') })
    };
    pattern.and_then(read).unwrap_or(Grant::Unclear)
}

/// `name` is what the pattern is tried on. Salt has too many runners to list, so only that name with a `$` is exact.
fn runner_grant(pattern: Option<&str>, name: &str) -> Grant {
    let matches = |text: &&str| Regex::new(&format!("^(?:{text})")).is_ok_and(|pattern| pattern.is_match(name));
    pattern.filter(matches).map_or(Grant::Other, |text| Grant::Events {
        is_exact: text.trim_start_matches('^').replace(r"\.", ".") == format!("{name}$"),
    })
}

fn of<'a>(client: &'a str, needs: &'a [Need]) -> impl Iterator<Item = &'a Need> {
    needs.iter().filter(move |need| need.client == client)
}

fn listed<'a>(needs: impl IntoIterator<Item = &'a Need>, suffix: &str) -> String {
    Vec::from_iter(needs.into_iter().map(|need| format!("{}{suffix}", need.function))).join(", ")
}
