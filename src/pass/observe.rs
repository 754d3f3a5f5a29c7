//! Asking EC2 about the keys that were just listed.
//!
//! Keys come first. A key exists only after its instance does, so an inventory taken afterwards
//! cannot be too old to know it.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::Pass;
use crate::{
    model::*,
    plan::{self, Occasion, Plan, Snapshot},
    ports::{Cloud, Master},
};

/// The most calls to EC2 that are under way at once.
const AT_ONCE: usize = 16;
/// How long a waiter believes that EC2 does not know an id, or that another scope is down.
const DOUBT: Duration = Duration::from_secs(30);
/// How long one round of calls may take in all, so that scopes which hang leave time for the rest.
const ROUND_LIMIT: Duration = Duration::from_secs(180);
/// The same for an event's calls to other scopes than its own.
const ASIDE_LIMIT: Duration = Duration::from_secs(15);
/// How long it goes by what a console showed.
const CONSOLE_AGE: Duration = Duration::from_secs(10);
/// Each answer can raise new questions. Whatever is still open after this many is held.
const ROUNDS: usize = 8;

/// What one look observed.
#[derive(Default)]
pub struct Sight {
    pub keys: Keys,
    pub inventory: Inventory,
    pub failures: Vec<Failure>,
}

impl Sight {
    fn note_silent(&mut self, scope: &Scope, failure: Failure) {
        if self.inventory.silent.insert(scope.clone()) {
            self.failures.push(failure.in_scope(scope));
        }
    }
}

