"""MinionIdTemplates says which key belongs to which instance."""

from rig.aws import ACCOUNT, REGION
from tests.support import states

TEMPLATES = """{tag:Name}-{instance_id}, h-{instance_hex}, {instance_id}.{private_dns}, {private_host}_{instance_id},
    {private_ip}-{instance_id}, {private_ip_dashed}.{instance_id}, {account}.{region}.{az}.{instance_id},
    any-*-{instance_id}""".replace("\n", "")


def test_each_placeholder_admits_the_name_that_it_gives_and_revokes_it_later(aws, keys, gate):
    a, b, c, d, e, f, g, h = fleet = [aws.launch({"Name": "web"}) for _ in range(8)]
    names = [
        f"web-{a.id}",
        f"h-{b.id.removeprefix('i-')}",
        f"{c.id}.{c.private_dns}",
        f"{d.private_dns.split('.')[0]}_{d.id}",
        f"{e.private_ip}-{e.id}",
        f"{f.private_ip.replace('.', '-')}.{f.id}",
        f"{ACCOUNT}.{REGION}.{g.zone}.{g.id}",
        f"any-thing.at-all-{h.id}",
    ]
    for name in names:
        keys.plant(name, "pending")
    gate.send(a.id, "running", MinionIdTemplates=TEMPLATES)
    assert states(keys) == dict.fromkeys(names, "accepted")

    for instance in fleet:
        aws.terminate(instance.id)
    gate.send(a.id, "terminated", MinionIdTemplates=TEMPLATES)
    assert states(keys) == {}


def test_an_instance_cannot_join_under_a_name_that_its_tag_does_not_give(aws, keys, gate, salt):
    web = aws.launch({"Name": "web"})
    keys.plant(f"db-{web.id}", "pending")
    run = gate.send(web.id, "running", MinionIdTemplates="{tag:Name}-{instance_id}")
    assert run.verdicts == {f"db-{web.id}": "hold/no_instance"}
    assert salt.writes == []


def test_editing_a_tag_does_not_orphan_a_key(aws, keys, gate, salt):
    web = aws.launch({"Name": "renamed"})
    keys.plant(f"web-{web.id}", "accepted")
    run = gate.send(web.id, "running", MinionIdTemplates="{tag:Name}-{instance_id}")
    assert run.verdicts == {f"web-{web.id}": "keep/healthy"}
    assert salt.writes == []


def test_an_id_that_carries_two_instance_ids_is_ambiguous(aws, keys, gate, salt):
    one, other = aws.launch(), aws.launch()
    keys.plant(f"{one.id}-{other.id}", "pending")
    run = gate.send(one.id, "running", MinionIdTemplates="*-{instance_id}")
    assert run.verdicts[f"{one.id}-{other.id}"] == "hold/ambiguous"
    assert salt.writes == []


def test_a_minion_with_salts_default_id_gets_a_hint_at_the_template(aws, keys, gate, salt):
    web = aws.launch()
    keys.plant(web.private_dns, "pending")
    run = gate.send(web.id, "running")
    assert run.verdicts == {web.id: "hold/no_key"}
    assert "{private_dns}" in run.decision["detail"]
    assert salt.writes == []
