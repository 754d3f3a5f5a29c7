//! Judging whether something other than saltgate accepts keys.

use jiff::{SignedDuration, Timestamp};

use super::{coverage::KeyOwners, finding::Finding};
use crate::model::{Instance, Rules, quoted, some_of};

const CHECK: &str = "auto_accept";
const RECENT: SignedDuration = SignedDuration::from_hours(24);

/// `settings` are those of the master's that accept keys, if it shows them. `keys` needs the whole inventory.
pub fn judge(rules: &Rules, settings: Option<&[String]>, keys: Option<&KeyOwners>, now: Timestamp) -> Finding {
    let warn = |detail: String, step: &str| {
        let first = "saltgate is paused, so keep to this order, or nothing will accept keys: first deploy with \
            DryRun=false, and then, ";
        Finding::warn(CHECK, detail, format!("{}{step}", if rules.dry_run { first } else { "" }))
    };
    match (settings, keys.map(|keys| suspects(rules, keys, now)).as_deref()) {
        (Some(set @ [_, ..]), _) => {
            let set = some_of(set.iter().map(|name| quoted(name)));
            let detail = format!("the master has {set} set, and so accepts keys that saltgate would not");
            warn(detail, "in the master's settings, remove that, and restart salt-master")
        }
        (_, Some(suspects @ [_, ..])) => warn(
            format!("something other than saltgate seems to have accepted {}", some_of(suspects)),
            match settings {
                Some(_) => "unless a person did, turn off any reactor or cron job that accepts keys",
                None => {
                    "unless a person did, turn off auto_accept, open_mode, autosign_file, autosign_grains_dir and any \
                     reactor that accepts keys; salt-api does not show these settings"
                }
            },
        ),
        (Some(_), _) => Finding::pass(CHECK, "none of the master's settings accepts keys"),
        (None, Some(_)) => Finding::skip(
            CHECK,
            "no accepted key points to it, but salt-api does not show the setting: check the master's files",
        ),
        (None, None) => Finding::skip(CHECK, "needs the whole inventory"),
    }
}

/// The accepted keys that saltgate would not have accepted.
fn suspects(rules: &Rules, keys: &KeyOwners, now: Timestamp) -> Vec<String> {
    let sign = |instance: &Instance| match rules.receipt_of(instance) {
        _ if instance.state.is_dead() || instance.age(now) > RECENT => None,
        Some(_) => None,
        None if rules.policy.check(instance).is_err() => Some("its new instance fails the policy"),
        None => rules.receipts.then_some("its new instance has no receipt"),
    };
    let owned = keys.owned.iter().filter(|(id, _)| keys.is_accepted(id)).filter_map(|(id, owners)| {
        let signs: Vec<_> = owners.iter().map(|owner| sign(owner)).collect::<Option<_>>()?;
        Some(format!("{id} ({})", signs.first()?))
    });
    let unsafe_names = keys.unsafe_names.iter().filter(|name| keys.is_accepted(name));
    unsafe_names.map(|name| format!("{} (an unsafe id)", quoted(name))).chain(owned).collect()
}
