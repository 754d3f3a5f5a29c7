"""One saltgate serves several accounts and regions."""

from contextlib import ExitStack
from datetime import timedelta

import pytest

from rig.aws import ACCOUNT, REGION
from rig.minion import Minion
from tests.support import (
    HOP,
    IRELAND,
    LAB,
    SHOP,
    SWEEP,
    assert_seeded,
    has_receipt,
    member_role,
    publish,
    seed,
    states,
)

SUSPENDED = "999900001111"


@pytest.fixture(autouse=True)
def three_accounts_in_two_regions(gate):
    gate.configure(Accounts=f"{ACCOUNT}, {SHOP}, {LAB}", Regions=f"{REGION}, {IRELAND}")


def assumed(aws):
    return [call.params["RoleArn"] for call in aws.calls if call.name == "sts:AssumeRole"]


def asked(aws):
    return {(call.account, call.region) for call in aws.calls if call.name == "ec2:DescribeInstances"}


def test_real_minions_in_three_accounts_and_two_regions_join_and_leave_through_a_hop_role(
    aws, shop, lab, master, keys, gate
):
    gate.configure(HopRoleArn=HOP, ExternalId="fleet-7")
    fleet = {scope.launch().id: scope for scope in (aws, shop, lab)}
    with ExitStack() as running:
        minions = [running.enter_context(Minion(master, instance_id)) for instance_id in fleet]
        for minion in minions:
            minion.wait_for_key()
        for instance_id, scope in fleet.items():
            gate.send(instance_id, "running", scope)
            assert keys.states(instance_id) == {"accepted"}
        for minion in minions:
            minion.wait_for_ping()
            assert has_receipt(fleet[minion.id], minion.id, minion.public_key)
    for instance_id, scope in fleet.items():
        scope.terminate(instance_id)
        assert gate.send(instance_id, "terminated", scope).verdicts[instance_id] == "revoke/terminated"
    assert states(keys) == {}

    chains = {(), (HOP, member_role(SHOP)), (HOP, member_role(LAB))}
    assert {call.caller.roles for call in aws.calls if call.service == "ec2"} == chains
    assert {call.caller.roles for call in aws.calls if call.service == "ssm"} == {()}
    requests = [call.params for call in aws.calls if call.name == "sts:AssumeRole"]
    assert {(one["ExternalId"], one["RoleSessionName"]) for one in requests} == {("fleet-7", "saltgate")}


def test_without_a_hop_the_named_role_is_assumed_directly_and_once_for_both_regions(aws, gate):
    gate.command("sweep", Accounts=SHOP, MemberRoleName="ops/gate")
    [call] = [call for call in aws.calls if call.name == "sts:AssumeRole"]
    assert (call.caller.roles, call.params["RoleArn"]) == ((), f"arn:aws:iam::{SHOP}:role/ops/gate")
    assert "ExternalId" not in call.params
    assert asked(aws) == {(SHOP, REGION), (SHOP, IRELAND)}


def test_its_own_account_needs_no_role_in_another_region(aws, keys, gate):
    abroad = aws.at(ACCOUNT, IRELAND)
    web = abroad.launch()
    key = keys.plant(web.id, "pending")
    assert gate.send(web.id, "running", abroad, Accounts="").verdicts == {web.id: "accept/inventory"}
    assert (has_receipt(abroad, web.id, key), assumed(aws)) == (True, [])


@pytest.mark.parametrize("hop", ["", HOP], ids=["direct", "hop"])
def test_an_organization_is_its_active_accounts_less_the_excluded(aws, shop, lab, keys, gate, hop):
    aws.set_organization({ACCOUNT: "ACTIVE", SUSPENDED: "SUSPENDED", SHOP: "ACTIVE", LAB: "ACTIVE"})
    excluded, watched = shop.launch(), lab.launch()
    keys.plant(excluded.id, "pending")
    keys.plant(watched.id, "pending")
    gate.command("sweep", Accounts="organization", ExcludedAccounts=SHOP, HopRoleArn=hop)
    assert states(keys) == {excluded.id: "pending", watched.id: "accepted"}
    assert {account for account, _ in asked(aws)} == {ACCOUNT, LAB}
    assert {call.caller.roles for call in aws.calls if call.service == "organizations"} == {(hop,) if hop else ()}


