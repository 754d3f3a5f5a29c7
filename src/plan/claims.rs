//! Sorting the keys into cases, and deciding on those that belong to no listed instance.

use std::{cell::OnceCell, collections::BTreeMap};

use super::{
    MasterPlan, View,
    case::{Case, Claim, Ownership, Stop, stop},
    opaque, owner, revoke,
    uncovered::Uncovered,
};
use crate::model::{
    Decision, Fleet, Hold, Ignore, Instance, InstanceId, Key, KeyState, Lookup, MinionId, NearFits, Rules, Template,
    advise_template, some_of,
};

struct Sorter<'a, 'p> {
    view: &'p View<'a>,
    plan: &'p mut MasterPlan,
    fleet: Fleet<'a>,
    /// Most passes find no orphan, and need none.
    near_fits: OnceCell<NearFits<'a>>,
    uncovered: Uncovered<'a>,
    cases: BTreeMap<&'a InstanceId, Case<'a>>,
}

/// Returns a case for each listed instance.
pub fn sort<'a>(view: &View<'a>, plan: &mut MasterPlan) -> Vec<Case<'a>> {
    let cases = view.inventory.instances.iter().map(|(id, instance)| (id, Case::new(instance))).collect();
    let fleet = Fleet::new(view.rules, view.inventory);
    let uncovered = Uncovered::new(view.inventory);
    let mut sorter = Sorter { view, plan, fleet, near_fits: OnceCell::new(), uncovered, cases };
    for (name, key) in view.master.best_known() {
        sorter.place(name, key);
    }
    let mut cases = Vec::from_iter(sorter.cases.into_values());
    cases.iter_mut().for_each(|case| case.claims.sort_by_key(|claim| claim.key.state()));
    cases
}

