//! Whose key a name-only id is, and what a receipt decides.

use super::*;

fn holder(state: State) -> Instance {
    web1(ID).aged("72h").joined_as(WEB1).in_state(state)
}

#[test]
fn a_name_is_revoked_only_while_its_key_is_the_one_on_the_receipt() {
    let scene = || swept([holder(State::Terminated), web1(OTHER)]);
    assert_eq!(scene().key(Accepted, WEB1).on(WEB1), "revoke terminated");
    assert_eq!(scene().strangers_key(Accepted, WEB1).on(WEB1), "keep healthy");
}

#[test]
fn a_live_holder_of_the_same_key_outranks_a_dead_one() {
    let heir = web1(OTHER).tagged(RECEIPT_TAG, &unsigned_receipt(OTHER, WEB1, key_of(ID)));
    assert_eq!(swept([holder(State::Terminated), heir]).key(Accepted, WEB1).on(WEB1), "keep healthy");
}

#[test]
fn an_inherited_key_stays_while_the_heirs_receipt_may_be_on_its_way() {
    let on = |heir| swept([holder(State::Terminated), heir]).key(Accepted, WEB1).on(WEB1);
    assert_eq!(on(web1(OTHER).proving(key_of(ID))), "keep healthy");
    assert_eq!(on(web1(OTHER).aged("6m")), "keep healthy");
    assert_eq!(on(web1(OTHER).aged("31m")), "revoke terminated");
}

#[test]
fn a_cloned_receipt_is_void() {
    let clone = |state| web1(OTHER).aged("2h").tagged(RECEIPT_TAG, &receipt_of(ID, WEB1)).in_state(state);
    assert_eq!(swept([clone(State::Running)]).key(Pending, WEB1).on(WEB1), "hold too_old");
    assert_eq!(swept([clone(State::Terminated)]).key(Accepted, WEB1).on(WEB1), "hold orphan");
}

#[test]
fn a_name_that_fits_two_is_ambiguous_unless_the_policy_leaves_one() {
    let scene = || swept([web1(ID).tagged("Salt", "yes"), web1(OTHER)]).key(Pending, WEB1);
    assert_eq!(scene().on(WEB1), "hold ambiguous");
    assert_eq!(scene().set("RequiredTags", "Salt").on(WEB1), "accept inventory");
}

#[test]
fn a_name_is_unknown_while_any_scope_is_silent() {
    assert_eq!(swept([holder(State::Terminated)]).key(Accepted, WEB1).ec2_failed().on(WEB1), "hold unknown");
    assert_eq!(swept([web1(ID)]).key(Pending, WEB1).ec2_failed().on(WEB1), "hold unknown");
}

#[test]
fn a_pending_key_on_another_instances_receipt_does_not_admit_a_newcomer() {
    let scene = |state| swept([holder(state), web1(OTHER)]).key(Pending, WEB1);
    assert_eq!(scene(State::Stopped).on(WEB1), "hold conflict");
    assert_eq!(scene(State::ShuttingDown).on(WEB1), "revoke terminated");
    assert_eq!(scene(State::Terminated).on(WEB1), "revoke terminated");
}

#[test]
fn a_successor_inherits_a_dead_instances_key_by_a_proof_or_by_going_unopposed() {
    let scene = |heir| swept([holder(State::Terminated), heir]).key(Pending, WEB1);
    assert_eq!(scene(web1(OTHER).proving(key_of(ID))).on(WEB1), "accept tag");
    assert_eq!(scene(web1(OTHER).aged("6m")).on(WEB1), "accept inventory");
    assert_eq!(scene(web1(OTHER).aged("6m")).strangers_key(Denied, WEB1).on(WEB1), "revoke terminated");
}

#[test]
fn a_receipt_waives_the_age_but_not_the_policy_or_a_proof() {
    let scene = |instance| swept([instance]).key(Pending, WEB1);
    assert_eq!(scene(holder(State::Running)).on(WEB1), "accept receipt");
    assert_eq!(scene(holder(State::Running)).set("RequiredTags", "Salt").on(WEB1), "hold policy");
    assert_eq!(scene(holder(State::Running).proving(key_of("new"))).on(WEB1), "hold wrong_proof");
}

#[test]
fn only_an_operator_overrides_an_older_receipt() {
    let scene = || swept([holder(State::Running)]).strangers_key(Pending, WEB1);
    assert_eq!(scene().on(WEB1), "hold conflict");
    assert_eq!(scene().request(Request::Admit(admit_of(WEB1))).on(WEB1), "accept operator");
}

#[test]
fn expiry_deletes_a_name_only_on_its_receipt() {
    assert_eq!(swept([holder(State::Running).expiring(0)]).key(Accepted, WEB1).on(WEB1), "revoke expired");
    assert_eq!(swept([holder(State::Running).expiring(1)]).key(Accepted, WEB1).on(WEB1), "keep healthy");
    assert_eq!(swept([web1(ID).expiring(0)]).key(Accepted, WEB1).on(WEB1), "hold expired");
}

#[test]
fn a_malformed_expiry_bars_admission_and_never_revokes() {
    let scene = |state| swept([instance(ID).tagged(EXPIRES_TAG, "yesterday")]).key(state, ID);
    assert_eq!([scene(Pending).on(ID), scene(Accepted).on(ID)], ["hold policy", "keep healthy"]);
}

#[test]
fn a_template_of_tags_alone_makes_no_orphans() {
    let scene = || swept([]).key(Accepted, WEB1);
    assert_eq!(scene().on(WEB1), "hold orphan");
    assert_eq!(scene().set("MinionIdTemplates", "{tag:Name}").on(WEB1), "ignore unmanaged");
}

#[test]
fn not_even_an_operator_admits_the_key_on_a_live_instances_receipt_for_another() {
    let scene = || swept([holder(State::Stopped), web1(OTHER)]).key(Pending, WEB1);
    assert_eq!(scene().on(WEB1), "hold conflict");
    assert_eq!(scene().request(Request::Admit(admit_of(WEB1))).on(WEB1), "hold conflict");
}

#[test]
fn with_receipts_off_a_leftover_one_vouches_for_no_key() {
    let (instance, id) = (instance(ID).joined_as(ID), ID.parse().unwrap());
    let vouches = |receipts| vouches_for(&rules(&[("Receipts", receipts)]), (&instance, None), (&id, key_of(ID)), NOW);
    assert_eq!([vouches("true"), vouches("false")], [true, false]);
}
