//! One instance has one key across all masters.

use super::*;
use crate::plan::Listing::{CouldNotAsk, Current};

fn admit() -> Request {
    Request::Admit(admit_of(ID))
}

#[test]
fn a_key_that_another_master_has_accepted_keeps_any_other_out() {
    let scene = || swept([instance(ID)]).key(Accepted, ID).are_elsewhere(Current);
    assert_eq!(scene().key(Pending, ID).on(ID), "accept inventory");
    assert_eq!(scene().strangers_key(Pending, ID).on(ID), "hold conflict");
    assert_eq!(scene().strangers_key(Pending, ID).request(admit()).on(ID), "hold conflict");
}

#[test]
fn of_two_pending_keys_only_a_proof_or_a_receipt_picks_one() {
    let scene = |instance| swept([instance]).strangers_key(Pending, ID).are_elsewhere(Current).key(Pending, ID);
    assert_eq!(scene(instance(ID)).on(ID), "hold conflict");
    assert_eq!(scene(instance(ID)).request(admit()).on(ID), "hold conflict");
    assert_eq!(scene(instance(ID).proving(key_of(ID))).on(ID), "accept tag");
    assert_eq!(scene(instance(ID).joined_as(ID)).on(ID), "accept receipt");
}

#[test]
fn a_key_that_was_denied_on_another_master_is_a_rival_here_too() {
    let scene = swept([instance(ID)]).strangers_key(Pending, ID).key(Denied, ID).are_elsewhere(Current);
    assert_eq!(scene.strangers_key(Pending, ID).on(ID), "hold conflict");
}

#[test]
fn a_master_that_cannot_be_asked_holds_up_only_what_its_accepted_key_puts_in_doubt() {
    let scene = |instance, state| swept([instance]).entry(state, ID, None).are_elsewhere(CouldNotAsk).key(Pending, ID);
    assert_eq!(scene(instance(ID), Pending).on(ID), "accept inventory");
    assert_eq!(scene(instance(ID), Accepted).on(ID), "hold unknown");
    assert_eq!(scene(instance(ID).joined_as(ID), Accepted).on(ID), "accept receipt");
    assert_eq!(scene(instance(ID), Pending).plan().masters.len(), 1);
}

#[test]
fn a_key_is_adopted_once_and_only_if_the_masters_agree() {
    let scene = || swept([instance(ID)]).key(Accepted, ID).are_elsewhere(Current);
    assert_eq!(scene().key(Accepted, ID).plan().adoptions.len(), 1);
    assert_eq!(scene().strangers_key(Accepted, ID).plan().adoptions.len(), 0);
    assert_eq!(scene().strangers_key(Accepted, ID).on(ID), "hold conflict");
}
