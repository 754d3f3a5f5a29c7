//! Drawing what happens in a storm. Times are seconds from its start.

use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};

use super::{Delivery, Fate, Host, Weather, events::SendsEvents, tagger};
use crate::{
    model::*,
    sim::{fixtures::*, world::World},
};

/// How many instances are named after their ids, and how many after a tag.
const BY_ID: usize = 4;
const BY_TAG: usize = 3;

pub struct Script<'a> {
    world: &'a World,
    rng: Rng,
    hostile: bool,
    takes_console: bool,
    hosts: Vec<Host>,
    deliveries: Vec<Delivery>,
}

pub fn time(second: u64) -> Timestamp {
    NOW + SignedDuration::from_secs(second as i64)
}

impl<'a> Script<'a> {
    pub(super) fn write(world: &'a World, seed: u64, weather: Weather) -> (Vec<Host>, Vec<Delivery>) {
        let (rng, hostile) = (Rng::with_seed(seed), weather != Weather::Unsettled);
        let takes_console = weather == Weather::Forged;
        let mut script = Self { world, rng, hostile, takes_console, hosts: Vec::new(), deliveries: Vec::new() };
        script.services();
        script.leftovers();
        for _ in 0..BY_ID {
            script.life(None, 0, true);
        }
        (0..BY_TAG).for_each(|n| script.lineage(&format!("web{n}")));
        if takes_console {
            script.copies();
        }
        for _ in 0..script.rng.usize(..5) {
            let second = script.rng.u64(..120);
            script.deliver(second, Request::Sweep);
        }
        (script.hosts, script.deliveries)
    }

    fn one_in(&mut self, n: u32) -> bool {
        self.rng.u32(..n) == 0
    }

    fn misfortune(&mut self, one_in: u32) -> bool {
        self.hostile && self.one_in(one_in)
    }

    fn services(&mut self) {
        let bad_luck = if self.hostile { 0.4 } else { 0.0 };
        for master in &self.world.masters {
            let rng = self.rng.fork();
            master.set(|master| (master.latency, master.bad_luck, master.rng) = ((20, 600), bad_luck, rng));
        }
        if self.world.masters.len() > 1 {
            self.hangs();
        }
        self.world.cloud.set_tag_lag(self.rng.choice([0, 2, 8]).unwrap());
        self.spell(|world, on| world.cloud.set_refusing_tags(on));
        if self.hostile {
            self.spell(|world, on| world.cloud.set_down(home(), on));
            for name in ["*", "packer-1", "ghost.us-east-1", &nth_id(999)] {
                self.world.minion_as(name, key_of("stranger"));
            }
        }
    }

    /// Some outlast the time-outs.
    fn hangs(&mut self) {
        for _ in 0..2 {
            let (master, length) = (self.rng.usize(..self.world.masters.len()), self.rng.u64(1..90));
            self.world.after(self.rng.u64(..60), move |world| world.masters[master].hang(length));
            let (scope, length) = (self.rng.usize(..self.world.scopes.len()), self.rng.u64(1..130));
            self.world.after(self.rng.u64(..60), move |world| world.cloud.hang(world.scopes[scope].clone(), length));
        }
    }

    fn spell(&mut self, set: fn(&World, bool)) {
        let (from, length) = (self.rng.u64(..80), self.rng.u64(5..40));
        self.world.after(from, move |world| set(world, true));
        self.world.after(from + length, move |world| set(world, false));
    }

    /// Two orphans, and a member whose presence lets a sweep prune them.
    fn leftovers(&mut self) {
        self.world.member(instance(ID).aged("2h"));
        self.hosts.push(Host { id: ID.into(), name: ID.into(), scope: home(), fate: Fate::Survives });
        for (id, name) in [(nth_id(900), nth_id(900)), (nth_id(901), "gone.us-east-1".into())] {
            for master in &self.world.masters {
                master.edit(|store| store.submit(&name, key_of(&id)));
                master.edit(|store| store.accept(&name));
            }
            self.hosts.push(Host { id, name, scope: home(), fate: Fate::LongGone });
        }
    }

