//! The third stage: the facts that the extension keeps for each accepted key. Roles are earned, and are not lost by accident.

use std::collections::HashMap;

use self::Unearned::{Because, LacksProof, Unknown};
use super::{
    MasterPlan, MissingReads, Urgency, View, Write, eligible, fix,
    proof::{Proof, needs_no_new_proof, vouches_for},
};
use crate::model::{
    Accept, Admission, Decision, Facts, Fingerprint, Hold, Instance, KeyState, KeyWithFacts, Lookup, Membership,
    MinionId, Receipt, Scope, StoredFacts, Verdict, some_of,
};

/// An accepted key, with the instance that it is tied to.
struct Minion<'a> {
    id: MinionId,
    key: Fingerprint,
    instance: &'a Instance,
    stored: Option<&'a StoredFacts>,
    /// The plan itself ties the key to the instance, and found no proof against it.
    is_kept: bool,
    /// This pass writes the key a receipt, which would be evidence for the next sweep.
    is_adopted: bool,
}

enum Unearned {
    LacksProof(Admission),
    Because(String),
    /// Its proof could not be read.
    Unknown(String),
}

/// One accepted key's new facts.
struct Update {
    /// Its place among the plan's steps.
    step: usize,
    key: KeyWithFacts,
    from: Membership,
    to: Membership,
}

/// Brings the facts of the accepted keys up to date.
pub fn update(view: &View, adoptions: &[(Scope, Receipt)], plan: &mut MasterPlan) {
    let is_due = view.intent.does_upkeep || view.intent.vouches.is_some();
    // `MaxRoleLoss` counts a whole sweep, so a pass that is cut short leaves this to the next.
    if !is_due || !view.rules.salt_extension || view.inventory.is_cut_short {
        return;
    }
    let adopted = adoptions.iter().map(|(_, receipt)| (&receipt.minion, receipt)).collect();
    let mut updates = Vec::new();
    for (n, step) in plan.steps.iter_mut().enumerate() {
        let is_refused =
            step.decision.verdict.is_news() && !step.decision.verdict.is_change() && !view.intent.does_upkeep;
        if matches!(step.write.as_deref(), None | Some(Write::Bind(_))) && !is_refused {
            updates.extend(Update::of(view, &adopted, n, &mut step.decision, &mut plan.missing));
        }
    }

    // Each group has a count of its own, so that a change to many in one does not keep a role in another.
    let group = |update: &Update| update.from.group.as_deref().map(str::to_ascii_lowercase);
    let mut losers = HashMap::<_, usize>::new();
    for update in updates.iter().filter(|update| !update.lost_roles().is_empty()) {
        *losers.entry(group(update)).or_default() += 1;
    }
    let limit = view.rules.max_role_loss;
    for update in updates {
        let (decision, lost) = (&mut plan.steps[update.step].decision, update.lost_roles());
        let losers = losers.get(&group(&update)).copied().unwrap_or_default();
        if losers > limit && view.intent.heeds_max_role_loss && !lost.is_empty() {
            let detail = format!(
                "it would lose the roles {lost}, but {losers} minions of its group would lose some, and MaxRoleLoss is {limit}"
            );
            decision.overrule(Hold::RoleLimit, detail);
            continue;
        }
        if update.from != update.to {
            decision.detail += &format!("; its facts go from {} to {}", update.from, update.to);
            decision.is_about_roles = true;
        }
        plan.facts.push(update.key);
    }
}

