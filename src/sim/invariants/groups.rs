//! What groups allow, measured against the groups as they were drawn and not as saltgate read them.

use jiff::{SignedDuration, Timestamp};

use super::{Audit, audit, changes, evidence::shown, receipt::holds, require};
use crate::{
    model::Verdict,
    sim::{
        fixtures::key_of,
        journal::Op,
        storm::{
            Fate, History, Host,
            groups::{DrawnGroup, Member},
        },
    },
};

/// The readable versions that saltgate may go by at this time. It has a minute to notice an edit.
fn in_force(history: &History, at: Timestamp) -> impl Iterator<Item = &[DrawnGroup]> {
    let ends =
        history.editions.iter().skip(1).map(|next| next.0 + SignedDuration::from_mins(1)).chain([Timestamp::MAX]);
    history
        .editions
        .iter()
        .zip(ends)
        .filter(move |((from, _), end)| (*from..*end).contains(&at))
        .filter_map(|one| one.0.1.as_deref())
}

fn group_of<'a>(member: &Member, groups: &'a [DrawnGroup]) -> Option<&'a DrawnGroup> {
    groups.iter().find(|group| {
        group.profile.is_none_or(|profile| profile == member.profile)
            && group.team.is_none_or(|team| team == member.team)
    })
}

fn asker<'a>(history: &'a History, name: &str) -> (&'a Member, &'static str) {
    let as_name = |member: &'a Member| Some((member, member.names.iter().find(|own| own.0 == name)?.1));
    history.members.iter().find_map(as_name).expect("only members ask")
}

fn may_join(member: &Member, template: &str, group: &DrawnGroup, has_receipt: bool) -> bool {
    let needed = if template == "WIN-*" && group.admission == "inventory" { "tag" } else { group.admission };
    group.admission != "never"
        && group.ids.contains(&template)
        && (needed == "inventory" || member.proof == Some(needed) || has_receipt)
}

/// Under an id of the instance's own group, on that group's evidence, and as its only key.
pub fn accepts_only_what_its_group_allows(history: &History) -> Audit {
    audit(changes(history).filter(|change| change.write.op == Op::Accept), |change| {
        let (member, template) = asker(history, change.name);
        let instance = *shown(change.earlier).get(member.id.as_str()).ok_or("EC2 had not shown its instance")?;
        let has_receipt = holds(instance, change.name, key_of(&member.id));
        let mut groups = in_force(history, change.at).filter_map(|groups| group_of(member, groups));
        require(groups.any(|group| may_join(member, template, group, has_receipt)), "its group does not allow that")?;
        let is_second =
            |(name, _): &(String, _)| name != change.name && change.write.after.accepted().contains(&name.as_str());
        require(!member.names.iter().any(is_second), "its instance now has two accepted keys")
    })
}

/// A minion's name has no say in the group that it is reported in.
pub fn reports_the_instances_own_group(history: &History) -> Audit {
    let mut examined = 0;
    for run in &history.runs {
        for decision in run.report.decisions.iter().filter(|one| matches!(one.verdict, Verdict::Accept(_))) {
            let (member, _) = asker(history, decision.minion_id.as_deref().unwrap());
            let mut groups =
                run.calls.iter().flat_map(|call| in_force(history, call.at)).filter_map(|all| group_of(member, all));
            if !groups.any(|group| decision.group.as_ref() == Some(&group.name)) {
                return Err(format!("the group of {decision:?} is not its instance's"));
            }
            examined += 1;
        }
    }
    Ok(examined)
}

pub fn writes_nothing_under_unreadable_groups(history: &History) -> Audit {
    let calls = history.runs.iter().flat_map(|run| &run.calls);
    let writes = calls.filter(|entry| entry.tag().is_some() || entry.salt().is_some_and(|call| call.is_write()));
    writes.map(|write| in_force(history, write.at).next().map(|_| 1).ok_or(format!("a write at {}", write.at))).sum()
}

/// Whoever asks under one name that the last groups allow is in, and no dead instance keeps a key that carries its id.
pub fn ends_as_the_last_groups_say(history: &History) -> Audit {
    let groups = history.editions.last().and_then(|last| last.1.as_deref()).unwrap();
    let check = |(host, member): (&Host, &Member)| {
        let [(name, template)] = &member.names[..] else { return Ok(0) };
        let is_in = history.after_sweeps.accepted().contains(&name.as_str());
        // A name that AWS does not know is found by its instance's tag, whatever proves the key.
        let is_found = *template != "WIN-*" || member.proof == Some("tag");
        let is_welcome =
            is_found && group_of(member, groups).is_some_and(|group| may_join(member, template, group, false));
        let is_covered = template.contains("{instance_id}") && groups.iter().any(|group| group.ids.contains(template));
        match host.fate {
            Fate::Survives if is_welcome => is_in.then_some(1).ok_or(format!("{name} is shut out")),
            Fate::Dies(_) if is_covered => (!is_in).then_some(1).ok_or(format!("{name} is still in")),
            _ => Ok(0),
        }
    };
    history.hosts.iter().zip(&history.members).map(check).sum()
}

/// A role is gained only from the instance's own group, under one of its ids, and with the proof that it wants.
pub fn gives_only_earned_roles(history: &History) -> Audit {
    let mut examined = 0;
    let calls = history.runs.iter().flat_map(|run| &run.calls).filter_map(|entry| Some((entry.at, entry.salt()?)));
    for (at, write, name) in calls.flat_map(|(at, call)| call.names.iter().map(move |name| (at, call, name))) {
        let Some(facts) = write.after.facts_of(name) else { continue };
        let had = |role: &&String| write.before.facts_of(name).is_some_and(|old| old.roles.contains(role));
        let (member, template) = asker(history, name);
        for role in facts.roles.iter().filter(|role| !had(role)) {
            let gives_it =
                |group: &DrawnGroup| group.roles.contains(&role.as_str()) && may_join(member, template, group, false);
            if facts.instance_id.as_str() != member.id
                || !in_force(history, at).filter_map(|all| group_of(member, all)).any(gives_it)
            {
                return Err(format!("{name} gained {role} at {at}"));
            }
            examined += 1;
        }
    }
    Ok(examined)
}

/// No live minion keeps a role that its group does not have, even if no template covers it any more.
pub fn ends_with_its_own_groups_roles(history: &History) -> Audit {
    let groups = history.editions.last().and_then(|last| last.1.as_deref()).unwrap();
    let survivors = history.hosts.iter().zip(&history.members).filter(|(host, _)| host.fate == Fate::Survives);
    let names = survivors.flat_map(|(_, member)| member.names.iter().map(move |(name, _)| (member, name)));
    let check = |(member, name): (&Member, &String)| {
        let Some(facts) = history.after_sweeps.facts_of(name) else { return Ok(0) };
        let is_due = |role: &String| group_of(member, groups).is_some_and(|group| group.roles.contains(&role.as_str()));
        facts.roles.iter().all(is_due).then_some(1).ok_or(format!("{name} ends with {:?}", facts.roles))
    };
    names.map(check).sum()
}
