//! Asking Auto Scaling who waits on a lifecycle hook.
//!
//! It cannot be asked for just those, and lists 50 instances a call. So a sweep lists them all, and
//! later passes ask by id about the few that are followed. While an event stays, a listing of its
//! scope runs beside its passes, to find more.

use std::collections::{BTreeMap, BTreeSet};

use futures::{FutureExt, future::RemoteHandle};
use jiff::{SignedDuration, Timestamp};

use super::{
    cache::Recent,
    scopes::{Timeout, ask_each},
};
use crate::{
    background::Background,
    clock::Clock,
    model::{
        Decision, Failure, Fallible, Hook, HookOutcome, InstanceId, Member, Rules, Scaling, Scope, Verdict, WaitState,
        Waiting, Watched,
    },
    plan::{Intent, MasterKeys, Outcome},
    ports::Cloud,
};

/// The least pause between two listings of an event's scope.
const LEAST_REST: SignedDuration = SignedDuration::from_secs(10);
/// The pause is at least this many times as long as the last listing took.
const REST: i32 = 3;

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
    hooks: Recent<(Scope, String), Vec<Hook>, 60>,
    listing: ScopeScan,
}

enum ScopeScan {
    /// An event that needs only one pass never lists its scope.
    FirstPass,
    DueAt(Timestamp),
    Running(Timestamp, RemoteHandle<(Fallible<Vec<Member>>, Timestamp)>),
}

impl<'a, C: Cloud> ScalingObserver<'a, C> {
    pub fn new(cloud: &'a C, watched: &'a Watched, background: Background<'a>, clock: Clock) -> Self {
        let (followed, seen, completed, hooks) = Default::default();
        Self { cloud, watched, background, clock, followed, seen, completed, hooks, listing: ScopeScan::FirstPass }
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
        let Some(hooks) = &outcome.hooks else { return };
        let continued = hooks.decisions.iter().filter(|one| one.outcome == HookOutcome::Continued);
        self.completed.extend(continued.map(|one| (one.instance_id.clone(), one.hook.clone())));
        for change in outcome.masters.iter().flat_map(|master| &master.changes) {
            if let Decision {
                verdict: Verdict::Accept(_),
                instance_id: Some(id),
                account: Some(account),
                region: Some(region),
                ..
            } = change
            {
                self.follow(id, &Scope { account: account.clone(), region: region.clone() });
            }
        }
    }

