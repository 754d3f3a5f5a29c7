//! An instance's own word on which key is its key.

use jiff::Timestamp;

use super::{
    MasterPlan, Urgency, View, Wants,
    case::{Claim, Stop, stop},
};
use crate::model::{
    Accept, Admission, Console, Evidence, FINGERPRINT_TAG, Fault, Fingerprint, Hold, Instance, Key, KeyState, MinionId,
    Rules, quoted,
};

#[derive(Clone, Copy)]
pub struct Proof {
    pub fingerprint: Fingerprint,
    pub reason: Accept,
    pub source: &'static str,
}

/// Whether the instance's proof, or else its receipt, names this key.
pub fn vouches_for(
    rules: &Rules,
    (instance, console): (&Instance, Option<Console>),
    (id, key): (&MinionId, Fingerprint),
    now: Timestamp,
) -> bool {
    let receipt = rules.trusted_receipt(id, instance);
    match Proof::given(rules.admission_as(id, instance), instance, console) {
        Ok(Some(proof)) if receipt.is_none() || outranks(rules, id, instance, now) => proof.fingerprint == key,
        Ok(_) => receipt.is_some_and(|receipt| receipt.is_for(id, key)),
        Err(_) => false,
    }
}

/// Whether a proof stands above the key that the instance has joined with. A tag always does. A console does only
/// while the instance is new, since a rebuilt one has a new key, and no operator has admitted a key since.
fn outranks(rules: &Rules, id: &str, instance: &Instance, now: Timestamp) -> bool {
    let receipt = || rules.signed_receipt(instance);
    let is_admitted =
        || receipt().is_some_and(|it| it.evidence == Evidence::Operator && it.joined >= instance.renewed());
    rules.admission_as(id, instance) != Admission::Console || rules.is_new(instance, now) && !is_admitted()
}

/// The same, where an operator may be admitting a key right now.
pub fn outranks_joined_key(view: &View, id: &MinionId, instance: &Instance) -> bool {
    outranks(view.rules, id, instance, view.now) && !is_overruled(view, id, instance)
}

/// Whether an operator's `admit` sets the console aside. It can for an instance that saltgate has seen join, and for
/// an accepted key whose fingerprint the operator gives.
pub fn is_overruled(view: &View, id: &MinionId, instance: &Instance) -> bool {
    let is_confirmed = view.intent.word_for(id).is_some_and(|word| word.fingerprint.is_some())
        && view.keys.get(id.as_str()).is_some_and(|key| key.is(KeyState::Accepted));
    view.intent.admits(id)
        && view.rules.admission_as(id, instance) == Admission::Console
        && (is_confirmed || view.rules.signed_receipt(instance).is_some())
}

/// Why no proof admits a key, unless the admission needs none.
pub fn missing(view: &View, id: &str, instance: &Instance) -> Option<&'static str> {
    Some(match (view.rules.admission_as(id, instance), view.inventory.consoles.get(&instance.id)) {
        (Admission::Inventory, _) => return None,
        (Admission::Tag, _) => "the instance has no saltgate:fingerprint tag",
        (Admission::Console, Some(Console::Delayed)) => {
            "the instance's console shows no saltgate-fingerprint line; on a Xen type the text comes minutes late"
        }
        (Admission::Console, Some(Console::Unsupported)) => "EC2 has no console for the instance",
        (Admission::Console, _) => "the instance's console shows no saltgate-fingerprint line",
        (Admission::Preseed, _) => "nothing shows that the master made this key",
    })
}

pub fn point_out_missing_consoles(view: &View, plan: &mut MasterPlan) {
    let unsupported = view.inventory.consoles.iter().filter(|(_, console)| **console == Console::Unsupported);
    for instance in unsupported.filter_map(|(id, _)| view.inventory.instances.get(id)) {
        let message = format!(
            "ec2:GetConsoleOutput is not supported for {}, so it cannot prove a key; put it in a group whose admission \
             is tag",
            instance.id
        );
        plan.warnings.push(Fault::AwsFailed.because(message).in_scope(&instance.scope).on_instance(&instance.id));
    }
}

