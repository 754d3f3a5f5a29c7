//! Judging the settings and the AWS side.

use super::finding::Finding;
use crate::{
    aws::Storage,
    model::{Fallible, Instance, Rules},
};

/// Settings that do not parse never get this far.
pub fn settings(rules: &Rules, masters: usize) -> Finding {
    if rules.dry_run {
        let fix = "once `saltgate plan` shows what you expect, set DryRun to false";
        return Finding::warn("settings", "DryRun is on, so no key is accepted or revoked", fix);
    }
    Finding::pass("settings", format!("masters: {masters}; admission: {}", rules.admission))
}

pub fn inventory(instances: &[Instance]) -> Finding {
    let live = instances.iter().filter(|one| !one.state.is_dead()).count();
    Finding::pass("inventory", format!("ec2:DescribeInstances lists {}, {live} live", instances.len()))
}

pub fn receipts(rules: &Rules, instance: &Instance, rehearsal: Fallible<()>) -> Finding {
    // A name-only key is accepted only after its receipt is written.
    let is_needed = !rules.dry_run && rules.templates.name_only().next().is_some();
    match rehearsal {
        Ok(()) => Finding::pass("receipts", format!("ec2:CreateTags passed a dry run on {}", instance.id)),
        Err(failure) if is_needed => Finding::fail("receipts", failure),
        Err(failure) => Finding::tolerate("receipts", &failure, "no receipt can be written"),
    }
}

pub fn kms(parameter: &str, storage: Fallible<Storage>) -> Finding {
    let exposed = |how| {
        Finding::warn(
            "kms",
            format!("{parameter} {how}, so any instance with AmazonSSMManagedInstanceCore can read the password"),
            "store it as a SecureString under a KMS key of its own, which only saltgate's role may decrypt with",
        )
    };
    match storage {
        Ok(Storage::Plain) => exposed("is not encrypted"),
        Ok(Storage::Encrypted(key)) if key.ends_with("alias/aws/ssm") => exposed("uses the default key alias/aws/ssm"),
        Ok(Storage::Encrypted(key)) => Finding::pass("kms", format!("{parameter} is encrypted with {key}")),
        Err(failure) => Finding::tolerate("kms", &failure, "cannot tell which KMS key guards the password"),
    }
}
