//! Asking EC2 about the keys that were just listed.
//!
//! Keys come first. A key exists only after its instance does, so an inventory taken afterwards
//! cannot be too old to know it.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::Pass;
use crate::{
    model::*,
    plan,
    ports::{Cloud, Master},
};

/// The most calls to EC2 that are under way at once.
const AT_ONCE: usize = 8;
/// How long a waiter believes that EC2 does not know an id.
const DOUBT: Duration = Duration::from_secs(30);

/// What one look observed.
#[derive(Default)]
pub struct Sight {
    pub keys: Keys,
    pub inventory: Inventory,
    pub failures: Vec<Failure>,
}

/// The ids that EC2 did not know, so that junk keys do not cost a call on every look.
#[derive(Default)]
pub struct Strangers(HashMap<InstanceId, Instant>);

impl<M: Master, C: Cloud> Pass<'_, M, C> {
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
        strangers.0.retain(|_, since| since.elapsed() < DOUBT);
        let fresh = asked.iter().filter(|id| !strangers.0.contains_key(*id));
        let ids: Vec<_> = std::iter::once(own).chain(fresh).cloned().collect();

        // Most keys come from where the event did, so other scopes get only what is left over.
        self.ask(&[scope], by_id(&ids).chain(more).collect(), &mut sight).await;
        let missing = |sight: &Sight| {
            Vec::from_iter(ids.iter().filter(|id| !sight.inventory.instances.contains_key(*id)).cloned())
        };
        let elsewhere: Vec<_> = self.scopes.iter().filter(|other| *other != scope).collect();
        self.ask(&elsewhere, by_id(&missing(&sight)).collect(), &mut sight).await;

        if sight.inventory.silent.is_empty() {
            strangers.0.extend(missing(&sight).into_iter().map(|id| (id, Instant::now())));
        }
        sight.inventory.asked = BTreeSet::from_iter(asked.into_iter().chain([own.clone()]));
        sight
    }

    /// Puts every query to every scope. One that fails is noted, and stops no other.
    pub(super) async fn ask(&self, scopes: &[&Scope], queries: Vec<Query>, sight: &mut Sight) {
        let calls = scopes.iter().flat_map(|scope| queries.iter().map(move |query| (*scope, query)));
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

fn by_id(ids: &[InstanceId]) -> impl Iterator<Item = Query> {
    ids.chunks(Query::BATCH).map(|ids| Query::Ids(ids.to_vec()))
}
