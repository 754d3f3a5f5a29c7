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
use tokio::time::Instant;

use super::Pass;
use crate::{
    model::*,
    plan::{self, Plan, Snapshot},
    ports::{Cloud, Master},
};

/// The most calls to EC2 that are under way at once.
const AT_ONCE: usize = 8;
/// How long a waiter believes that EC2 does not know an id.
const DOUBT: Duration = Duration::from_secs(30);
/// Each answer can raise new questions. Whatever is still open after this many is held.
const ROUNDS: usize = 6;

/// What one look observed.
#[derive(Default)]
pub struct Sight {
    pub keys: Keys,
    pub inventory: Inventory,
    pub failures: Vec<Failure>,
}

/// The instance ids and names that EC2 did not know, so that junk keys do not cost calls on every
/// look.
#[derive(Default)]
pub struct Strangers {
    ids: HashMap<InstanceId, Instant>,
    names: HashMap<MinionId, Instant>,
}

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    pub(super) async fn observe_all(&self, keys: Keys) -> Sight {
        let mut sight =
            Sight { keys, inventory: Inventory { complete: true, ..Inventory::default() }, ..Sight::default() };
        self.ask(self.scopes, &[Query::All], &mut sight).await;
        sight
    }

    /// Looks up an event's instance and those of the pending keys, and puts `more` to its scope.
    pub(super) async fn observe_around(
        &self,
        keys: Keys,
        (own, scope): (&InstanceId, &Scope),
        more: Vec<Query>,
        strangers: &mut Strangers,
    ) -> Sight {
        let mut sight = Sight { keys, ..Sight::default() };
        let mut asked = plan::instances_in_question(self.rules, &sight.keys);
        asked.remove(own);
        strangers.ids.retain(|_, since| since.elapsed() < DOUBT);
        let fresh = asked.iter().filter(|id| !strangers.ids.contains_key(*id));
        let ids: Vec<_> = std::iter::once(own).chain(fresh).cloned().collect();

        // Most keys come from where the event did, so other scopes get only what is left over.
        self.ask([scope], &Vec::from_iter(Query::by_id(&ids).chain(more)), &mut sight).await;
        let missing = |sight: &Sight| {
            Vec::from_iter(ids.iter().filter(|id| !sight.inventory.instances.contains_key(*id)).cloned())
        };
        let elsewhere = self.scopes.iter().filter(|other| *other != scope);
        self.ask(elsewhere, &Vec::from_iter(Query::by_id(&missing(&sight))), &mut sight).await;

        if sight.inventory.silent.is_empty() {
            strangers.ids.extend(missing(&sight).into_iter().map(|id| (id, Instant::now())));
        }
        sight.inventory.asked = BTreeSet::from_iter(asked.into_iter().chain([own.clone()]));
        sight
    }

    pub(super) fn plan(&self, sight: &Sight, now: Timestamp) -> Plan {
        let Sight { keys, inventory, .. } = sight;
        plan::plan(&Snapshot { rules: self.rules, occasion: self.occasion, keys, inventory, now })
    }

    /// Plans, and fetches what the plan lacked, until it lacks nothing that can be had.
    pub(super) async fn plan_fully(&self, sight: &mut Sight, strangers: &mut Strangers) -> Fallible<Plan> {
        let now = self.clock.now();
        let mut printed = BTreeSet::new();
        for _ in 0..ROUNDS {
            let plan = self.plan(sight, now);
            let prints = Vec::from_iter(plan.wants.prints.difference(&printed).cloned());
            // EC2 goes first, as its answer may call for more prints, and the master is dearer.
            if !plan.wants.ids.is_empty() || !plan.wants.names.is_empty() {
                self.ask_after(plan.wants.ids, plan.wants.names, sight, strangers).await;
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
        strangers: &mut Strangers,
    ) {
        let has_no_kin = |fleet: &Fleet, name: &MinionId| fleet.kin(name).all().is_empty();
        strangers.names.retain(|_, since| since.elapsed() < DOUBT);
        let fleet = Fleet::new(self.rules, &sight.inventory);
        let is_stranger = |name: &MinionId| strangers.names.contains_key(name) && has_no_kin(&fleet, name);
        let fresh = Vec::from_iter(names.iter().filter(|name| !is_stranger(name)).cloned());

        let ids = Vec::from_iter(ids);
        let queries = Vec::from_iter(Query::by_id(&ids).chain(Query::by_name(&fresh, &self.rules.templates)));
        self.ask(self.scopes, &queries, sight).await;

        if sight.inventory.silent.is_empty() {
            let fleet = Fleet::new(self.rules, &sight.inventory);
            strangers
                .names
                .extend(fresh.into_iter().filter(|name| has_no_kin(&fleet, name)).map(|name| (name, Instant::now())));
        }
        sight.inventory.asked.extend(ids);
        sight.inventory.named.extend(names);
    }

    /// Puts every query to every scope. One that fails is noted, and stops no other.
    pub(super) async fn ask(&self, scopes: impl IntoIterator<Item = &Scope>, queries: &[Query], sight: &mut Sight) {
        // A scope that failed once in this look would only hold it up again.
        let scopes = Vec::from_iter(scopes.into_iter().filter(|scope| !sight.inventory.silent.contains(scope)));
        let calls = scopes.into_iter().flat_map(|scope| queries.iter().map(move |query| (scope, query)));
        let mut answers = stream::iter(calls)
            .map(async |(scope, query)| (scope, self.cloud.instances(scope, query).await))
            .buffer_unordered(AT_ONCE);
        while let Some((scope, answer)) = answers.next().await {
            match answer {
                Ok(instances) => {
                    sight.inventory.instances.extend(instances.into_iter().map(|one| (one.id.clone(), one)))
                }
                Err(failure) if sight.inventory.silent.insert(scope.clone()) => {
                    sight.failures.push(failure.in_scope(scope))
                }
                Err(_) => {}
            }
        }
    }
}
