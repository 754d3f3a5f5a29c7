//! Judging the states that a master runs, for lifecycle hooks and on a Spot warning.

use super::finding::Finding;
use crate::{
    model::{Fault, Rules, Transition, quoted, some_of},
    salt::Setup,
};

const HOOKS: &str = "hooks";
const SPOT: &str = "spot_drain";

pub fn judge(rules: &Rules, setup: &Setup) -> Vec<Finding> {
    let has_hooks = !rules.lifecycle_hooks.is_empty();
    match &setup.states_error {
        Some(error) if has_hooks || rules.spot_drain => {
            let detail = format!("the extension runs no states: {}", quoted(error));
            let check = if has_hooks { HOOKS } else { SPOT };
            vec![Finding::fail_with(check, Fault::SaltMisconfigured, &detail, "mend that, and restart salt-master")]
        }
        _ => has_hooks.then(|| for_hooks(setup)).into_iter().chain(rules.spot_drain.then(|| for_spot(setup))).collect(),
    }
}

fn for_hooks(setup: &Setup) -> Finding {
    runs(HOOKS, setup, &[Transition::Launch, Transition::Terminate]).unwrap_or_else(|| {
        Finding::warn(
            HOOKS,
            "the master sets no states, so a launch goes on once its key is accepted, and a termination at once",
            "accept that, or set launch and drain under saltgate in the master's settings, and restart salt-master",
        )
    })
}

/// A hook without states still waits for the key, but a Spot warning without them does nothing at all.
fn for_spot(setup: &Setup) -> Finding {
    runs(SPOT, setup, &[Transition::Terminate]).unwrap_or_else(|| {
        Finding::fail_with(
            SPOT,
            Fault::SaltMisconfigured,
            "SpotDrain is on, but the master names no drain states",
            "set drain under saltgate in the master's settings and restart salt-master, or set SpotDrain to false",
        )
    })
}

/// Passes if the master has states for any of these.
fn runs(check: &'static str, setup: &Setup, wanted: &[Transition]) -> Option<Finding> {
    let set = setup.states.iter().filter(|(transition, names)| wanted.contains(transition) && !names.is_empty());
    let set = some_of(set.map(|(transition, names)| format!("{} {}", transition.states(), quoted(&names.join(",")))));
    (!set.is_empty()).then(|| Finding::pass(check, format!("the master runs: {set}")))
}
