"""Facts come from AWS and the groups. Roles are earned, and are not lost by accident."""

import json

import pytest

from rig.keys import public_key
from rig.proxy import SET_FACTS, error_page, wheel_reply
from tests.support import BY_NAME, OLD, RECEIPT, SWEEP, member, metrics, publish, receipt, states

pytestmark = pytest.mark.extension

# Tags choose the group here, so that a scenario can move an instance.
DB = "name: db, match: {tags: {Role: db}}, admission: tag, roles: [db]"
APP = "name: app, match: {tags: {Role: app}}, roles: [app]"
REST = "name: rest"


@pytest.fixture
def roles(master):
    return lambda *names: [master.facts(name)["roles"] for name in names]


@pytest.fixture
def apps(aws, keys, gate, salt):
    """Three minions that joined with the role app."""
    gate.store_groups(DB, APP, REST)
    names = [aws.launch({"Role": "app"}).id for _ in range(3)]
    for name in names:
        keys.plant(name)
    assert gate.command("sweep").verdicts == dict.fromkeys(names, "accept/inventory")
    salt.calls.clear()
    return names


def test_an_accept_stores_the_facts_and_a_revocation_removes_them(aws, master, keys, gate, salt):
    gate.store_groups(APP)
    tags = {"Role": "app", "aws:autoscaling:groupName": "app-blue", "Owner": 'Zoë "{{ 7 * 7 }}" \\'}
    app = aws.launch(tags, profile="app-prod")
    publish(aws, "tag", app.id, keys.plant(app.id))
    gate.send(app.id, "running")
    assert master.facts(app.id) == {
        "instance_id": app.id,
        "account": aws.account,
        "region": aws.region,
        "az": app.zone,
        "vpc": app.vpc,
        "subnet": app.subnet,
        "image": app.image,
        "profile": "app-prod",
        "auto_scaling_group": "app-blue",
        "group": "app",
        "roles": ["app"],
        "tags": tags,
    }
    assert (gate.command("sweep").report["facts"], salt.fact_writes) == (0, [])
    aws.terminate(app.id)
    gate.send(app.id, "terminated")
    assert (states(keys), master.facts(app.id)) == ({}, None)


def test_a_sweep_gives_facts_to_older_keys_follows_a_tag_and_is_then_quiet(aws, master, keys, gate, salt):
    web = aws.launch({"Env": "test"}, age=OLD)
    keys.plant(web.id, "accepted")
    keys.plant("laptop", "accepted")
    assert gate.command("sweep").report["facts"] == 1
    given = master.facts(web.id)
    assert (given["tags"], given["group"], given["roles"], given["profile"]) == ({"Env": "test"}, None, [], None)
    aws.tag(web.id, {"Env": "prod"})
    assert gate.command("sweep").report["facts"] == 1
    assert master.facts(web.id) == given | {"tags": {"Env": "prod"}}
    assert gate.command("sweep").report["facts"] == gate.send(web.id, "running").report["facts"] == 0
    assert (salt.fact_writes, salt.writes) == ([[web.id], [web.id]], [])


@pytest.mark.parametrize("word", ["proof", "receipt"])
def test_a_key_that_contradicts_its_instance_gets_no_facts(aws, keys, gate, salt, word):
    web = aws.launch(age=OLD)
    keys.plant(web.id, "accepted")
    if word == "proof":
        publish(aws, "tag", web.id, public_key())
    else:
        aws.tag(web.id, receipt(web.id, public_key()))
    assert (gate.command("sweep").report["facts"], salt.fact_writes) == (0, [])


def test_a_name_only_key_gets_facts_only_on_a_proof_or_a_receipt(aws, master, keys, gate):
    received, proven = member(aws, keys, "web1"), aws.launch({"Name": "web2"}, age=OLD)
    publish(aws, "tag", proven.id, keys.plant("web2", "accepted"))
    adopted = aws.launch({"Name": "web3"}, age=OLD)
    keys.plant("web3", "accepted")
    # A rival keeps it from being adopted, so it has only its name to show.
    aws.launch({"Name": "web4"}, age=OLD)
    keys.plant("web4", "accepted")
    keys.plant("web4", "denied")
    assert gate.command("sweep", **BY_NAME).report["facts"] == 3
    assert [master.facts(f"web{n}")["instance_id"] for n in (1, 2, 3)] == [received.id, proven.id, adopted.id]
    assert master.facts("web4") is None


def test_retagging_earns_no_role_until_the_instance_proves_its_key(aws, keys, gate, apps, roles):
    app = apps[0]
    aws.tag(app, {"Role": "db"})
    assert RECEIPT in aws.tags(app)
    assert "has not earned db" in gate.command("sweep").decision["detail"]
    assert roles(app) == [[]]
    publish(aws, "tag", app, keys.pem(app, "accepted"))
    gate.command("sweep")
    assert roles(app) == [["db"]]


def test_asking_to_join_again_on_its_receipt_earns_no_role_either(aws, keys, gate, apps, roles):
    app = apps[0]
    aws.tag(app, {"Role": "db"})
    keys.move(app, "accepted", "pending")
    assert gate.send(app, "running").verdicts == {app: "accept/receipt"}
    assert roles(app) == [[]]


