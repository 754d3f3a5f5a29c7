"""A real flood of pending keys, past the limit of a listing."""

import subprocess

import pytest

from rig.keys import public_key
from tests.support import states

pytestmark = pytest.mark.both_backends


def test_a_terminated_instances_key_is_deleted_and_the_warnings_command_clears_the_flood(aws, keys, gate):
    dead, alive, key = aws.launch(state="terminated"), aws.launch(), public_key()
    for instance in (dead, alive):
        keys.plant(instance.id, "accepted")
    for number in range(17_000):
        keys.plant(f"{number:0250}", "pending", key)
    run = gate.send(dead.id, "terminated")
    assert run.verdicts == {dead.id: "revoke/terminated"}
    command = run.warning["message"].partition("with: ")[2].replace("/etc/salt/pki/master", str(keys.pki_dir))
    assert "/etc" not in command.replace(str(keys.pki_dir), "")
    subprocess.run(command.split(), check=True, timeout=60)
    assert states(keys) == {alive.id: "accepted"}
