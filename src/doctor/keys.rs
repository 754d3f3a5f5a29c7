//! Judging how a stranger might get in.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{acl::Acl, coverage::KeyOwners, finding::Finding};
use crate::model::{
    Admission, Fallible, Instance, KeyState, Keys, Rules, Template, quoted, shared_fingerprints, some_of,
};

const RECENT: SignedDuration = SignedDuration::from_hours(24);

/// salt-api does not show `auto_accept`, so this looks for accepted keys that saltgate would not have accepted.
pub fn auto_accept(rules: &Rules, sorted: &KeyOwners, keys: &Keys, now: Timestamp) -> Finding {
    let is_accepted = |name: &str| keys.get(name).is_some_and(|key| key.is(KeyState::Accepted));
    let sign = |instance: &Instance| match rules.receipt_of(instance) {
        _ if instance.state.is_dead() || instance.age(now) > RECENT => None,
        Some(_) => None,
        None if rules.policy.check(instance).is_err() => Some("its new instance fails the policy"),
        None => rules.receipts.then_some("its new instance has no receipt"),
    };
    let owned = sorted.owned.iter().filter(|(id, _)| is_accepted(id.as_str())).filter_map(|(id, owners)| {
        let signs: Vec<_> = owners.iter().map(|owner| sign(owner)).collect::<Option<_>>()?;
        Some(format!("{id} ({})", signs.first()?))
    });
    let unsafe_names = sorted.unsafe_names.iter().filter(|name| is_accepted(name));
    let suspects = Vec::from_iter(unsafe_names.map(|name| format!("{} (an unsafe id)", quoted(name))).chain(owned));
    if suspects.is_empty() {
        let detail = "no accepted key points to it, but salt-api does not show the setting: check the master's files";
        return Finding::pass("auto_accept", detail);
    }
    Finding::warn(
        "auto_accept",
        format!("something other than saltgate seems to have accepted {}", some_of(suspects)),
        "unless a person did, turn off auto_accept, open_mode, autosign_file, autosign_grains_dir and any reactor \
         that accepts keys; salt-api does not show these settings",
    )
}

pub fn fingerprints(printed: Fallible<Keys>, acl: &Acl) -> Finding {
    let keys = match printed {
        Ok(keys) => keys,
        Err(failure) if acl.explains(&failure, "key.print") => {
            return Finding::skip("fingerprints", "needs key.print in the ACL");
        }
        Err(failure) => return Finding::fail("fingerprints", failure),
    };
    let groups = shared_fingerprints(&keys);
    if groups.is_empty() {
        return Finding::pass("fingerprints", "no two minions share a key");
    }
    let groups = some_of(groups.iter().map(|names| format!("[{}]", some_of(names))));
    Finding::warn(
        "fingerprints",
        format!("these minions share a key, so each can pose as the others: {groups}"),
        "remove /etc/salt/pki/minion/minion.pem and minion.pub from the image, and replace these instances",
    )
}

pub fn guessable(rules: &Rules) -> Finding {
    let of_groups = rules.groups.iter().filter_map(|group| Some((group.admission?, &group.templates)));
    let of_stack = rules.groups.is_empty().then_some((rules.admission, &rules.templates));
    let all = of_groups.chain(of_stack).flat_map(|(mode, templates)| templates.name_only().map(move |one| (mode, one)));
    // A name that AWS does not know always needs a proof.
    let needs_tag = |mode, one: &Template| mode == Admission::Inventory && one.is_unknown_name();
    let all = Vec::from_iter(all.map(|(mode, one)| (if needs_tag(mode, one) { Admission::Tag } else { mode }, one)));
    let open = BTreeSet::from_iter(all.iter().filter(|one| one.0 == Admission::Inventory).map(|one| one.1.to_string()));
    match all.first() {
        None => Finding::pass("names", "every template holds the instance id, which cannot be guessed"),
        Some(_) if !open.is_empty() => Finding::warn(
            "names",
            format!(
                "names from {} can be guessed, and under inventory the first key to claim a new instance's name gets in",
                some_of(open)
            ),
            "put {instance_id} in minion ids; until then, keep AdmissionWindow short, and let only the fleet reach \
             the master's port 4506",
        ),
        Some((mode, _)) => {
            Finding::pass("names", format!("some names can be guessed, but under {mode} a name alone admits no key"))
        }
    }
}
