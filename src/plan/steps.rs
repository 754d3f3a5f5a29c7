//! What a plan holds. Every write to a master or to AWS is in it, so a dry run is a plan that is not applied.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Shows, View};
use crate::model::{
    Check, CheckOutcome, Decision, Facts, Failure, Fingerprint, FleetRow, HookDecision, Instance, InstanceId, KeyState,
    KeyWithFacts, MinionId, Order, PreseedParameter, PublicKey, Receipt, Scope, Verdict,
};

/// Why a key goes no further.
pub type Stop = (Verdict, String);

pub fn stop<T>(verdict: impl Into<Verdict>, detail: impl Into<String>) -> Result<T, Stop> {
    Err((verdict.into(), detail.into()))
}

#[derive(Debug, Default)]
pub struct Plan {
    /// By name, for each master that could be asked.
    pub masters: BTreeMap<String, MasterPlan>,
    /// Receipts for keys that are accepted already.
    pub adoptions: Vec<(Scope, Receipt)>,
    /// `None` if the pass did not decide on lifecycle hooks.
    pub hooks: Option<HookPlan>,
    pub fleet: Option<Vec<FleetRow>>,
    pub missing: MissingReads,
}

#[derive(Debug, Default)]
pub struct HookPlan {
    /// Those that are `continued` are the ones to complete.
    pub decisions: Vec<HookDecision>,
    /// The instances that are worth another pass soon.
    pub under_way: BTreeSet<InstanceId>,
    /// Those that are owed one more, even by an event that does not follow hooks.
    pub due: BTreeSet<InstanceId>,
    /// Those that Auto Scaling shows past their launch hooks, whoever completed them.
    pub launched: BTreeSet<InstanceId>,
}

#[derive(Debug, Default)]
pub struct MasterPlan {
    pub steps: Vec<Step>,
    /// Unless this is written, no key is deleted.
    pub receipt_first: Option<(Scope, Receipt)>,
    /// New facts for keys that are accepted already.
    pub facts: Vec<KeyWithFacts>,
    /// For the job records of waiting instances' minions, as they were listed at `jobs_as_of`.
    pub orders: BTreeMap<MinionId, Order>,
    pub jobs_as_of: String,
    /// Preseed parameters to delete.
    pub discards: BTreeSet<(Scope, InstanceId)>,
    /// The instances whose key is worth waiting for, each with the time at which that ends.
    pub expected: BTreeMap<InstanceId, Timestamp>,
    /// Recorded only for `explain`.
    pub checks: Option<Vec<Check>>,
    pub warnings: Vec<Failure>,
    pub(super) missing: MissingReads,
}

/// What the plan lacked.
#[derive(Debug, Default)]
pub struct MissingReads {
    /// Keys to read the fingerprints of, by their master's name.
    pub keys: BTreeMap<String, BTreeSet<MinionId>>,
    /// Instances to ask every scope for.
    pub ids: BTreeSet<InstanceId>,
    /// Name-only ids to ask every scope for, by fit and by receipt.
    pub names: BTreeSet<MinionId>,
    /// Keys to ask every scope for, by fingerprint tag.
    pub proofs: BTreeSet<Fingerprint>,
    /// Keys to ask one scope for the instances that may have joined with them.
    pub holders: BTreeSet<(Scope, Fingerprint)>,
    pub consoles: BTreeMap<InstanceId, Urgency>,
}

/// What a console is wanted for. A pass can read only so many, and takes them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A key's verdict waits for it.
    Verdict,
    /// Roles, a receipt, or a second look at a key that nothing speaks against.
    Upkeep,
}

#[derive(Debug)]
pub struct Step {
    pub decision: Decision,
    pub write: Option<Box<Write>>,
    /// Whether to put the write on the master's event bus once it shows, and with which instance.
    pub announce: Option<Box<Option<Instance>>>,
}

#[derive(Debug)]
pub enum Write {
    Accept(Grant),
    /// Only the receipt, for a key that is accepted already.
    Bind(Grant),
    Delete(Removal),
    Preseed(Preseed),
}

#[derive(Clone, Debug)]
pub struct Grant {
    pub scope: Scope,
    /// The instance, the name and the key decided on. Salt accepts by name, so the read-back must
    /// check the key, and delete any other.
    pub receipt: Receipt,
    /// The whole key, if another one is pending in its place.
    pub key: Option<PublicKey>,
    pub facts: Option<Facts>,
    pub write_receipt: When,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Before,
    After,
    Never,
}

