//! Running a minion's launch or drain states once, a step in each pass. It knows nothing of why they run.

use jiff::SignedDuration;

use super::{Plan, View};
use crate::model::{Job, JobAction, JobStatus, MinionId, Order, Transition, Wait, quoted, roughly, some_of};

const fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

/// How often a minion is probed until it first answers, while it runs the states, and once it is given up on.
const PROBE_EVERY: [SignedDuration; 3] = [seconds(2), seconds(10), seconds(60)];
/// How long an answer to a probe is waited for. So long an earlier master in the list has, before a later one is used.
const TIME_TO_ANSWER: SignedDuration = seconds(5);
/// A termination goes on once its minion has been silent for this long.
const SILENT_DRAIN: SignedDuration = seconds(60);
/// After this, a launch's silent minion is left to the sweeps.
const SILENT_LAUNCH: SignedDuration = seconds(300);

/// How far one minion has come.
pub struct Finding {
    pub stage: Stage,
    pub detail: String,
    pub minion: Option<MinionId>,
    /// With the master that runs it.
    pub job: Option<(String, String)>,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Nothing is left to wait for.
    Over,
    /// The next passes can expect it to change.
    UnderWay,
    Stalled,
    Failed,
}

impl Finding {
    fn new(stage: Stage, detail: impl Into<String>) -> Self {
        Self { stage, detail: detail.into(), minion: None, job: None, fix: None }
    }

    pub fn over(detail: impl Into<String>) -> Self {
        Self::new(Stage::Over, detail)
    }

    pub fn waiting(detail: impl Into<String>, is_under_way: bool) -> Self {
        Self::new(if is_under_way { Stage::UnderWay } else { Stage::Stalled }, detail)
    }
}

pub struct StateRun<'a> {
    pub wait: &'a Wait,
    /// Finds a master's record of this run, as against an earlier one of the same minion.
    pub record: &'a dyn Fn(&'a View<'a>, &MinionId) -> Option<&'a Job>,
    /// The masters that have its key, in order, each with its id there.
    pub keys: &'a [(&'a View<'a>, &'a MinionId)],
    /// The masters that could not be asked.
    pub others: &'a [&'a View<'a>],
    /// One of those is still waited for.
    pub is_patient: bool,
    /// Failed states are to run again, and nothing else is to happen.
    pub is_retry: bool,
}

/// One master's record of the run.
#[derive(Clone, Copy)]
struct MasterState<'a> {
    master: &'a View<'a>,
    id: &'a MinionId,
    job: &'a Job,
}

type Orders<'a> = Vec<(&'a View<'a>, Order)>;

impl<'a> StateRun<'a> {
    /// Plans the next step.
    pub fn advance(&self, plan: &mut Plan) -> Finding {
        let (finding, orders) = self.next();
        orders.into_iter().for_each(|(master, order)| plan.order(master, order));
        finding
    }

    fn next(&self) -> (Finding, Orders<'a>) {
        let (mut records, mut orders) = (Vec::new(), Vec::new());
        for &(master, id) in self.keys {
            match (self.record)(master, id) {
                Some(job) => records.push(MasterState { master, id, job }),
                None => orders.push(self.order(master, id, JobAction::Open)),
            }
        }
        let with = |wanted: &[JobStatus]| records.iter().copied().find(|one| wanted.contains(&one.job.status));
        if let Some(one) = with(&[JobStatus::Continued]) {
            let detail = "its hook has been completed, so it may be waiting for another";
            return (one.on(Finding::waiting(detail, false)), Vec::new());
        }
        let ended = with(&[JobStatus::Succeeded]).or_else(|| with(&[JobStatus::Failed, JobStatus::NoResult]));
        let started = with(&[JobStatus::Running, JobStatus::Lost]);
        // They start on a second master only while the first does not answer, and that later run counts.
        if let Some(one) = ended.filter(|one| one.job.status == JobStatus::Succeeded || started.is_none()) {
            return self.ended(one);
        }
        let (finding, more) = match started {
            Some(one) => self.started(one),
            None => self.not_started(&records),
        };
        orders.extend(more);
        // A retry with nothing to retry is refused, and changes nothing.
        orders.retain(|_| !self.is_retry);
        (finding, orders)
    }

    fn order(&self, master: &'a View<'a>, id: &MinionId, action: JobAction) -> (&'a View<'a>, Order) {
        (master, Order { id: id.clone(), action, wait: self.wait.clone() })
    }

