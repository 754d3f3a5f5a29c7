"""What `tag` and `console` share: a key needs a proof, and a sweep clears squatters out of the real minion's way."""

import pytest

from rig.keys import public_key
from tests.support import OLD, has_receipt, publish, receipt, states


@pytest.fixture(params=["tag", "console"], autouse=True)
def mode(request, gate):
    gate.configure(Admission=request.param)
    return request.param


@pytest.fixture
def own_key(aws, mode):
    """An instance's id, and the key that it has published."""
    web, key = aws.launch(), public_key()
    publish(aws, mode, web.id, key)
    return web.id, key


def test_a_proven_key_gets_in_at_any_age(aws, keys, gate, mode):
    web = aws.launch(age=OLD)
    key = keys.plant(web.id, "pending")
    publish(aws, mode, web.id, key)
    assert gate.send(web.id, "running").verdicts == {web.id: f"accept/{mode}"}
    assert keys.snapshot() == {"accepted": {web.id: key}}
    assert has_receipt(aws, web.id, key)


def test_youth_is_no_proof(aws, gate, salt, web):
    assert gate.send(web.id, "running").verdicts == {web.id: "hold/no_proof"}
    assert gate.command("sweep").verdicts == {web.id: "hold/no_proof"}
    assert salt.writes == aws.writes == []


def test_the_other_modes_proof_is_no_proof(aws, keys, gate, salt, web, mode):
    publish(aws, {"tag": "console", "console": "tag"}[mode], web.id, keys.pem(web.id, "pending"))
    assert gate.send(web.id, "running").verdicts == {web.id: "hold/no_proof"}
    assert salt.writes == []


def test_a_proof_that_comes_after_the_key_is_waited_for(aws, keys, gate, salt, web, mode):
    salt.after("key.list_all", lambda: publish(aws, mode, web.id, keys.pem(web.id, "pending")), skip=1)
    assert gate.send(web.id, "running", KeyWait="1m").verdicts == {web.id: f"accept/{mode}"}


def test_without_a_proof_the_key_on_the_receipt_gets_back_in(aws, keys, gate, web):
    aws.tag(web.id, receipt(web.id, keys.pem(web.id, "pending")))
    assert gate.command("sweep").verdicts == {web.id: "accept/receipt"}


def test_without_a_proof_the_operators_word_is_enough(keys, gate, web):
    assert gate.command("admit", web.id).verdicts == {web.id: "accept/operator"}
    assert states(keys) == {web.id: "accepted"}


def test_a_new_instances_proof_outranks_the_receipt(aws, keys, gate, salt, own_key):
    web, _ = own_key
    aws.tag(web, receipt(web, keys.plant(web, "pending")))
    assert gate.send(web, "running").verdicts == {web: "hold/wrong_proof"}
    assert salt.writes == []


def test_a_proof_outranks_the_operator_on_a_first_key(keys, gate, salt, own_key):
    web, _ = own_key
    keys.plant(web, "pending")
    assert gate.command_failing("admit", web).verdicts == {web: "hold/wrong_proof"}
    assert salt.writes == []


@pytest.mark.parametrize("state", ["pending", "accepted"])
def test_a_wrong_key_on_the_receipt_that_keeps_nobody_out_earns_no_delete(aws, keys, gate, salt, own_key, state):
    web, _ = own_key
    aws.tag(web, receipt(web, keys.plant(web, state)))
    assert gate.command("explain", web).verdicts == {web: "hold/wrong_proof"}
    gate.command("sweep")
    assert salt.writes == []


@pytest.mark.parametrize("others", [[], ["denied"]], ids=["alone", "with a stranger's denied"])
def test_an_accepted_key_without_a_receipt_goes_if_it_contradicts_a_new_instances_proof(keys, gate, own_key, others):
    web, _ = own_key
    for state in ["accepted", *others]:
        keys.plant(web, state)
    assert (gate.command("sweep").verdicts, states(keys)) == ({web: "revoke/squatter"}, {})


def test_it_stays_once_the_instance_is_no_longer_new(aws, keys, gate, salt, own_key, mode):
    web, _ = own_key
    aws.set_age(web, OLD)
    keys.plant(web, "accepted")
    assert gate.command("sweep").verdicts == {web: {"tag": "hold/wrong_proof", "console": "hold/conflict"}[mode]}
    assert salt.writes == aws.writes == []


@pytest.mark.parametrize("state", ["pending", "accepted"])
def test_only_a_sweep_removes_a_squatter_and_the_real_minion_must_ask_again(keys, gate, salt, own_key, mode, state):
    web, key = own_key
    keys.plant(web, state)
    keys.plant(web, "denied", key)
    assert gate.send(web, "running").verdicts == {web: "hold/wrong_proof"}
    assert salt.writes == []
    assert gate.command("sweep").verdicts == {web: "revoke/squatter"}
    assert ([call.name for call in salt.writes], states(keys)) == (["key.delete_dict"], {})
    keys.plant(web, "pending", key)
    assert gate.command("sweep").verdicts == {web: f"accept/{mode}"}


def test_a_second_stranger_cannot_have_a_joined_key_deleted(aws, keys, gate, salt, own_key):
    web, _ = own_key
    aws.tag(web, receipt(web, keys.plant(web, "accepted")))
    keys.plant(web, "denied")
    assert gate.command("sweep").verdicts == {web: "hold/wrong_proof"}
    assert salt.writes == []


def test_a_denied_stranger_does_not_keep_the_proven_key_out(keys, gate, own_key, mode):
    web, key = own_key
    keys.plant(web, "pending", key)
    keys.plant(web, "denied")
    assert gate.command("sweep").verdicts == {web: f"accept/{mode}"}
    assert keys.pem(web, "accepted") == key


def test_a_denied_key_is_never_promoted_even_when_it_is_proven(keys, gate, salt, own_key):
    web, key = own_key
    keys.plant(web, "denied", key)
    gate.send(web, "running")
    gate.command("sweep")
    assert (salt.writes, states(keys)) == ([], {web: "denied"})


def test_a_proof_does_not_lift_a_ban(keys, gate, salt, own_key):
    web, key = own_key
    keys.plant(web, "rejected", key)
    gate.command("sweep")
    assert (salt.writes, states(keys)) == ([], {web: "rejected"})
