#!py
"""Runs a highstate on a minion that accepted.sls has noted."""

import re
import time

from salt.cache import factory

# In seconds. A minion that turns up later than this is restarting, not joining.
NEW_FOR = 3600


def run():
    minion = data["id"]
    if not re.fullmatch(r"[\w.-]+", minion) or not minion.strip("."):
        return {}
    cache = factory(__opts__)
    note = cache.fetch("saltgate", minion)
    if not note:
        return {}
    # The reactor renders one event at a time, so only one of them finds the note.
    cache.flush("saltgate", minion)
    if time.time() - note["accepted"] > NEW_FOR:
        return {}
    arguments = [{"queue": True}]
    return {"first_highstate": {"local.state.apply": [{"tgt": [minion]}, {"tgt_type": "list"}, {"args": arguments}]}}
