//! Calling all masters at once, so that one which is slow or down delays no other.
//!
//! A call that takes too long goes on in the background. Until it ends, its master is "could not
//! ask" to the planner, and a later pass takes up the answer. That pass lists the others again,
//! since a key may have come to them meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{
    StreamExt,
    future::{RemoteHandle, select_all},
    stream::FuturesUnordered,
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    background::Background,
    clock::Clock,
    model::{Decision, Failure, Fault, Jobs, Key, KeyCounts, Keys, MinionId, Rules, Sockets, Verdict},
    plan::{
        Covers, Intent, Listing, MasterKeys, MasterOutcome, MasterPlan, MastersHealth, NextPass, Problem, Reads,
        SlowMasterLimits,
    },
    ports::{Detail, Listed, Master},
};

/// How long the reply to a wait that has run its course is waited for. Dropping the call would cost the connection.
const LATE_REPLY: Duration = Duration::from_millis(250);

pub struct Masters<'a, M> {
    links: Vec<Link<'a, M>>,
    outcomes: Vec<MasterOutcome>,
    background: Background<'a>,
    limits: SlowMasterLimits,
    detail: Detail,
    lists_jobs: bool,
    pub covers: Covers,
    clock: Clock,
}

struct Link<'a, M> {
    master: &'a M,
    state: LinkState,
    /// As last listed, with what has been read and written since.
    keys: Keys,
    read_earlier: Keys,
    jobs: Jobs,
    takes_keys: bool,
    sockets: Option<Sockets>,
    flood: Option<Failure>,
    damaged: Vec<Failure>,
    /// The ids whose keys have been asked for since the last listing.
    asked_for: BTreeSet<MinionId>,
    /// Whether a pass has dealt with the keys as they are.
    is_settled: bool,
    /// Its last plan was from a pass that was cut short, so it needs another, however slow it is.
    has_work_left: bool,
    /// Its own work is over. It is still read, for the sake of a slower master's plan.
    is_read_only: bool,
    /// How long this pass's reads took, unless they failed or were too slow to be waited for.
    read_time: Option<Duration>,
    /// Its last call carries out a plan.
    is_applying: bool,
    /// Of its last call.
    failure: Option<Failure>,
}

enum LinkState {
    /// It may be listed from this time on.
    Idle(Instant),
    Calling {
        reply: RemoteHandle<Reply>,
        began: Instant,
        waited_until: Option<Instant>,
    },
    /// Its keys await a plan.
    Listed,
    /// It is asked nothing more.
    Done,
}

enum Reply {
    Listed(Box<Listed>),
    Read(Keys),
    Applied(Box<MasterOutcome>),
    Failed(Failure),
}

impl<'a, M: Master> Masters<'a, M> {
    pub fn new(masters: &'a [M], rules: &Rules, intent: &Intent, background: Background<'a>, clock: Clock) -> Self {
        Self {
            links: masters.iter().map(Link::new).collect(),
            outcomes: Vec::new(),
            background,
            limits: SlowMasterLimits::of(intent),
            detail: match intent.warned() {
                Some(instance) => Detail::ForOne(instance.clone()),
                None if intent.lists_the_fleet() => Detail::Facts,
                None => Detail::Names,
            },
            lists_jobs: intent.needs_jobs(rules),
            covers: Covers::Keys,
            clock,
        }
    }

    /// Chooses the masters that the next pass plans for.
    pub fn cover(&mut self, covers: Covers) {
        for link in &mut self.links {
            match covers {
                Covers::SlowMasters if link.failure.is_some() => link.state = LinkState::Done,
                Covers::SlowMasters => {
                    link.is_read_only |= matches!(link.state, LinkState::Idle(_)) && !link.has_work_left
                }
                Covers::OpenHooks if self.covers != covers => {
                    (*link, self.detail) = (Link::new(link.master), Detail::Names)
                }
                Covers::OpenHooks | Covers::Keys => {}
            }
        }
        self.covers = covers;
    }

    /// Has the next pass take these as the masters' listings.
    pub fn having_listed(mut self, listings: Vec<Keys>) -> Self {
        self.links
            .iter_mut()
            .zip(listings)
            .for_each(|(link, keys)| (link.keys, link.state) = (keys, LinkState::Listed));
        self
    }

