//! The minions that run states, and one master's job records, as the extension keeps them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use jiff::{SignedDuration, Timestamp};

use crate::model::*;

/// After this, a probe counts as missed.
const TIME_TO_ANSWER: SignedDuration = SignedDuration::from_secs(5);

/// A longer gap between two missed probes counts as this much silence.
const LONGEST_GAP: SignedDuration = SignedDuration::from_secs(15);

/// The truth about one run of states on one minion.
#[derive(Clone, Debug)]
pub struct StateRun {
    pub id: String,
    pub jid: String,
    pub transition: Transition,
    pub received: Timestamp,
    pub ends: Timestamp,
    pub succeeds: bool,
}

#[derive(Clone, Default)]
pub struct Behaviour {
    /// It hears no master while this is set.
    pub is_offline: bool,
    /// How long its states take, in seconds.
    pub takes: i64,
    pub runs_to_fail: u32,
    /// It answers probes, but so many publications of its states do not reach it.
    pub jobs_to_miss: u32,
    /// It answers no probe while it runs states, as with `process_count_max: 1`.
    pub is_single_process: bool,
}

/// All masters share these.
#[derive(Clone, Default)]
pub struct Minions {
    behaviours: Arc<Mutex<BTreeMap<String, Behaviour>>>,
    runs: Arc<Mutex<Vec<StateRun>>>,
}

impl Minions {
    pub fn set(&self, id: &str, change: impl FnOnce(&mut Behaviour)) {
        change(self.behaviours.lock().unwrap().entry(id.into()).or_default());
    }

    pub fn runs(&self) -> Vec<StateRun> {
        self.runs.lock().unwrap().clone()
    }

    fn answers(&self, id: &str) -> bool {
        self.behaviours.lock().unwrap().get(id).is_none_or(|minion| !minion.is_offline)
    }

    fn answers_probes(&self, id: &str, now: Timestamp) -> bool {
        let is_single = self.behaviours.lock().unwrap().get(id).is_some_and(|minion| minion.is_single_process);
        self.answers(id) && !(is_single && self.runs().iter().any(|run| run.id == id && now < run.ends))
    }

    fn run(&self, id: &str, jid: &str) -> Option<StateRun> {
        self.runs.lock().unwrap().iter().find(|run| run.id == id && run.jid == jid).cloned()
    }

    /// A minion drops a job id that it has seen, and queues states behind those that it is running.
    fn publish(&self, id: &str, jid: &str, transition: Transition, now: Timestamp) {
        if !self.answers(id) || self.run(id, jid).is_some() {
            return;
        }
        let mut runs = self.runs.lock().unwrap();
        let begins = runs.iter().filter(|run| run.id == id).map(|run| run.ends).fold(now, Timestamp::max);
        let counts_down = |count: &mut u32| count.checked_sub(1).map(|left| *count = left).is_some();
        self.set(id, |minion| {
            if !counts_down(&mut minion.jobs_to_miss) {
                let (ends, succeeds) =
                    (begins + SignedDuration::from_secs(minion.takes), !counts_down(&mut minion.runs_to_fail));
                runs.push(StateRun { id: id.into(), jid: jid.into(), transition, received: now, ends, succeeds });
            }
        });
    }
}

struct Record {
    wait: Wait,
    opened: Timestamp,
    /// Each with whether it was answered.
    probes: Vec<(Timestamp, bool)>,
    /// The states' job id, and when they were last published.
    sent: Option<(String, Timestamp)>,
    is_continued: bool,
}

#[derive(Default)]
pub struct Records {
    open: BTreeMap<MinionId, Record>,
    closed: BTreeMap<MinionId, Timestamp>,
    /// The minions whose record cannot be written.
    pub unwritable: Vec<String>,
    pub stateless: Vec<Transition>,
}

impl Records {
    pub fn list(&self, minions: &Minions, now: Timestamp) -> Jobs {
        let records = self.open.iter().map(|(id, record)| (id.clone(), record.shown(id, minions, now)));
        Jobs {
            as_of: now.to_string(),
            records: records.collect(),
            unreadable: Vec::new(),
            stateless: self.stateless.clone(),
        }
    }

    /// A record is tied to its key, and goes with it.
    pub fn forget(&mut self, id: &MinionId) {
        self.open.remove(id);
    }

    pub fn jid(&self, id: &MinionId) -> Option<String> {
        Some(self.open.get(id)?.sent.as_ref()?.0.clone())
    }

    /// `new_jid` is used only if the order starts states for the first time.
    pub fn obey(&mut self, order: &Order, as_of: Timestamp, new_jid: &str, minions: &Minions, now: Timestamp) {
        let Order { id, action, wait } = order;
        let changed = self.open.get(id).map(|record| &record.opened).or(self.closed.get(id));
        match action {
            _ if changed.is_some_and(|changed| *changed > as_of) => return,
            JobAction::Close => self.closed.extend(self.open.remove(id).map(|_| (id.clone(), now))),
            JobAction::Open | JobAction::OpenAndStart => {
                self.open.insert(
                    id.clone(),
                    Record {
                        wait: wait.clone().unwrap(),
                        opened: now,
                        probes: Vec::new(),
                        sent: None,
                        is_continued: false,
                    },
                );
            }
            JobAction::Probe | JobAction::Start | JobAction::MarkContinued => {}
        }
        let Some(record) = self.open.get_mut(id) else { return };
        let is_unsent = record.sent.is_none() || record.shown(id, minions, now).status == JobStatus::Lost;
        if *action == JobAction::MarkContinued {
            record.is_continued = true;
        } else if is_unsent && matches!(action, JobAction::Start | JobAction::OpenAndStart) {
            let jid = record.sent.take().map_or(new_jid.into(), |sent| sent.0);
            minions.publish(id, &jid, record.wait.transition, now);
            record.sent = Some((jid, now));
        } else {
            record.probes.push((now, minions.answers_probes(id, now)));
        }
    }
}

impl Record {
    fn shown(&self, id: &str, minions: &Minions, now: Timestamp) -> Job {
        let answered = self.probes.iter().rfind(|probe| probe.1).map(|probe| probe.0);
        let status = match &self.sent {
            _ if self.is_continued => JobStatus::Continued,
            None if answered.is_some() => JobStatus::Ready,
            None => JobStatus::Probing,
            Some((jid, sent)) => match minions.run(id, jid) {
                Some(run) if run.ends <= now && run.succeeds => JobStatus::Succeeded,
                Some(run) if run.ends <= now => JobStatus::Failed,
                None if answered > Some(*sent) => JobStatus::Lost,
                _ => JobStatus::Running,
            },
        };
        let probes = || self.probes.iter().map(|probe| probe.0);
        let missed = Vec::from_iter(probes().filter(|at| Some(*at) > answered && *at < now - TIME_TO_ANSWER));
        let last_sent = probes().chain(self.sent.as_ref().map(|sent| sent.1)).fold(self.opened, Timestamp::max);
        Job {
            wait: self.wait.clone(),
            status,
            jid: self.sent.as_ref().map(|sent| sent.0.clone()),
            failed: Vec::from_iter((status == JobStatus::Failed).then(|| "nginx".into())),
            age: now.duration_since(self.opened),
            idle: now.duration_since(last_sent),
            silence: missed.windows(2).map(|pair| pair[1].duration_since(pair[0]).min(LONGEST_GAP)).sum(),
        }
    }
}