impl Update {
    fn of(
        view: &View,
        adopted: &HashMap<&MinionId, &Receipt>,
        step: usize,
        decision: &mut Decision,
        missing: &mut MissingReads,
    ) -> Option<Self> {
        let id = decision.safe_id()?;
        let key = view.keys.get(id.as_str()).filter(|key| key.is(KeyState::Accepted) && key.flaw().is_none())?;
        let (fingerprint, stored) = (key.fingerprint()?, key.facts.as_deref());
        let is_kept = is_kept(decision);
        // A key that is in doubt, protected or left without a template must still lose the roles of a group that it has left.
        let owner = decision.instance_id.as_ref().filter(|_| is_kept).or(stored.map(|stored| &stored.instance))?;
        let instance = view.inventory.instances.get(owner).filter(|instance| !instance.state.is_dead());
        let of_the_living = instance.and_then(|instance| {
            let is_adopted =
                adopted.get(&id).is_some_and(|it| it.instance == instance.id && it.fingerprint == fingerprint)
                    && (view.rules.receipt_key.is_some() || view.rules.admission_as(&id, instance).trusts_tags());
            let minion = Minion { id: id.clone(), key: fingerprint, instance, stored, is_kept, is_adopted };
            Some(Facts::of(instance, minion.membership(view, decision, missing)?))
        });
        let facts = of_the_living.or_else(|| without_instance(view, stored?))?;
        let from = stored.map(|stored| stored.membership.clone()).unwrap_or_default();
        let to = Membership { group: facts.group.clone(), roles: facts.roles.clone() };
        let is_new = stored.is_none_or(|stored| stored.digest != facts.digest());
        is_new.then_some(Self { step, key: KeyWithFacts { id, fingerprint, facts: Some(facts), key: None }, from, to })
    }

    fn lost_roles(&self) -> String {
        some_of(self.from.roles.iter().filter(|role| !self.to.roles.contains(role)))
    }
}

fn is_kept(decision: &Decision) -> bool {
    matches!(decision.verdict, Verdict::Keep(_) | Verdict::Accept(_) | Verdict::Hold(Hold::Conflict))
}

/// The roles that a key would be left with on a master that keeps no facts yet, taking those of `had` as earned.
pub fn without_facts(
    view: &View,
    instance: &Instance,
    had: &Membership,
    due: &Membership,
    decision: &mut Decision,
    missing: &mut MissingReads,
) -> Vec<String> {
    let kept = Vec::from_iter(due.roles.iter().filter(|role| stays(had, due) && had.roles.contains(role)).cloned());
    let Some(id) = decision.safe_id().filter(|_| kept != due.roles) else { return kept };
    let Some(key) = decision.fingerprint else {
        missing.key(view.master.name, id);
        return kept;
    };
    let minion = Minion { id, key, instance, stored: None, is_kept: is_kept(decision), is_adopted: false };
    let Err(why) = minion.earns(view, decision, missing) else { return due.roles.clone() };
    if minion.is_kept {
        why.point_out(due, decision);
    }
    kept
}

fn stays(had: &Membership, due: &Membership) -> bool {
    had.group.as_ref().zip(due.group.as_ref()).is_some_and(|(had, due)| had.eq_ignore_ascii_case(due))
}

impl Unearned {
    fn point_out(self, due: &Membership, decision: &mut Decision) {
        let why = match self {
            LacksProof(admission) => format!("it lacks the proof that {admission} wants, which only admit waives"),
            Because(why) | Unknown(why) => why,
        };
        decision.detail += &format!("; it has not earned {due}, since {why}");
        decision.is_about_roles = true;
    }
}

/// The facts of a key that has outlived the instance that they were stored for.
fn without_instance(view: &View, stored: &StoredFacts) -> Option<Facts> {
    match view.inventory.lookup(&stored.instance) {
        Lookup::Found(instance) if instance.state.is_dead() => Some(Facts::of(instance, Membership::default())),
        Lookup::Absent => Some(Facts::of_forgotten(stored.instance.clone())),
        Lookup::Found(_) | Lookup::Unknown | Lookup::NotAsked => None,
    }
}

