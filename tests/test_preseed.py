"""The master makes each key, and SSM carries it to the instance. `gate` searches all output for the private keys."""

import itertools
import json
from datetime import timedelta

import pytest

from rig.proxy import SaltCall, error_page, wheel_reply
from tests.support import (
    NOBODY,
    OLD,
    STALE,
    SWEEP,
    abandon_claim,
    assert_seeded,
    publish,
    receipt,
    seed,
    states,
    verdicts,
)


@pytest.mark.parametrize("state", ["pending", "running"])
def test_a_starting_instance_gets_a_key_in_a_parameter_tagged_as_its_own(aws, keys, seeder, salt, state):
    web = aws.launch(state=state)
    assert seeder.send(web.id, state).verdicts == {web.id: "accept/preseed"}
    assert_seeded(aws, keys, web.id)
    assert salt.writes == [SaltCall("key.gen_accept", web.id, force=False)]
    assert aws.parameter_tags(seed(web.id)) == {"saltgate:instance": web.id}
    assert {call.params["Type"] for call in aws.writes if call.service == "ssm"} == {"SecureString"}


def test_a_sweep_makes_up_for_a_lost_event_and_then_nothing_is_written(aws, keys, seeder, salt):
    web = aws.launch()
    assert seeder.command("sweep").verdicts == {web.id: "accept/preseed"}
    written = aws.writes, salt.writes
    assert seeder.send(web.id, "running").verdicts == {web.id: "keep/healthy"}
    seeder.command("sweep")
    assert (aws.writes, salt.writes) == written
    assert_seeded(aws, keys, web.id)


def test_the_id_follows_the_template_and_the_parameter_the_path(aws, keys, seeder):
    web = aws.launch({"Name": "web"})
    seeder.command("sweep", MinionIdTemplates="{tag:Name}.{instance_id}", PreseedPath="/salt/seeds")
    assert states(keys) == {json.loads(aws.parameter(f"/salt/seeds/{web.id}"))["id"]: "accepted"}
    assert keys.ids("accepted") == {f"web.{web.id}"}


@pytest.mark.parametrize(
    ("launch", "settings"),
    [
        ({"age": OLD}, {}),
        ({"state": "stopped"}, {}),
        ({}, {"RequiredTags": "salt"}),
        ({}, {"ProtectedMinions": "i-*"}),
    ],
    ids=["old", "stopped", "against the policy", "protected"],
)
def test_an_instance_that_may_not_join_gets_no_key(aws, seeder, salt, launch, settings):
    aws.launch(**launch)
    seeder.command("sweep", **settings)
    assert salt.writes == aws.writes == []


@pytest.mark.parametrize("name", ["web_1", ".web"])
def test_an_id_that_salt_would_alter_is_never_sent(aws, seeder, salt, name):
    web = aws.launch({"Name": name})
    run = seeder.send(web.id, "running", MinionIdTemplates="{tag:Name}-{instance_id}")
    assert run.verdicts == {f"{name}-{web.id}": "hold/unsafe_id"}
    assert salt.writes == aws.writes == []


@pytest.mark.parametrize(
    "settings",
    [
        {"MinionIdTemplates": "{tag:Name}"},
        {"MinionIdTemplates": "*-{instance_id}"},
        {"MinionIdTemplates": "web_{instance_id}"},
        {"MinionIdTemplates": "{instance_id}."},
        {"MinionIdTemplates": "web-{instance_id},db-{instance_id}"},
        {"SaltApiUrls": "{url}/a,{url}/b"},
        {"PreseedPath": "saltgate/keys"},
    ],
    ids=str,
)
def test_settings_that_preseed_cannot_serve_are_refused_before_any_call(aws, seeder, salt, settings):
    run = seeder.run("sweep", **{name: value.replace("{url}", salt.url) for name, value in settings.items()})
    assert run.exit_code == 2
    assert all(name in run.stderr for name in settings)
    assert salt.calls == aws.calls == []


def test_only_a_sweep_clears_a_squatter_out_of_the_way(aws, keys, seeder, salt, web):
    publish(aws, "tag", web.id, keys.pem(web.id, "pending"))
    assert seeder.send(web.id, "running").verdicts == {web.id: "hold/no_proof"}
    assert salt.writes == aws.writes == []
    seeder.command("sweep")
    assert [call.name for call in salt.writes] == ["key.delete_dict", "key.gen_accept"]
    assert_seeded(aws, keys, web.id)


def test_a_squatter_who_is_back_at_once_gets_no_key_and_leaves_no_claim(aws, keys, seeder, salt, web):
    salt.after("key.delete_dict", lambda: keys.plant(web.id, "pending"))
    seeder.run("sweep")
    assert [call.name for call in salt.writes] == ["key.delete_dict"]
    assert (states(keys), aws.parameter(seed(web.id))) == ({web.id: "pending"}, None)


def test_the_key_on_the_receipt_gets_back_into_a_rebuilt_master(aws, keys, seeder, salt, web):
    aws.tag(web.id, receipt(web.id, keys.pem(web.id, "pending")))
    assert seeder.command("sweep").verdicts == {web.id: "accept/receipt"}
    assert salt.private_keys == aws.writes == []