    /// Every master's keys, if a pass has dealt with them all.
    pub fn into_listings(self) -> Option<Vec<Keys>> {
        self.links.into_iter().map(|link| link.is_settled.then_some(link.keys)).collect()
    }

    pub fn keys(&self) -> Vec<MasterKeys<'_>> {
        let listing = |link: &Link<M>| match link.state {
            LinkState::Listed if link.is_read_only => Listing::ReadOnly,
            LinkState::Listed => Listing::Current,
            _ => Listing::CouldNotAsk,
        };
        let keys = self.links.iter();
        keys.map(|link| MasterKeys {
            name: link.master.name(),
            keys: &link.keys,
            listing: listing(link),
            read_earlier: &link.read_earlier,
            jobs: &link.jobs,
            takes_keys: link.takes_keys,
            sockets: link.sockets.as_ref(),
        })
        .collect()
    }

    /// Sleeps until the pass is due, or until a master has news and the pass may begin.
    pub async fn wait(&self, pass: NextPass) {
        sleep(self.clock.until(pass.soonest)).await;
        let limit = self.clock.until(pass.at);
        let is_asked = |link: &&Link<M>| link.is_free() && !limit.is_zero();
        let changes = self.links.iter().filter(is_asked).map(|link| link.master.wait_for_change(limit));
        let any_change = FuturesUnordered::from_iter(changes).any(async |has_changed| has_changed);
        if timeout(limit + LATE_REPLY, any_change).await != Ok(true) {
            sleep(self.clock.until(pass.at)).await;
        }
    }

    /// Returns whether there is anything to plan on. Keys that have not changed count only if EC2 is due to be asked.
    pub async fn list(&mut self, reads: Reads) -> bool {
        tracing::debug!("Listing the master's keys");
        self.links.iter_mut().for_each(|link| link.read_time = None);
        self.list_those(|link| !link.is_read_only).await;
        let has_work = self.links.iter().any(|link| link.awaits_plan() && (reads.inventory || !link.is_settled));
        if has_work {
            self.list_those(|link| link.is_read_only).await;
        } else {
            self.end_pass(|_| true);
        }
        has_work
    }

    async fn list_those(&mut self, is_chosen: fn(&Link<M>) -> bool) {
        let (clock, mut chosen) = (self.clock, Vec::new());
        for (n, link) in self.links.iter_mut().enumerate().filter(|(_, link)| is_chosen(link)) {
            if matches!(link.state, LinkState::Idle(from) if from <= Instant::now()) {
                let (master, detail, lists_jobs) = (link.master, self.detail.clone(), self.lists_jobs);
                let listing = clock.bound_salt(master.list(detail, lists_jobs));
                link.call(&self.background, async {
                    listing.await.map(Box::new).map_or_else(Reply::Failed, Reply::Listed)
                });
            }
            chosen.push(n);
        }
        self.wait_for(&chosen).await;
    }

    fn end_pass(&mut self, is_chosen: fn(&Link<M>) -> bool) {
        let listed = self.links.iter_mut().filter(|link| matches!(link.state, LinkState::Listed) && is_chosen(link));
        listed.for_each(|link| link.state = LinkState::Idle(Instant::now()));
    }

    /// Reads the keys that were not asked for before, and returns whether there were any.
    pub async fn read_keys(&mut self, wanted: &BTreeMap<String, BTreeSet<MinionId>>) -> bool {
        tracing::debug!("Reading keys");
        let (clock, mut called) = (self.clock, Vec::new());
        for (n, link) in self.links.iter_mut().enumerate() {
            let wanted = wanted.get(link.master.name()).into_iter().flatten();
            let (master, ids) =
                (link.master, Vec::from_iter(wanted.filter(|id| link.asked_for.insert((*id).clone())).cloned()));
            if !ids.is_empty() {
                let read = async move { clock.bound_salt(master.read_keys(&ids)).await };
                link.call(&self.background, async { read.await.map_or_else(Reply::Failed, Reply::Read) });
                called.push(n);
            }
        }
        self.wait_for(&called).await;
        !called.is_empty()
    }

    pub async fn apply<F: Future<Output = MasterOutcome> + 'a>(
        &mut self,
        mut plans: BTreeMap<String, MasterPlan>,
        is_cut_short: bool,
        apply: impl Fn(&'a M, MasterPlan) -> F,
    ) {
        self.end_pass(|link| link.is_read_only);
        let mut called = Vec::new();
        for (n, link) in self.links.iter_mut().enumerate() {
            if let Some(plan) = plans.remove(link.master.name()) {
                let outcome = apply(link.master, plan);
                link.call(&self.background, async { Reply::Applied(outcome.await.into()) });
                (link.is_applying, link.has_work_left) = (true, is_cut_short);
                called.push(n);
            }
        }
        self.wait_for(&called).await;
    }

    /// Those that have come since this was last called.
    pub fn outcomes(&mut self) -> Vec<MasterOutcome> {
        std::mem::take(&mut self.outcomes)
    }

    /// Waits for the writes that are under way.
    pub async fn finish_writes(&mut self) -> Vec<MasterOutcome> {
        for link in &mut self.links {
            if let (true, LinkState::Calling { reply, .. }) = (link.is_applying, &mut link.state) {
                let reply = reply.await;
                self.outcomes.extend(link.receive(reply, self.limits));
            }
        }
        self.outcomes()
    }

    pub fn health(&self) -> MastersHealth {
        let (all, at_work) = (|| self.links.iter(), || self.links.iter().filter(|link| !link.is_read_only));
        let failures = Vec::from_iter(at_work().filter_map(|link| link.failure.clone()));
        let is_slow = |link: &Link<M>| match link.state {
            LinkState::Calling { .. } | LinkState::Listed => link.failure.is_none(),
            LinkState::Idle(_) => link.failure.is_none() && link.has_work_left,
            LinkState::Done => false,
        };
        MastersHealth {
            count: self.links.len(),
            read_times: all().filter_map(|link| link.read_time?.try_into().ok()).collect(),
            have_all_failed: failures.len() == self.links.len(),
            failures,
            given_up: all()
                .filter(|link| matches!(link.state, LinkState::Done))
                .map(|link| link.master.name().into())
                .collect(),
            has_slow: at_work().any(is_slow),
            floods: all().filter_map(|link| link.flood.clone()).collect(),
            damaged: all().flat_map(|link| link.damaged.clone()).collect(),
        }
    }

    /// Of the masters that answered.
    pub fn key_counts(&self) -> Vec<KeyCounts> {
        let answered = self.links.iter().filter(|link| link.is_read_only || link.failure.is_none());
        answered.map(|link| KeyCounts::of(link.master.name(), &link.keys)).collect()
    }

    /// Waits for these masters' calls: without end while nobody else is kept waiting, and then until the deadline.
    async fn wait_for(&mut self, chosen: &[usize]) {
        loop {
            let is_anyone_waiting = self.links.iter().any(Link::is_free);
            let (mut calls, mut replies, mut limit) = (Vec::new(), Vec::new(), Duration::ZERO);
            for (n, link) in self.links.iter_mut().enumerate().filter(|(n, _)| chosen.contains(n)) {
                let LinkState::Calling { reply, waited_until, .. } = &mut link.state else { continue };
                limit = limit.max(match is_anyone_waiting {
                    true => *waited_until.get_or_insert(Instant::now() + self.limits.wait) - Instant::now(),
                    false => Duration::MAX,
                });
                calls.push(n);
                replies.push(reply);
            }
            if calls.is_empty() {
                return;
            }
            let Ok((reply, nth, _)) = timeout(limit, select_all(replies)).await else { return };
            self.outcomes.extend(self.links[calls[nth]].receive(reply, self.limits));
        }
    }
}

