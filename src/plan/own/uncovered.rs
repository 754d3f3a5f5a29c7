//! Accepted keys that an edit of the groups has left without a template. Nothing would revoke them.

use std::{cell::OnceCell, collections::HashMap};

use crate::model::{Instance, InstanceId, Inventory, MinionId};

pub struct Uncovered<'a> {
    inventory: &'a Inventory,
    /// The live instances by the name on their receipt. Most passes need none.
    holders: OnceCell<HashMap<MinionId, &'a Instance>>,
}

impl<'a> Uncovered<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        Self { inventory, holders: OnceCell::new() }
    }

    /// The live instance whose id is in the name, or whose receipt has it. Any key that saltgate accepted has one or the other.
    pub fn owner(&self, name: &str) -> Option<&'a Instance> {
        let instances = &self.inventory.instances;
        let is_live = |instance: &&Instance| !instance.state.is_dead();
        let index =
            || instances.values().filter(is_live).filter_map(|one| Some((one.receipt()?.minion, one))).collect();
        let by_id = |digits: &str| instances.get(&format!("i-{digits}").parse::<InstanceId>().ok()?).filter(is_live);
        let mut runs = name.split(|c: char| !c.is_ascii_hexdigit());
        runs.find_map(by_id).or_else(|| self.holders.get_or_init(index).get(name).copied())
    }
}