    /// The masters' records must have been listed before this, or one could be closed on an older answer.
    pub(super) async fn observe(
        &mut self,
        rules: &Rules,
        intent: &Intent,
        masters: &[MasterKeys<'_>],
    ) -> (Scaling, Vec<Failure>) {
        let (mut scaling, mut failures) = (Scaling::default(), Vec::new());
        for job in masters.iter().flat_map(|master| master.jobs.records.values()) {
            self.follow(&job.wait.instance_id, &job.wait.scope());
        }
        if let Some(event) = intent.event() {
            self.follow(&event.instance, &event.scope);
            failures.extend(self.look_around(&event.scope).err());
        }
        let lists_all = intent.lists_the_fleet();
        let mut asked = BTreeMap::from_iter(self.watched.scopes.iter().filter(|_| lists_all).map(|one| (one, vec![])));
        let followed = std::mem::take(&mut self.followed);
        followed.iter().for_each(|(id, scope)| asked.entry(scope).or_default().push(id.clone()));

        let (asked, cloud) = (Vec::from_iter(asked), self.cloud);
        let ask = async |scope: &Scope, ids: &Vec<InstanceId>| cloud.members(scope, (!lists_all).then_some(ids)).await;
        let limit = if lists_all { Timeout::Full } else { Timeout::Short };
        let mut waiting = Vec::new();
        for ((scope, ids), answer) in asked.iter().zip(ask_each(&asked, limit, self.clock, ask).await) {
            match answer.unwrap_or_else(|| Err(scope.too_slow())) {
                Ok(members) => {
                    scaling.not_waiting.extend(ids.iter().map(|id| (id.clone(), None)));
                    for member in members {
                        if let Some(state) = member.wait_state() {
                            scaling.not_waiting.remove(&member.id);
                            waiting.push((*scope, member, state));
                        } else if let Some(state) = scaling.not_waiting.get_mut(&member.id) {
                            *state = Some(member.state);
                        }
                    }
                }
                Err(failure) => {
                    ids.iter().for_each(|id| self.follow(id, scope));
                    failures.push(failure.in_scope(scope));
                }
            }
        }
        failures.extend(self.learn_hooks(rules, waiting.iter().map(|one| (one.0, &one.1.group)).collect()).await);
        self.seen.retain(|id, _| !scaling.not_waiting.contains_key(id));
        for (scope, Member { id, group, .. }, state) in waiting {
            self.follow(&id, scope);
            scaling.waiting.extend(self.waiting(&id, scope, group, state).map(|waiting| (id, waiting)));
        }
        self.completed.retain(|(id, _)| self.seen.contains_key(id));
        (scaling, failures)
    }

    /// `None` if its group's hooks are not known.
    fn waiting(&mut self, id: &InstanceId, scope: &Scope, group: String, state: WaitState) -> Option<Waiting> {
        let now = self.clock.now();
        if self.seen.get(id).is_none_or(|seen| seen.0 != state) {
            self.seen.insert(id.clone(), (state, now));
            self.completed.retain(|completed| completed.0 != *id);
        }
        let seen_for = now.duration_since(self.seen.get(id)?.1);
        let is_open = |hook: &&Hook| !self.completed.contains(&(id.clone(), hook.name.clone()));
        let hooks = self.hooks.get(&(scope.clone(), group.clone()))?.iter().filter(is_open).cloned().collect();
        Some(Waiting { scope: scope.clone(), group, state, hooks, seen_for })
    }

    async fn learn_hooks(&mut self, rules: &Rules, groups: BTreeSet<(&Scope, &String)>) -> Vec<Failure> {
        let is_new =
            |(scope, group): &(&Scope, &String)| self.hooks.get(&((*scope).clone(), (*group).clone())).is_none();
        let (groups, cloud) = (Vec::from_iter(groups.into_iter().filter(is_new)), self.cloud);
        let ask = async |scope: &Scope, group: &&String| cloud.hooks(scope, group).await;
        let mut failures = Vec::new();
        for ((scope, group), answer) in groups.iter().zip(ask_each(&groups, Timeout::Short, self.clock, ask).await) {
            match answer.unwrap_or_else(|| Err(scope.too_slow())) {
                Ok(mut hooks) => {
                    hooks.retain(|hook| rules.answers(hook));
                    self.hooks.insert(((*scope).clone(), (*group).clone()), hooks);
                }
                Err(failure) => failures.push(failure.in_scope(scope)),
            }
        }
        failures
    }

    /// Takes up the last listing of the scope, or starts the next. It never waits.
    fn look_around(&mut self, scope: &Scope) -> Fallible<()> {
        let (now, cloud, clock) = (self.clock.now(), self.cloud, self.clock);
        match &mut self.listing {
            ScopeScan::FirstPass => self.listing = ScopeScan::DueAt(now),
            ScopeScan::DueAt(due) if *due <= now => {
                let scope = scope.clone();
                let listing = async move { (clock.bound_aws(cloud.members(&scope, None)).await, clock.now()) };
                self.listing = ScopeScan::Running(now, self.background.start(listing));
            }
            ScopeScan::DueAt(_) => {}
            ScopeScan::Running(began, listing) => {
                let Some((members, ended)) = listing.now_or_never() else { return Ok(()) };
                self.listing = ScopeScan::DueAt(ended + LEAST_REST.max(ended.duration_since(*began) * REST));
                let waiting = members?.into_iter().filter(|member| member.wait_state().is_some());
                waiting.for_each(|member| self.follow(&member.id, scope));
            }
        }
        Ok(())
    }
}