/// What a waiter remembers of EC2's answers, so that a look does not ask it all again.
#[derive(Default)]
pub struct Memory {
    /// The instance ids and names that EC2 did not know, as with junk keys.
    ids: HashMap<InstanceId, Instant>,
    names: HashMap<MinionId, Instant>,
    silent: HashMap<Scope, (Instant, Failure)>,
    consoles: HashMap<InstanceId, (Instant, Fallible<Console>)>,
}

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    pub(super) async fn observe_all(&self, keys: Keys) -> Sight {
        let mut sight =
            Sight { keys, inventory: Inventory { complete: true, ..Inventory::default() }, ..Sight::default() };
        if self.rules.admission == Admission::Preseed {
            let listings = stream::iter(self.scopes).map(async |scope| (scope, self.cloud.seeds(scope).await));
            for (scope, seeds) in listings.buffered(AT_ONCE).collect::<Vec<_>>().await {
                match seeds.map(|seeds| seeds.into_iter().map(|seed| (seed.instance.clone(), seed)).collect()) {
                    Ok(seeds) => sight.inventory.seeds.extend([(scope.clone(), seeds)]),
                    Err(failure) => sight.failures.push(failure.in_scope(scope)),
                }
            }
        }
        self.ask(self.scopes, &[Query::All], &mut sight).await;
        sight
    }

    /// Looks up an event's instance and those of the pending keys, and puts `more` to its scope.
    pub(super) async fn observe_around(
        &self,
        keys: Keys,
        (own, scope): (&InstanceId, &Scope),
        more: Vec<Query>,
        memory: &mut Memory,
    ) -> Sight {
        let mut sight = Sight { keys, ..Sight::default() };
        let mut asked = plan::instances_in_question(self.rules, &sight.keys);
        asked.remove(own);
        memory.ids.retain(|_, since| since.elapsed() < DOUBT);
        let fresh = asked.iter().filter(|id| !memory.ids.contains_key(*id));
        let ids: Vec<_> = std::iter::once(own).chain(fresh).cloned().collect();

        // Most keys come from where the event did, so other scopes get only what is left over.
        self.ask([scope], &Vec::from_iter(Query::by_id(&ids).chain(more)), &mut sight).await;
        let missing = |sight: &Sight| {
            Vec::from_iter(ids.iter().filter(|id| !sight.inventory.instances.contains_key(*id)).cloned())
        };
        let elsewhere = self.scopes.iter().filter(|other| *other != scope);
        self.ask_around(elsewhere, &Vec::from_iter(Query::by_id(&missing(&sight))), &mut sight, memory).await;

        if sight.inventory.silent.iter().all(|scope| self.is_aside(scope)) {
            memory.ids.extend(missing(&sight).into_iter().map(|id| (id, Instant::now())));
        }
        sight.inventory.asked = BTreeSet::from_iter(asked.into_iter().chain([own.clone()]));
        sight
    }

    pub(super) fn plan(&self, sight: &Sight, now: Timestamp) -> Plan {
        let Sight { keys, inventory, .. } = sight;
        plan::plan(&Snapshot { rules: self.rules, occasion: self.occasion, keys, inventory, now })
    }

    /// Plans, and fetches what the plan lacked, until it lacks nothing that can be had.
    pub(super) async fn plan_fully(&self, sight: &mut Sight, memory: &mut Memory) -> Fallible<Plan> {
        let now = self.clock.now();
        let mut printed = BTreeSet::new();
        for _ in 0..ROUNDS {
            let plan = self.plan(sight, now);
            let prints = Vec::from_iter(plan.wants.prints.difference(&printed).cloned());
            // EC2 goes first, as its answer may call for more prints, and the master is dearer.
            if !plan.wants.ids.is_empty() || !plan.wants.names.is_empty() {
                self.ask_after(plan.wants.ids, plan.wants.names, sight, memory).await;
            } else if !plan.wants.consoles.is_empty() {
                self.read_consoles(plan.wants.consoles, sight, memory).await;
            } else if !prints.is_empty() {
                sight.keys.extend(self.master.print(&prints).await?);
                printed.extend(prints);
            } else {
                return Ok(plan);
            }
        }
        Ok(self.plan(sight, now))
    }

    async fn ask_after(
        &self,
        ids: BTreeSet<InstanceId>,
        names: BTreeSet<MinionId>,
        sight: &mut Sight,
        memory: &mut Memory,
    ) {
        let has_no_kin = |fleet: &Fleet, name: &MinionId| fleet.kin(name).all().is_empty();
        memory.names.retain(|_, since| since.elapsed() < DOUBT);
        let fleet = Fleet::new(self.rules, &sight.inventory);
        let is_stranger = |name: &MinionId| memory.names.contains_key(name) && has_no_kin(&fleet, name);
        let fresh = Vec::from_iter(names.iter().filter(|name| !is_stranger(name)).cloned());

        let ids = Vec::from_iter(ids);
        let queries = Vec::from_iter(Query::by_id(&ids).chain(Query::by_name(&fresh, &self.rules.templates)));
        let is_concerned = |scope: &&Scope| {
            !ids.is_empty() || fresh.iter().any(|name| self.rules.templates.cover_name(name, &scope.account))
        };
        self.ask_around(self.scopes.iter().filter(is_concerned), &queries, sight, memory).await;

        if sight.inventory.silent.iter().all(|scope| self.is_aside(scope)) {
            let fleet = Fleet::new(self.rules, &sight.inventory);
            memory
                .names
                .extend(fresh.into_iter().filter(|name| has_no_kin(&fleet, name)).map(|name| (name, Instant::now())));
        }
        sight.inventory.asked.extend(ids);
        sight.inventory.named.extend(names);
    }

    async fn read_consoles(&self, ids: BTreeSet<InstanceId>, sight: &mut Sight, memory: &mut Memory) {
        memory.consoles.retain(|_, (read, _)| read.elapsed() < CONSOLE_AGE);
        let unread = ids.iter().filter(|id| !memory.consoles.contains_key(*id));
        let reads = stream::iter(unread.filter_map(|id| sight.inventory.instances.get(id))).map(
            async |Instance { id, scope, .. }| {
                let read = self.cloud.console(scope, id).await.map(|text| Console::read(&text, id));
                let read = read.map_err(|failure| Failure { instance_id: Some(id.clone()), ..failure.in_scope(scope) });
                (id.clone(), (Instant::now(), read))
            },
        );
        let reads: Vec<_> = reads.buffer_unordered(AT_ONCE).collect().await;
        memory.consoles.extend(reads);
        for id in ids {
            let read = memory.consoles.get(&id).map(|(_, read)| read.clone());
            let console = read.and_then(|read| read.map_err(|failure| sight.failures.push(failure)).ok());
            sight.inventory.consoles.insert(id, console.unwrap_or(Console::Unreadable));
        }
    }

    /// As `ask`, but a scope that has just failed is not waited for again.
    async fn ask_around(
        &self,
        scopes: impl Iterator<Item = &Scope>,
        queries: &[Query],
        sight: &mut Sight,
        memory: &mut Memory,
    ) {
        let scopes = Vec::from_iter(scopes.filter(|_| !queries.is_empty()));
        memory.silent.retain(|_, (since, _)| since.elapsed() < DOUBT);
        for (scope, (_, failure)) in scopes.iter().filter_map(|scope| memory.silent.get_key_value(*scope)) {
            sight.note_silent(scope, failure.clone());
        }
        let known = sight.failures.len();
        self.ask(scopes, queries, sight).await;
        for failure in &sight.failures[known..] {
            let scope = failure.scope().filter(|scope| self.is_aside(scope));
            memory.silent.extend(scope.map(|scope| (scope, (Instant::now(), failure.clone()))));
        }
    }

    fn is_aside(&self, scope: &Scope) -> bool {
        matches!(self.occasion, Occasion::Event { scope: own, .. } if own != scope)
    }

    async fn ask_once(&self, scope: &Scope, query: &Query, began: Instant) -> Fallible<Vec<Instance>> {
        let limit = if self.is_aside(scope) { ASIDE_LIMIT } else { ROUND_LIMIT };
        let too_slow = |_| Fault::AwsFailed.because(format!("{scope} had given no answer after {} s", limit.as_secs()));
        timeout_at(began + limit, self.cloud.instances(scope, query)).await.map_err(too_slow)?
    }

    /// Puts every query to every scope. One that fails is noted, and stops no other.
    pub(super) async fn ask(&self, scopes: impl IntoIterator<Item = &Scope>, queries: &[Query], sight: &mut Sight) {
        // A scope that failed once in this look would only hold it up again.
        let scopes = Vec::from_iter(scopes.into_iter().filter(|scope| !sight.inventory.silent.contains(scope)));
        let calls = scopes.into_iter().flat_map(|scope| queries.iter().map(move |query| (scope, query)));
        let began = Instant::now();
        let mut answers = stream::iter(calls)
            .map(async |(scope, query)| (scope, self.ask_once(scope, query, began).await))
            .buffer_unordered(AT_ONCE);
        while let Some((scope, answer)) = answers.next().await {
            match answer {
                Ok(instances) => {
                    sight.inventory.instances.extend(instances.into_iter().map(|one| (one.id.clone(), one)))
                }
                Err(failure) => sight.note_silent(scope, failure),
            }
        }
    }
}