impl<'a> Sorter<'a, '_> {
    fn place(&mut self, name: &'a str, key: &'a Key) {
        let View { rules, inventory, .. } = *self.view;
        let carried = self.carried(name);
        let is_name = rules.templates.name_only().any(|template| template.has_shape(name));
        // Whose it is does not depend on whether saltgate may change it.
        let owners = |fleet: &Fleet<'a>| {
            let named = if is_name { fleet.candidates(name).all() } else { Vec::new() };
            Vec::from_iter(carried.iter().filter_map(|id| inventory.instances.get(id)).chain(named))
        };
        let id = name.parse::<MinionId>().ok();
        let is_telling = |template: &Template| template.makes_orphans() && template.has_shape(name);
        let has_shape = match id {
            Some(_) => is_name || !carried.is_empty(),
            None => rules.templates.0.iter().any(is_telling) || !owners(&self.fleet).is_empty(),
        };

        if let (Some(state), Some(fingerprint)) = (key.state(), key.fingerprint()) {
            let _ = self.plan.check(name, "key", Ok(format!("{state}, {fingerprint}")));
        }
        let checked = self.plan.check(name, "ours", is_ours(rules, name, key, id.is_some(), has_shape));
        let id = match (id, checked) {
            (Some(id), Ok(())) => id,
            (_, checked) => {
                let (verdict, detail) = checked.err().unwrap_or_else(|| unmanaged(rules));
                let mut decision = Decision::new(verdict, detail).on_key(name, key);
                if let ([instance], true) = (&carried[..], verdict.is(Hold::UnsafeId)) {
                    decision = decision.on_id(instance, None);
                }
                return self.leave(decision, name, &owners(&self.fleet));
            }
        };
        let claim = Claim { master: self.view.master, id, key, ownership: Ownership::Carried };
        match &carried[..] {
            [] => self.by_name(name, claim),
            // It may only look like an instance id, as a host named "deadbeef" does.
            [instance]
                if is_name && matches!(inventory.lookup(instance), Lookup::Absent) && self.has_candidates(&claim) =>
            {
                self.by_name(name, claim);
            }
            [instance] => self.by_id(claim, instance, is_name),
            several => {
                let detail = format!("the id carries several instance ids: {}", some_of(several));
                self.hold(name, &claim, (Hold::Ambiguous.into(), detail), &[]);
            }
        }
    }

    /// The instance ids in a name. A template that is bound to one account says nothing about an
    /// instance of another.
    fn carried(&self, name: &str) -> Vec<InstanceId> {
        let View { rules, inventory, .. } = self.view;
        let is_foreign = |instance: &Instance| !rules.templates.cover_carrier(name, &instance.scope.account);
        let carried = rules.templates.carried(name);
        match &carried[..] {
            [only] if inventory.instances.get(only).is_some_and(is_foreign) => Vec::new(),
            _ => carried,
        }
    }

    /// An orphan is a key that no live instance can own. Doubt keeps the key.
    fn unless_in_doubt(&self, claim: &Claim, (verdict, detail): Stop) -> Stop {
        let View { rules, inventory, .. } = *self.view;
        let near_fits = || self.near_fits.get_or_init(|| NearFits::new(rules, inventory));
        let Some((instance, why)) = verdict.is(Hold::Orphan).then(|| near_fits().find(&claim.id)).flatten() else {
            return (verdict, detail);
        };
        let advice = advise_template(&claim.id, instance, rules);
        let hint = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
        let id = &instance.id;
        (Hold::Ambiguous.into(), format!("it fits no live instance, but may be the key of {id}, since {why}{hint}"))
    }

    /// Whether the name may lead to an instance.
    fn has_candidates(&self, claim: &Claim) -> bool {
        !self.view.inventory.knows(&claim.id)
            || self.view.rules.templates.is_opaque(&claim.id)
            || !self.fleet.candidates(&claim.id).all().is_empty()
    }

    fn by_id(&mut self, claim: Claim<'a>, id: &InstanceId, is_name: bool) {
        let event = self.view.intent.event().filter(|event| event.instance == *id);
        // Absence may cost this key, so it counts only once every scope has answered.
        let is_at_stake = claim.key.is(KeyState::Accepted);
        let lookup = if is_at_stake { self.view.inventory.lookup(id) } else { self.view.lookup_nearby(id) };
        let (verdict, detail) = match lookup {
            Lookup::Found(instance) => return self.assign(claim, instance),
            Lookup::NotAsked => {
                if event.is_some() || is_name && !self.fleet.candidates(&claim.id).all().is_empty() {
                    self.plan.wants.ids.insert(id.clone());
                }
                return;
            }
            Lookup::Unknown => unknown(self.view),
            Lookup::Absent if is_at_stake => {
                if revoke::absent(self.view, &claim, id, self.plan) {
                    return;
                }
                self.unless_in_doubt(&claim, (Hold::Orphan.into(), format!("no watched account and region has {id}")))
            }
            Lookup::Absent => (Hold::NoInstance.into(), format!("EC2 does not list {id}")),
        };
        let _ = self.plan.check(claim.id.as_str(), "instance", stop(verdict, &detail));
        self.plan.note(claim.decision(verdict, detail).on_id(id, None));
    }

    fn by_name(&mut self, name: &'a str, claim: Claim<'a>) {
        let candidates = self.fleet.candidates(&claim.id);
        let all = candidates.all();
        if !self.view.inventory.knows(&claim.id) {
            // An event leaves alone the keys that neither wait nor touch an instance that it saw.
            if claim.key.is(KeyState::Pending) || !all.is_empty() {
                self.plan.wants.names.insert(claim.id.clone());
                self.hold(name, &claim, (Hold::Unknown.into(), "EC2 was not asked about this name yet".into()), &all);
            }
            return;
        }
        let owner = match self.view.rules.templates.is_opaque(name) {
            true => opaque::owner(self.view, &claim, &self.fleet, self.plan),
            false => owner::of(self.view, &claim, &candidates, self.plan),
        };
        match owner {
            Ok((instance, ownership)) => self.assign(Claim { ownership, ..claim }, instance),
            Err(stop) => self.hold(name, &claim, stop, &all),
        }
    }

    fn assign(&mut self, claim: Claim<'a>, instance: &Instance) {
        let tie = match claim.ownership {
            Ownership::Carried => "the id carries",
            Ownership::Receipt => "its receipt is on",
            Ownership::Proof => "the key is in the fingerprint tag of",
            Ownership::Operator => "an operator named",
            Ownership::Name | Ownership::Borrowed(_) => "the name leads to",
        };
        let _ =
            self.plan.check(claim.id.as_str(), "instance", Ok(format!("{tie} {} in {}", instance.id, instance.scope)));
        if let Some(case) = self.cases.get_mut(&instance.id) {
            case.claims.push(claim);
        }
    }

    fn hold(&mut self, name: &'a str, claim: &Claim, why: Stop, candidates: &[&Instance]) {
        // An orphan is nobody's, whoever once had its name.
        let candidates = if why.0.is(Hold::Orphan) { &[] } else { candidates };
        let (verdict, detail) = self.unless_in_doubt(claim, why);
        let _ = self.plan.check(name, "instance", stop(verdict, &detail));
        self.leave(claim.decision(verdict, detail), name, candidates);
    }

    /// Notes a key that stays as it is, and what it means for the instances that may own it.
    fn leave(&mut self, mut decision: Decision, name: &'a str, candidates: &[&Instance]) {
        let subject = self.view.intent.subject();
        let is_left_alone = decision.verdict.is(Ignore::Unmanaged) && decision.key_state == Some(KeyState::Accepted);
        let uncovered =
            (is_left_alone && !self.view.rules.groups.is_empty()).then(|| self.uncovered.owner(name)).flatten();
        if uncovered.is_some() {
            decision.detail = "no template covers this live instance's key, so nothing will revoke it".into();
        }
        // Whoever else once had its name is dead.
        let candidates = if is_left_alone { uncovered.as_slice() } else { candidates };
        for instance in candidates {
            if candidates.len() == 1 || subject.as_ref() == Some(&instance.id) {
                decision = decision.on_instance(instance);
            }
            match (self.cases.get_mut(&instance.id), decision.key_state) {
                (Some(case), Some(KeyState::Rejected)) => case.ban = Some(name),
                (Some(case), Some(KeyState::Accepted)) => case.fixed = Some(name),
                _ => {}
            }
        }
        self.plan.note(decision);
    }
}

fn is_ours(rules: &Rules, name: &str, key: &Key, is_safe: bool, has_shape: bool) -> Result<String, Stop> {
    if rules.protected.is_match(name) {
        stop(Ignore::Protected, "it matches ProtectedMinions")
    } else if key.is(KeyState::Rejected) {
        stop(Ignore::Rejected, "an operator rejected this key")
    } else if !is_safe && key.is(KeyState::Pending) {
        stop(Hold::UnsafeId, "an id is up to 160 characters of A-Z a-z 0-9 . _ -")
    } else if !has_shape {
        Err(unmanaged(rules))
    } else if !is_safe {
        let rule = "an id is up to 160 characters of A-Z a-z 0-9 . _ -";
        stop(Hold::UnsafeId, format!("{rule}, so saltgate cannot revoke this key; delete it once its instance ends"))
    } else {
        Ok("it has a template's shape, and is neither protected nor rejected".into())
    }
}

fn unmanaged(rules: &Rules) -> Stop {
    (Ignore::Unmanaged.into(), format!("the id fits none of {}", rules.where_ids_are_set()))
}

pub fn unknown(view: &View) -> Stop {
    (Hold::Unknown.into(), format!("EC2 did not answer for {}", view.inventory.gaps()))
}
