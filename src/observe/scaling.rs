//! Asking Auto Scaling who waits on a lifecycle hook.
//!
//! It cannot be asked for just those, and lists 50 instances a call. So a scan of all members finds the instances to
//! follow, and each pass asks about those by id. Both run beside the passes, so that no key waits for Auto Scaling.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{FutureExt, future::RemoteHandle};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, timeout_at};

use super::scopes::{Timeout, ask_each};
use crate::{
    background::Background,
    clock::Clock,
    model::{
        Accept, Decision, Failure, Fallible, Hook, HookOutcome, InstanceId, Member, Rules, Scaling, Scope, Verdict,
        WaitState, Waiting, Watched,
    },
    plan::{Intent, MasterKeys, Outcome},
    ports::Cloud,
};

/// The least pause between two scans of an event's scope.
const LEAST_REST: SignedDuration = SignedDuration::from_secs(10);
/// The pause is at least this many times as long as the last scan took.
const REST: i32 = 3;
/// A reply that no pass has taken up by this time is asked for again.
const STALE: SignedDuration = SignedDuration::from_secs(20);
/// How long a group's hooks are used before they are asked for again.
const KEEPS_HOOKS: Duration = Duration::from_secs(60);

pub struct ScalingObserver<'a, C> {
    cloud: &'a C,
    watched: &'a Watched,
    background: Background<'a>,
    clock: Clock,
    /// The instances to ask about next.
    followed: BTreeMap<InstanceId, Scope>,
    /// Those that waited when last asked about, in which state, and since when.
    seen: BTreeMap<InstanceId, (WaitState, Timestamp)>,
    /// Of those, the hooks that this invocation has completed. An instance may go on waiting for others.
    completed: BTreeSet<(InstanceId, String)>,
    /// Those whose first key this invocation has accepted, unless they have been seen to go on since.
    joined: BTreeSet<InstanceId>,
    /// Each with the time of Auto Scaling's answer.
    hooks: BTreeMap<GroupName, (Instant, Vec<Hook>)>,
    scan: Scan,
    /// Kept until a pass has decided on the hooks, and so reported them.
    failed_scans: Vec<Failure>,
    /// The question by id that is under way, and when it was put.
    question: Option<(Timestamp, RemoteHandle<Reply>)>,
}

type GroupName = (Scope, String);
/// For each scope, the ids that were asked for, and the members that it has of them.
type Members = Vec<(Scope, Vec<InstanceId>, Fallible<Vec<Member>>)>;

enum Scan {
    /// An event that needs only one pass never scans.
    FirstPass,
    DueAt(Timestamp),
    Running(Timestamp, RemoteHandle<(Members, Timestamp)>),
}

struct Reply {
    members: Members,
    /// Of the waiting members' groups that were not known.
    hooks: Vec<(GroupName, Fallible<Vec<Hook>>)>,
}

impl<'a, C: Cloud> ScalingObserver<'a, C> {
    pub fn new(cloud: &'a C, watched: &'a Watched, background: Background<'a>, clock: Clock) -> Self {
        let (followed, seen, completed, joined, hooks, failed_scans, question) = Default::default();
        let scan = Scan::FirstPass;
        Self {
            cloud,
            watched,
            background,
            clock,
            followed,
            seen,
            completed,
            joined,
            hooks,
            scan,
            failed_scans,
            question,
        }
    }

    /// The instance's lifecycle state, if it is in a group.
    pub async fn state_of(&self, scope: &Scope, id: &InstanceId) -> Fallible<Option<String>> {
        let members = self.clock.bound_aws(self.cloud.members(scope, Some(std::slice::from_ref(id)))).await?;
        Ok(members.into_iter().find(|member| member.id == *id).map(|member| member.state))
    }

    fn follow(&mut self, id: &InstanceId, scope: &Scope) {
        if self.watched.scopes.contains(scope) {
            self.followed.insert(id.clone(), scope.clone());
        }
    }

