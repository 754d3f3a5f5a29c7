//! What the rules say of one instance or key. `Rules` itself is declared with the table in `settings.rs`.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{
    Admission, Evidence, Fingerprint, Group, Hook, Instance, InstanceId, MinionId, Receipt, Rules, Template, Templates,
};

impl Rules {
    pub fn with_groups(&self, groups: Vec<Group>) -> Self {
        let mut seen = HashSet::new();
        let all = self.templates.0.iter().chain(groups.iter().flat_map(|group| &group.templates.0));
        let templates = Templates(all.filter(|template| seen.insert(template.to_string())).cloned().collect());
        Self { templates, groups, ..self.clone() }
    }

    pub fn group_of(&self, instance: &Instance) -> Option<&Group> {
        Group::of(instance, &self.groups)
    }

    /// The templates under which an instance may join.
    pub fn ids_of(&self, instance: &Instance) -> &Templates {
        static NONE: Templates = Templates(Vec::new());
        match self.group_of(instance) {
            Some(group) if group.admission.is_some() => &group.templates,
            None if self.groups.is_empty() => &self.templates,
            _ => &NONE,
        }
    }

    /// The stack's stands in for an instance that may not join, as it may have a key already.
    pub fn admission_of(&self, instance: &Instance) -> Admission {
        self.group_of(instance).and_then(|group| group.admission).unwrap_or(self.admission)
    }

    /// The evidence that an instance needs to join under this id. A name that AWS does not know always needs a proof.
    pub fn admission_as(&self, id: &str, instance: &Instance) -> Admission {
        let mut fitting = self.ids_of(instance).0.iter().filter(|template| template.fits(id, instance)).peekable();
        match self.admission_of(instance) {
            Admission::Inventory if fitting.peek().is_some() && fitting.all(Template::is_unknown_name) => {
                Admission::Tag
            }
            admission => admission,
        }
    }

    /// Whether the instance is within `AdmissionWindow` of its latest start, or of getting a new root volume.
    pub fn is_new(&self, instance: &Instance, now: Timestamp) -> bool {
        now < instance.renewed() + self.window
    }

    /// Whether the master makes every key, so that no minion sends one.
    pub fn only_preseeds(&self) -> bool {
        let mut of_groups = self.groups.iter().filter_map(|group| group.admission);
        self.admission == Admission::Preseed && of_groups.all(|admission| admission == Admission::Preseed)
    }

    pub fn answers(&self, hook: &Hook) -> bool {
        self.lifecycle_hooks.iter().any(|name| name.eq_ignore_ascii_case(&hook.name))
    }

    /// Where the templates are set, for a message.
    pub fn where_ids_are_set(&self) -> &'static str {
        if self.groups.is_empty() { "MinionIdTemplates" } else { "MinionIdTemplates or the groups' ids" }
    }

    /// The receipt that ties a key to the instance, signed or not. With `Receipts` off, a leftover counts for nothing.
    pub fn receipt_of(&self, instance: &Instance) -> Option<Receipt> {
        instance.receipt().filter(|_| self.receipts)
    }

    pub fn signed_receipt(&self, instance: &Instance) -> Option<Receipt> {
        self.receipt_of(instance)
            .filter(|receipt| self.receipt_key.as_ref().is_some_and(|key| receipt.is_signed_with(key)))
    }

    /// The receipt, if it is evidence for or against a key under this id. It needs no signature where tags are trusted anyway.
    pub fn trusted_receipt(&self, id: &str, instance: &Instance) -> Option<Receipt> {
        if self.admission_as(id, instance).trusts_tags() {
            self.receipt_of(instance)
        } else {
            self.signed_receipt(instance)
        }
    }

    /// Whether the instance's signed receipt shows that this key joined on the proof that its group wants.
    pub fn joined_on_proof(&self, id: &MinionId, key: Fingerprint, instance: &Instance) -> bool {
        let Some(proof) = self.admission_as(id, instance).proof() else { return false };
        self.signed_receipt(instance).is_some_and(|receipt| receipt.is_for(id, key) && receipt.evidence == proof)
    }

    pub fn new_receipt(
        &self,
        about: (InstanceId, MinionId, Fingerprint),
        evidence: Evidence,
        now: Timestamp,
    ) -> Receipt {
        Receipt::new(about, evidence, now, self.receipt_key.as_ref())
    }
}