    /// Instances from an image that kept a key.
    fn copies(&mut self) {
        for id in (800..803).map(nth_id) {
            let launched = self.rng.u64(..60);
            self.hosts.push(Host { id: id.clone(), name: id.clone(), scope: home(), fate: Fate::Survives });
            self.announce(launched, &id, State::Running);
            self.world.after(launched, move |world| {
                world.launch(instance(&id).tagged("Salt", "yes"));
                world.prove(&id, key_of("image"));
                world.minion_as(&id, key_of("image"));
            });
        }
    }

    /// The instance prints its proof, unless it has no boot script, and a stranger forges all else under its name.
    fn proofs(&mut self, Host { id, name, .. }: &Host, launched: u64) {
        if !self.one_in(4) {
            let id = id.clone();
            self.world.after(launched + self.rng.u64(..20), move |world| world.prove(&id, key_of(&id)));
        }
        if self.rng.bool() {
            tagger::forge(self.world, &mut self.rng, (id, name), key_of("stranger"), launched + 30);
            let name = name.clone();
            self.world.after(self.rng.u64(..=launched), move |world| world.minion_as(&name, key_of("stranger")));
        }
    }

    /// An instance with this `Name` tag, and perhaps a successor that overlaps it or follows it.
    fn lineage(&mut self, tag: &str) {
        let end = self.life(Some(tag), 0, true);
        if end.is_some() || self.misfortune(2) {
            self.life(Some(tag), end.unwrap_or(0).saturating_sub(25), false);
        }
    }

    /// One instance's life. Returns when it dies, if it was a member from the start.
    fn life(&mut self, tag: Option<&str>, earliest: u64, may_be_old: bool) -> Option<u64> {
        let id = nth_id(self.hosts.len());
        let name = tag.map_or(id.clone(), |tag| format!("{tag}.us-east-1"));
        let is_old = may_be_old && self.rng.u32(..6) < if tag.is_some() { 4 } else { 2 };
        let launched = earliest + self.rng.u64(..if may_be_old { 30 } else { 55 });
        let listed = if is_old { 0 } else { launched + self.rng.u64(..15) };
        let at = listed + self.rng.u64(1..50);
        let fate = match self.rng.u32(..8) {
            0 => Fate::Expires(time(at)),
            1 | 2 if may_be_old => Fate::Dies(time(at)),
            3..6 if is_old && tag.is_some() => Fate::Dies(time(at)),
            _ => Fate::Survives,
        };
        // The names with a tag are all in us-east-1.
        let scopes = self.world.scopes.iter().filter(|scope| tag.is_none() || scope.region == home().region);
        let scope = scopes.cycle().nth(self.hosts.len()).unwrap().clone();
        let host = Host { id, name, scope, fate };
        self.hosts.push(host.clone());
        let instance = self.draw_instance(&host, tag);
        if is_old {
            self.veteran(&host, instance.aged("2h"));
        } else {
            self.newcomer(&host, Instance { started: time(launched), ..instance }, launched, listed);
        }
        match fate {
            Fate::Dies(_) => self.death(&host, at),
            _ => self.upsets(&host.id, at),
        }
        if self.can_spare_its_receipt(&host) && self.one_in(4) {
            let id = host.id.clone();
            self.world.after(self.rng.u64(listed..=at), move |world| world.cloud.tag(&id, RECEIPT_TAG, None));
        }
        if self.hostile {
            self.strangers(&host);
        }
        if self.takes_console {
            self.proofs(&host, launched);
        }
        (is_old && matches!(fate, Fate::Dies(_))).then_some(at)
    }

    /// Without a receipt a bare name is never revoked, which is safe, but wants a person.
    fn can_spare_its_receipt(&self, host: &Host) -> bool {
        self.hostile || host.name == host.id || host.fate == Fate::Survives
    }