    /// Takes note of a pass's writes. An instance whose key has just come in may well be waiting.
    pub fn note(&mut self, outcome: &Outcome) {
        if let Some(hooks) = &outcome.hooks {
            let continued = hooks.decisions.iter().filter(|one| one.outcome == HookOutcome::Continued);
            self.completed.extend(continued.filter_map(|one| Some((one.instance_id.clone(), one.hook.clone()?))));
            self.failed_scans.clear();
        }
        for change in outcome.masters.iter().flat_map(|master| &master.changes) {
            if let Decision {
                verdict: Verdict::Accept(reason),
                instance_id: Some(id),
                account: Some(account),
                region: Some(region),
                ..
            } = change
            {
                self.follow(id, &Scope { account: account.clone(), region: region.clone() });
                self.joined.extend((*reason != Accept::Receipt).then(|| id.clone()));
            }
        }
    }

    /// `None` if Auto Scaling has not answered within `patience`. A later pass then takes up the answer.
    pub(super) async fn observe(
        &mut self,
        rules: &Rules,
        intent: &Intent,
        masters: &[MasterKeys<'_>],
        patience: Duration,
    ) -> Option<(Scaling, Vec<Failure>)> {
        let (now, until) = (self.clock.now(), Instant::now() + patience);
        let jobs = || masters.iter().flat_map(|master| master.jobs.records.values());
        for job in jobs().filter(|job| job.wait.state != WaitState::Spot) {
            self.follow(&job.wait.instance_id, &job.wait.scope());
        }
        self.scan(intent, until).await?;

        self.question.take_if(|(asked, _)| now > *asked + STALE);
        let earlier = self.question.as_ref().map(|question| now.duration_since(question.0));
        let (asked, mut reply) = self.question.take().unwrap_or_else(|| (self.clock.now(), self.ask()));
        // An event's next pass comes soon, so it waits for each question only once.
        let until = if earlier.is_some() && intent.event().is_some() && intent.writes { Instant::now() } else { until };
        let Ok(answer) = timeout_at(until, &mut reply).await else {
            self.question = Some((asked, reply));
            return None;
        };
        let (mut scaling, failures) = self.take_up(rules, answer);
        // A record that is newer than the answer may be for a wait that the answer does not show. If that is the
        // event's own, the next pass asks again.
        for job in jobs().filter(|job| earlier.is_some_and(|age| job.age < age)) {
            if intent.event().is_some_and(|event| event.instance == job.wait.instance_id) {
                return None;
            }
            scaling.waiting.remove(&job.wait.instance_id);
            scaling.not_waiting.remove(&job.wait.instance_id);
        }
        Some((scaling, [self.failed_scans.clone(), failures].concat()))
    }

    /// Follows whoever a scan finds waiting. A command scans once, and waits for it. An event scans its scope now and
    /// then, and never waits.
    async fn scan(&mut self, intent: &Intent, until: Instant) -> Option<()> {
        let (now, cloud, clock, event) = (self.clock.now(), self.cloud, self.clock, intent.event());
        event.inspect(|event| self.follow(&event.instance, &event.scope));
        let scopes = match (&self.scan, event) {
            (Scan::FirstPass, None) => Some(self.watched.scopes.clone()),
            (Scan::DueAt(due), Some(event)) if *due <= now => Some(vec![event.scope.clone()]),
            _ => None,
        };
        if let Some(scopes) = scopes {
            let scan = async move {
                (members(cloud, scopes.into_iter().map(|scope| (scope, Vec::new())), clock).await, clock.now())
            };
            self.scan = Scan::Running(now, self.background.start(scan));
        }
        match &mut self.scan {
            Scan::FirstPass => self.scan = Scan::DueAt(now),
            Scan::DueAt(_) => {}
            Scan::Running(began, scan) => {
                let scanned = if event.is_some() { scan.now_or_never() } else { timeout_at(until, scan).await.ok() };
                let Some((found, ended)) = scanned else { return event.map(drop) };
                self.scan = Scan::DueAt(ended + LEAST_REST.max(ended.duration_since(*began) * REST));
                for (scope, _, members) in found {
                    let members = members.map_err(|failure| self.failed_scans.push(failure));
                    let waiting = members.into_iter().flatten().filter(|member| member.wait_state().is_some());
                    waiting.for_each(|member| self.follow(&member.id, &scope));
                }
            }
        }
        Some(())
    }

    fn ask(&self) -> RemoteHandle<Reply> {
        let mut asked = BTreeMap::<_, Vec<_>>::new();
        self.followed.iter().for_each(|(id, scope)| asked.entry(scope.clone()).or_default().push(id.clone()));
        let recent = self.hooks.iter().filter(|(_, (since, _))| since.elapsed() < KEEPS_HOOKS);
        let known = BTreeSet::from_iter(recent.map(|(group, _)| group.clone()));
        let (cloud, clock) = (self.cloud, self.clock);
        self.background.start(async move {
            let members = members(cloud, asked, clock).await;
            let mut groups = BTreeSet::new();
            for (scope, _, found) in &members {
                let waiting = found.iter().flatten().filter(|member| member.wait_state().is_some());
                groups.extend(waiting.map(|member| (scope.clone(), member.group.clone())));
            }
            let groups = Vec::from_iter(groups.difference(&known).map(|(scope, group)| (scope, group)));
            let ask = async |scope: &Scope, group: &&String| cloud.hooks(scope, group).await;
            let answers = groups.iter().zip(ask_each(&groups, Timeout::Short, clock, ask).await);
            let hooks =
                answers.map(|(&(scope, group), hooks)| ((scope.clone(), group.clone()), of_scope(scope, hooks)));
            Reply { hooks: hooks.collect(), members }
        })
    }

    fn take_up(&mut self, rules: &Rules, reply: Reply) -> (Scaling, Vec<Failure>) {
        let (mut scaling, mut failures) = (Scaling::default(), Vec::new());
        for (group, hooks) in reply.hooks {
            match hooks {
                Ok(mut hooks) => {
                    hooks.retain(|hook| rules.answers(hook));
                    self.hooks.insert(group, (Instant::now(), hooks));
                }
                Err(failure) => failures.push(failure),
            }
        }
        for (scope, ids, members) in reply.members {
            let Ok(members) = members.map_err(|failure| failures.push(failure)) else { continue };
            scaling.not_waiting.extend(ids.into_iter().map(|id| (id, None)));
            for member in members {
                if let Some(state) = member.wait_state() {
                    scaling.not_waiting.remove(&member.id);
                    let waiting = self.waiting(&member.id, &scope, member.group, state);
                    scaling.waiting.extend(waiting.map(|waiting| (member.id, waiting)));
                } else {
                    scaling.not_waiting.insert(member.id, Some(member.state));
                }
            }
        }
        for id in scaling.not_waiting.keys() {
            self.followed.remove(id);
            self.seen.remove(id);
            self.joined.remove(id);
        }
        self.completed.retain(|(id, _)| self.seen.contains_key(id));
        (scaling, failures)
    }

    /// `None` if its group's hooks are not known.
    fn waiting(&mut self, id: &InstanceId, scope: &Scope, group: String, state: WaitState) -> Option<Waiting> {
        let now = self.clock.now();
        if self.seen.get(id).is_none_or(|seen| seen.0 != state) {
            self.joined.retain(|joined| joined != id || !self.seen.contains_key(id));
            self.seen.insert(id.clone(), (state, now));
            self.completed.retain(|completed| completed.0 != *id);
        }
        let seen_for = now.duration_since(self.seen.get(id)?.1);
        let is_open = |hook: &&Hook| !self.completed.contains(&(id.clone(), hook.name.clone()));
        // However old they are by now, they were recent when the question was put.
        let (_, hooks) = self.hooks.get(&(scope.clone(), group.clone()))?;
        let hooks = hooks.iter().filter(is_open).cloned().collect();
        Some(Waiting { scope: scope.clone(), group, state, hooks, seen_for, has_just_joined: self.joined.contains(id) })
    }
}

/// A scope without ids is asked for all its members.
async fn members(
    cloud: &impl Cloud,
    asked: impl IntoIterator<Item = (Scope, Vec<InstanceId>)>,
    clock: Clock,
) -> Members {
    let asked = Vec::from_iter(asked);
    let questions = Vec::from_iter(asked.iter().map(|(scope, ids)| (scope, (!ids.is_empty()).then_some(&ids[..]))));
    let limit = if questions.iter().any(|question| question.1.is_none()) { Timeout::Full } else { Timeout::Short };
    let answers = ask_each(&questions, limit, clock, async |scope, ids| cloud.members(scope, *ids).await).await;
    asked
        .into_iter()
        .zip(answers)
        .map(|((scope, ids), answer)| (scope.clone(), ids, of_scope(&scope, answer)))
        .collect()
}

fn of_scope<T>(scope: &Scope, answer: Option<Fallible<T>>) -> Fallible<T> {
    answer.unwrap_or_else(|| Err(scope.too_slow())).map_err(|failure| failure.in_scope(scope))
}
