#!py
"""Drops a revoked minion's cached grains, pillar and mine.

The runner cache.clear_all will not do: it finds only minions that have a key.
"""

import re

from salt.cache import factory
from salt.utils.minions import CkMinions


def run():
    minion = data["decision"]["minion_id"]
    # Any minion can forge an event, and the id becomes a path in the cache.
    if not re.fullmatch(r"[\w.-]+", minion) or not minion.strip("."):
        return {}
    # The name may have passed to a new instance by now.
    if CkMinions(__opts__).check_minions([minion], "list")["minions"]:
        return {}
    cache = factory(__opts__)
    # Salt 3006 and 3007 have a bank for each minion, and 3008 one for each kind of data.
    cache.flush(f"minions/{minion}")
    for bank in ("grains", "mine", "saltgate"):
        cache.flush(bank, minion)
    for key in cache.list("pillar"):
        # With a pillarenv, the key is ID:PILLARENV.
        if key.partition(":")[0] == minion:
            cache.flush("pillar", key)
    return {}
