//! Judging how a stranger might get in.

use std::collections::BTreeSet;

use super::{acl::Acl, finding::Finding};
use crate::model::{Admission, Fallible, Keys, Rules, Template, shared_fingerprints, some_of};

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
