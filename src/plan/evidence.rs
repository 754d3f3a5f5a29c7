//! Whether a pending key is the instance's own.

use std::cell::OnceCell;

use super::{
    Listing, Urgency, View, Wants,
    case::{Case, Claim, Ownership, Stop, stop},
    proof::{self, Proof},
};
use crate::model::{Accept, Fingerprint, Flaw, Hold, Instance, KeyState, MinionId, Receipt, Revoke, quoted};

/// The keys, on all masters, that could be one instance's own: accepted ones first, then pending
/// ones. Found once, since strangers can submit thousands.
#[derive(Default)]
pub struct Contenders<'a>(OnceCell<Result<Vec<&'a Claim<'a>>, Stop>>);

impl<'a> Contenders<'a> {
    fn of(&self, view: &View, case: &'a Case, wants: &mut Wants) -> Result<&[&'a Claim<'a>], Stop> {
        let find = || {
            // A bad key, or a name that does not fit, is no contender, or any stranger could block the instance.
            let contends = |claim: &&Claim| {
                let can_be_read = claim.key.fingerprint().is_some() || claim.master.listing != Listing::CouldNotAsk;
                claim.key.is(KeyState::Accepted)
                    || can_be_read
                        && claim.key.flaw().is_none()
                        && view.rules.ids_of(case.instance).fit(&claim.id, case.instance)
            };
            // Another master's error does not show that its key is bad.
            let is_unreadable = |claim: &&Claim| claim.key.flaw() == Some(Flaw::Unreadable);
            let elsewhere = case.elsewhere.iter().filter(|claim| contends(claim) || is_unreadable(claim));
            let mut all = Vec::from_iter(case.claims.iter().filter(contends).chain(elsewhere));
            all.sort_by_key(|claim| claim.key.state());
            let to_read = all
                .iter()
                .copied()
                .filter(|claim| claim.master.listing != Listing::CouldNotAsk && !is_unreadable(claim));
            // To the last, so that the plan asks for all of them at once.
            let unread = to_read.filter_map(|claim| claim.fingerprint(wants).err()).reduce(|first, _| first);
            unread.map_or(Ok(all), Err)
        };
        self.0.get_or_init(find).as_deref().map_err(Stop::clone)
    }
}

pub fn weigh<'a>(
    view: &View,
    case: &'a Case,
    claim: &Claim,
    fingerprint: Fingerprint,
    contenders: &Contenders<'a>,
    wants: &mut Wants,
) -> Result<(Accept, String), Stop> {
    let contenders = contenders.of(view, case, wants)?;
    // A minion with several masters gives each the same key under the same id.
    let is_other = |other: &&Claim| other.id != claim.id || other.key.fingerprint() != Some(fingerprint);
    let others = || contenders.iter().copied().filter(is_other);
    let receipt = view.rules.trusted_receipt(&claim.id, case.instance);
    let is_on_receipt = receipt.as_ref().is_some_and(|receipt| receipt.is_for(&claim.id, fingerprint));
    let is_operators_word = view.intent.admits(&claim.id);

    let mut published = || Proof::of(view, &claim.id, case.instance, Urgency::Verdict, wants);
    let has_joined = receipt.is_some() || case.has_accepted_key();
    let (proof, set_aside) = if !has_joined || proof::outranks_joined_key(view, &claim.id, case.instance) {
        (published()?, None)
    } else if receipt.is_none() || is_operators_word {
        // The console can still speak for a key, but no longer against one.
        let proof = published()?;
        (proof.filter(|proof| proof.fingerprint == fingerprint), proof)
    } else {
        (None, None)
    };
    if let Some(Proof { source, .. }) = proof.filter(|proof| proof.unmasks(view, claim.key)) {
        return stop(Revoke::Squatter, format!("it contradicts the instance's {source}, and keeps another key out"));
    }
    claim.sound()?;
    proof.map_or(Ok(()), |proof| proof.check(fingerprint))?;
    vacant_elsewhere(case, claim, others(), proof.is_some() || is_on_receipt)?;
    if let Some(proof) = proof {
        let is_twin = |other: &&Claim| other.key.is(KeyState::Pending) && other.key.fingerprint() == Some(fingerprint);
        return match others().find(is_twin).filter(|_| !is_on_receipt) {
            Some(twin) => stop(Hold::Conflict, format!("the same key is also pending as {}", twin.as_seen_from(claim))),
            None => Ok((proof.reason, format!("the key matches the instance's {}", proof.source))),
        };
    }
    // An operator who admits a key against the console needs a receipt that says so.
    if is_on_receipt && set_aside.is_none() {
        return Ok((Accept::Receipt, "the instance joined with this id and key before".into()));
    }
    if let Some(Receipt { minion, fingerprint, .. }) = receipt {
        let joined = format!("the instance joined before, as {minion} with the key {fingerprint}");
        match view.masters.iter().find(|master| master.listing == Listing::CouldNotAsk) {
            _ if !is_operators_word => return stop(Hold::Conflict, joined),
            Some(master) => return stop(Hold::Unknown, format!("{joined}, and {} may still have it", master.name)),
            None => {}
        }
    }
    if let (Some(missing), false) = (proof::missing(view, &claim.id, case.instance), is_operators_word) {
        return stop(Hold::NoProof, missing);
    }
    unopposed(view, claim, fingerprint, contenders)?;
    let summary = case.instance.summary(view.now);
    match &claim.ownership {
        Ownership::Borrowed(holder) => stop(
            Hold::Conflict,
            format!("this key is on the receipt of {holder}; give this instance a key of its own, or remove that tag"),
        ),
        _ if is_operators_word => Ok((Accept::Operator, format!("admitted by an operator; {summary}"))),
        _ if case.instance.age(view.now) < view.rules.window => Ok((Accept::Inventory, summary)),
        _ => stop(Hold::TooOld, format!("{summary}, and AdmissionWindow is {:#}", view.rules.window)),
    }
}

