//! Pointing out tags that were meant for saltgate, and have no effect.

use super::{About, MasterPlan, View};
use crate::model::{EXPIRES_TAG, FINGERPRINT_TAG, Failure, Fault, RECEIPT_TAG, quoted};

const KNOWN: [&str; 3] = [EXPIRES_TAG, FINGERPRINT_TAG, RECEIPT_TAG];

pub fn point_out(view: &View, plan: &mut MasterPlan) {
    let is_about_all = matches!(view.intent.about, About::Event(_) | About::Fleet);
    for instance in view.inventory.instances.values().filter(|instance| !instance.state.is_dead()) {
        let unreadable = instance.expiry().err().map(|problem| format!("never expires, since {problem}"));
        for problem in unreadable.into_iter().chain(instance.tags.keys().filter_map(|key| misspelt(key))) {
            if is_about_all || plan.steps.iter().any(|step| step.decision.is_about(&instance.id)) {
                let warning = Fault::BadTag.because(format!("{} {problem}", instance.id)).in_scope(&instance.scope);
                plan.warnings.push(Failure { instance_id: Some(instance.id.clone()), ..warning });
            }
        }
    }
}

/// It is not obeyed, since the IAM policies that guard these tags know only one spelling.
fn misspelt(key: &str) -> Option<String> {
    let plain = Some(key.trim().to_ascii_lowercase()).filter(|plain| plain.starts_with("salt"))?;
    let meant = KNOWN.into_iter().find(|known| *known != key && strsim::levenshtein(known, &plain) <= 3)?;
    Some(format!("has the tag {}, which saltgate does not read; rename it to {meant}", quoted(key)))
}
