//! Storms in a mixed fleet, whose groups are drawn at random and edited as it runs.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Delivery, Fate, History, Host, events::SendsEvents, on_paused_clock, rage, script::time, sweeps};
use crate::{
    model::*,
    sim::{fixtures::*, world::World},
};

const HOSTS: usize = 8;
const PROFILES: [&str; 3] = ["web", "ci", "windows"];
const TEAMS: [&str; 2] = ["a", "b"];
/// `app-{instance_hex}` names no host here, but has the shape of those that `{tag:Name}` does.
const TEMPLATES: [&str; 5] = ["web-{instance_id}", "ci-{instance_id}", "WIN-*", "{tag:Name}", "app-{instance_hex}"];

/// One version of the document. `None` is one that cannot be read.
pub type Edition = (Timestamp, Option<Vec<DrawnGroup>>);

#[derive(Clone, Debug)]
pub struct DrawnGroup {
    pub name: String,
    pub profile: Option<&'static str>,
    pub team: Option<&'static str>,
    pub ids: Vec<&'static str>,
    pub admission: &'static str,
    pub roles: Vec<&'static str>,
}

/// The truth about one instance, for the audit.
#[derive(Clone)]
pub struct Member {
    pub id: String,
    pub profile: &'static str,
    pub team: &'static str,
    /// Where it publishes its key, if anywhere.
    pub proof: Option<&'static str>,
    /// Each name that it asks under, with the template that gives it.
    pub names: Vec<(String, &'static str)>,
}

struct Script<'a> {
    world: &'a World,
    rng: Rng,
    deliveries: Vec<Delivery>,
}

/// Returns a history for each master.
pub fn run(seed: u64, extension: &str) -> Vec<History> {
    on_paused_clock(async {
        let settings =
            [("GroupsParameter", "/groups"), ("PruneOrphans", "true"), ("KeyWait", "2m"), ("SaltExtension", extension)];
        let world = World::of(2, vec![home(), member_scope(0, "us-east-1")], &settings);
        let mut script = Script { world: &world, rng: Rng::with_seed(seed), deliveries: Vec::new() };
        let editions = script.editions();
        let (hosts, members): (Vec<_>, Vec<_>) = (0..HOSTS).map(|n| script.host(n)).unzip();
        for _ in 0..6 {
            let second = script.rng.u64(..190);
            script.deliver(second, Request::Sweep);
        }
        let mut runs = rage(&world, script.deliveries).await;
        runs.extend(sweeps(&world, 3).await);
        let afterwards = sweeps(&world, 1).await;
        let history = |master: usize| History {
            hosts: hosts.clone(),
            members: members.clone(),
            editions: editions.clone(),
            scopes: world.scopes.clone(),
            other_masters: vec![1 - master],
            runs: runs.iter().map(|run| run.on_master(master)).collect(),
            afterwards: afterwards.iter().map(|run| run.on_master(master)).collect(),
            after_sweeps: world.masters[master].store(),
            ..History::default()
        };
        vec![history(0), history(1)]
    })
}

impl Script<'_> {
    fn maybe(&mut self, values: &[&'static str]) -> Option<&'static str> {
        self.rng.choice(values).copied().filter(|_| self.rng.u32(..3) > 0)
    }

    fn editions(&mut self) -> Vec<Edition> {
        let seconds = [0, self.rng.u64(10..50), self.rng.u64(120..150), self.rng.u64(150..190)];
        let editions = seconds.into_iter().enumerate().map(|(n, second)| {
            let is_broken = n == 1 && self.rng.bool();
            let groups = (!is_broken).then(|| Vec::from_iter((0..self.rng.usize(2..6)).map(|n| self.group(n))));
            let text = groups.as_deref().map_or("version: 1\ngroups: [{nmae: web}]".into(), document);
            match second {
                0 => self.world.cloud.store_groups(&text),
                _ => self.world.after(second, move |world| world.cloud.store_groups(&text)),
            }
            (time(second), groups)
        });
        editions.collect()
    }

    fn group(&mut self, n: usize) -> DrawnGroup {
        let count = self.rng.usize(1..4);
        let admission = self.rng.choice(["inventory", "inventory", "tag", "console", "never"]).unwrap();
        DrawnGroup {
            roles: self.rng.choose_multiple(["db", "prod", "web"], if admission == "never" { 0 } else { count }),
            name: format!("g{n}"),
            profile: self.maybe(&PROFILES),
            team: self.maybe(&TEAMS).filter(|_| self.rng.bool()),
            ids: self.rng.choose_multiple(TEMPLATES, count),
            admission,
        }
    }

    fn host(&mut self, n: usize) -> (Host, Member) {
        let (id, label) = (nth_id(n), format!("app-deadbee{n}"));
        let all = [format!("web-{id}"), format!("ci-{id}"), format!("WIN-Q{n}"), label.clone()];
        // Some try a second name, which may be another group's.
        let count = if self.rng.u32(..4) == 0 { 2 } else { 1 };
        let names = self.rng.choose_multiple(all.into_iter().zip(TEMPLATES), count);
        let (profile, team) = (self.rng.choice(PROFILES).unwrap(), self.rng.choice(TEAMS).unwrap());
        let member = Member { id: id.clone(), profile, team, proof: self.maybe(&["tag", "tag", "console"]), names };

        let (key, name, scope) = (key_of(&id), member.names[0].0.clone(), self.scope_of(&id));
        let mut listed = instance(&id).in_scope(&scope).tagged("Team", team).tagged("Name", &label);
        listed.profile = Some(format!("arn:aws:iam::{}:instance-profile/{profile}", scope.account));
        match member.proof {
            Some("tag") => listed = listed.proving(key),
            Some(_) => self.world.prove(&id, key),
            None => {}
        }
        let launched = self.rng.u64(..100);
        if self.rng.u32(..3) == 0 {
            let listed = if self.rng.bool() { listed.joined_as(&name) } else { listed };
            self.world.member_as(&name, listed.aged("2h"));
        } else {
            self.world.after(launched, move |world| world.launch(listed));
            self.announce(launched, &id, State::Running);
        }
        for (name, _) in member.names.clone() {
            self.world.after(launched + self.rng.u64(1..90), move |world| world.minion_as(&name, key));
        }
        let end = (self.rng.u32(..4) == 0).then(|| launched + self.rng.u64(30..90));
        end.inspect(|end| self.change(*end, &id, State::Terminated));
        (Host { id, name, scope, fate: end.map_or(Fate::Survives, |end| Fate::Dies(time(end))) }, member)
    }
}

fn document(groups: &[DrawnGroup]) -> String {
    let group = |group: &DrawnGroup| {
        let profile = group.profile.map(|profile| ("profiles", json!(profile)));
        let conditions = profile.into_iter().chain(group.team.map(|team| ("tags", json!({"Team": team}))));
        json!({"name": group.name, "match": Value::from_iter(conditions), "ids": group.ids, "admission": group.admission, "roles": group.roles})
    };
    json!({"version": 1, "groups": Vec::from_iter(groups.iter().map(group))}).to_string()
}

impl SendsEvents for Script<'_> {
    const LATEST: u64 = 30;

    fn stage(&mut self) -> (&World, &mut Rng) {
        (self.world, &mut self.rng)
    }

    fn scope_of(&self, id: &str) -> Scope {
        self.world.scopes[usize::from(id.ends_with(['1', '3', '5']))].clone()
    }

    fn deliver(&mut self, second: u64, request: Request) {
        let life = (self.rng.u32(..6) == 0).then(|| Duration::from_millis(self.rng.u64(..2500)));
        self.deliveries.push(Delivery { second, request, life });
    }
}
