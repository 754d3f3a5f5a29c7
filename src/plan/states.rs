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
/// A drain that has not started is given up once its minion has been silent for this long.
const SILENT_DRAIN: SignedDuration = seconds(60);
/// After this, any other silent minion is left to the sweeps.
const GIVEN_UP: SignedDuration = seconds(300);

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
    /// It has stalled for so long that a person should look.
    Stuck,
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

type FindRecord<'a> = &'a dyn Fn(&'a View<'a>, &MinionId) -> Option<&'a Job>;

pub struct StateRun<'a> {
    pub wait: &'a Wait,
    /// Finds a master's record of this run, as against an earlier one of the same minion.
    pub record: FindRecord<'a>,
    /// The masters that have its key, in order, each with its id there.
    pub keys: &'a [(&'a View<'a>, &'a MinionId)],
    /// The masters that could not be asked.
    pub others: &'a [&'a View<'a>],
    /// One of those is still waited for.
    pub is_patient: bool,
    /// Failed states are to run again, and nothing else is to happen.
    pub is_retry: bool,
    /// There is no time to probe the minion first, unless that must show which master it hears. Nobody waits for the result.
    pub is_urgent: bool,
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
    pub fn new(
        wait: &'a Wait,
        record: FindRecord<'a>,
        keys: &'a [(&'a View<'a>, &'a MinionId)],
        others: &'a [&'a View<'a>],
    ) -> Self {
        Self { wait, record, keys, others, is_patient: false, is_retry: false, is_urgent: false }
    }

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
                None if self.is_urgent && self.keys.len() == 1 && self.others.is_empty() => {
                    return self.start(master, id, JobAction::OpenAndStart);
                }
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
        (master, Order { id: id.clone(), action, wait: Some(self.wait.clone()) })
    }

    fn start(&self, master: &'a View<'a>, id: &MinionId, action: JobAction) -> (Finding, Orders<'a>) {
        let finding = Finding::waiting(format!("its {} states are being sent", self.wait.transition.states()), true);
        (finding, vec![self.order(master, id, action)])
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
            let order = Order { id: id.clone(), action: JobAction::OpenAndStart, wait: Some(job.wait.clone()) };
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
            // The last thing that was sent has had its time to show that the states are lost.
            _ if self.is_urgent && (TIME_TO_ANSWER..PROBE_EVERY[1]).contains(&job.idle) => {
                (one.on(Finding::waiting(running, false)), Vec::new())
            }
            // Silence ends nothing here: a minion at its process_count_max answers no probe while it drains.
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
        let has_all = records.len() == self.keys.len();
        // A master that cannot open its record must not keep the others from running the states.
        let is_complete = !self.is_patient && (has_all || records.iter().any(|one| one.job.age >= TIME_TO_ANSWER * 2));
        let records = Vec::from_iter(records.iter().copied().filter(|one| one.job.status != JobStatus::NoStates));
        if records.is_empty() && has_all && is_complete {
            return (Finding::over(format!("its key is accepted, and the master sets no {states} states")), Vec::new());
        }
        let first = records.iter().find(|one| one.job.status == JobStatus::Ready || one.job.age < TIME_TO_ANSWER);
        // On a master that was not asked, the minion may be answering, or draining.
        let is_gone = silence(&records) >= SILENT_DRAIN && has_all && self.others.is_empty();
        match first.filter(|one| one.job.status == JobStatus::Ready) {
            _ if !is_complete => (Finding::waiting(format!("its {states} states are yet to start"), true), Vec::new()),
            Some(one) => self.start(one.master, one.id, JobAction::Start),
            None if is_gone && self.wait.transition == Transition::Terminate => {
                (Finding::over(format!("its minion has been silent for {}", roughly(silence(&records)))), Vec::new())
            }
            None => self.probe(&records, "its minion has not answered yet".into(), PROBE_EVERY[0]),
        }
    }

    /// Probes the minion now and then, to learn whether it is there.
    fn probe(&self, records: &[MasterState<'a>], detail: String, period: SignedDuration) -> (Finding, Orders<'a>) {
        let silence = silence(records);
        let is_given_up = silence >= GIVEN_UP;
        let period = if is_given_up { PROBE_EVERY[2] } else { period };
        let due = records.iter().filter(|one| one.job.idle >= period);
        let orders = Vec::from_iter(due.map(|one| self.order(one.master, one.id, JobAction::Probe)));
        let may_answer =
            orders.iter().any(|order| order.0.intent.writes) || records.iter().any(|one| one.job.idle < TIME_TO_ANSWER);
        let stage = if is_given_up && !may_answer { Stage::Stuck } else { Stage::UnderWay };
        let detail = if silence < SILENT_DRAIN {
            detail
        } else {
            format!("{detail}, and it has been silent for {}", roughly(silence))
        };
        let fix = records.first().filter(|_| stage == Stage::Stuck).map(|one| format!("salt -- {} test.ping", one.id));
        (Finding { fix, ..Finding::new(stage, detail) }, orders)
    }
}

fn silence(records: &[MasterState]) -> SignedDuration {
    records.iter().map(|one| one.job.silence).min().unwrap_or_default()
}

impl MasterState<'_> {
    fn on(self, finding: Finding) -> Finding {
        let job = self.job.jid.clone().map(|jid| (jid, self.master.master.name.into()));
        Finding { minion: Some(self.id.clone()), job, ..finding }
    }
}
