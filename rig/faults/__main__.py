"""`make faults`: plays each seed on two real masters, and fails if any ends dirty."""

import argparse
import multiprocessing
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from rig.aws import Aws
from rig.faults.fleet import FIRST, SECOND
from rig.faults.minions import MASTER_SETTINGS
from rig.faults.seed import Outcome, play
from rig.master import Master
from rig.narration import narrate, say

BACKENDS = ("stock", "extension")


def run(seeds: Sequence[int], backend: str | None, jobs: int, running: ExitStack) -> None:
    shares = []
    for each in BACKENDS:
        own = [seed for seed in seeds if (backend or _backend_of(seed)) == each]
        shares += [(each, own[job::jobs]) for job in range(min(jobs, len(own)))]
    # Processes, since moto keeps one account for each.
    pool = running.enter_context(multiprocessing.get_context("fork").Pool(jobs, _unwind_when_told))
    dirty = sorted(seed for found in pool.imap_unordered(_play_on, shares) for seed in found)
    if dirty:
        again = f"make faults SEED={dirty[0]}" + (f" BACKEND={backend}" if backend else "")
        raise RuntimeError(f"Dirty seeds: {dirty}. `{again}` repeats the dice, but not the timing.")
    say(f"Clean seeds: {len(seeds)} of {len(seeds)}")


def _unwind_when_told() -> None:
    """Ctrl-C reaches every job, and then the pool ends them. A second signal would cut a job's clean-up short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def _backend_of(seed: int) -> str:
    """Seeds 1 and 2 differ. In twenty, each back end meets each kind of restart."""
    return BACKENDS[seed // 2 % 2]


def _play_on(share: tuple[str, Sequence[int]]) -> list[int]:
    """Plays seeds through one back end, and returns the dirty ones."""
    backend, seeds = share
    extension, dirty = backend == "extension", []
    say(f"Starting two Salt masters, {'with' if extension else 'without'} the extension")
    master = partial(Master, extension=extension, config=MASTER_SETTINGS if extension else None)
    with Aws() as aws, master() as first, master(twin_of=first) as second:
        master_ca = first.root / "trusted.pem"
        master_ca.write_text(first.identity.trust_pem)
        for seed in seeds:
            outcome = play(seed, aws, {FIRST: first, SECOND: second}, master_ca)
            details = [*outcome.problems, *outcome.last_sweep] if outcome.problems else []
            say("\n           ".join([f"seed {seed}, {backend}: {_summary(outcome)}", *details]))
            if outcome.problems:
                dirty.append(seed)
    return dirty


def _summary(outcome: Outcome) -> str:
    faults = ", ".join(f"{fault} {count}" for fault, count in sorted(Counter(outcome.fired).items()))
    verdict = "DIRTY" if outcome.problems else "clean"
    hooks = f"hooks completed {outcome.hooks_completed} of {outcome.hooks}"
    work = f"invocations {outcome.invocations}, keys left to the sweep {outcome.left_to_sweep}, {hooks}"
    return f"{verdict}; {work}; {faults}"


def _arguments() -> tuple[Sequence[int], str | None, int]:
    parser = argparse.ArgumentParser(prog="python -m rig.faults", description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, metavar="N", help="play seeds 1 to N")
    parser.add_argument("--seed", type=int, help="play only this seed")
    parser.add_argument("--backend", choices=BACKENDS, help="play every seed through this one; else each has half")
    parser.add_argument("--jobs", type=int, default=3, metavar="N", help="play N at a time, each on masters of its own")
    given = parser.parse_args()
    if min(given.seeds, given.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    return range(1, given.seeds + 1) if given.seed is None else [given.seed], given.backend, given.jobs


if __name__ == "__main__":
    sys.exit(narrate("The fault run", partial(run, *_arguments())))