impl Minion<'_> {
    /// The group and the roles that its facts should have, or `None` if it should get no facts.
    fn membership(&self, view: &View, decision: &mut Decision, missing: &mut MissingReads) -> Option<Membership> {
        let is_known = self.stored.is_some_and(|stored| stored.instance == self.instance.id);
        if !is_known && !self.is_surely_its_own(view, decision, missing) {
            return None;
        }
        let had = self.stored.map(|stored| stored.membership.clone()).unwrap_or_default();
        let due = Membership::of(view.rules.group_of(self.instance));
        if view.rules.groups.is_empty() {
            return Some(had);
        }
        let stays = stays(&had, &due);
        let still_due = had.roles.into_iter().filter(|role| due.roles.contains(role)).collect();
        let mut kept = match is_known && stays {
            true => Membership { group: due.group.clone(), roles: Vec::clone(&still_due) },
            false => Membership::default(),
        };
        if kept == due {
            return Some(due);
        }
        let Err(why) = self.earns(view, decision, missing) else { return Some(due) };
        // An error is no reason to take a role that it may well have earned.
        if is_known && !stays && matches!(why, Unknown(_)) {
            kept.roles = still_due;
        }
        if self.is_kept && kept.roles != due.roles {
            decision.fix = match why {
                LacksProof(_) => fix::admit(&self.id, decision),
                Because(_) | Unknown(_) => fix::explain(view, decision),
            };
            why.point_out(&due, decision);
        }
        Some(kept)
    }

    /// A name alone may be a predecessor's key, so then a proof, a receipt or an operator must name this one.
    fn is_surely_its_own(&self, view: &View, decision: &Decision, missing: &mut MissingReads) -> bool {
        let Self { id, key, instance, .. } = self;
        if !self.is_kept || self.contradicts_receipt(view, decision) {
            return false;
        }
        if self.is_adopted || view.rules.trusted_receipt(id, instance).is_some() || view.intent.admits(id) {
            return true;
        }
        let console = view.inventory.consoles.get(&instance.id);
        self.proof(view, missing).is_ok_and(|proof| proof.is_none_or(|proof| proof == *key))
            && (view.rules.templates.carried(id).contains(&instance.id)
                || vouches_for(view.rules, (instance, console), (id, *key), view.now))
    }

    fn contradicts_receipt(&self, view: &View, decision: &Decision) -> bool {
        // This pass or an operator is just replacing it.
        let is_replaced = self.is_adopted || decision.verdict.is(Accept::Operator);
        !is_replaced && view.rules.receipt_of(self.instance).is_some_and(|receipt| !receipt.is_for(&self.id, self.key))
    }

    /// The key that the instance's proof names, if it gives one.
    fn proof(&self, view: &View, missing: &mut MissingReads) -> Result<Option<Fingerprint>, Unearned> {
        Proof::of(view, &self.id, self.instance, Urgency::Upkeep, missing)
            .map(|proof| proof.map(|proof| proof.fingerprint))
            .map_err(|(hold, why)| if hold.is(Hold::Unknown) { Unknown(why) } else { Because(why) })
    }

    /// Whether it may gain its group's roles, or else why not.
    fn earns(&self, view: &View, decision: &Decision, missing: &mut MissingReads) -> Result<(), Unearned> {
        let Self { id, key, instance, .. } = self;
        if decision.verdict.is(Hold::Unknown) {
            return Err(Unknown(decision.detail.clone()));
        }
        if !self.is_kept || self.contradicts_receipt(view, decision) {
            return Err(Because("its instance's proof or receipt is for another key".into()));
        }
        if !view.rules.ids_of(instance).fit(id, instance) {
            return Err(Because("its id is not one of that group's".into()));
        }
        eligible::policy(view, instance).map_err(|(_, why)| Because(why))?;
        if view.rules.joined_on_proof(id, *key, instance) || decision.verdict.is(Accept::Operator) {
            return Ok(());
        }
        match self.proof(view, missing)? {
            Some(proof) if proof == *key => Ok(()),
            Some(_) => Err(Because("its instance's proof is for another key".into())),
            None if decision.verdict.is(Hold::Conflict) => Err(Because("nothing shows which key is real".into())),
            None if needs_no_new_proof(view, id, *key, instance) => Ok(()),
            None => Err(LacksProof(view.rules.admission_as(id, instance))),
        }
    }
}