/// One instance has one key across all masters. If a master that has one cannot be asked which, a
/// proof or a receipt must speak for this key, as after a failover.
fn vacant_elsewhere<'a>(
    case: &Case,
    claim: &Claim,
    others: impl Iterator<Item = &'a Claim<'a>>,
    is_vouched_for: bool,
) -> Result<(), Stop> {
    let accepted = others.take_while(|other| other.key.is(KeyState::Accepted)).filter(|other| !other.is_beside(claim));
    let accepted = accepted.map(|other| (other.master, other.id.as_str(), other.key.fingerprint()));
    for (master, name, fingerprint) in accepted.chain(case.fixed_elsewhere.map(|(master, name)| (master, name, None))) {
        let may_be_this_key =
            master.listing == Listing::CouldNotAsk && name == claim.id.as_str() && fingerprint.is_none();
        let place = format!("{} on {}", quoted(name), master.name);
        match (may_be_this_key, is_vouched_for) {
            (true, true) => {}
            (true, false) => {
                return stop(
                    Hold::Unknown,
                    format!("the instance has joined as {place}, which could not be asked with which key"),
                );
            }
            (false, _) => {
                return stop(Hold::Conflict, format!("the instance already has another accepted key, {place}"));
            }
        }
    }
    Ok(())
}

fn unopposed(view: &View, claim: &Claim, fingerprint: Fingerprint, contenders: &[&Claim]) -> Result<(), Stop> {
    let opposes = |other: &&&Claim| {
        other.key.fingerprint() != Some(fingerprint) || other.id != claim.id && other.key.is(KeyState::Pending)
    };
    let opponent = match contenders.iter().find(opposes) {
        Some(other) => Some(format!("{} claims the same instance", other.as_seen_from(claim))),
        None => (contenders.iter().filter(|same| same.id == claim.id && same.key.is(KeyState::Pending)))
            .flat_map(|same| same.key.fingerprints(KeyState::Denied))
            .find(|rival| *rival != fingerprint && !was_revoked(view, &claim.id, *rival))
            .map(|rival| format!("another key was denied under this id ({rival})")),
    };
    opponent.map_or(Ok(()), |opponent| stop(Hold::Conflict, format!("{opponent}, and nothing says which is real")))
}

/// A revoked minion asks on for a while, and is denied if its successor has asked first.
fn was_revoked(view: &View, id: &MinionId, key: Fingerprint) -> bool {
    let holds_it =
        |instance: &&Instance| view.rules.receipt_of(instance).is_some_and(|receipt| receipt.is_for(id, key));
    let may_hold_it = |instance: &&Instance| {
        view.rules.templates.0.iter().any(|template| template.covers(&instance.scope.account) && template.has_shape(id))
    };
    let holders = Vec::from_iter(view.inventory.instances.values().filter(holds_it).filter(may_hold_it));
    !holders.is_empty() && holders.iter().all(|holder| holder.state.is_dead() || holder.expired(view.now).is_some())
}
