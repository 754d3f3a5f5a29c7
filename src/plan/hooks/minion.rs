//! The one question that a hook asks about keys: which accepted key is this instance's, and is it undisputed?

use std::collections::BTreeMap;

use crate::{
    model::{
        Evidence, Hold, HookDecision, HookOutcome, Ignore, InstanceId, KeyState, MinionId, Receipt, Transition,
        Verdict, Wait,
    },
    plan::{
        InstanceKeys, Listing, MasterPlan, MissingReads, OwnedKey, Ownership, Urgency, View,
        proof::Proof,
        states::{Finding, Stage},
    },
};

/// One master's answer.
#[derive(Debug)]
pub enum KeyVerdict {
    Accepted(MinionId),
    /// It is accepted as this instance's, but may be an impostor's.
    Disputed(MinionId),
    BeingAccepted(MinionId),
    /// No key is accepted. This is the reason, if one is held.
    NoKey(Option<&'static str>),
    /// A key is accepted that may be another instance's, or is being deleted.
    InDoubt,
}

pub type KeyVerdicts = BTreeMap<InstanceId, KeyVerdict>;

/// It reads the verdicts as they were judged, before anything that is about roles or a command's limits.
pub fn key_verdicts(view: &View, instances: &[InstanceKeys], plan: &mut MasterPlan) -> KeyVerdicts {
    let is_asked = |id: &InstanceId| {
        view.inventory.scaling.waiting.contains_key(id)
            || view.intent.event().is_some_and(|event| event.instance == *id)
    };
    let mut decisions = BTreeMap::<_, Vec<_>>::new();
    for decision in plan.steps.iter().map(|step| &step.decision).filter(|one| one.key_state.is_some()) {
        if let Some(id) = decision.instance_id.as_ref().filter(|id| is_asked(id)) {
            decisions.entry(id).or_default().push(decision);
        }
    }
    let missing = &mut plan.missing;
    let mut verdict_of = |keys: &InstanceKeys| {
        let decisions = decisions.get(&keys.instance.id).map_or(&[][..], Vec::as_slice);
        let name = match Vec::from_iter(keys.accepted())[..] {
            [] => {
                let coming = decisions.iter().find(|one| matches!(one.verdict, Verdict::Accept(_)));
                let coming = coming.and_then(|one| one.safe_id());
                let held_as = decisions.first().map(|one| one.verdict.reason());
                return Some(coming.map_or(KeyVerdict::NoKey(held_as), KeyVerdict::BeingAccepted));
            }
            [name] => name,
            _ => return None,
        };
        let (id, verdict) = (name.parse().ok()?, decisions.iter().find(|one| one.is_on(name))?.verdict);
        let owned = keys.accepted_here().find(|owned| !matches!(owned.ownership, Ownership::Borrowed(_)));
        match (verdict, owned) {
            (Verdict::Ignore(Ignore::Protected | Ignore::Unmanaged), _) | (Verdict::Keep(_), Some(_)) => {
                Some(KeyVerdict::Accepted(id))
            }
            (Verdict::Hold(Hold::Conflict), Some(owned)) if is_proven(view, keys, owned, missing) => {
                Some(KeyVerdict::Accepted(id))
            }
            (Verdict::Hold(Hold::WrongProof), Some(owned)) if has_only_junk_against_it(view, keys, owned, missing) => {
                Some(KeyVerdict::Accepted(id))
            }
            (Verdict::Hold(_), Some(_)) => Some(KeyVerdict::Disputed(id)),
            _ => None,
        }
    };
    let instances = instances.iter().filter(|keys| is_asked(&keys.instance.id));
    instances.map(|keys| (keys.instance.id.clone(), verdict_of(keys).unwrap_or(KeyVerdict::InDoubt))).collect()
}

/// Anyone can have a key denied, so a rival does not count against a key that had more to show than being first.
fn is_proven(view: &View, keys: &InstanceKeys, owned: &OwnedKey, missing: &mut MissingReads) -> bool {
    let Some(key) = owned.key.fingerprint().filter(|_| owned.key.is(KeyState::Accepted)) else { return false };
    let shows_a_proof = |receipt: Receipt| {
        receipt.is_for(&owned.id, key) && !matches!(receipt.evidence, Evidence::Inventory | Evidence::Adopted)
    };
    let mut proof = || Proof::of(view, &owned.id, keys.instance, Urgency::Verdict, missing).ok().flatten();
    view.rules.signed_receipt(keys.instance).is_some_and(shows_a_proof)
        || view.inventory.scaling.awaits_launch(&keys.instance.id)
            && proof().is_some_and(|proof| proof.fingerprint == key)
}

/// A tag that holds no fingerprint says nothing against a key that is accepted already.
fn has_only_junk_against_it(view: &View, keys: &InstanceKeys, owned: &OwnedKey, missing: &mut MissingReads) -> bool {
    let is_alone = owned.key.rival().is_none()
        && keys.accepted_elsewhere().all(|other| other.key.fingerprint() == owned.key.fingerprint());
    Proof::of(view, &owned.id, keys.instance, Urgency::Verdict, missing).is_err()
        && (is_alone || is_proven(view, keys, owned, missing))
}

/// One instance's keys on all masters.
pub struct Minion<'a> {
    /// The accepted ones, in the masters' order, each with whether it is disputed.
    pub keys: Vec<(&'a View<'a>, MinionId, bool)>,
    /// The masters that could not be asked.
    pub unasked: Vec<&'a View<'a>>,
    /// Those that are about to accept one.
    pub coming: Vec<(&'a View<'a>, MinionId)>,
    pub held_as: Option<&'static str>,
    /// Some master shows that it has no key, and none that it may have one.
    pub has_none: bool,
}

