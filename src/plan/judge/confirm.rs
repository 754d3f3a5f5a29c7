//! An operator's word for a key that is accepted already. It goes on a receipt, for later sweeps to heed.

use crate::{
    model::{Accept, Evidence, Fingerprint, Hold},
    plan::{Grant, InstanceKeys, MasterPlan, OwnedKey, Stop, View, When, Write, group, proof::Proof, stop},
};

pub fn key(view: &View, keys: &InstanceKeys, owned: &OwnedKey, key: Fingerprint, detail: &str, plan: &mut MasterPlan) {
    let about = (keys.instance.id.clone(), owned.id.clone(), key);
    let receipt = view.rules.new_receipt(about, Evidence::Operator, view.now);
    let grant =
        Grant { scope: keys.instance.scope.clone(), receipt, key: None, facts: None, write_receipt: When::Before };
    plan.write(keys.decision(owned, Accept::Operator, detail), Write::Bind(grant));
}

/// Plans the receipt that ties an accepted key to the instance that an operator named, and returns
/// whether one was due. The instance's end will revoke the key, so a mistyped id must not get through.
pub fn owner(view: &View, keys: &InstanceKeys, owned: &OwnedKey, plan: &mut MasterPlan) -> Result<bool, Stop> {
    let (instance, fingerprint) = (keys.instance, owned.fingerprint(&mut plan.missing)?);
    if view.rules.trusted_receipt(&owned.id, instance).is_some_and(|receipt| receipt.is_for(&owned.id, fingerprint)) {
        return Ok(false);
    }
    owned.sound()?;
    group::admits(view, instance, Some(&owned.id))?;
    if !view.rules.ids_of(instance).fit(&owned.id, instance) {
        return stop(Hold::NoInstance, "the name does not fit that instance");
    }
    Proof::tagged(instance)?.map_or(Ok(()), |proof| proof.check(fingerprint))?;
    let names = keys.accepted().chain(keys.accepted_elsewhere().map(|other| other.id.as_str()));
    if let Some(other) =
        names.chain(keys.untouchable_elsewhere.map(|untouchable| untouchable.1)).find(|name| *name != owned.id.as_str())
    {
        return stop(Hold::Conflict, format!("the instance already has an accepted key, {other}"));
    }
    for other in keys.accepted_elsewhere() {
        if other.fingerprint(&mut plan.missing)? != fingerprint {
            return stop(Hold::Conflict, format!("another key is accepted as {}", other.as_seen_from(owned)));
        }
    }
    key(view, keys, owned, fingerprint, "an operator tied this accepted key to the instance", plan);
    Ok(true)
}
