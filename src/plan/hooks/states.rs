//! The next step of one minion's launch or drain states, from its masters' records.

use jiff::SignedDuration;

use super::{Finding, wait};
use crate::{
    model::{HookOutcome, Job, JobAction, JobStatus, MinionId, Order, Transition, Wait, quoted, roughly, some_of},
    plan::{HookWork, View},
};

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

pub struct Progress<'a> {
    pub view: &'a View<'a>,
    pub wait: &'a Wait,
    /// The masters that have its key, in order, each with its id there.
    pub keys: &'a [(&'a View<'a>, &'a MinionId)],
    /// The masters that could not be asked.
    pub others: &'a [&'a View<'a>],
    /// One of those is still waited for.
    pub is_patient: bool,
}

/// One master's side of it.
#[derive(Clone, Copy)]
struct Side<'a> {
    master: &'a View<'a>,
    id: &'a MinionId,
    job: &'a Job,
}

type Orders<'a> = Vec<(&'a View<'a>, Order)>;

impl<'a> Progress<'a> {
    pub fn next(&self) -> (Finding, Orders<'a>) {
        let (mut sides, mut orders) = (Vec::new(), Vec::new());
        for &(master, id) in self.keys {
            match wait::record(master, id, self.wait) {
                Some(job) => sides.push(Side { master, id, job }),
                None => orders.push(self.order(master, id, JobAction::Open)),
            }
        }
        let with = |wanted: &[JobStatus]| sides.iter().copied().find(|side| wanted.contains(&side.job.status));
        if let Some(side) = with(&[JobStatus::Continued]) {
            let detail = "its hook has been completed, so it may be waiting for another";
            return (side.on(Finding::waiting(detail, false)), Vec::new());
        }
        let ended = with(&[JobStatus::Succeeded]).or_else(|| with(&[JobStatus::Failed, JobStatus::NoResult]));
        let started = with(&[JobStatus::Running, JobStatus::Lost]);
        // They start on a second master only while the first does not answer, and that later run counts.
        if let Some(side) = ended.filter(|side| side.job.status == JobStatus::Succeeded || started.is_none()) {
            return self.ended(side);
        }
        let (finding, more) = match started {
            Some(side) => self.started(side),
            None => self.not_started(&sides),
        };
        orders.extend(more);
        // A retry with nothing to retry is refused, and changes nothing.
        orders.retain(|_| self.view.intent.hooks != HookWork::Retry);
        (finding, orders)
    }

    fn order(&self, master: &'a View<'a>, id: &MinionId, action: JobAction) -> (&'a View<'a>, Order) {
        (master, Order { id: id.clone(), action, wait: self.wait.clone() })
    }

    fn ended(&self, side @ Side { master, id, job }: Side<'a>) -> (Finding, Orders<'a>) {
        let states = self.wait.transition.states();
        let detail = match (job.status, &job.failed[..]) {
            (JobStatus::Succeeded, _) => format!("its {states} states succeeded"),
            (JobStatus::NoResult, _) => format!("its {states} states have ended, but the master has no result"),
            (_, []) => format!("its {states} states could not be run, as after an error in a state file"),
            (_, failed) => format!("its {states} states failed: {}", some_of(failed.iter().map(|name| quoted(name)))),
        };
        if job.status == JobStatus::Succeeded || self.wait.transition == Transition::Terminate {
            return (side.on(Finding::continued(detail)), Vec::new());
        }
        if self.view.intent.hooks == HookWork::Retry {
            let order = Order { id: id.clone(), action: JobAction::Retry, wait: job.wait.clone() };
            let finding = Finding::waiting(format!("{detail}; they are to run again"), true);
            return (side.on(finding), vec![(master, order)]);
        }
        let fix = Some(format!("saltgate retry {}", self.wait.instance_id));
        (side.on(Finding { fix, ..Finding::new(HookOutcome::Failed, detail) }), Vec::new())
    }

    fn started(&self, side @ Side { master, id, job }: Side<'a>) -> (Finding, Orders<'a>) {
        let running = format!("its {} states are running", self.wait.transition.states());
        match job.status {
            JobStatus::Lost => {
                (side.on(Finding::waiting(running, true)), vec![self.order(master, id, JobAction::Start)])
            }
            _ => {
                let (finding, orders) = self.listen(&[side], running, PROBE_EVERY[1]);
                (side.on(finding), orders)
            }
        }
    }

    fn not_started(&self, sides: &[Side<'a>]) -> (Finding, Orders<'a>) {
        let states = self.wait.transition.states();
        let has_started = |other: &&&View| {
            self.keys.iter().any(|(_, id)| wait::record(other, id, self.wait).is_some_and(|job| job.jid.is_some()))
        };
        if let Some(other) = self.others.iter().find(has_started) {
            let detail = format!("its {states} states were started by {}, which does not answer", other.master.name);
            return (Finding::waiting(detail, true), Vec::new());
        }
        let is_complete = sides.len() == self.keys.len() && !self.is_patient;
        let sides = Vec::from_iter(sides.iter().copied().filter(|side| side.job.status != JobStatus::NoStates));
        if sides.is_empty() && is_complete {
            return (
                Finding::continued(format!("its key is accepted, and the master sets no {states} states")),
                Vec::new(),
            );
        }
        let first = sides.iter().find(|side| side.job.status == JobStatus::Ready || side.job.age < TIME_TO_ANSWER);
        match first.filter(|side| side.job.status == JobStatus::Ready && is_complete) {
            Some(side) => {
                let finding = Finding::waiting(format!("its {states} states are to start"), true);
                (finding, vec![self.order(side.master, side.id, JobAction::Start)])
            }
            None if !is_complete => {
                (Finding::waiting(format!("its {states} states are yet to start"), true), Vec::new())
            }
            None => self.listen(&sides, "its minion has not answered yet".into(), PROBE_EVERY[0]),
        }
    }

    /// Probes the minion now and then, to learn whether it is there.
    fn listen(&self, sides: &[Side<'a>], detail: String, period: SignedDuration) -> (Finding, Orders<'a>) {
        let silence = sides.iter().map(|side| side.job.silence).min().unwrap_or_default();
        let silent = format!("its minion has been silent for {}", roughly(silence));
        if self.wait.transition == Transition::Terminate && silence >= SILENT_DRAIN {
            return (Finding::continued(silent), Vec::new());
        }
        let is_given_up = silence >= SILENT_LAUNCH;
        let period = if is_given_up { PROBE_EVERY[2] } else { period };
        let due = sides.iter().filter(|side| side.job.idle >= period);
        let orders = Vec::from_iter(due.map(|side| self.order(side.master, side.id, JobAction::Probe)));
        let may_answer = !orders.is_empty() || sides.iter().any(|side| side.job.idle < TIME_TO_ANSWER);
        (Finding::waiting(if silence < SILENT_DRAIN { detail } else { silent }, !is_given_up || may_answer), orders)
    }
}

impl Side<'_> {
    fn on(self, finding: Finding) -> Finding {
        let job = self.job.jid.clone().map(|jid| (jid, self.master.master.name.into()));
        Finding { minion: Some(self.id.clone()), job, ..finding }
    }
}
