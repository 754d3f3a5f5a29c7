"""Which line of a console is the proof, and when a console is read."""

import pytest

from rig.keys import fingerprint, public_key
from tests.support import NOBODY, OLD, publish, receipt

READ = "ec2:GetConsoleOutput"
PROOF = "saltgate-fingerprint {id} {own}"
CONSOLES = {
    "a log prefix and CRLF": (f"boot\r\n[  12.5] cloud-init[812]: {PROOF}\r\nlogin: ", "accept/console"),
    "an older line first": (f"saltgate-fingerprint {{id}} {{other}}\n{PROOF}\n", "accept/console"),
    "a newer line after": (f"{PROOF}\nsaltgate-fingerprint {{id}} {{other}}\n", "hold/wrong_proof"),
    "another instance's line after": (f"{PROOF}\nsaltgate-fingerprint {NOBODY} {{other}}\n", "accept/console"),
    "only another instance's line": (f"saltgate-fingerprint {NOBODY} {{own}}\n", "hold/no_proof"),
    "words that a daemon quotes": (f"sshd: Invalid user {PROOF} from 10.0.0.9\n", "hold/no_proof"),
    "after a long boot": ("é" * 40_000 + f"\n{PROOF}\n", "accept/console"),
    "scrolled away": (f"{PROOF}\n" + "noise\n" * 11_000, "hold/no_proof"),
}


@pytest.fixture(autouse=True)
def mode(gate):
    gate.configure(Admission="console")


def reads(aws):
    return [(call.params["InstanceId"], call.params.get("Latest")) for call in aws.calls if call.name == READ]


def healthy(aws, keys):
    instance = aws.launch(age=OLD)
    aws.tag(instance.id, receipt(instance.id, keys.plant(instance.id, "accepted")))
    return instance


@pytest.mark.parametrize(("text", "verdict"), CONSOLES.values(), ids=CONSOLES)
def test_the_last_whole_line_for_the_instance_counts(aws, keys, gate, salt, web, text, verdict):
    own, other = fingerprint(keys.pem(web.id, "pending")), fingerprint(public_key())
    aws.print_console(web.id, text.format(id=web.id, own=own, other=other))
    assert gate.send(web.id, "running").verdicts == {web.id: verdict}
    assert bool(salt.writes) == verdict.startswith("accept")


def test_one_instance_cannot_print_a_proof_for_another(aws, keys, gate, salt, web):
    aws.print_console(aws.launch().id, PROOF.format(id=web.id, own=fingerprint(keys.pem(web.id, "pending"))))
    assert gate.command("sweep").verdicts[web.id] == "hold/no_proof"
    assert salt.writes == []


def test_an_instance_without_the_latest_output_is_asked_for_what_it_has(aws, keys, gate, web):
    aws.predate_nitro(web.id)
    publish(aws, "console", web.id, keys.pem(web.id, "pending"))
    assert gate.send(web.id, "running").verdicts == {web.id: "accept/console"}
    assert reads(aws) == [(web.id, "true"), (web.id, None)]


def test_only_the_console_of_a_key_in_question_is_read(aws, keys, gate, web):
    healthy(aws, keys)
    aws.launch()
    gate.command("sweep")
    assert reads(aws) == [(web.id, "true")]


def test_a_quiet_sweep_reads_no_console(aws, keys, gate, salt):
    healthy(aws, keys)
    gate.command("sweep")
    assert reads(aws) == salt.writes == aws.writes == []


def test_an_instance_that_the_policy_refuses_costs_no_read(aws, gate, web):
    assert gate.command("sweep", RequiredTags="salt").verdicts == {web.id: "hold/policy"}
    assert reads(aws) == []


def test_an_unreadable_console_is_an_error_and_the_receipt_does_not_decide(aws, keys, gate, salt, web):
    aws.tag(web.id, receipt(web.id, keys.pem(web.id, "pending")))
    aws.refuse(READ, "UnauthorizedOperation")
    run = gate.send_failing(web.id, "running")
    assert run.verdicts == {web.id: "hold/unknown"}
    assert READ in run.error["message"]
    assert salt.writes == []
