"""Lists and changes minion keys for saltgate, by fingerprint as well as by name.

Every reply has `protocol` and `version`. A call that is refused also has `error`, and has touched no file.
A write replies with the ids that are `done`, and with a reason for each that is `skipped`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from saltext.saltgate import PROTOCOL, VERSION, arguments, batches, listing, runs, store

if TYPE_CHECKING:
    # Salt's loader sets it.
    __opts__: dict[str, Any] = {}

__func_alias__ = {"list_": "list"}

_MOST_DAMAGED = 20


def list_(
    ids: object = None, everything: object = False, since: object = None, setup: object = False, jobs: object = False
) -> object:
    """The keys of `ids`, or `everything`, or else those that are not accepted, with the names of those that are.

    `since` is an earlier reply's `stamp`: while it holds, the names are left out. `setup` adds some master settings,
    and `jobs` the open job records: all of them, or those of a list of instance ids. `damaged` names the files that
    the call could not read.
    """

    def call(keys: store.KeyStore) -> dict[str, Any]:
        stamp = None if since is None else arguments.text("since", since)
        more = {"setup": listing.setup(__opts__)} if arguments.flag("setup", setup) else {}
        if isinstance(jobs, list):
            more |= runs.listing(__opts__, keys, arguments.instance_ids("jobs", jobs))
        elif arguments.flag("jobs", jobs):
            more |= runs.listing(__opts__, keys, None)
        if arguments.flag("everything", everything):
            if ids is not None:
                raise arguments.Refusal("both ids and everything are given; send one of them")
            listed = listing.of_everything(keys)
        else:
            listed = listing.for_waiter(keys, stamp) if ids is None else listing.of_ids(keys, arguments.ids(ids))
        return listed | more | {"damaged": sorted(keys.damaged)[:_MOST_DAMAGED]}

    return _reply(call)


def accept(keys: object = None) -> object:
    """Accepts each `{id, fingerprint, facts}` if that is the id's pending key, and stores its facts first."""
    return _reply(lambda files: batches.accept(__opts__, files, arguments.keys_with_facts(keys)))


def delete(keys: object = None) -> object:
    """Deletes each `{id, entries}` if those are the id's keys, with its facts and the master's cached data on it."""
    return _reply(lambda files: batches.delete(__opts__, files, arguments.deletions(keys)))


def set_facts(keys: object = None) -> object:
    """Stores each `{id, fingerprint, facts}` if that is the id's accepted key, and has its pillar refreshed."""
    return _reply(lambda files: batches.set_facts(__opts__, files, arguments.keys_with_facts(keys)))


def run(jobs: object = None, as_of: object = None) -> object:
    """Takes each `{id, action, wait}` a step on through the master's launch or drain states, and tells how they stand.

    An id is left alone if its record was opened or closed after the listing that gave `as_of`.
    """
    return _reply(lambda files: runs.run(__opts__, files, arguments.orders(jobs), arguments.as_of(as_of)))


def _reply(call: Callable[[store.KeyStore], dict[str, Any]]) -> dict[str, Any]:
    keys = store.KeyStore(__opts__)
    try:
        keys.check()
        result = call(keys)
    except arguments.Refusal as refusal:
        result = {"error": str(refusal)}
    return {"protocol": PROTOCOL, "version": VERSION, **result}
