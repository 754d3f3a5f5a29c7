//! The order of the checks. Where a test breaks two rules, the earlier one must decide.

use super::*;

fn dead() -> Instance {
    instance(ID).in_state(State::Terminated)
}

#[test]
fn a_young_running_instance_gets_its_key_accepted() {
    assert_eq!(listed(instance(ID).aged("29m 59s")).key(Pending, ID).on(ID), "accept inventory");
    assert_eq!(listed(instance(ID).aged("30m")).key(Pending, ID).on(ID), "hold too_old");
}

#[test]
fn keys_that_are_set_aside_outlive_their_instance() {
    assert_eq!(listed(dead()).set("ProtectedMinions", "web-*").key(Accepted, ALIAS).on(ALIAS), "ignore protected");
    assert_eq!(listed(dead()).key(Rejected, ID).on(ID), "ignore rejected");
    let unmanaged = format!("{ID}_db");
    assert_eq!(listed(dead()).key(Accepted, &unmanaged).on(&unmanaged), "ignore unmanaged");
}

#[test]
fn revocation_comes_before_the_ban_and_the_policy() {
    let scene = listed(dead()).set("RequiredTags", "Salt").key(Accepted, ID).key(Rejected, ALIAS);
    assert_eq!(scene.on(ID), "revoke terminated");
}

#[test]
fn a_dead_instances_pending_key_goes_only_with_an_accepted_one() {
    assert_eq!(listed(dead()).key(Pending, ALIAS).on(ALIAS), "hold deferred");
    assert_eq!(listed(dead()).key(Pending, ALIAS).key(Accepted, ID).on(ALIAS), "revoke terminated");
}

#[test]
fn an_event_is_no_evidence_against_ec2() {
    assert_eq!(listed(instance(ID)).event(State::Terminated).key(Accepted, ID).on(ID), "keep healthy");
}

#[test]
fn absence_revokes_only_on_a_termination_that_every_scope_answered_for() {
    let scene = || unlisted().key(Accepted, ID);
    assert_eq!(scene().event(State::Terminated).on(ID), "revoke terminated");
    assert_eq!(scene().event(State::Terminated).ec2_failed().on(ID), "hold unknown");
    assert_eq!(scene().event(State::ShuttingDown).on(ID), "hold orphan");
}

#[test]
fn the_instance_is_found_before_the_ban() {
    assert_eq!(unlisted().key(Pending, ID).key(Rejected, ALIAS).on(ID), "hold no_instance");
}

#[test]
fn the_ban_holds_under_every_spelling_and_comes_before_running() {
    let scene = listed(instance(ID).in_state(State::Stopped)).key(Pending, ID).strangers_key(Rejected, ALIAS);
    assert_eq!(scene.on(ID), "ignore rejected");
}

#[test]
fn running_comes_before_the_policy() {
    let scene = listed(instance(ID).in_state(State::Pending)).set("RequiredTags", "Salt").key(Pending, ID);
    assert_eq!(scene.on(ID), "hold not_running");
}

#[test]
fn the_policy_comes_before_a_conflict_and_a_proof() {
    let scene = listed(instance(ID).proving(key_of(ID))).set("RequiredTags", "Salt").key(Pending, ID);
    assert_eq!(scene.key(Accepted, ALIAS).on(ID), "hold policy");
}

#[test]
fn each_policy_setting_governs_admission_and_never_revokes() {
    for (setting, good, bad) in [
        ("RequiredTags", "Env=prod", "Env=test"),
        ("AllowedVpcs", "vpc-0a1b2c3d", "vpc-ffffffff"),
        ("AllowedImages", "ami-0a1b2c3d", "ami-ffffffff"),
        ("AllowedProfiles", "minion", "builder"),
    ] {
        let scene = |value, state| listed(instance(ID).tagged("Env", "prod")).set(setting, value).key(state, ID);
        let verdicts = [scene(good, Pending), scene(bad, Pending), scene(bad, Accepted)].map(|scene| scene.on(ID));
        assert_eq!(verdicts, ["accept inventory", "hold policy", "keep healthy"], "{setting}");
    }
}

#[test]
fn a_conflict_comes_before_the_age() {
    let scene = listed(instance(ID).aged("2h")).key(Pending, ID).strangers_key(Pending, ALIAS);
    assert_eq!([scene.on(ID), scene.on(ALIAS)], ["hold conflict"; 2]);
}

#[test]
fn an_instance_gets_no_second_key_even_with_a_proof() {
    let scene = listed(instance(ID).proving(key_of(ID))).key(Pending, ID).strangers_key(Accepted, ALIAS);
    assert_eq!([scene.on(ID), scene.on(ALIAS)], ["hold conflict", "hold wrong_proof"]);
}

#[test]
fn a_denied_key_is_a_conflict_unless_it_is_a_leftover() {
    let scene = |state| listed(instance(ID)).key(state, ID);
    assert_eq!(scene(Pending).strangers_key(Denied, ID).on(ID), "hold conflict");
    assert_eq!(scene(Accepted).strangers_key(Denied, ID).on(ID), "hold conflict");
    assert_eq!(scene(Pending).key(Denied, ID).on(ID), "accept inventory");
    assert_eq!(scene(Accepted).key(Denied, ID).on(ID), "keep healthy");
}

#[test]
fn a_proof_singles_out_one_key_at_any_age() {
    let scene = listed(instance(ID).aged("72h").proving(key_of(ID))).key(Pending, ID).strangers_key(Pending, ALIAS);
    assert_eq!([scene.on(ID), scene.on(ALIAS)], ["accept tag", "hold wrong_proof"]);
}

#[test]
fn a_malformed_proof_admits_nobody() {
    assert_eq!(listed(instance(ID).tagged(FINGERPRINT_TAG, "soon")).key(Pending, ID).on(ID), "hold wrong_proof");
}

#[test]
fn editing_a_tag_bars_a_pending_name_but_never_orphans_an_accepted_one() {
    let name = format!("{ID}.prod");
    let scene = |state| listed(instance(ID).tagged("Env", "test")).key(state, &name);
    assert_eq!(scene(Pending).on(&name), "hold no_instance");
    assert_eq!(scene(Accepted).on(&name), "keep healthy");
}

#[test]
fn an_id_that_carries_two_instances_is_ambiguous() {
    let name = format!("{OTHER}-{ID}");
    assert_eq!(listed(instance(ID)).key(Pending, &name).on(&name), "hold ambiguous");
}

#[test]
fn a_key_is_held_until_its_fingerprint_is_read() {
    let scene = listed(instance(ID)).entry(Pending, ID, None);
    assert_eq!(scene.on(ID), "hold unknown");
    assert_eq!(scene.plan().missing.keys[MASTER], [ID.parse().unwrap()].into());
}
