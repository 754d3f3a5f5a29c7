//! The planner on hand-made snapshots.

mod adoption;
mod brakes;
mod order;
mod ownership;

use super::*;
use crate::{
    model::KeyState::{Accepted, Denied, Pending, Rejected},
    sim::fixtures::*,
};

/// A second name that fits `ID`.
const ALIAS: &str = "web-i-0abc123def4567890";

/// An id that is only a name.
const WEB1: &str = "web1.us-east-1";

/// A snapshot in the making.
struct Scene {
    settings: Vec<(&'static str, &'static str)>,
    occasion: Occasion,
    keys: Keys,
    inventory: Inventory,
}

/// An event about `ID`, which EC2 does not list.
fn unlisted() -> Scene {
    let inventory = Inventory { asked: [ID.parse().unwrap()].into(), ..Inventory::default() };
    let settings = vec![("MinionIdTemplates", "{instance_id}, *-{instance_id}, {instance_id}.{tag:Env}")];
    Scene { settings, occasion: Occasion::Sweep, keys: Keys::new(), inventory }.event(State::Running)
}

fn listed(instance: Instance) -> Scene {
    let mut scene = unlisted();
    scene.inventory.instances.insert(instance.id.clone(), instance);
    scene
}

/// A sweep of this fleet, in which minions are named after their ids or as `WEB1` is.
fn swept(fleet: impl IntoIterator<Item = Instance>) -> Scene {
    let instances = fleet.into_iter().map(|instance| (instance.id.clone(), instance)).collect();
    let inventory = Inventory { instances, complete: true, ..Inventory::default() };
    let settings = vec![("MinionIdTemplates", "{instance_id}, {tag:Name}.{region}")];
    Scene { settings, occasion: Occasion::Sweep, keys: Keys::new(), inventory }
}

/// An instance that `WEB1` fits.
fn web1(id: &str) -> Instance {
    instance(id).tagged("Name", "web1")
}

impl Scene {
    fn set(mut self, setting: &'static str, value: &'static str) -> Self {
        self.settings.retain(|old| old.0 != setting);
        self.settings.push((setting, value));
        self
    }

    fn event(self, state: State) -> Self {
        self.occasion(Occasion::Event { instance: ID.parse().unwrap(), scope: home(), state, time: NOW })
    }

    fn occasion(self, occasion: Occasion) -> Self {
        Self { occasion, ..self }
    }

    fn ec2_silent(mut self) -> Self {
        self.inventory.silent.insert(home());
        self
    }

    /// The instance's own key.
    fn key(self, state: KeyState, name: &str) -> Self {
        self.entry(state, name, Some(key_of(ID)))
    }

    fn strangers_key(self, state: KeyState, name: &str) -> Self {
        self.entry(state, name, Some(key_of("stranger")))
    }

    fn entry(mut self, state: KeyState, name: &str, fingerprint: Option<Fingerprint>) -> Self {
        self.keys.entry(name.into()).or_default().add(state, fingerprint);
        self
    }

    fn plan(&self) -> Plan {
        let Self { occasion, keys, inventory, .. } = self;
        plan(&Snapshot { rules: &rules(&self.settings), occasion, keys, inventory, now: NOW })
    }

    /// The verdict on a name. Only an accept or a revoke may come with a write.
    #[track_caller]
    fn on(&self, name: &str) -> String {
        let steps = self.plan().steps;
        assert!(steps.iter().all(|step| step.write.is_some() == step.decision.verdict.is_change()), "{steps:#?}");
        in_words(decision_on(name, steps.iter().map(|step| &step.decision)))
    }
}
