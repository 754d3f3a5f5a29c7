#!py
"""Notes that a minion is due its first highstate, which connected.sls runs.

In Python, so that nothing from the event is ever parsed as Jinja or YAML.
"""

import re
import time

from salt.cache import factory


def run():
    minion = data["decision"]["minion_id"]
    # Any minion can forge an event, and the id becomes a path in the cache.
    if not re.fullmatch(r"[\w.-]+", minion) or not minion.strip("."):
        return {}
    # For the same reason, nothing else of the event is kept, or handed to the minion.
    factory(__opts__).store("saltgate", minion, {"accepted": time.time()})
    # A minion that has started already sends no second start event, so it is asked to speak up.
    ask = [{"tgt": [minion]}, {"tgt_type": "list"}, {"args": [{"tag": "saltgate/connected"}]}]
    return {"ask_whether_connected": {"local.event.send": ask}}