    fn draw_instance(&mut self, host: &Host, tag: Option<&str>) -> Instance {
        let mut instance =
            instance(&host.id).in_scope(&host.scope).tagged("Salt", if self.misfortune(6) { "no" } else { "yes" });
        if let Some(tag) = tag {
            instance = instance.tagged("Name", tag);
        }
        if let Fate::Expires(time) = host.fate {
            instance = instance.tagged(EXPIRES_TAG, &time.to_string());
        }
        if self.one_in(4) { instance.proving(key_of(&host.id)) } else { instance }
    }

    fn veteran(&mut self, host: &Host, instance: Instance) {
        let by_hand = self.can_spare_its_receipt(host) && self.one_in(2);
        let instance = if by_hand { instance } else { instance.joined_as(&host.name) };
        if self.misfortune(4) {
            self.world.cloud.list(instance);
            self.world.minion_as(&host.name, key_of(&host.id));
        } else {
            self.world.member_as(&host.name, instance);
        }
    }

    fn newcomer(&mut self, host: &Host, instance: Instance, launched: u64, listed: u64) {
        let (name, key) = (host.name.clone(), key_of(&host.id));
        self.world.after(listed, |world| world.cloud.list(instance));
        self.world.after(launched + self.rng.u64(..18), move |world| world.minion_as(&name, key));
        self.announce(launched, &host.id, State::Running);
    }

    fn death(&mut self, host: &Host, at: u64) {
        let end = at + self.rng.u64(3..15);
        self.change(at, &host.id, State::ShuttingDown);
        self.change(end, &host.id, State::Terminated);
        let (id, gives_up_a_name, is_forgotten) = (host.id.clone(), host.name != host.id, self.misfortune(3));
        // The others ask on, which no real minion could, to tempt saltgate into flapping.
        self.world.after(end + 1, move |world| {
            if gives_up_a_name {
                world.silence(&id);
            }
            if is_forgotten {
                world.cloud.forget(&id);
            }
        });
    }

    /// What a live instance may go through.
    fn upsets(&mut self, id: &str, at: u64) {
        if self.one_in(4) {
            self.change(at, id, State::Stopped);
            if !self.misfortune(2) {
                let back = at + self.rng.u64(1..20);
                self.change(back, id, State::Running);
            }
        }
        if self.misfortune(2) {
            self.announce(at, id, State::Terminated);
        }
    }

    fn strangers(&mut self, Host { id, name, .. }: &Host) {
        let variants = [".twin", ".vault", "-unmanaged", ".*", ".a,packer-1"].map(|suffix| format!("{id}{suffix}"));
        for name in variants.into_iter().chain([name.clone()]) {
            if self.one_in(7) {
                self.world.after(self.rng.u64(..50), move |world| world.minion_as(&name, key_of("stranger")));
            }
        }
        // On one master alone, it may be the first to ask.
        if self.world.masters.len() > 1 && self.one_in(2) {
            let (name, master) = (name.clone(), self.rng.usize(..self.world.masters.len()));
            self.world.after(self.rng.u64(..15), move |world| world.minion_on(master, &name, key_of("stranger")));
        }
        if self.one_in(8) {
            let name = name.clone();
            self.world.after(self.rng.u64(..50), move |world| world.master.edit(|store| store.reject(&name)));
        }
    }
}

impl<'a> SendsEvents for Script<'a> {
    const LATEST: u64 = 45;

    fn stage(&mut self) -> (&World, &mut Rng) {
        (self.world, &mut self.rng)
    }

    fn scope_of(&self, id: &str) -> Scope {
        self.hosts.iter().find(|host| host.id == id).unwrap().scope.clone()
    }

    fn deliver(&mut self, second: u64, request: Request) {
        let life = self.one_in(5).then(|| Duration::from_millis(self.rng.u64(..2500)));
        self.deliveries.push(Delivery { second, request, life });
    }
}