impl<'a, M: Master> Link<'a, M> {
    fn new(master: &'a M) -> Self {
        let (keys, read_earlier, jobs, damaged, asked_for, is_settled, is_read_only, is_applying) = Default::default();
        let (state, flood, read_time, failure) = (LinkState::Idle(Instant::now()), None, None, None);
        Self {
            master,
            state,
            keys,
            read_earlier,
            jobs,
            takes_keys: false,
            sockets: None,
            flood,
            damaged,
            asked_for,
            is_settled,
            has_work_left: false,
            is_read_only,
            read_time,
            is_applying,
            failure,
        }
    }

    fn awaits_plan(&self) -> bool {
        matches!(self.state, LinkState::Listed) && !self.is_read_only
    }

    /// Whether it could go on.
    fn is_free(&self) -> bool {
        matches!(self.state, LinkState::Idle(_) | LinkState::Listed) && self.failure.is_none() && !self.is_read_only
    }

    fn call(&mut self, background: &Background<'a>, call: impl Future<Output = Reply> + 'a) {
        // One that has failed before is not waited for.
        let (began, has_failed) = (Instant::now(), self.failure.is_some());
        self.state =
            LinkState::Calling { reply: background.start(call), began, waited_until: has_failed.then_some(began) };
    }

    fn receive(&mut self, reply: Reply, limits: SlowMasterLimits) -> Option<MasterOutcome> {
        let LinkState::Calling { began, waited_until, .. } = self.state else { return None };
        let now = Instant::now();
        let is_late = waited_until.is_some_and(|end| end.max(began + limits.wait) < now);
        if !is_late && matches!(reply, Reply::Listed(..) | Reply::Read(_)) {
            *self.read_time.get_or_insert_default() += now - began;
        }
        (self.state, self.is_applying, self.failure) = (LinkState::Listed, false, None);
        match reply {
            Reply::Listed(listed) => {
                let Listed { keys, jobs, takes_keys, sockets, flood, damaged } = *listed;
                self.damaged = damaged.into_iter().map(|file| file.on_master(self.master.name())).collect();
                self.flood = flood.map(|flood| flood.on_master(self.master.name()));
                self.is_settled &= have_the_same_states(&self.keys, &keys) && !self.jobs.differ(&jobs);
                (self.jobs, self.takes_keys, self.sockets) = (jobs, takes_keys, sockets);
                let old = std::mem::replace(&mut self.keys, keys);
                self.asked_for.clear();
                self.read_earlier.extend(old.into_iter().filter(|(_, key)| key.fingerprint().is_some()));
                let is_as_listed =
                    |name: &String, key: &Key| self.keys.get(name).is_some_and(|new| new.states().eq(key.states()));
                self.read_earlier.retain(|name, key| is_as_listed(name, key));
                if is_late && self.is_settled {
                    self.state = LinkState::Idle(now + limits.rest);
                }
            }
            Reply::Read(keys) => {
                self.is_settled = false;
                self.keys.extend(keys);
            }
            Reply::Applied(outcome) => return Some(self.settle(*outcome)),
            Reply::Failed(failure) => {
                self.state = if failure.fault.is_transient() { LinkState::Idle(now) } else { LinkState::Done };
                (self.is_settled, self.failure) = (false, Some(failure.on_master(self.master.name())));
            }
        }
        None
    }