impl Proof {
    /// The proof that bears on a key under this id. The plan asks for a console that has not been read.
    pub fn of(
        view: &View,
        id: &MinionId,
        instance: &Instance,
        urgency: Urgency,
        wants: &mut Wants,
    ) -> Result<Option<Self>, Stop> {
        let (admission, console) = (view.rules.admission_as(id, instance), view.inventory.consoles.get(&instance.id));
        if admission == Admission::Console && console.is_none() && view.intent.is_about(&instance.id, [id]) {
            wants.console(instance.id.clone(), urgency);
        }
        Self::given(admission, instance, console.copied())
    }

    fn given(admission: Admission, instance: &Instance, console: Option<Console>) -> Result<Option<Self>, Stop> {
        match admission {
            // The tag binds under `inventory` too, so a fleet can take it up one image at a time.
            Admission::Inventory | Admission::Tag => Self::tagged(instance),
            Admission::Console => Self::printed(console),
            Admission::Preseed => Ok(None),
        }
    }

    /// The proof for a key that is accepted already. A console costs a call for each instance, so it is read only if
    /// it could cost the key its place, or an operator asks.
    pub fn at_hand(view: &View, instance: &Instance, claim: &Claim, wants: &mut Wants) -> Result<Option<Self>, Stop> {
        let id = &claim.id;
        if view.rules.admission_as(id, instance) != Admission::Console {
            return Self::of(view, id, instance, Urgency::Verdict, wants);
        }
        let is_asked = view.intent.explains(id, instance) || view.intent.admits(id);
        let is_read = view.inventory.consoles.contains_key(&instance.id);
        if !outranks(view.rules, id, instance, view.now) {
            let proof = (is_asked || is_read).then(|| Self::of(view, id, instance, Urgency::Verdict, wants));
            return Ok(proof.and_then(Result::ok).flatten());
        }
        // A key that was swapped in just before an accept shows only in that it is not the receipt's. An adopted one
        // may have got its receipt before the console showed a proof.
        let is_off_receipt = view.intent.does_upkeep
            && view.rules.signed_receipt(instance).is_none_or(|receipt| {
                receipt.evidence == Evidence::Adopted
                    || claim.fingerprint(wants).is_ok_and(|fingerprint| !receipt.is_for(id, fingerprint))
            });
        if is_asked || is_read || claim.key.has(KeyState::Denied) {
            Self::of(view, id, instance, Urgency::Verdict, wants)
        } else if is_off_receipt {
            // Nothing else speaks against the key, so it stays healthy if this sweep has no read to spare.
            Ok(Self::of(view, id, instance, Urgency::Upkeep, wants).unwrap_or_default())
        } else {
            Ok(None)
        }
    }

    pub fn tagged(instance: &Instance) -> Result<Option<Self>, Stop> {
        let Some(value) = instance.tag(FINGERPRINT_TAG) else { return Ok(None) };
        match value.parse() {
            Ok(fingerprint) => Ok(Some(Self { fingerprint, reason: Accept::Tag, source: "saltgate:fingerprint tag" })),
            Err(expected) => {
                stop(Hold::WrongProof, format!("the tag {FINGERPRINT_TAG} is {}; expected {expected}", quoted(value)))
            }
        }
    }

    fn printed(console: Option<Console>) -> Result<Option<Self>, Stop> {
        match console {
            Some(Console::Proof(fingerprint)) => {
                Ok(Some(Self { fingerprint, reason: Accept::Console, source: "console" }))
            }
            Some(Console::Silent | Console::Delayed | Console::Unsupported) => Ok(None),
            // Not the same as no proof, which would let an outdated receipt decide.
            Some(Console::Unreadable) => stop(Hold::Unknown, "the instance's console could not be read"),
            None => stop(Hold::Unknown, "the instance's console was not read yet"),
        }
    }

    pub fn check(self, fingerprint: Fingerprint) -> Result<(), Stop> {
        if fingerprint == self.fingerprint {
            return Ok(());
        }
        stop(Hold::WrongProof, format!("the instance's {} names another key: {}", self.source, self.fingerprint))
    }

    /// Whether a sweep should clear the name for the real minion. Only a denied key shows that
    /// anyone is kept out; without one, a stranger could have a delete for the asking.
    pub fn unmasks(self, view: &View, key: &Key) -> bool {
        let blocks_someone = match key.state() {
            Some(KeyState::Pending) => key.rival().is_some(),
            Some(KeyState::Accepted) => key.fingerprints(KeyState::Denied).any(|denied| denied == self.fingerprint),
            _ => false,
        };
        view.intent.does_upkeep && key.fingerprint().is_some_and(|found| found != self.fingerprint) && blocks_someone
    }
}
