//! Everything that could keep the new key out is checked before anything is deleted.

use super::Replacement;
use crate::{
    model::{Admission, Admit, Evidence, Hold, KeyState},
    plan::{
        MasterPlan, OwnedKey, Ownership, Stop, Urgency, eligible, group,
        judge::{pending, shared::SharedKeys},
        proof::Proof,
        stop,
    },
};

type Published = Result<Option<Proof>, Stop>;

impl Replacement<'_> {
    /// Returns the evidence for a new receipt, if one is due.
    pub(super) fn check(
        &self,
        word: &Admit,
        shared: &SharedKeys,
        plan: &mut MasterPlan,
    ) -> Result<Option<Evidence>, Stop> {
        let Self { view, instance, id, key, .. } = *self;
        if word.instance.as_ref().is_some_and(|named| *named != instance.id) {
            return stop(Hold::WrongInstance, format!("the id belongs to {}", instance.id));
        }
        eligible::unexpired(view, instance)?;
        group::check(view, instance, Some(id), plan)?;
        pending::fits(view, self.keys, id)?;
        pending::not_banned(self.keys)?;
        eligible::running(instance)?;
        eligible::policy(view, instance)?;
        self.is_all_known(plan)?;
        self.may_delete_the_others()?;

        let proof = Proof::of(view, id, instance, Urgency::Verdict, &mut plan.missing);
        self.is_a_real_key(&proof)?;
        if self.is_under_console() && !self.is_moved() {
            shared.check(view, instance, key, &mut plan.missing)?;
        }
        let evidence = self.evidence(proof)?;
        let is_recorded = match evidence {
            _ if self.is_moved() => false,
            Evidence::Replaced => {
                self.receipt().is_some_and(|it| it.evidence == evidence && it.outranks_console(instance))
            }
            _ => self.receipt().is_some(),
        };
        Ok((view.rules.receipts && !is_recorded).then_some(evidence))
    }

    /// Whether only the operator's word makes the key this instance's.
    fn is_moved(&self) -> bool {
        self.named().any(|owned| owned.ownership == Ownership::Operator)
    }

    fn is_under_console(&self) -> bool {
        self.view.rules.admission_as(self.id, self.instance) == Admission::Console
    }

    fn is_all_known(&self, plan: &mut MasterPlan) -> Result<(), Stop> {
        if let Some(master) = self.view.unasked_master() {
            return stop(Hold::Unknown, format!("{} could not be asked", master.name));
        }
        // The plan asks for all of them at once. A flawed key can be deleted unread.
        let sound = self.all().filter(|owned| owned.key.flaw().is_none());
        for read in Vec::from_iter(sound.map(|owned| owned.fingerprint(&mut plan.missing))) {
            read?;
        }
        if self.named().count() < self.masters_with_the_id() {
            return stop(Hold::Conflict, "another master's key under this id is rejected, or is not this instance's");
        }
        Ok(())
    }

    /// An accepted key under another id is never deleted on a name alone, or for an instance id that may be mistyped.
    fn may_delete_the_others(&self) -> Result<(), Stop> {
        if let Some(Ownership::Borrowed(holder)) = self.named().map(|owned| &owned.ownership).next() {
            return stop(Hold::Conflict, format!("the key is on the receipt of {holder}; to move it, add --instance"));
        }
        let receipt = self.view.rules.receipt_of(self.instance);
        let is_tied = |owned: &OwnedKey| {
            owned.ownership == Ownership::Carried
                || receipt.as_ref().zip(owned.key.fingerprint()).is_some_and(|(it, key)| it.is_for(&owned.id, key))
        };
        let mut others = self.all().filter(|owned| owned.id != *self.id && owned.key.is(KeyState::Accepted));
        let kept = others.find(|owned| self.is_moved() || !is_tied(owned)).map(|owned| owned.id.as_str());
        let Some(other) = kept.or(self.keys.untouchable).or(self.keys.untouchable_elsewhere.map(|(_, name)| name))
        else {
            return Ok(());
        };
        let why = format!(
            "{} has the accepted key {other:?}; if that is to go, delete it with salt-key -d",
            self.instance.id
        );
        stop(Hold::Conflict, why)
    }

    /// A mistyped fingerprint must not cost the instance the key that it has.
    fn is_a_real_key(&self, proof: &Published) -> Result<(), Stop> {
        if self.has_asked() {
            return Ok(());
        }
        if let Some(other) = self.other_id() {
            return stop(Hold::WrongFingerprint, format!("that key asked as {other}, and not under this id"));
        }
        let is_resumed = self.receipt().is_some() && !self.all().any(|owned| owned.key.is(KeyState::Accepted));
        if is_resumed || proof.clone()?.is_some_and(|proof| proof.fingerprint == self.key) {
            return Ok(());
        }
        let advice = "check the fingerprint, and restart salt-minion if it has not asked yet";
        stop(Hold::WrongFingerprint, format!("no key with that fingerprint has asked under this id; {advice}"))
    }

    /// The console keeps the line for the old key. Sweeps would go back to that key, unless a signed receipt overrules it.
    fn evidence(&self, proof: Published) -> Result<Evidence, Stop> {
        let Err((verdict, why)) = proof.and_then(|proof| proof.map_or(Ok(()), |proof| proof.check(self.key))) else {
            return Ok(Evidence::Operator);
        };
        let can_sign = self.view.rules.receipts && self.view.rules.receipt_key.is_some();
        match self.is_under_console() {
            true if can_sign && !self.is_moved() => Ok(Evidence::Replaced),
            true if verdict.is(Hold::Unknown) => stop(verdict, why),
            true => {
                let line = format!("saltgate-fingerprint {} {}", self.instance.id, self.key);
                stop(
                    verdict,
                    format!("{why}; if this key is its own, first run there as root: echo '<2>{line}' >/dev/kmsg"),
                )
            }
            false => stop(verdict, format!("{why}; correct that tag first")),
        }
    }
}
