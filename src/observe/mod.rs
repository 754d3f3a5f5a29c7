//! Asking AWS about the keys that were just listed.

mod cache;
mod consoles;
mod scaling;
mod scopes;

use std::{
    collections::{BTreeMap, BTreeSet},
    slice,
};

use futures::{StreamExt, stream};
use jiff::SignedDuration;
use tokio::time::Instant;

pub use self::scopes::{Timeout, ask_each};
use self::{cache::LookupCache, consoles::Consoles, scaling::ScalingObserver};
use crate::{
    background::Background,
    clock::Clock,
    model::{
        Admission, Failure, Fingerprint, Fleet, Instance, InstanceId, Inventory, KeyState, MinionId, Query, Rules,
        Scope, Watched,
    },
    plan::{self, Asked, Intent, MasterKeys, MissingReads, NewInstances, Reads, StateChange},
    ports::Cloud,
};

/// In a burst, receipts trail their accepts by minutes. An instance of this age has its own, if it is to get one.
const RECEIPT_LAG: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Observation {
    pub inventory: Inventory,
    pub failures: Vec<Failure>,
    /// These leave the keys' decisions as they are.
    pub failed_scaling: Vec<Failure>,
    pub asked: Asked,
    console_reads: usize,
}

impl Observation {
    fn fail(&mut self, scope: &Scope, failure: Failure) {
        if self.inventory.failed_scopes.insert(scope.clone()) {
            self.failures.push(failure.in_scope(scope));
        }
    }

    fn add(&mut self, instances: Vec<Instance>) {
        self.inventory.instances.extend(instances.into_iter().map(|one| (one.id.clone(), one)));
    }

    fn missing<'i>(&self, ids: impl IntoIterator<Item = &'i InstanceId>) -> Vec<InstanceId> {
        ids.into_iter().filter(|id| !self.inventory.instances.contains_key(*id)).cloned().collect()
    }
}

pub struct Observer<'a, C> {
    cloud: &'a C,
    watched: &'a Watched,
    cache: LookupCache,
    consoles: Consoles,
    pub scaling: ScalingObserver<'a, C>,
    pub clock: Clock,
}

impl<'a, C: Cloud> Observer<'a, C> {
    pub fn new(cloud: &'a C, watched: &'a Watched, background: Background<'a>, clock: Clock) -> Self {
        let scaling = ScalingObserver::new(cloud, watched, background, clock);
        Self { cloud, watched, cache: LookupCache::default(), consoles: Consoles::default(), scaling, clock }
    }

