//! Judging the Salt extension, and the master's settings that it shows.

use super::finding::Finding;
use crate::{
    model::{Rules, quoted, some_of},
    salt::Setup,
};

const CHECK: &str = "extension";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn judge(setup: &Setup) -> Vec<Finding> {
    let version = quoted(&setup.version);
    let mut findings = vec![Finding::pass(CHECK, format!("version {version} answers"))];
    let mut warn = |detail: &str, fix: &str| findings.push(Finding::warn(CHECK, detail, fix));
    if setup.version != VERSION {
        let detail = format!("the extension is version {version}, and saltgate is {VERSION}");
        warn(&detail, "run this release's setup-master.sh on the master");
    }
    if !setup.ext_pillar {
        let detail =
            "ext_pillar lacks saltgate, so the pillar has no facts, and a minion can put its own under that key";
        warn(detail, "add `- saltgate: {}` to the master's ext_pillar, and restart salt-master");
    }
    if !setup.rotate_aes_key {
        let detail = "rotate_aes_key is off, so a revoked minion that still runs can go on reading jobs";
        warn(detail, "set rotate_aes_key: True on the master");
    }
    findings
}

/// Without the extension, roles are only names.
pub fn unused_roles(rules: &Rules) -> Option<Finding> {
    let named = some_of(rules.groups.iter().filter(|group| !group.roles.is_empty()).map(|group| &group.name));
    (!rules.salt_extension && !named.is_empty()).then(|| {
        let fix = "install the extension with setup-master.sh, and set SaltExtension=true";
        Finding::warn(CHECK, format!("the roles of {named} reach no master, since SaltExtension is off"), fix)
    })
}
