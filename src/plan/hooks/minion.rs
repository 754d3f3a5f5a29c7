//! Which key is a waiting instance's, on each master.

use std::collections::BTreeMap;

use crate::{
    model::{Hold, Ignore, InstanceId, KeyState, MinionId, Transition, Verdict, Wait, Waiting},
    plan::{InstanceKeys, Listing, MasterPlan, View, states::Finding},
};

/// What one master's plan says of a waiting instance's key.
#[derive(Debug)]
pub enum KeyVerdict {
    Accepted(MinionId),
    /// It is accepted, and another key has been denied in its place.
    Contested(MinionId),
    BeingAccepted(MinionId),
    /// No key is accepted. This is the reason, if one is held.
    NoKey(Option<&'static str>),
    /// A key is accepted that may or may not be its own, or EC2 did not tell.
    InDoubt,
}

pub type KeyVerdicts = BTreeMap<InstanceId, KeyVerdict>;

pub fn key_verdicts(view: &View, instances: &[InstanceKeys], plan: &MasterPlan) -> KeyVerdicts {
    let waiting = &view.inventory.scaling.waiting;
    let mut decisions = BTreeMap::<_, Vec<_>>::new();
    for decision in plan.steps.iter().map(|step| &step.decision).filter(|one| one.key_state.is_some()) {
        if let Some(id) = decision.instance_id.as_ref().filter(|id| waiting.contains_key(*id)) {
            decisions.entry(id).or_default().push(decision);
        }
    }
    let verdict_of = |keys: &InstanceKeys| {
        let decisions = decisions.get(&keys.instance.id).map_or(&[][..], Vec::as_slice);
        let on = |name: &str| decisions.iter().find(|one| one.is_on(name)).map(|one| one.verdict);
        let accepted = Vec::from_iter(keys.accepted());
        match (&accepted[..], accepted.first().and_then(|name| name.parse().ok().zip(on(name)))) {
            ([], _) => {
                let coming = decisions.iter().find(|one| matches!(one.verdict, Verdict::Accept(_)));
                let held = decisions.iter().find(|one| one.key_state != Some(KeyState::Accepted));
                (coming.and_then(|one| one.minion_id.as_ref()?.parse().ok()))
                    .map_or(KeyVerdict::NoKey(held.map(|one| one.verdict.reason())), KeyVerdict::BeingAccepted)
            }
            ([_], Some((id, Verdict::Keep(_) | Verdict::Ignore(Ignore::Protected | Ignore::Unmanaged)))) => {
                KeyVerdict::Accepted(id)
            }
            ([_], Some((id, Verdict::Hold(Hold::Conflict)))) => KeyVerdict::Contested(id),
            _ => KeyVerdict::InDoubt,
        }
    };
    let instances = instances.iter().filter(|keys| waiting.contains_key(&keys.instance.id));
    instances.map(|keys| (keys.instance.id.clone(), verdict_of(keys))).collect()
}

/// One instance's keys on all masters.
pub struct Minion<'a> {
    /// The accepted ones, in the masters' order, each with whether it is contested.
    pub keys: Vec<(&'a View<'a>, MinionId, bool)>,
    /// The masters that could not be asked.
    pub unasked: Vec<&'a View<'a>>,
    coming: Option<MinionId>,
    held_as: Option<&'static str>,
    /// Some master shows that it has no key, and none that it may have one.
    has_none: bool,
}

impl<'a> Minion<'a> {
    pub fn of(id: &InstanceId, views: &'a [View<'a>], asked: &[(&'a View<'a>, KeyVerdicts)]) -> Self {
        let unasked = Vec::from_iter(views.iter().filter(|view| view.master.listing != Listing::Current));
        let (mut keys, mut coming, mut held_as, mut has_none) = (Vec::new(), None, None, !asked.is_empty());
        for &(view, ref verdicts) in asked {
            let verdict_of = verdicts.get(id);
            has_none &= matches!(verdict_of, Some(KeyVerdict::NoKey(_)));
            match verdict_of {
                Some(KeyVerdict::Accepted(name)) => keys.push((view, name.clone(), false)),
                Some(KeyVerdict::Contested(name)) => keys.push((view, name.clone(), true)),
                Some(KeyVerdict::BeingAccepted(name)) => coming = Some(name.clone()),
                Some(KeyVerdict::NoKey(reason)) => held_as = held_as.or(*reason),
                Some(KeyVerdict::InDoubt) | None => {}
            }
        }
        Self { keys, unasked, coming, held_as, has_none }
    }

    pub fn names(&self) -> impl Iterator<Item = &MinionId> {
        self.keys.iter().map(|key| &key.1).chain(&self.coming)
    }

    /// A contested key may be an impostor's, whose word must not put an instance into service.
    pub fn usable(&self, transition: Transition) -> Vec<(&'a View<'a>, &MinionId)> {
        let usable = self.keys.iter().filter(|key| !key.2 || transition == Transition::Terminate);
        usable.map(|key| (key.0, &key.1)).collect()
    }

    /// `is_patient` says that a master which did not answer is still waited for.
    pub fn without_key(&self, view: &View, wait: &Wait, waiting: &Waiting, is_patient: bool) -> Finding {
        let instance = view.inventory.instances.get(&wait.instance_id);
        let is_young = instance.map_or(waiting.seen_for, |instance| instance.age(view.now)) < view.rules.key_wait;
        // Only an event's passes go on accepting keys.
        let is_expected = is_patient || is_young && view.intent.event().is_some();
        let explain = Some(format!("saltgate explain {}", wait.instance_id));
        match (self.has_none, wait.transition) {
            _ if self.coming.is_some() => Finding::waiting("its key is due to be accepted", true),
            (true, Transition::Terminate) if !is_patient => Finding::over("its minion has no accepted key"),
            _ if !self.unasked.is_empty() => {
                Finding::waiting("a master did not answer, and may have its key", is_expected)
            }
            (true, _) => match self.held_as {
                Some(reason) => Finding {
                    fix: explain,
                    ..Finding::waiting(format!("its key is not accepted ({reason})"), is_expected)
                },
                None => Finding::waiting("its minion has sent no key", is_expected),
            },
            _ if instance.is_none() => Finding::waiting("EC2 did not tell of it", is_expected),
            _ => Finding { fix: explain, ..Finding::waiting("its accepted key is in doubt", is_expected) },
        }
    }
}