    pub async fn observe(
        &mut self,
        rules: &Rules,
        intent: &Intent,
        masters: &[MasterKeys<'_>],
        reads: Reads,
    ) -> Observation {
        let mut observed =
            Observation { failures: Vec::from_iter(self.watched.unlisted.clone()), ..Default::default() };
        observed.inventory.lacks_accounts = self.watched.unlisted.is_some();
        let has_pending = masters.iter().flat_map(|master| master.keys.values()).any(|key| key.is(KeyState::Pending));
        if intent.serves_hooks(rules) {
            match self.scaling.observe(rules, intent, masters, reads.scaling_wait).await {
                Some(answer) => (observed.inventory.scaling, observed.failed_scaling) = answer,
                None => observed.inventory.scaling.is_late = true,
            }
        }
        if let Some(event) = intent.event() {
            let new_instances = reads.new_instances == NewInstances::Yes
                || reads.new_instances == NewInstances::IfAKeyIsPending && has_pending;
            observed.asked = Asked { dead: reads.dead, new_instances, ..Asked::default() };
            self.around(rules, event, plan::instances_in_question(rules, masters), &mut observed).await;
        } else if intent.lists_the_fleet() {
            let is_preseeding = rules.admission == Admission::Preseed;
            let keeps_others_waiting = self.watched.scopes.len() > 1 && (has_pending || is_preseeding);
            let limit = if keeps_others_waiting && reads.hurries { Timeout::Short } else { Timeout::Full };
            self.everything(is_preseeding, limit, &mut observed).await;
        }
        self.waiting(&mut observed).await;
        observed
    }

    /// Looks up the instances that wait on a hook, each in its own scope.
    async fn waiting(&self, observed: &mut Observation) {
        let mut missing = BTreeMap::<_, Vec<_>>::new();
        for (id, waiting) in observed.inventory.scaling.waiting.iter().filter(|one| !one.1.hooks.is_empty()) {
            if !observed.inventory.complete && !observed.inventory.instances.contains_key(id) {
                missing.entry(waiting.scope.clone()).or_default().push(id.clone());
            }
        }
        for (scope, ids) in missing {
            self.ask([&scope], &Vec::from_iter(Query::by_id(&ids)), Timeout::Short, observed).await;
        }
    }

    /// Fetches what a plan lacked of AWS, and returns whether there was any.
    pub async fn fetch(
        &mut self,
        rules: &Rules,
        intent: &Intent,
        missing: &MissingReads,
        observed: &mut Observation,
    ) -> bool {
        if !missing.ids.is_empty() || !missing.names.is_empty() || !missing.proofs.is_empty() {
            self.search(rules, intent, missing, observed).await;
        } else if !missing.holders.is_empty() {
            self.holders(rules, intent, &missing.holders, observed).await;
        } else {
            return false;
        }
        true
    }

    async fn everything(&self, is_preseeding: bool, limit: Timeout, observed: &mut Observation) {
        let scopes = Vec::from_iter(self.watched.scopes.iter().map(|scope| (scope, ())));
        // The parameters go first: a lock that is older than the inventory has its receipt in it, if it has one.
        let ask = async |scope: &Scope, (): &()| {
            let parameters = if is_preseeding { Some(self.cloud.parameters(scope).await) } else { None };
            (parameters, self.cloud.instances(scope, &Query::All).await)
        };
        for ((scope, ()), answer) in scopes.iter().zip(ask_each(&scopes, limit, self.clock, ask).await) {
            observed.inventory.is_cut_short |= answer.is_none() && limit == Timeout::Short;
            let (parameters, instances) = answer.unwrap_or_else(|| (None, Err(scope.too_slow())));
            match parameters {
                Some(Ok(all)) => {
                    let by_instance = all.into_iter().map(|one| (one.instance.clone(), one)).collect();
                    observed.inventory.parameters.insert((*scope).clone(), by_instance);
                }
                Some(Err(failure)) => observed.failures.push(failure.in_scope(scope)),
                None => {}
            }
            match instances {
                Ok(instances) => observed.add(instances),
                Err(failure) => observed.fail(scope, failure),
            }
        }
        observed.inventory.complete = true;
    }

    /// Looks up an event's instance in its scope, and those of the pending keys wherever they are.
    async fn around(
        &mut self,
        rules: &Rules,
        event: &StateChange,
        mut others: BTreeSet<InstanceId>,
        observed: &mut Observation,
    ) {
        let StateChange { instance: own, scope, .. } = event;
        others.remove(own);
        self.cache.forget_old();
        self.cache.failed_scopes.iter().for_each(|(scope, (_, failure))| observed.fail(scope, failure.clone()));
        let fresh = Vec::from_iter(others.iter().filter(|id| !self.cache.unknown_ids.contains_key(*id)));
        let own_and_fresh = || std::iter::once(own).chain(fresh.iter().copied());

        let (now, dead) = (self.clock.now(), observed.asked.dead.then_some(Query::Dead));
        let new = observed.asked.new_instances.then(|| Query::StartedBetween(now - rules.key_wait, now));
        // The new instances are mostly the ones in question, which then need no call of their own.
        let (first, later) = if new.is_some() { (dead, None) } else { (None, dead) };
        self.ask([scope], &Vec::from_iter(new.into_iter().chain(first)), Timeout::Full, observed).await;
        let queries = Vec::from_iter(Query::by_id(&observed.missing(own_and_fresh())).chain(later));
        self.ask([scope], &queries, Timeout::Full, observed).await;

        observed.asked.has_failed = observed.inventory.failed_scopes.contains(scope);
        let may_be_a_zone = observed.failures.last().is_some_and(|failure| failure.fault.is_transient());
        if observed.asked.has_failed && may_be_a_zone && !observed.inventory.instances.contains_key(own) {
            // The scope still counts as failed, so whatever this finds, nothing is taken for absent.
            let found = self.clock.bound_aws(self.cloud.instances(scope, &Query::Exactly(own.clone()))).await;
            observed.add(found.unwrap_or_default());
        }

        let queries = Vec::from_iter(Query::by_id(&observed.missing(fresh.iter().copied())));
        self.ask_elsewhere(event, |_| true, &queries, observed).await;
        if self.cache.has_failures_of(&observed.inventory) {
            self.cache.unknown_ids.extend(observed.missing(fresh).into_iter().map(|id| (id, Instant::now())));
        }
        observed.inventory.asked = others;
    }

    /// Asks every scope that could have them for these instances, names and proofs.
    async fn search(&mut self, rules: &Rules, intent: &Intent, missing: &MissingReads, observed: &mut Observation) {
        let (MissingReads { ids, names, proofs, .. }, watched) = (missing, self.watched);
        let leads_nowhere = |fleet: &Fleet, name: &MinionId| fleet.candidates(name).all().is_empty();
        let fleet = Fleet::new(rules, &observed.inventory);
        let is_junk = |name: &MinionId| self.cache.unknown_names.contains_key(name) && leads_nowhere(&fleet, name);
        let fresh = Vec::from_iter(names.iter().filter(|name| !is_junk(name)).cloned());
        let is_junk = |key: &Fingerprint| self.cache.unknown_proofs.contains_key(key) && fleet.proving(*key).is_empty();
        let fresh_proofs = Vec::from_iter(proofs.iter().copied().filter(|key| !is_junk(key)));

        let by_id = Vec::from_iter(ids.iter().cloned());
        let by_name = Query::by_name(&fresh, &rules.templates);
        let queries =
            Vec::from_iter(Query::by_id(&by_id).chain(by_name).chain(Query::by_key(&fresh_proofs, Query::Proving)));
        let is_concerned = |scope: &Scope| {
            !ids.is_empty()
                || !fresh_proofs.is_empty()
                    && rules.templates.name_only().any(|one| one.is_unknown_name() && one.covers(&scope.account))
                || fresh.iter().any(|name| rules.templates.cover_name(name, &scope.account))
        };
        if let Some(event) = intent.event() {
            let own = slice::from_ref(&event.scope).iter().filter(|scope| is_concerned(scope));
            self.ask(own, &queries, Timeout::Full, observed).await;
            self.ask_elsewhere(event, is_concerned, &queries, observed).await;
            observed.asked.has_failed = observed.inventory.failed_scopes.contains(&event.scope);
        } else {
            self.ask(watched.scopes.iter().filter(|scope| is_concerned(scope)), &queries, Timeout::Full, observed)
                .await;
        }

        let fleet = Fleet::new(rules, &observed.inventory);
        // A sweep may prune on this answer, so it always asks anew.
        let may_keep = intent.event().is_some() && self.cache.has_failures_of(&observed.inventory);
        let junk = fresh.into_iter().filter(|name| may_keep && leads_nowhere(&fleet, name));
        self.cache.unknown_names.extend(junk.map(|name| (name, Instant::now())));
        let junk = fresh_proofs.into_iter().filter(|key| may_keep && fleet.proving(*key).is_empty());
        self.cache.unknown_proofs.extend(junk.map(|key| (key, Instant::now())));
        observed.inventory.proofs.extend(proofs);
        observed.inventory.asked.extend(by_id);
        observed.inventory.named.extend(names.iter().cloned());
    }

    /// Other scopes than the event's get a short timeout, and are not asked if they have just failed.
    async fn ask_elsewhere(
        &mut self,
        event: &StateChange,
        is_concerned: impl Fn(&Scope) -> bool,
        queries: &[Query],
        observed: &mut Observation,
    ) {
        let others = self.watched.scopes.iter().filter(|scope| **scope != event.scope && !queries.is_empty());
        let others = Vec::from_iter(others.filter(|scope| is_concerned(scope)));
        for (scope, failure) in self.ask(others, queries, Timeout::Short, observed).await {
            self.cache.failed_scopes.insert(scope, (Instant::now(), failure));
        }
    }

    /// Puts the queries to each scope that has not failed in this pass, and returns those that now do.
    async fn ask(
        &self,
        scopes: impl IntoIterator<Item = &Scope>,
        queries: &[Query],
        limit: Timeout,
        observed: &mut Observation,
    ) -> Vec<(Scope, Failure)> {
        let scopes = scopes.into_iter().filter(|scope| !observed.inventory.failed_scopes.contains(scope));
        let scopes = Vec::from_iter(scopes.map(|scope| (scope, ())));
        let ask = async |scope: &Scope, (): &()| {
            let (mut found, mut answers) =
                (Vec::new(), stream::iter(queries).map(|query| self.cloud.instances(scope, query)).buffered(2));
            while let Some(answer) = answers.next().await {
                match answer {
                    Ok(instances) => found.extend(instances),
                    Err(failure) => return (found, Some(failure)),
                }
            }
            (found, None)
        };
        let mut failed = Vec::new();
        for ((scope, ()), answer) in scopes.iter().zip(ask_each(&scopes, limit, self.clock, ask).await) {
            let (found, failure) = answer.unwrap_or_else(|| (Vec::new(), Some(scope.too_slow())));
            observed.add(found);
            failed.extend(failure.map(|failure| ((*scope).clone(), failure)));
        }
        failed.iter().for_each(|(scope, failure)| observed.fail(scope, failure.clone()));
        failed
    }

    /// Looks for the instances that may have joined with these keys: by their receipts, and those that have none yet.
    async fn holders(
        &self,
        rules: &Rules,
        intent: &Intent,
        keys: &BTreeSet<(Scope, Fingerprint)>,
        observed: &mut Observation,
    ) {
        let now = self.clock.now();
        for scope in BTreeSet::from_iter(keys.iter().map(|(scope, _)| scope)) {
            let is_own = intent.event().is_some_and(|event| event.scope == *scope);
            let seen = if is_own && observed.asked.new_instances { rules.key_wait } else { SignedDuration::ZERO };
            let new = (seen < RECEIPT_LAG).then(|| Query::StartedBetween(now - RECEIPT_LAG, now - seen));
            let here = Vec::from_iter(keys.iter().filter(|key| key.0 == *scope).map(|key| key.1));
            let queries = Vec::from_iter(Query::by_key(&here, Query::Holding).chain(new));
            self.ask([scope], &queries, if is_own { Timeout::Full } else { Timeout::Short }, observed).await;
        }
        observed.inventory.holders.extend(keys.iter().cloned());
    }
}
