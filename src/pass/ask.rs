//! Putting questions to many scopes at once, so that one which fails holds up no other.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::{Pass, memory::Memory};
use crate::{
    model::*,
    plan::Occasion,
    ports::{Cloud, Master},
};

/// The most calls to AWS that are under way at once.
pub const AT_ONCE: usize = 16;
/// How long one round of calls may take in all, so that scopes which hang leave time for the rest.
const ROUND_LIMIT: Duration = Duration::from_secs(180);
/// The same for an event's calls to other scopes than its own.
const ASIDE_LIMIT: Duration = Duration::from_secs(15);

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

impl<M: Master, C: Cloud> Pass<'_, M, C> {
    /// As `ask`, but a scope that has just failed is not waited for again.
    pub(super) async fn ask_around(
        &self,
        scopes: impl Iterator<Item = &Scope>,
        queries: &[Query],
        sight: &mut Sight,
        memory: &mut Memory,
    ) {
        let scopes = Vec::from_iter(scopes.filter(|_| !queries.is_empty()));
        for scope in &scopes {
            if let Some(failure) = memory.silent.get(scope) {
                sight.note_silent(scope, failure.clone());
            }
        }
        let known = sight.failures.len();
        self.ask(scopes, queries, sight).await;
        for failure in &sight.failures[known..] {
            if let Some(scope) = failure.scope().filter(|scope| self.is_aside(scope)) {
                memory.silent.note(scope, failure.clone());
            }
        }
    }

    pub(super) fn is_aside(&self, scope: &Scope) -> bool {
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
