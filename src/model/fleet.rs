//! Finding the instances that a name-only id may belong to.

use std::collections::HashMap;

use super::{Fingerprint, Instance, Inventory, MinionId, Rules, Template, Templates};

/// An index, so that a sweep does not try every name on every instance.
pub struct Fleet<'a> {
    templates: &'a Templates,
    /// The live instances by their names in lower case.
    named: HashMap<String, Vec<&'a Instance>>,
    holders: HashMap<MinionId, Vec<(&'a Instance, Fingerprint)>>,
    /// The live instances by the key that their fingerprint tag names, if a template needs that.
    provers: HashMap<Fingerprint, Vec<&'a Instance>>,
    /// Whether one of those has no receipt, and so may own an accepted key that nothing else ties to it.
    pub has_unclaimed_proof: bool,
}

/// The instances that have something to do with one name.
pub struct Candidates<'a> {
    /// The live instances that the name fits.
    pub fits: Vec<&'a Instance>,
    /// The instances, live or dead, with a receipt for the name, and the key that each is for.
    pub holders: Vec<(&'a Instance, Fingerprint)>,
}

impl<'a> Fleet<'a> {
    pub fn new(rules: &'a Rules, inventory: &'a Inventory) -> Self {
        let (named, holders, provers, has_unclaimed_proof) = Default::default();
        let mut fleet = Self { templates: &rules.templates, named, holders, provers, has_unclaimed_proof };
        if rules.templates.name_only().next().is_none() {
            return fleet;
        }
        let derived = Vec::from_iter(rules.templates.derived());
        let has_unknown_names = rules.templates.0.iter().any(Template::is_unknown_name);
        for instance in inventory.instances.values() {
            if let Some(key) = (has_unknown_names && !instance.state.is_dead()).then(|| instance.tagged_key()).flatten()
            {
                fleet.provers.entry(key).or_default().push(instance);
                fleet.has_unclaimed_proof |= instance.receipt().is_none();
            }
            let names = derived.iter().filter_map(|template| template.fill(instance));
            for name in names.filter(|_| !instance.state.is_dead()) {
                fleet.named.entry(name.to_ascii_lowercase()).or_default().push(instance);
            }
            if let Some(receipt) = instance.receipt() {
                fleet.holders.entry(receipt.minion).or_default().push((instance, receipt.fingerprint));
            }
        }
        fleet
    }

    pub fn candidates(&self, id: &str) -> Candidates<'a> {
        let mut fits = self.named.get(&id.to_ascii_lowercase()).cloned().unwrap_or_default();
        fits.dedup_by(|a, b| a.id == b.id);
        fits.retain(|instance| self.templates.fit(id, instance));
        let mut holders = self.holders.get(id).cloned().unwrap_or_default();
        holders.retain(|(holder, _)| self.templates.cover_name(id, &holder.scope.account));
        Candidates { fits, holders }
    }

    /// The live instances whose fingerprint tag names this key.
    pub fn proving(&self, key: Fingerprint) -> &[&'a Instance] {
        self.provers.get(&key).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Candidates<'a> {
    /// Each instance once, those that fit first.
    pub fn all(&self) -> Vec<&'a Instance> {
        let holders = self.holders.iter().map(|holder| holder.0);
        let others = holders.filter(|holder| self.fits.iter().all(|fit| fit.id != holder.id));
        self.fits.iter().copied().chain(others).collect()
    }

    /// The instances whose receipt is for this very key.
    pub fn holding(&self, fingerprint: Fingerprint) -> impl Iterator<Item = &'a Instance> {
        self.holders.iter().filter(move |holder| holder.1 == fingerprint).map(|holder| holder.0)
    }
}