def test_admit_waives_a_missing_proof_and_the_role_then_stays(aws, gate, apps, roles):
    app = apps[0]
    aws.tag(app, {"Role": "db"})
    assert gate.command("admit", app).report["facts"] == 1
    assert gate.command("sweep").report["facts"] == 0
    assert roles(*apps) == [["db"], ["app"], ["app"]]


def test_admit_does_not_waive_a_proof_for_another_key(aws, gate, salt, apps):
    aws.tag(apps[0], {"Role": "db"})
    publish(aws, "tag", apps[0], public_key())
    assert gate.command_failing("admit", apps[0]).verdicts == {apps[0]: "hold/wrong_proof"}
    assert salt.fact_writes == []


def test_no_role_goes_to_an_id_that_is_not_the_groups_even_on_admit(aws, keys, gate, apps, roles):
    app = apps[0]
    gate.store_groups(DB + ', ids: "db-{instance_id}"', APP, REST)
    aws.tag(app, {"Role": "db"})
    publish(aws, "tag", app, keys.pem(app, "accepted"))
    assert "its id is not one of that group's" in gate.command("sweep").decision["detail"]
    gate.run("admit", app)
    assert roles(app) == [[]]


def test_as_many_minions_as_max_role_loss_lose_their_roles(gate, apps, roles):
    gate.store_groups(REST)
    assert gate.command("sweep", MaxRoleLoss="3").report["facts"] == 3
    assert roles(*apps) == [[]] * 3


def test_one_more_and_none_does_until_an_operator_allows_it(aws, keys, gate, shell, apps, roles):
    gate.store_groups(REST)
    keys.plant(bystander := aws.launch(age=OLD).id, "accepted")
    with gate.as_stack(MaxRoleLoss="2") as function:
        function.invoke(SWEEP)
        assert metrics(function)["Held/role_limit"] == [3]
        assert roles(*apps, bystander) == [["app"]] * 3 + [[]]
        held = shell.run("--stack", "blue", "list", "--reason", "role_limit", "--json").report["decisions"]
        assert {one["minion_id"]: one["fix"] for one in held} == dict.fromkeys(apps, "saltgate sweep --allow-role-loss")
        assert shell.run("--stack", "blue", *held[0]["fix"].split()[1:], "--json").report["facts"] == 3
    assert (roles(*apps), keys.ids("accepted")) == ([[]] * 3, {*apps, bystander})


def test_a_run_without_groups_updates_the_other_facts_and_no_role(aws, master, gate, apps, roles):
    aws.tag(apps[0], {"Role": "none"})
    assert gate.command("sweep", "--allow-role-loss", GroupsParameter="").report["facts"] == 1
    assert (master.facts(apps[0])["tags"], roles(*apps)) == ({"Role": "none"}, [["app"]] * 3)


@pytest.mark.parametrize("unknown", ["EC2", "a later page", "the groups"])
def test_while_something_is_unknown_all_facts_stay(aws, gate, salt, apps, roles, unknown):
    gate.store_groups("name: rest, admision: tag" if unknown == "the groups" else REST)
    if unknown == "EC2":
        aws.refuse("ec2:DescribeInstances", "UnauthorizedOperation")
    elif unknown == "a later page":
        aws.page_size = 2
        aws.refuse_later_pages()
    gate.command_failing("sweep", "--allow-role-loss")
    assert (salt.fact_writes, roles(*apps)) == ([], [["app"]] * 3)


def test_a_dry_run_shows_the_change_of_roles_and_writes_nothing(aws, master, keys, gate, salt, apps, roles):
    gate.store_groups(REST)
    keys.plant(new := aws.launch().id)
    for run in [gate.command("plan"), gate.command("sweep", DryRun="true")]:
        changes = {one["minion_id"] for one in run.report["decisions"] if "facts go from app" in one["detail"]}
        assert (run.report["facts"], changes) == (3, set(apps))
    assert (salt.fact_writes, salt.writes, master.facts(new), roles(*apps)) == ([], [], None, [["app"]] * 3)


@pytest.mark.parametrize(
    "reply",
    [error_page(500, "An unexpected error occurred"), wheel_reply({"protocol": 1, "done": [], "skipped": {}})],
    ids=["an error", "only claimed"],
)
def test_facts_that_are_not_stored_fail_the_sweep_after_its_other_work(aws, keys, gate, salt, web, reply):
    keys.plant(aws.launch(age=OLD).id, "accepted")
    salt.replace(SET_FACTS, reply)
    run = gate.command_failing("sweep")
    assert (run.report["facts"], run.verdicts[web.id], len(salt.fact_writes)) == (0, "accept/inventory", 1)


def test_a_delete_whose_aes_key_was_not_rotated_is_reported_as_done_and_fails_the_invocation(aws, gate, salt, web):
    def without_rotation(forward):
        skipped = {web.id: "error: the key is deleted, but the AES key was not rotated: disk full"}
        return wheel_reply(json.loads(forward().body)["return"][0]["data"]["return"] | {"done": [], "skipped": skipped})

    gate.send(web.id, "running")
    aws.terminate(web.id)
    salt.on("key.delete_dict", without_rotation)
    run = gate.send_failing(web.id, "terminated")
    assert (run.verdicts, "not rotated" in run.error["message"]) == ({web.id: "revoke/terminated"}, True)