def test_the_parameter_goes_with_its_instance(aws, keys, seeder):
    web = aws.launch()
    seeder.send(web.id, "running")
    aws.terminate(web.id)
    assert seeder.send(web.id, "terminated").verdicts == {web.id: "revoke/terminated"}
    assert (states(keys), aws.parameter(seed(web.id))) == ({}, None)


def test_after_the_window_the_parameter_goes_and_the_key_stays(aws, keys, seeder):
    web = aws.launch()
    seeder.send(web.id, "running")
    before = keys.snapshot()
    aws.set_age(web.id, timedelta(hours=1))
    seeder.command("sweep")
    assert (keys.snapshot(), aws.parameter(seed(web.id))) == (before, None)


def test_a_sweep_deletes_spent_parameters_and_none_that_is_not_its_own(aws, seeder):
    dead, unlisted = aws.launch(state="terminated").id, "i-0fedcba9876543210"
    for name, age in {dead: timedelta(), NOBODY: OLD, unlisted: timedelta(), "notes": OLD}.items():
        abandon_claim(aws, name, age)
    seeder.command("sweep")
    assert {call.params["Name"] for call in aws.writes} == {seed(dead), seed(NOBODY)}
    assert aws.parameter(seed(dead)) is aws.parameter(seed(NOBODY)) is None


def test_a_dry_run_makes_redoes_and_deletes_nothing(aws, keys, seeder, salt):
    fresh, abandoned = aws.launch().id, aws.launch().id
    keys.plant(abandoned, "accepted")
    abandon_claim(aws, abandoned)
    abandon_claim(aws, NOBODY, OLD)
    assert seeder.command("sweep", DryRun="true").verdicts == {fresh: "accept/preseed", abandoned: "accept/preseed"}
    assert salt.writes == aws.writes == []


@pytest.mark.parametrize("call", ["ssm:PutParameter", "ssm:GetParametersByPath"])
def test_a_refusal_by_ssm_is_an_error_and_replaces_no_key(aws, keys, seeder, salt, call):
    web = aws.launch()
    keys.plant(web.id, "accepted")
    abandon_claim(aws, web.id)
    aws.refuse(call, "AccessDeniedException", 400)
    assert call in seeder.command_failing("sweep").error["message"]
    assert (salt.writes, aws.tags(web.id)) == ([], {})


def test_lambda_shows_no_private_key_when_it_succeeds_or_fails(aws, seeder, salt):
    web = aws.launch()
    with seeder.as_lambda() as function:
        replies = [function.invoke(aws.event(web.id, "running"))]
        salt.after("key.gen_accept", lambda: aws.refuse("ssm:PutParameter", "ValidationException", 400))
        aws.launch()
        replies.append(function.invoke(SWEEP))
    assert verdicts(replies[0])[web.id] == "accept/preseed"
    assert "ValidationException" in replies[1]["errorMessage"]
    assert len(salt.private_keys) == 2
    seeder.output += json.dumps(replies)


def test_an_exception_that_quotes_the_private_key_is_not_passed_on(aws, seeder, salt):
    def quote_it(forward):
        forward()
        return wheel_reply(f"TypeError: {salt.private_keys[0]}")

    salt.on("key.gen_accept", quote_it)
    assert "key.gen_accept" in seeder.send_failing(aws.launch().id, "running").error["message"]
    assert salt.private_keys[0].splitlines()[1] not in seeder.output


@pytest.mark.parametrize("answered", [5, None], ids=["four in five", "all"])
def test_every_key_is_delivered_while_ssm_throttles_the_reads_of_its_parameter(aws, keys, seeder, answered):
    names, seen = aws.launch_many(3), itertools.count(1)

    def is_throttled(call):
        return call.params["Name"].startswith(seed("")) and (answered is None or next(seen) % answered != 0)

    aws.refuse("ssm:GetParameter", "ThrottlingException", 400, where=is_throttled)
    assert seeder.command("sweep").verdicts == dict.fromkeys(names, "accept/preseed")
    for name in names:
        assert_seeded(aws, keys, name)


def test_after_a_short_outage_of_the_master_the_parameter_is_filled_and_never_deleted(aws, keys, seeder, salt):
    web = aws.launch()
    salt.replace("key.print", error_page(503, "The master is not responding"), times=5)
    assert seeder.send(web.id, "running", KeyWait="60s").verdicts == {web.id: "accept/preseed"}
    assert_seeded(aws, keys, web.id)
    assert "ssm:DeleteParameter" not in {call.name for call in aws.writes}


def test_after_a_refusal_by_the_master_the_lock_stays_for_a_sweep(aws, keys, seeder, salt):
    web = aws.launch()
    salt.replace("key.gen_accept", error_page(401, 'Authentication failure of type "token" for user seeder'), times=1)
    assert seeder.send_failing(web.id, "running").error["type"] == "SaltForbidden"
    seeder.send(web.id, "running")
    assert [call.name for call in aws.writes] == ["ssm:PutParameter"] * 2
    assert aws.parameter(seed(web.id)) == "pending"
    aws.set_parameter_age(seed(web.id), STALE)
    seeder.command("sweep")
    assert_seeded(aws, keys, web.id)
