//! Judging the groups: can an instance reach each of them, and could one raise itself?

use super::finding::Finding;
use crate::model::{Admission, Condition, Group, Inventory, Property, Rules, Scope, some_of};

const CHECK: &str = "groups";

/// `scopes` is empty if the watched ones are not known.
pub fn judge(rules: &Rules, scopes: &[Scope], inventory: &Inventory) -> Vec<Finding> {
    let mut findings = vec![member_counts(rules, inventory)];
    for (n, group) in rules.groups.iter().enumerate() {
        let unreachable = shadowed(group, &rules.groups[..n]).or_else(|| ruled_out(group, rules, scopes));
        let warnings = [unreachable, gained_by_tagging(n, rules, scopes), imitates(group, &rules.groups)];
        findings.extend(warnings.into_iter().flatten().map(|warning| warning.about(&group.name)));
    }
    findings
}

fn member_counts(rules: &Rules, inventory: &Inventory) -> Finding {
    let live = inventory.instances.values().filter(|one| !one.state.is_dead());
    let homes = Vec::from_iter(live.map(|one| rules.group_of(one).map(|group| &group.name)));
    let count = |name| homes.iter().filter(|home| **home == name).count();
    let each = Vec::from_iter(rules.groups.iter().map(|group| format!("{} {}", group.name, count(Some(&group.name)))));
    Finding::pass(CHECK, format!("live instances: {}; in no group: {}", each.join(", "), count(None)))
}

/// Whether every instance that meets `narrow` meets `wide`.
fn implies<'a>(narrow: &[Condition], wide: impl IntoIterator<Item = &'a Condition>) -> bool {
    wide.into_iter().all(|wide| {
        let is_within = |one: &Condition| one.patterns.iter().all(|pattern| wide.allows(&pattern.text));
        narrow.iter().any(|one| one.property == wide.property && is_within(one))
    })
}

fn shadowed(group: &Group, earlier: &[Group]) -> Option<Finding> {
    let taker = |conditions: &[Condition]| earlier.iter().find(|other| implies(conditions, &other.conditions));
    // Several earlier groups may share out the values of one list between them.
    let takers_of = |(n, split): (usize, &Condition)| {
        let mut part = group.conditions.clone();
        let takers = split.patterns.iter().map(|pattern| {
            part[n].patterns = vec![pattern.clone()];
            taker(&part)
        });
        takers.collect::<Option<Vec<_>>>()
    };
    let whole = taker(&group.conditions).map(|one| vec![one]);
    let mut takers = whole.or_else(|| group.conditions.iter().enumerate().find_map(takers_of))?;
    takers.dedup_by_key(|one| &one.name);
    let takers = some_of(takers.iter().map(|one| &one.name));
    Some(Finding::warn(
        CHECK,
        format!("no instance can reach {}, since all that it matches go to {takers} first", group.name),
        format!("move it above {takers}, or remove it"),
    ))
}

fn ruled_out(group: &Group, Rules { policy, .. }: &Rules, scopes: &[Scope]) -> Option<Finding> {
    let setting = group.conditions.iter().find_map(|condition| {
        let (setting, allowed): (_, Vec<&str>) = match &condition.property {
            Property::Account => ("Accounts", scopes.iter().map(|scope| scope.account.as_str()).collect()),
            Property::Region => ("Regions", scopes.iter().map(|scope| scope.region.as_str()).collect()),
            // A `never` group that the policy repeats does no harm.
            _ if group.admission.is_none() => return None,
            Property::Profile if condition.patterns.iter().any(|one| one.text.starts_with("arn:")) => return None,
            property => policy.limit_on(property),
        };
        (!allowed.is_empty() && !allowed.iter().any(|value| condition.allows(value)))
            .then_some((setting, &condition.property))
    });
    let (setting, property) = setting?;
    Some(Finding::warn(
        CHECK,
        format!("no instance can reach {}, since {setting} rules out each {property} that it matches", group.name),
        format!("correct its match, or widen {setting}"),
    ))
}

/// Whoever may tag an instance can also write its fingerprint tag, but not its console.
fn strength(admission: Option<Admission>) -> u8 {
    match admission {
        Some(Admission::Inventory) => 0,
        Some(Admission::Tag) => 1,
        Some(Admission::Console | Admission::Preseed) => 2,
        None => 3,
    }
}

fn has_ordinary_tag(group: &Group) -> bool {
    group.conditions.iter().any(|condition| condition.property.is_ordinary_tag())
}

fn is_met_by_all(condition: &Condition, scopes: &[Scope]) -> bool {
    let is_met = |scope: &Scope| match condition.property {
        Property::Account => condition.allows(scope.account.as_str()),
        Property::Region => condition.allows(scope.region.as_str()),
        _ => false,
    };
    !scopes.is_empty() && scopes.iter().all(is_met)
}

/// Warns if a change of tags alone can put an instance in the `n`th group, with new roles or a weaker admission.
fn gained_by_tagging(n: usize, Rules { groups, admission, .. }: &Rules, scopes: &[Scope]) -> Option<Finding> {
    let group = &groups[n];
    let fixed = || group.conditions.iter().filter(|one| !one.property.is_ordinary_tag() && !is_met_by_all(one, scopes));
    let gain = |roles: &[String], before: Option<Admission>| {
        let new_roles = Vec::from_iter(group.roles.iter().filter(|role| !roles.contains(role)));
        let weaker = group.admission.filter(|own| strength(Some(*own)) < strength(before));
        let gains = (!new_roles.is_empty()).then(|| format!("the roles {}", some_of(new_roles))).into_iter();
        let gains = Vec::from_iter(gains.chain(weaker.map(|own| format!("the weaker admission {own}"))));
        (!gains.is_empty()).then(|| gains.join(" and "))
    };
    // The first group that matches wins, so a new tag can move an instance up, and a removed one can move it down.
    let can_move = |(from, other): &(usize, &Group)| {
        *from != n && has_ordinary_tag(if n < *from { group } else { other }) && implies(&other.conditions, fixed())
    };
    let is_open = has_ordinary_tag(group) && fixed().next().is_none();
    let anyone = is_open.then(|| Some(("any instance".into(), gain(&[], Some(*admission))?))).flatten();
    let from_others = || {
        let mut others = groups.iter().enumerate().filter(can_move);
        others.find_map(|(_, other)| {
            Some((format!("an instance of {}", other.name), gain(&other.roles, other.admission)?))
        })
    };
    let (who, gain): (String, _) = anyone.or_else(from_others)?;
    Some(Finding::warn(
        CHECK,
        format!("a change of tags alone puts {who} in {}, and gives it {gain}", group.name),
        "tell the groups apart by profiles, accounts, subnets or auto_scaling_groups, which the right to tag does not reach",
    ))
}

/// Warns if an instance of this group can choose a minion id that looks like another group's.
fn imitates(group: &Group, all: &[Group]) -> Option<Finding> {
    let others = || all.iter().filter(|other| other.name != group.name && other.admission.is_some());
    group.templates.0.iter().filter(|_| group.admission.is_some()).find_map(|template| {
        let victims = others().filter(|other| other.templates.0.iter().any(|theirs| template.can_imitate(theirs)));
        let victims = Some(some_of(victims.map(|other| &other.name))).filter(|names| !names.is_empty())?;
        Some(Finding::warn(
            CHECK,
            format!(
                "through {template}, an instance of {} can take a name like those of {victims}, and the pillar that goes with it",
                group.name
            ),
            "begin each group's ids with literal text of its own, before any * or {tag:…}",
        ))
    })
}
