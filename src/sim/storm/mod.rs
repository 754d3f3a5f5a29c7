//! A few bad minutes in a fleet's life, drawn from a seed, and the calm after them.

pub mod contest;
mod events;
pub mod groups;
pub mod hooks;
pub mod preseed;
mod script;
mod tagger;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;

use self::script::Script;
use super::{
    fixtures::*,
    jobs::{Probe, StateRun},
    master::SimMaster,
    scaling::Stay,
    store::Store,
    world::{Run, World, pause},
};
use crate::model::*;

/// `invariants` knows what these mean by itself, and must change along with them.
const SETTINGS: &[(&str, &str)] = &[
    ("MinionIdTemplates", "{instance_id}, {instance_id}.*, {tag:Name}.{region}"),
    ("RequiredTags", "Salt=yes"),
    ("ProtectedMinions", "*.vault"),
    ("AdmissionWindow", "30m"),
    ("KeyWait", "20s"),
];
/// The second by which everything that was scripted has happened.
const END: u64 = 200;
/// Long enough for every minion to ask again.
const LULL: u64 = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weather {
    /// Honest minions and a sound master. Events are lost, late and repeated, invocations die,
    /// and receipts lag, fail and get stripped.
    Unsettled,
    /// Also impostors, misfits, false events, outages and every mishap on the master.
    Hostile,
    /// The same under the default admission, with strangers who can also tag any instance, and an image that kept a key.
    Forged,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Single,
    /// Three masters and four scopes, any of which may hang.
    Distributed,
}

/// The truth about one instance. Its key is `key_of(id)`.
#[derive(Clone)]
pub struct Host {
    pub id: String,
    pub name: String,
    pub scope: Scope,
    pub fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Survives,
    Dies(Timestamp),
    Expires(Timestamp),
    /// EC2 forgot it before the storm, and its key is still accepted.
    LongGone,
}

#[derive(Default)]
pub struct History {
    pub hosts: Vec<Host>,
    /// In a storm with groups: more on each host, and each version of the groups with the time that it was stored.
    pub members: Vec<groups::Member>,
    pub editions: Vec<groups::Edition>,
    pub scopes: Vec<Scope>,
    /// The masters besides the one whose history this is.
    pub other_masters: Vec<usize>,
    pub prunes_orphans: bool,
    /// `Admission` is left at its default.
    pub takes_console: bool,
    pub runs: Vec<Run>,
    /// Invocations made after the fleet had settled.
    pub afterwards: Vec<Run>,
    /// The keys once the storm and two unrelated events have passed.
    pub after_events: Arc<Store>,
    /// The keys once sweeps have followed.
    pub after_sweeps: Arc<Store>,
    /// The key in each preseed parameter by then, or `None` for a mere lock.
    pub parameters: BTreeMap<String, Option<Fingerprint>>,
    /// In a storm with lifecycle hooks: each wait, each run of states, each probe, and what else was true meanwhile.
    pub stays: Vec<Stay>,
    pub state_runs: Vec<StateRun>,
    pub probes: Vec<Probe>,
    pub spells: Vec<hooks::truth::Spell>,
}

/// An invocation to come.
struct Delivery {
    second: u64,
    request: Request,
    /// How long it has, if it is to be killed.
    life: Option<Duration>,
}

/// Returns a history for each master.
pub fn run(seed: u64, weather: Weather, layout: Layout) -> Vec<History> {
    on_paused_clock(async {
        let prunes_orphans = seed.is_multiple_of(2);
        let (prune, revoke_on) = (prunes_orphans.to_string(), if seed % 5 == 4 { "sweep" } else { "event" });
        let members = [member_scope(0, "us-east-1"), member_scope(1, "us-east-1"), member_scope(1, "eu-west-1")];
        let (masters, members) = if layout == Layout::Distributed { (3, &members[..]) } else { (1, &[][..]) };
        let scopes = [&[home()], members].concat();
        let takes_console = weather == Weather::Forged;
        let drawn = [("PruneOrphans", &*prune), ("RevokeOn", revoke_on)];
        let default = Vec::from_iter(takes_console.then_some(DEFAULT_ADMISSION));
        let world = World::of(masters, scopes, &[SETTINGS, &drawn, &default].concat());
        let (hosts, deliveries) = Script::write(&world, seed, weather);
        let mut runs = rage(&world, deliveries).await;

        // Any later event covers for those that were lost, so two about a stranger must do.
        let bystander = || world.send(OTHER, State::Terminated);
        runs.extend(join_all([bystander(), bystander()]).await);
        if revoke_on == "sweep" {
            runs.push(world.sweep().await);
        }
        let stores = || Vec::from_iter(world.masters.iter().map(SimMaster::store));
        let after_events = stores();

        // One sweep frees a name, and the next admits the successor that has asked for it since.
        runs.extend(sweeps(&world, 2).await);
        let after_sweeps = stores();

        // Only its own event revokes an instance that EC2 has forgotten.
        runs.extend(replay(&world, &hosts).await);
        runs.extend(sweeps(&world, 1).await);
        let mut afterwards = replay(&world, &hosts).await;

        // A sweep clears away what is submitted in a dead instance's name. Expired minions ask on.
        world.silence("stranger");
        hosts.iter().filter(|host| matches!(host.fate, Fate::Dies(_))).for_each(|host| world.silence(&host.id));
        runs.extend(sweeps(&world, 1).await);
        afterwards.extend(sweeps(&world, 1).await);
        let history = |master: usize| History {
            hosts: hosts.clone(),
            scopes: world.scopes.clone(),
            other_masters: (0..masters).filter(|other| *other != master).collect(),
            prunes_orphans,
            takes_console,
            runs: runs.iter().map(|run| run.on_master(master)).collect(),
            afterwards: afterwards.iter().map(|run| run.on_master(master)).collect(),
            after_events: after_events[master].clone(),
            after_sweeps: after_sweeps[master].clone(),
            ..History::default()
        };
        (0..masters).map(history).collect()
    })
}

fn on_paused_clock<T>(storm: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(storm)
}

async fn rage(world: &World, deliveries: Vec<Delivery>) -> Vec<Run> {
    let runs = deliveries.into_iter().map(async |Delivery { second, request, life }| {
        pause(second).await;
        match life {
            Some(life) => world.run_for(life, request).await,
            None => world.run(request).await,
        }
    });
    let (runs, ()) = tokio::join!(join_all(runs), pause(END));
    world.masters.iter().for_each(|master| master.set(|master| master.bad_luck = 0.0));
    runs
}

async fn sweeps(world: &World, count: usize) -> Vec<Run> {
    let mut runs = Vec::new();
    for _ in 0..count {
        pause(LULL).await;
        runs.push(world.sweep().await);
    }
    runs
}

/// Sends each instance's last event again.
async fn replay(world: &World, hosts: &[Host]) -> Vec<Run> {
    pause(LULL).await;
    let send = |host: &Host, state| world.deliver(world.event_from(host.scope.clone(), &host.id, state));
    let events = hosts.iter().filter_map(|host| match host.fate {
        Fate::Survives | Fate::Expires(_) => Some(send(host, State::Running)),
        Fate::Dies(_) => Some(send(host, State::Terminated)),
        Fate::LongGone => None,
    });
    join_all(events).await
}