    fn settle(&mut self, mut outcome: MasterOutcome) -> MasterOutcome {
        let has_vanished = |key: &Key| key.fingerprint().is_none() && key.flaw().is_none();
        outcome.is_stale |= self.asked_for.iter().filter_map(|id| self.keys.get(id.as_str())).any(has_vanished);
        // What this invocation wrote is no news to it.
        for Decision { verdict, minion_id, fingerprint, .. } in &outcome.changes {
            match (verdict, minion_id.clone()) {
                (Verdict::Accept(_), Some(name)) => self.keys.entry(name).or_default().accept(*fingerprint),
                (_, Some(name)) => drop(self.keys.remove(&name)),
                _ => {}
            }
        }
        let is_hopeless = |problem: &Problem| match problem {
            Problem::WrongKey(_) => true,
            Problem::WriteFailed(failure) => matches!(failure.fault, Fault::SaltForbidden | Fault::SaltLogin),
            Problem::JobsFailed(_) | Problem::Warning(_) => false,
        };
        let is_worth_another_try =
            |problem: &Problem| matches!(problem, Problem::WriteFailed(it) if it.fault.is_transient());
        self.is_settled =
            !self.has_work_left && !outcome.is_stale && !outcome.problems.iter().any(is_worth_another_try);
        self.state =
            if outcome.problems.iter().any(is_hopeless) { LinkState::Done } else { LinkState::Idle(Instant::now()) };
        outcome
    }
}

fn have_the_same_states(old: &Keys, new: &Keys) -> bool {
    old.len() == new.len() && old.iter().zip(new).all(|(old, new)| old.0 == new.0 && old.1.states().eq(new.1.states()))
}