    fn ended(&self, one @ MasterState { master, id, job }: MasterState<'a>) -> (Finding, Orders<'a>) {
        let states = self.wait.transition.states();
        let detail = match (job.status, &job.failed[..]) {
            (JobStatus::Succeeded, _) => format!("its {states} states succeeded"),
            (JobStatus::NoResult, _) => format!("its {states} states have ended, but the master has no result"),
            (_, []) => format!("its {states} states could not be run, as after an error in a state file"),
            (_, failed) => format!("its {states} states failed: {}", some_of(failed.iter().map(|name| quoted(name)))),
        };
        if job.status == JobStatus::Succeeded || self.wait.transition == Transition::Terminate {
            return (one.on(Finding::over(detail)), Vec::new());
        }
        if self.is_retry {
            let order = Order { id: id.clone(), action: JobAction::Retry, wait: job.wait.clone() };
            let finding = Finding::waiting(format!("{detail}; they are to run again"), true);
            return (one.on(finding), vec![(master, order)]);
        }
        let fix = Some(format!("saltgate retry {}", self.wait.instance_id));
        (one.on(Finding { fix, ..Finding::new(Stage::Failed, detail) }), Vec::new())
    }

    fn started(&self, one @ MasterState { master, id, job }: MasterState<'a>) -> (Finding, Orders<'a>) {
        let running = format!("its {} states are running", self.wait.transition.states());
        match job.status {
            JobStatus::Lost => {
                (one.on(Finding::waiting(running, true)), vec![self.order(master, id, JobAction::Start)])
            }
            _ => {
                let (finding, orders) = self.probe(&[one], running, PROBE_EVERY[1]);
                (one.on(finding), orders)
            }
        }
    }

    fn not_started(&self, records: &[MasterState<'a>]) -> (Finding, Orders<'a>) {
        let states = self.wait.transition.states();
        let has_started = |other: &&&'a View<'a>| {
            self.keys.iter().any(|(_, id)| (self.record)(other, id).is_some_and(|job| job.jid.is_some()))
        };
        if let Some(other) = self.others.iter().find(has_started) {
            let detail = format!("its {states} states were started by {}, which does not answer", other.master.name);
            return (Finding::waiting(detail, true), Vec::new());
        }
        let is_complete = records.len() == self.keys.len() && !self.is_patient;
        let records = Vec::from_iter(records.iter().copied().filter(|one| one.job.status != JobStatus::NoStates));
        if records.is_empty() && is_complete {
            return (Finding::over(format!("its key is accepted, and the master sets no {states} states")), Vec::new());
        }
        let first = records.iter().find(|one| one.job.status == JobStatus::Ready || one.job.age < TIME_TO_ANSWER);
        match first.filter(|one| one.job.status == JobStatus::Ready && is_complete) {
            Some(one) => {
                let finding = Finding::waiting(format!("its {states} states are to start"), true);
                (finding, vec![self.order(one.master, one.id, JobAction::Start)])
            }
            None if !is_complete => {
                (Finding::waiting(format!("its {states} states are yet to start"), true), Vec::new())
            }
            None => self.probe(&records, "its minion has not answered yet".into(), PROBE_EVERY[0]),
        }
    }

    /// Probes the minion now and then, to learn whether it is there.
    fn probe(&self, records: &[MasterState<'a>], detail: String, period: SignedDuration) -> (Finding, Orders<'a>) {
        let silence = records.iter().map(|one| one.job.silence).min().unwrap_or_default();
        let silent = format!("its minion has been silent for {}", roughly(silence));
        if self.wait.transition == Transition::Terminate && silence >= SILENT_DRAIN {
            return (Finding::over(silent), Vec::new());
        }
        let is_given_up = silence >= SILENT_LAUNCH;
        let period = if is_given_up { PROBE_EVERY[2] } else { period };
        let due = records.iter().filter(|one| one.job.idle >= period);
        let orders = Vec::from_iter(due.map(|one| self.order(one.master, one.id, JobAction::Probe)));
        let may_answer = !orders.is_empty() || records.iter().any(|one| one.job.idle < TIME_TO_ANSWER);
        (Finding::waiting(if silence < SILENT_DRAIN { detail } else { silent }, !is_given_up || may_answer), orders)
    }
}

impl MasterState<'_> {
    fn on(self, finding: Finding) -> Finding {
        let job = self.job.jid.clone().map(|jid| (jid, self.master.master.name.into()));
        Finding { minion: Some(self.id.clone()), job, ..finding }
    }
}
