//! Judging the Salt extension, and the master's settings that it shows.

use super::finding::Finding;
use crate::{
    model::{Fallible, Rules, quoted, some_of},
    salt::Setup,
};

const CHECK: &str = "extension";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn judge(setup: &Fallible<Setup>) -> Vec<Finding> {
    let setup = match setup {
        Ok(setup) => setup,
        Err(failure) => return vec![Finding::fail(CHECK, failure.clone())],
    };
    let version = quoted(&setup.version);
    let warnings = [
        (
            setup.version != VERSION,
            format!("the extension is version {version}, and saltgate is {VERSION}"),
            "run this release's setup-master.sh on the master",
        ),
        (
            !setup.ext_pillar,
            "ext_pillar lacks saltgate, so the pillar has no facts, and a minion can put its own under that key".into(),
            "add `- saltgate: {}` to the master's ext_pillar, and restart salt-master",
        ),
        (
            !setup.rotate_aes_key,
            "rotate_aes_key is off, so a revoked minion that still runs can go on reading jobs".into(),
            "set rotate_aes_key: True on the master",
        ),
    ];
    let warnings = warnings.into_iter().filter(|one| one.0).map(|(_, detail, fix)| Finding::warn(CHECK, detail, fix));
    [Finding::pass(CHECK, format!("version {version} answers"))].into_iter().chain(warnings).collect()
}

pub fn auto_accept(Setup { auto_accept, .. }: &Setup) -> Option<Finding> {
    let settings = some_of(auto_accept.iter().map(|name| quoted(name)));
    (!auto_accept.is_empty()).then(|| {
        let detail = format!("the master has {settings} set, and so accepts keys that saltgate would not");
        Finding::warn("auto_accept", detail, "remove that from the master's settings, and restart salt-master")
    })
}

/// Without the extension, roles are only names.
pub fn unused_roles(rules: &Rules) -> Option<Finding> {
    let named = some_of(rules.groups.iter().filter(|group| !group.roles.is_empty()).map(|group| &group.name));
    (!rules.salt_extension && !named.is_empty()).then(|| {
        let fix = "install the extension with setup-master.sh, and set SaltExtension=true";
        Finding::warn(CHECK, format!("the roles of {named} reach no master, since SaltExtension is off"), fix)
    })
}