impl<'a> Minion<'a> {
    pub fn of(id: &InstanceId, views: &'a [View<'a>], asked: &[(&'a View<'a>, KeyVerdicts)]) -> Self {
        let unasked = Vec::from_iter(views.iter().filter(|view| view.master.listing != Listing::Current));
        let (mut keys, mut coming, mut held_as, mut has_none) = (Vec::new(), Vec::new(), None, !asked.is_empty());
        for &(view, ref verdicts) in asked {
            let verdict = verdicts.get(id);
            has_none &= matches!(verdict, Some(KeyVerdict::NoKey(_)));
            match verdict {
                Some(KeyVerdict::Accepted(name)) => keys.push((view, name.clone(), false)),
                Some(KeyVerdict::Disputed(name)) => keys.push((view, name.clone(), true)),
                Some(KeyVerdict::BeingAccepted(name)) => coming.push((view, name.clone())),
                Some(KeyVerdict::NoKey(reason)) => held_as = held_as.or(*reason),
                Some(KeyVerdict::InDoubt) | None => {}
            }
        }
        Self { keys, unasked, coming, held_as, has_none }
    }

    pub fn names(&self) -> impl Iterator<Item = &MinionId> {
        self.keys.iter().map(|key| &key.1).chain(self.coming.iter().map(|key| &key.1))
    }

    /// An impostor's word must not put an instance into service. A drain that reaches one does no harm.
    pub fn usable(&self, transition: Transition) -> Vec<(&'a View<'a>, &MinionId)> {
        let usable = self.keys.iter().filter(|key| !key.2 || transition != Transition::Launch);
        usable.map(|key| (key.0, &key.1)).collect()
    }

    /// The report's line, but for the hook and its group.
    pub fn decision(&self, wait: &Wait, finding: &Finding) -> HookDecision {
        HookDecision {
            instance_id: wait.instance_id.clone(),
            minion_id: finding.minion.clone().or_else(|| self.names().next().cloned()),
            account: wait.account.clone(),
            region: wait.region.clone(),
            auto_scaling_group: None,
            hook: None,
            transition: wait.transition,
            outcome: match finding.stage {
                Stage::Over => HookOutcome::Continued,
                Stage::UnderWay | Stage::Stalled | Stage::Stuck => HookOutcome::Waiting,
                Stage::Failed => HookOutcome::Failed,
            },
            master: finding.job.as_ref().map(|job| job.1.clone()),
            jid: finding.job.as_ref().map(|job| job.0.clone()),
            detail: finding.detail.clone(),
            fix: finding.fix.clone(),
            is_stuck: finding.stage == Stage::Stuck && wait.transition == Transition::Launch,
            is_by_others: false,
        }
    }
}
