"""An operator's commands, on the command line and as Lambda payloads."""

import re

import pytest

from rig.keys import public_key
from rig.process import Process
from rig.saltgate import Saltgate
from tests.support import DEAD, FLEET, INSIDE, LATE, NOBODY, YOUNG, has_receipt, receipt, states, verdicts

NEWS = {YOUNG: "accept/inventory", LATE: "hold/too_old", DEAD: "revoke/terminated", NOBODY: "hold/orphan"}

# Each command's words, its payload's other members, its verdicts, and the keys that it changes.
COMMANDS = [
    (["sweep"], {}, NEWS, {YOUNG: "accepted", DEAD: None}),
    (["plan"], {}, NEWS, {}),
    (["list"], {}, NEWS | {INSIDE: "keep/healthy", "laptop": "ignore/unmanaged"}, {}),
    (["explain", YOUNG], {"id": YOUNG}, {YOUNG: "accept/inventory"}, {}),
    (["admit", LATE], {"id": LATE}, {LATE: "accept/operator"}, {LATE: "accepted"}),
    (["prune", NOBODY], {"ids": [NOBODY]}, {NOBODY: "revoke/orphan"}, {NOBODY: None}),
]
each_command = pytest.mark.parametrize(
    ("words", "members", "expected", "changes"), COMMANDS, ids=[words[0] for words, *_ in COMMANDS]
)


def after(changes):
    return {name: state for name, state in (FLEET | changes).items() if state}


@each_command
def test_a_command_does_its_own_work_and_no_other(aws, keys, gate, fleet, words, members, expected, changes):
    run = gate.command(*words)
    assert (run.verdicts, states(keys)) == (expected, after(changes))
    assert run.report["dry_run"] == (not changes)
    assert bool(aws.writes) == ("accepted" in changes.values())


@each_command
def test_its_payload_does_the_same_in_lambda(keys, gate, fleet, words, members, expected, changes):
    with gate.as_lambda() as function:
        assert verdicts(function.invoke({"action": words[0], **members})) == expected
    assert states(keys) == after(changes)


@pytest.mark.parametrize("words", [["sweep"], ["admit", LATE], ["prune", NOBODY]], ids=lambda words: words[0])
def test_a_dry_run_writes_nothing_anywhere(aws, gate, salt, fleet, words):
    assert gate.command(*words, "--dry-run").report["dry_run"]
    assert (salt.writes, aws.writes) == ([], [])


@pytest.mark.parametrize(
    "payload",
    [
        {"action": "sweep", "dry_run": True},
        {"action": "invoke"},
        {"action": "admit"},
        {"action": "admit", "id": "*"},
        {"action": "prune", "ids": []},
        {"action": "prune", "ids": NOBODY},
    ],
    ids=str,
)
def test_a_malformed_command_is_refused_before_any_call(aws, gate, salt, payload):
    run = gate.invoke(payload)
    assert (run.exit_code, run.error["type"]) == (2, "BadPayload")
    assert (aws.calls, salt.calls) == ([], [])


def test_admit_rewrites_an_older_receipt(aws, keys, gate, web):
    aws.tag(web.id, receipt(web.id, public_key()))
    assert gate.command("admit", web.id).verdicts == {web.id: "accept/operator"}
    assert has_receipt(aws, web.id, keys.pem(web.id, "accepted"))


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"Salt": "no"}, "policy"),
        ({"saltgate:fingerprint": "ab" * 32}, "wrong_proof"),
        ({"saltgate:expires": "2020-01-31"}, "expired"),
    ],
)
def test_admit_waives_nothing_else(aws, gate, salt, web, tags, reason):
    aws.tag(web.id, {"Salt": "yes", **tags})
    run = gate.command_failing("admit", web.id, RequiredTags="Salt=yes")
    assert (run.verdicts, run.error["type"]) == ({web.id: f"hold/{reason}"}, "Refused")
    assert (salt.writes, aws.writes) == ([], [])


def test_admit_of_a_key_that_is_not_there_fails_in_lambda_too(gate, salt):
    with gate.as_lambda() as function:
        assert function.invoke({"action": "admit", "id": NOBODY})["errorType"] == "Refused"
    assert salt.writes == []


def test_explain_shows_the_checks_after_the_first_that_fails(gate, fleet):
    checks = gate.command("explain", LATE, RequiredTags="Salt").report["checks"]
    assert [one["check"] for one in checks if one["outcome"] == "fail"] == ["policy", "evidence"]
    assert "running" in [one["check"] for one in checks if one["outcome"] == "pass"]


def test_explain_finds_an_instances_key_under_its_host_name(aws, keys, gate):
    web = aws.launch()
    keys.plant(web.private_dns, "pending")
    run = gate.command("explain", web.id, MinionIdTemplates="{private_dns}")
    assert run.verdicts == {web.private_dns: "accept/inventory"}


def test_explain_suggests_a_template_for_an_unmanaged_key(aws, keys, gate):
    name = aws.launch().private_dns
    keys.plant(name, "pending")
    assert "{private_dns}" in gate.command("explain", name).decision["detail"]


def test_list_points_out_a_key_that_was_baked_into_an_image(aws, keys, gate):
    baked, fleet = public_key(), aws.launch_many(3)
    for name in fleet:
        keys.plant(name, "accepted", baked)
    [warning] = gate.command("list").report["warnings"]
    assert warning["type"] == "SharedKey"
    assert all(name in warning["message"] for name in fleet)


def test_the_table_puts_what_wants_a_person_first(gate, fleet):
    table = gate.run("list").stdout.split("\n\n")[0]
    actions = re.findall(r"(?m)^[a-z]+", table)
    assert sorted(actions[:2]) == ["hold", "review"]
    assert actions[2:] == ["revoke", "accept", "ignore", "keep"]


@pytest.mark.parametrize("words", [["list"], ["explain", LATE]], ids=lambda words: words[0])
def test_a_table_fits_the_width_and_has_no_colour_on_a_pipe(aws, master, fleet, words):
    env = Saltgate.installed(aws, master).env | {"COLUMNS": "90", "TERM": "xterm-256color"}
    table = Saltgate(env).run(*words).stdout
    assert LATE in table
    # A command and a fingerprint are never wrapped, so that they can be pasted.
    assert max(len(line) for line in table.splitlines() if not re.search("Fix: |(..:){31}", line)) <= 90
    assert "\x1b" not in table


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_completions_know_the_commands_and_the_settings_and_need_no_set_up(shell):
    run = Saltgate({}).run("completions", shell)
    assert run.exit_code == 0
    assert "explain" in run.stdout and "prune-orphans" in run.stdout


def test_bash_completes_a_command():
    script = Saltgate({}).run("completions", "bash").stdout
    ask = 'COMP_WORDS=(saltgate expl); COMP_CWORD=1; _saltgate saltgate expl saltgate; echo "${COMPREPLY[@]}"'
    bash = Process(["bash"], stdin=f"{script}\n{ask}\n".encode())
    assert (bash.wait(30), bash.stdout) == (0, "explain\n")
