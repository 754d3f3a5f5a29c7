//! What came of one pass.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::steps::{HookPlan, MasterPlan, Plan, Step};
use crate::model::{Check, Decision, Failure, FleetRow, Hold, HookDecision, InstanceId, JobAction, MinionId};

#[derive(Default)]
pub struct Outcome {
    pub covered: Covers,
    pub began: Timestamp,
    /// Of each master that was settled. A slow one's comes with a later pass.
    pub masters: Vec<MasterOutcome>,
    pub health: MastersHealth,
    /// `None` if there was no need to ask EC2.
    pub asked: Option<Asked>,
    /// It hurried, and went on without a slow scope or some consoles.
    pub is_cut_short: bool,
    /// What AWS could not tell. These fail the invocation only if its request needed the answer.
    pub failed_lookups: Vec<Failure>,
    /// `None` if the pass was not about the whole fleet.
    pub fleet: Option<Vec<FleetRow>>,
    /// The instances that a dry run would have adopted.
    pub receipts: Vec<InstanceId>,
    /// `None` if the pass did not decide on lifecycle hooks.
    pub hooks: Option<HooksOutcome>,
    /// That is because Auto Scaling's answer is yet to come.
    pub awaits_scaling: bool,
    /// Receipts or Salt events will keep the invocation for a while.
    pub has_backlog: bool,
}

/// What a pass is for. A run goes through these in order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Covers {
    #[default]
    Keys,
    /// The keys of the masters that were too slow for the earlier passes.
    SlowMasters,
    /// The hooks that a command found under way. It changes no more keys.
    OpenHooks,
}

/// How the masters have answered.
#[derive(Default)]
pub struct MastersHealth {
    pub count: usize,
    /// How long the reads kept each master busy that answered in time.
    pub read_times: Vec<SignedDuration>,
    /// Of the masters whose last call failed.
    pub failures: Vec<Failure>,
    pub have_all_failed: bool,
    /// The masters that are asked nothing more.
    pub given_up: BTreeSet<String>,
    /// Some master's answer is yet to come or to be planned on, or it has missed the pass after one that was cut short.
    pub has_slow: bool,
    /// Of the masters whose last listing left keys out.
    pub floods: Vec<Failure>,
    /// The files that the masters could not read.
    pub damaged: Vec<Failure>,
}

/// What EC2 was asked.
#[derive(Clone, Copy, Default)]
pub struct Asked {
    /// Whether an event's own scope failed.
    pub has_failed: bool,
    pub dead: bool,
    pub new_instances: bool,
    /// When a silent console is worth reading again.
    pub next_console: Option<Timestamp>,
    /// Some consoles had to be left to the next pass.
    pub has_unread_consoles: bool,
}

pub struct HooksOutcome {
    pub decisions: Vec<HookDecision>,
    /// The instances that are worth another pass soon.
    pub under_way: BTreeSet<InstanceId>,
    /// Those that are owed one more, as to close the record of a hook that was completed, or to try that again.
    pub due: BTreeSet<InstanceId>,
    /// Those that Auto Scaling shows past their launch hooks, whoever completed them.
    pub launched: BTreeSet<InstanceId>,
    /// The minions whose states were to start afresh.
    pub retries: usize,
    /// What Auto Scaling could not tell.
    pub failed_lookups: Vec<Failure>,
    pub failed_writes: Vec<Failure>,
}

#[derive(Default)]
pub struct MasterOutcome {
    pub master: String,
    pub decisions: Vec<Decision>,
    pub problems: Vec<Problem>,
    pub checks: Option<Vec<Check>>,
    /// The instances whose key is worth waiting for, each with the time at which that ends.
    pub expected: BTreeMap<InstanceId, Timestamp>,
    /// The instances whose receipt was written before the accept or, in a dry run, would be written at all.
    pub receipts: Vec<InstanceId>,
    pub deleted_parameters: usize,
    /// The accepted keys whose facts were written or, in a dry run, would be.
    pub facts: Vec<MinionId>,
    /// The changes that the master showed. In a dry run there are none.
    pub changes: Vec<Decision>,
    /// The job id of each instance's states, where an order has just shown it.
    pub jids: BTreeMap<InstanceId, String>,
    /// A key changed during the pass, so another might decide differently.
    pub is_stale: bool,
}

pub enum Problem {
    /// A write was due, and failed. This fails the invocation, after the rest of the work.
    WriteFailed(Failure),
    /// Another key than the one decided on was accepted, or may be. This fails the invocation, and
    /// ends its work on that master: to a later pass, such a key looks like any other.
    WrongKey(Failure),
    /// The states could not be taken a step on, for the failure's instance or else for all. This fails the invocation, whose work on the keys goes on.
    JobsFailed(Failure),
    Warning(Failure),
}

impl Outcome {
    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.masters.iter().flat_map(|master| &master.problems)
    }

    /// The failed lookups that kept the pass from telling about this instance.
    pub fn failures_about(&self, id: &InstanceId) -> impl Iterator<Item = &Failure> {
        let mut decisions = self.masters.iter().flat_map(|master| &master.decisions);
        let is_unknown = decisions.any(|decision| decision.is_about(id) && decision.verdict.is(Hold::Unknown));
        self.failed_lookups.iter().filter(move |one| one.instance_id.as_ref().map_or(is_unknown, |other| other == id))
    }
}

impl HooksOutcome {
    /// Takes the hooks out of a plan that is about to be applied.
    pub fn take(plan: &mut Plan, failed_lookups: Vec<Failure>) -> Option<Self> {
        let HookPlan { decisions, under_way, due, launched } = plan.hooks.take()?;
        let orders = plan.masters.values().flat_map(|plan| plan.orders.values());
        let retries = orders.filter(|order| order.action == JobAction::OpenAndStart).count();
        Some(Self { decisions, under_way, due, launched, retries, failed_lookups, failed_writes: Vec::new() })
    }

    /// Adds the job ids that the masters gave to the states which this pass sent. A Spot drain needs no more than that.
    pub fn add_jids(&mut self, masters: &[MasterOutcome]) {
        for decision in self.decisions.iter_mut().filter(|decision| decision.jid.is_none()) {
            if let Some((master, jid)) =
                masters.iter().find_map(|one| Some((one, one.jids.get(&decision.instance_id)?)))
            {
                (decision.master, decision.jid) = (Some(master.master.clone()), Some(jid.clone()));
                self.under_way.retain(|id| *id != decision.instance_id || decision.hook.is_some());
            }
        }
    }
}

impl MasterOutcome {
    /// All that a plan says, but for its steps.
    pub fn begin(master: &str, plan: &mut MasterPlan) -> Self {
        Self {
            master: master.into(),
            problems: plan.warnings.drain(..).map(Problem::Warning).collect(),
            checks: plan.checks.take(),
            expected: std::mem::take(&mut plan.expected),
            ..Self::default()
        }
    }

    pub fn unapplied(master: &str, mut plan: MasterPlan) -> Self {
        let outcome = Self::begin(master, &mut plan);
        let first = plan.receipt_first.as_ref().map(|(_, receipt)| &receipt.instance);
        Self {
            receipts: plan.steps.iter().filter_map(Step::receipt).chain(first).cloned().collect(),
            decisions: plan.steps.into_iter().map(|step| step.decision).collect(),
            deleted_parameters: plan.discards.len(),
            facts: plan.facts.into_iter().map(|key| key.id).collect(),
            ..outcome
        }
    }
}