@pytest.mark.parametrize(
    "settings",
    [{"Accounts": SHOP}, {"ExcludedAccounts": LAB}, {"Regions": REGION}, {"Accounts": "organization"}],
    ids=["unlisted", "excluded", "other region", "outside the organization"],
)
def test_an_event_from_an_unwatched_scope_changes_nothing(lab, keys, gate, salt, settings):
    web = lab.launch()
    keys.plant(web.id, "accepted")
    lab.terminate(web.id)
    assert gate.send(web.id, "terminated", lab, **settings).decision["reason"] == "unwatched"
    assert (salt.writes, lab.writes, assumed(lab)) == ([], [], [])


def test_a_warm_function_keeps_its_credentials_and_the_list_of_accounts(aws, shop, gate):
    aws.set_organization({ACCOUNT: "ACTIVE", SHOP: "ACTIVE"})
    with gate.as_lambda(Accounts="organization", HopRoleArn=HOP) as function:
        assert [function.invoke(SWEEP)["errors"] for _ in range(2)] == [[], []]
    assert assumed(aws) == [HOP, member_role(SHOP)]
    assert [call.service for call in aws.calls].count("organizations") == 1


def test_credentials_that_are_about_to_expire_are_renewed_once(aws, shop, gate):
    aws.set_session_lifetime(timedelta(minutes=4))
    with gate.as_lambda(Accounts=SHOP, HopRoleArn=HOP) as function:
        assert function.invoke(SWEEP)["errors"] == []
        aws.set_session_lifetime(timedelta(hours=1))
        aws.calls.clear()
        assert [function.invoke(SWEEP)["errors"] for _ in range(2)] == [[], []]
    assert assumed(aws) == [HOP, member_role(SHOP)]


@pytest.mark.parametrize("template", ["{tag:Name}", "web-{instance_id}"])
def test_a_template_bound_to_one_account_admits_no_instance_of_another(shop, lab, keys, gate, template):
    ours, theirs = shop.launch({"Name": "till"}), lab.launch({"Name": "bench"})
    names = ["till", "bench"] if template == "{tag:Name}" else [f"web-{ours.id}", f"web-{theirs.id}"]
    for name in names:
        keys.plant(name, "pending")
    gate.command("sweep", MinionIdTemplates=f"{template}@{SHOP}")
    assert states(keys) == {names[0]: "accepted", names[1]: "pending"}
    assert "saltgate:receipt" not in lab.tags(theirs.id)


def test_a_template_bound_to_an_unwatched_account_is_refused(aws, gate):
    run = gate.run("sweep", MinionIdTemplates=f"{{instance_id}}@{SUSPENDED}")
    assert (run.exit_code, aws.calls) == (2, [])
    assert "MinionIdTemplates" in run.stderr


def test_the_console_is_read_and_the_receipt_written_where_the_instance_is(lab, keys, gate):
    web = lab.launch()
    key = keys.plant(web.id, "pending")
    publish(lab, "console", web.id, key)
    decision = gate.command("sweep", Admission="console").decision
    assert (decision["action"], decision["account"], decision["region"]) == ("accept", LAB, IRELAND)
    assert has_receipt(lab, web.id, key)


def test_a_preseeded_key_waits_where_the_instance_is_and_goes_with_it(aws, lab, keys, seeder):
    web = lab.launch(state="pending")
    seeder.send(web.id, "pending", lab)
    assert_seeded(lab, keys, web.id)
    assert {(call.account, call.region) for call in aws.writes} == {(LAB, IRELAND)}
    lab.terminate(web.id)
    seeder.send(web.id, "terminated", lab)
    assert (lab.parameter(seed(web.id)), states(keys)) == (None, {})


def test_doctor_checks_every_scope_and_hides_the_external_id(aws, gate):
    run = gate.run("doctor", "--json", ExternalId="fleet-7")
    passed = [str(one) for one in run.report["checks"] if (one["check"], one["outcome"]) == ("inventory", "pass")]
    for account in (ACCOUNT, SHOP, LAB):
        for region in (REGION, IRELAND):
            assert (account, region) in asked(aws)
            assert any(account in check and region in check for check in passed)
    assert (run.exit_code, aws.writes) == (0, [])
    assert "fleet-7" not in gate.output
