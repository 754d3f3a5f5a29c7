"""The policy says which instances may join. It never revokes."""

import pytest

from rig.aws import ACCOUNT


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("RequiredTags", "Salt=no"),
        ("RequiredTags", "Salt, Team"),
        ("AllowedVpcs", "vpc-00000000"),
        ("AllowedImages", "ami-00000000"),
        ("AllowedProfiles", "database"),
        ("AllowedProfiles", f"arn:aws:iam::{ACCOUNT}:instance-profile/*"),
    ],
)
def test_an_instance_outside_the_policy_is_held_and_the_setting_named(aws, keys, gate, salt, setting, value):
    web = aws.launch({"Salt": "yes"}, profile="web")
    keys.plant(web.id, "pending")
    run = gate.send(web.id, "running", **{setting: value})
    assert run.verdicts == {web.id: "hold/policy"}
    assert setting in run.decision["detail"]
    assert salt.writes == []


@pytest.mark.parametrize("profile", ["web", "WEB", f"arn:aws:iam::{ACCOUNT}:instance-profile/web"])
def test_an_instance_within_all_four_settings_joins(aws, keys, gate, profile):
    web = aws.launch({"Salt": "yes", "Team": "ops"}, profile="web")
    keys.plant(web.id, "pending")
    policy = {"RequiredTags": "Salt=yes, Team", "AllowedVpcs": f"vpc-00000000, {web.vpc}"}
    run = gate.send(web.id, "running", AllowedImages=web.image, AllowedProfiles=profile, **policy)
    assert run.verdicts == {web.id: "accept/inventory"}


@pytest.mark.parametrize(
    ("written", "real", "verdict"),
    [
        ("web-prod", "Web-Prod", "accept/inventory"),
        ("DB", "db", "accept/inventory"),
        (f"arn:aws:iam::{ACCOUNT}:instance-profile/web-prod", "Web-Prod", "accept/inventory"),
        ("web-prod", "Web-Prod-2", "hold/policy"),
    ],
)
def test_the_policy_and_a_group_agree_on_a_profile(aws, keys, gate, written, real, verdict):
    web = aws.launch(profile=real)
    keys.plant(web.id, "pending")
    by_policy = gate.command("plan", AllowedProfiles=written)
    gate.store_groups(f'name: web, match: {{profiles: "{written}"}}')
    by_group, by_both = gate.command("plan"), gate.command("plan", AllowedProfiles=written)
    assert by_policy.verdicts == by_group.verdicts == by_both.verdicts == {web.id: verdict}


def test_a_minion_that_no_longer_passes_the_policy_keeps_its_key(aws, keys, gate, salt):
    web = aws.launch()
    keys.plant(web.id, "accepted")
    assert gate.send(web.id, "running", RequiredTags="Salt").verdicts == {web.id: "keep/healthy"}
    assert salt.writes == []


def test_a_key_in_the_name_of_an_instance_that_aws_manages_is_held(aws, gate, salt, web):
    aws.hand_to_aws(web.id)
    assert gate.command("sweep").verdicts == {web.id: "hold/policy"}
    assert (salt.writes, aws.writes) == ([], [])
