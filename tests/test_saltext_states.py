"""What a run of the launch or drain states comes to, with the returns of a real minion."""

import pytest

from rig.extension import with_facts
from rig.master import Master
from rig.minion import Minion
from rig.paths import salt_release
from rig.wait import wait_until
from tests.test_saltext_jobs import WAIT, listing, order
from tests.test_saltext_keys import call

TOP = "base: {'*': [web]}"
GOOD = "nginx: test.succeed_without_changes"
FOR_ANOTHER_ROLE = f"{{% if 'db' in pillar.saltgate.roles %}}\n{GOOD}\n{{% endif %}}"
HANDLED = """
mirror: test.fail_without_changes
fallback:
  test.%s: [onfail: [test: mirror]%s]
"""
NO_ENTRY = ("failed", ["no entry of the top file matches this minion"])

both_kinds = pytest.mark.parametrize("transition", ["launch", "terminate"], ids=["a highstate", "named states"])


@pytest.fixture(scope="module")
def file_root(tmp_path_factory):
    return tmp_path_factory.mktemp("states")


@pytest.fixture(scope="module")
def master(file_root):
    files = {"file_roots": {"base": [str(file_root)]}, "fileserver_list_cache_time": 0}
    with Master(config={**files, "saltgate": {"launch": "highstate", "drain": "web"}}, extension=True) as master:
        yield master


@pytest.fixture(scope="module")
def minion(master):
    with Minion(master, WAIT["instance_id"]) as minion:
        minion.wait_for_key()
        call(master, "accept", keys=[with_facts(minion.id, minion.fingerprint)])
        minion.wait_for_ping()
        yield minion


@pytest.fixture
def outcome(master, minion, file_root):
    def outcome(transition, web, top=TOP, pillar=""):
        (file_root / "top.sls").write_text(top)
        (file_root / "web.sls").write_text(web)
        master.write_pillar({"top.sls": TOP, "web.sls": pillar})
        order(master, "retry", name=minion.id, transition=transition)
        wait_until(lambda: listing(master)["jobs"][minion.id]["status"] != "running", "the states' result", 120)
        shown = listing(master)["jobs"][minion.id]
        return shown["status"], shown["failed"]

    return outcome


@both_kinds
@pytest.mark.parametrize("web", [FOR_ANOTHER_ROLE, "# Nothing yet."], ids=["for another role", "a comment"])
def test_states_that_render_to_nothing_have_succeeded(outcome, transition, web):
    assert outcome(transition, web) == ("succeeded", [])


@both_kinds
def test_an_error_in_a_state_file_or_in_pillar_is_a_failure(outcome, transition):
    assert outcome(transition, "{{ undefined.name }}") == ("failed", [])
    assert outcome(transition, "", pillar="{{ undefined.name }}") == ("failed", [])


@pytest.mark.parametrize("top", ["base: {'db-*': [web]}", "{{ undefined.name }}"], ids=["no entry", "an error"])
def test_a_top_file_that_gives_the_minion_nothing_is_a_failure(outcome, top):
    assert outcome("launch", GOOD, top) == NO_ENTRY


@both_kinds
def test_a_failure_that_is_handled_counts_as_salt_counts_it(outcome, transition):
    # 3008 refuses a state file that has this setting.
    expected = "succeeded" if salt_release() < 3008 else "failed"
    assert outcome(transition, HANDLED % ("succeed_without_changes", ", onfail_stop: False")) == (expected, [])


def test_a_failure_stands_if_its_handler_fails_or_does_not_claim_to_handle_it(outcome):
    claim = ", onfail_stop: False" if salt_release() < 3008 else ""
    assert outcome("launch", HANDLED % ("fail_without_changes", claim)) == ("failed", ["mirror", "fallback"])
    assert outcome("launch", HANDLED % ("succeed_without_changes", "")) == ("failed", ["mirror"])
