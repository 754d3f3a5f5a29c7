//! Which accepted keys a sweep writes a receipt for.

use super::*;

fn adopted(scene: Scene) -> Vec<String> {
    scene.plan().adoptions.iter().map(|(_, receipt)| receipt.to_string()).collect()
}

#[track_caller]
fn assert_not_adopted(scene: Scene) {
    assert_eq!(adopted(scene), [""; 0]);
}

#[test]
fn an_id_is_adopted_at_any_age_and_a_name_once_past_the_window() {
    assert_eq!(adopted(swept([instance(ID)]).key(Accepted, ID)), [receipt_of(ID, ID)]);
    assert_eq!(adopted(swept([web1(ID).aged("30m")]).key(Accepted, WEB1)), [receipt_of(ID, WEB1)]);
    assert_not_adopted(swept([web1(ID).aged("29m")]).key(Accepted, WEB1));
}

#[test]
fn a_name_that_may_be_anothers_is_not_adopted() {
    let old = || web1(OTHER).aged("2h");
    assert_not_adopted(swept([old(), web1(ID).in_state(State::Stopped)]).key(Accepted, WEB1));
    assert_not_adopted(swept([old(), instance(ID).joined_as(WEB1)]).key(Accepted, WEB1));
    assert_not_adopted(swept([old(), instance(ID).joined_as(WEB1).in_state(State::Terminated)]).key(Accepted, WEB1));
    assert_not_adopted(swept([old()]).key(Accepted, WEB1).strangers_key(Denied, WEB1));
    assert_not_adopted(swept([old()]).key(Accepted, WEB1).ec2_failed());
}

#[test]
fn adoption_contradicts_neither_a_proof_nor_a_receipt() {
    assert_not_adopted(swept([instance(ID).proving(key_of(ID))]).strangers_key(Accepted, ID));
    assert_not_adopted(swept([instance(ID).joined_as(ID)]).strangers_key(Accepted, ID));
}

#[test]
fn neither_of_an_instances_two_keys_is_adopted() {
    assert_not_adopted(swept([web1(ID).aged("2h")]).key(Accepted, ID).key(Accepted, WEB1));
}

#[test]
fn only_a_sweep_with_receipts_on_adopts_and_never_a_protected_key() {
    let scene = || listed(instance(ID)).key(Accepted, ID);
    assert_not_adopted(scene());
    assert_not_adopted(scene().request(Request::Sweep).set("Receipts", "false"));
    assert_not_adopted(scene().request(Request::Sweep).set("ProtectedMinions", "i-*"));
}
