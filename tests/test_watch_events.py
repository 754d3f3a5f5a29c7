"""With WatchEvents, the event stream is a doorbell. Whatever becomes of it, the key still gets in."""

import pytest

from rig.minion import Minion
from rig.proxy import error_page
from rig.publisher import Publisher
from rig.wait import wait_until

WATCH = {"KeyWait": "5m", "WatchEvents": "true"}


def test_a_real_minion_is_admitted_over_the_real_stream(aws, master, keys, gate):
    web = aws.launch()
    with gate.as_lambda(SaltApiUrls=master.url, **WATCH) as function:
        reply = function.send(aws.event(web.id, "running"))
        function.wait_for_log("waiting up to")
        with Minion(master, web.id):
            [decision] = reply.result(timeout=120)["decisions"]
    assert (decision["minion_id"], decision["action"]) == (web.id, "accept")
    assert "polling" not in gate.output


def test_a_flood_of_job_results_is_hung_up_on_and_none_of_it_is_logged(aws, master, keys, gate):
    web = aws.launch()
    with Publisher(master) as bus, gate.as_lambda(SaltApiUrls=master.url, **WATCH) as function:

        def has_hung_up():
            for _ in range(10):
                bus.job_result("a job's secret\ntag: salt/auth\n" * 1000)
            return "so busy" in function.logs

        reply = function.send(aws.event(web.id, "running"))
        wait_until(has_hung_up, "saltgate to leave the stream")
        keys.plant(web.id, "pending")
        [decision] = reply.result(timeout=120)["decisions"]
    assert (decision["minion_id"], decision["action"]) == (web.id, "accept")
    assert "a job's secret" not in gate.output


@pytest.mark.parametrize("mishap", ["refused", "ends", "buffered"])
def test_a_stream_that_is_of_no_use_leaves_polling(aws, keys, gate, salt, mishap):
    web = aws.launch()
    if mishap == "buffered":
        salt.hang("events")
    else:
        salt.replace("events", error_page(403 if mishap == "refused" else 200, "a job's secret"))
    salt.before("key.list_all", lambda: keys.plant(web.id, "pending"), skip=3)
    assert gate.send(web.id, "running", **WATCH).verdicts == {web.id: "accept/inventory"}
    assert salt.count("events") == 1
    assert "a job's secret" not in gate.output


def test_no_stream_is_opened_without_a_wait_or_without_the_setting(aws, gate, salt, web):
    gate.send(web.id, "running", **WATCH)
    gate.send(aws.launch().id, "running", KeyWait="3s")
    assert salt.count("events") == 0
