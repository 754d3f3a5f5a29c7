"""An account that refuses holds up only what depends on it."""

import pytest

from rig.aws import ACCOUNT
from tests.support import BY_NAME, HOP, LAB, NOBODY, SHOP, SWEEP, member_role, states, verdicts
from tests.test_lambda import metrics


@pytest.fixture(autouse=True)
def the_lab_refuses(aws, gate):
    gate.configure(Accounts=f"{ACCOUNT}, {SHOP}, {LAB}")
    aws.refuse_account(LAB)


def test_a_sweep_serves_the_other_accounts_and_names_the_account_and_the_role(shop, keys, gate, web):
    dead = shop.launch()
    keys.plant(dead.id, "accepted")
    shop.terminate(dead.id)
    run = gate.command_failing("sweep")
    assert run.verdicts == {web.id: "accept/inventory", dead.id: "revoke/terminated"}
    assert states(keys) == {web.id: "accepted"}
    assert (run.error["account"], run.error["region"]) == (LAB, shop.region)
    assert member_role(LAB) in run.error["message"]


def test_an_event_from_another_account_succeeds(shop, keys, gate):
    web = shop.launch()
    keys.plant(web.id, "pending")
    keys.plant(NOBODY, "pending")
    assert gate.send(web.id, "running", shop).verdicts[web.id] == "accept/inventory"


def test_an_event_from_the_refusing_account_fails_so_that_it_is_retried(aws, keys, gate, salt):
    keys.plant(NOBODY, "pending")
    run = gate.invoke(aws.at(LAB).event(NOBODY, "running"))
    assert (run.exit_code, run.error["account"], salt.writes) == (1, LAB, [])


def test_no_orphan_is_pruned_until_every_account_answers(aws, keys, gate, salt, web):
    keys.move(web.id, "pending", "accepted")
    keys.plant(NOBODY, "accepted")
    gate.command_failing("sweep", PruneOrphans="true")
    assert salt.writes == []
    aws.relent()
    gate.command("sweep", PruneOrphans="true")
    assert states(keys) == {web.id: "accepted"}


def test_a_name_only_key_is_not_guessed_at_since_the_silent_account_may_have_a_twin(aws, shop, keys, gate, salt):
    web = shop.launch({"Name": "web"})
    keys.plant("web", "pending")
    gate.invoke(shop.event(web.id, "running"), **BY_NAME)
    gate.command_failing("sweep", **BY_NAME)
    assert (salt.writes, aws.writes) == ([], [])
    aws.relent()
    assert gate.command("sweep", **BY_NAME).verdicts == {"web": "accept/inventory"}


def test_a_name_that_is_bound_to_an_account_that_answers_is_served(shop, keys, gate):
    web = shop.launch({"Name": "web"})
    keys.plant("web", "pending")
    run = gate.send(web.id, "running", shop, MinionIdTemplates=f"{{tag:Name}}@{SHOP}")
    assert run.verdicts == {"web": "accept/inventory"}


def test_the_failure_is_counted_by_account_and_a_warm_function_recovers(aws, keys, gate):
    web = aws.at(LAB).launch()
    keys.plant(web.id, "pending")
    with gate.as_lambda() as function:
        assert member_role(LAB) in function.invoke(SWEEP)["errorMessage"]
        aws.relent()
        assert verdicts(function.invoke(SWEEP)) == {web.id: "accept/inventory"}
        counted = {name: values for name, values in metrics(function).items() if name.startswith("ScopeErrors")}
    assert counted == {"ScopeErrors": [1, 0], f"ScopeErrors/{LAB}": [1]}


def test_a_refusing_hop_role_is_named_and_leaves_its_own_account_served(aws, keys, gate, web):
    aws.refuse_account(HOP.split(":")[4])
    errors = gate.command_failing("sweep", HopRoleArn=HOP).report["errors"]
    assert {error["account"] for error in errors if HOP in error["message"]} == {SHOP, LAB}
    assert states(keys) == {web.id: "accepted"}


def test_an_organization_that_cannot_be_listed_makes_no_key_an_orphan(aws, keys, gate, salt):
    aws.refuse("organizations:ListAccounts", "AccessDeniedException", 400)
    keys.plant(NOBODY, "accepted")
    run = gate.command_failing("sweep", Accounts="organization", PruneOrphans="true")
    assert "organizations:ListAccounts" in run.error["message"]
    assert salt.writes == []


def test_doctor_fails_only_for_the_refusing_account(gate):
    run = gate.run("doctor", "--json")
    [failed] = [one for one in run.report["checks"] if one["outcome"] == "fail"]
    assert member_role(LAB) in failed["detail"]
    assert run.exit_code == 1