#[derive(Clone, Debug)]
pub struct Removal {
    pub id: MinionId,
    /// The state that the name must still be in. With `Denied`, an accepted key of that name stays.
    pub state: KeyState,
    /// The key that must still be there, when the reason depends on which key it is.
    pub fingerprint: Option<Fingerprint>,
}

/// A key for the master to make.
#[derive(Clone, Debug)]
pub struct Preseed {
    pub id: MinionId,
    pub instance: InstanceId,
    pub scope: Scope,
    /// The abandoned lock to take over. Only then may an accepted key be replaced.
    pub stale: Option<PreseedParameter>,
    pub facts: Option<Facts>,
    pub write_receipt: When,
}

impl Plan {
    pub fn deletes_a_key(&self) -> bool {
        let mut steps = self.masters.values().flat_map(|plan| &plan.steps);
        steps.any(|step| matches!(step.write.as_deref(), Some(Write::Delete(_))))
    }

    /// The first order for a minion stands: a record that is replaced needs no closing.
    pub(super) fn order(&mut self, view: &View, order: Order) {
        if let Some(plan) = self.masters.get_mut(view.master.name) {
            plan.jobs_as_of.clone_from(&view.master.jobs.as_of);
            plan.orders.entry(order.id.clone()).or_insert(order);
        }
    }

    pub(super) fn add(&mut self, view: &View, mut plan: MasterPlan) {
        let master = view.master.name;
        let event_id = view.intent.event().and_then(|event| event.id.clone());
        for Step { decision, write, announce } in &mut plan.steps {
            (decision.master, decision.event_id) = (Some(master.into()), event_id.clone());
            decision.origin = view.intent.origin;
            let instance = || view.instance_of(decision).cloned();
            let changes_a_key = !matches!(write.as_deref(), None | Some(Write::Bind(_)));
            *announce = (view.rules.salt_events && changes_a_key).then(|| instance().into());
        }
        plan.checks.iter_mut().flatten().for_each(|check| check.master = Some(master.into()));
        self.missing.extend(std::mem::take(&mut plan.missing));
        self.masters.insert(master.into(), plan);
    }
}

impl MasterPlan {
    pub(super) fn new(view: &View) -> Self {
        Self { checks: (view.intent.shows == Shows::Checks).then(Vec::new), ..Self::default() }
    }

    pub(super) fn note(&mut self, decision: Decision) {
        self.steps.push(Step { decision, write: None, announce: None });
    }

    pub(super) fn write(&mut self, decision: Decision, write: Write) {
        self.steps.push(Step { decision, write: Some(write.into()), announce: None });
    }

    /// Records one check on a key or an instance, with the words for its passing or its failure.
    pub(super) fn check(
        &mut self,
        subject: &str,
        check: &'static str,
        result: Result<String, Stop>,
    ) -> Result<(), Stop> {
        if self.checks.is_some() {
            let (outcome, detail) = match &result {
                Ok(detail) => (CheckOutcome::Pass, detail),
                Err((_, detail)) => (CheckOutcome::Fail, detail),
            };
            self.record(subject, Check::new(check, outcome, detail));
        }
        result.map(drop)
    }

    pub(super) fn record(&mut self, subject: &str, check: Check) {
        if let Some(checks) = &mut self.checks {
            checks.push(Check { subject: Some(subject.into()), ..check });
        }
    }
}

impl Step {
    /// The instance whose receipt goes with this step.
    pub fn receipt(&self) -> Option<&InstanceId> {
        match self.write.as_deref()? {
            Write::Accept(grant) | Write::Bind(grant) if grant.write_receipt != When::Never => {
                Some(&grant.receipt.instance)
            }
            Write::Preseed(preseed) if preseed.write_receipt != When::Never => Some(&preseed.instance),
            _ => None,
        }
    }
}

impl MissingReads {
    pub(super) fn extend(&mut self, Self { keys, ids, names, proofs, holders, consoles }: Self) {
        keys.into_iter().for_each(|(master, ids)| self.keys.entry(master).or_default().extend(ids));
        self.ids.extend(ids);
        self.names.extend(names);
        self.proofs.extend(proofs);
        self.holders.extend(holders);
        consoles.into_iter().for_each(|(id, urgency)| self.console(id, urgency));
    }

    /// Returns whether it was not wanted yet.
    pub(super) fn key(&mut self, master: &str, id: MinionId) -> bool {
        self.keys.entry(master.into()).or_default().insert(id)
    }

    pub(super) fn console(&mut self, id: InstanceId, urgency: Urgency) {
        self.consoles.entry(id).and_modify(|known| *known = urgency.min(*known)).or_insert(urgency);
    }
}
