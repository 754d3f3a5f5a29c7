//! What a squatter can and cannot bring about when admission takes proof.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::{Audit, audit, changes, require};
use crate::sim::{
    fixtures::key_of,
    journal::{Call, Op},
    storm::History,
    world::Run,
};

pub fn accepts_no_squatter(history: &History) -> Audit {
    audit(changes(history).filter(|change| change.write.op != Op::Delete), |change| {
        require(change.write.after.key(change.name) != Some(key_of("squatter")), "it is a squatter's key")
    })
}

/// Counts the deletes that were sent, as one that changes nothing disturbs the fleet all the same.
pub fn only_sweeps_delete_and_only_once(history: &History) -> Audit {
    let check = |run: &Run| {
        let deletes = run.salt_calls().filter(|call| call.op == Op::Delete).count();
        let allowed = usize::from(run.event().is_none());
        (deletes <= allowed).then_some(deletes).ok_or_else(|| format!("{:?} sent {deletes} deletes", run.request))
    };
    history.runs.iter().map(check).sum()
}

pub fn reads_a_console_at_most_every_ten_seconds(history: &History) -> Audit {
    let mut examined = 0;
    for run in &history.runs {
        let mut last_read = BTreeMap::new();
        for entry in &run.calls {
            let Call::Console(id) = &entry.call else { continue };
            let Some(last) = last_read.insert(id, entry.at) else { continue };
            if entry.at.duration_since(last) < SignedDuration::from_secs(10) {
                return Err(format!("the console of {id} was read at {last}, and again at {}", entry.at));
            }
            examined += 1;
        }
    }
    Ok(examined)
}
