"""Runs the chosen rows, and prints each figure beside its baseline and target."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from rig.bench import plot
from rig.bench.cloud import Cloud
from rig.bench.master import MeteredMaster
from rig.bench.result import HEADING, Result
from rig.bench.rows import (
    boot,
    burst,
    extension,
    fleet,
    groups,
    hooks,
    idle,
    junk,
    launches,
    proof,
    revoke,
    scopes,
    single,
    spot,
    start,
    sweep,
)
from rig.bench.stage import Stage
from rig.narration import narrate, say
from rig.paths import choose_binary

# The rows with thousands of keys are last, as the master's own upkeep of those would disturb the others.
ROWS = {
    "burst": burst.measure,
    "single": single.measure,
    "proof": proof.measure,
    "revoke": revoke.measure,
    "launches-300": launches.of_300,
    "launches-tag": launches.under_tag,
    "launches-extension": launches.through_the_endpoint,
    "launches": launches.measure,
    "idle": idle.measure,
    "start": start.measure,
    "boot": boot.measure,
    "hooks": hooks.measure,
    "spot": spot.measure,
    "junk": junk.measure,
    "scopes": scopes.measure,
    "sweep": sweep.measure,
    "fleet": fleet.measure,
    "groups": groups.measure,
    "extension": extension.measure,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m rig.bench", description=__doc__)
    parser.add_argument("binary", type=Path, help="the release build of saltgate")
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--against", type=Path, metavar="BINARY", help="measure this build too, and print both")
    parser.add_argument("--no-reactors", action="store_true", help="leave out the reactors and the Python function")
    parser.add_argument("--scale", type=float, default=1, help="shrink the work, to try the benchmark itself")
    parser.add_argument("--plot", type=Path, help="where to write the burst's plot, as SVG")
    given = parser.parse_intermixed_args()
    given.rows = given.rows or list(ROWS)
    if unknown := [row for row in given.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(ROWS)}")
    if given.plot and (not {"burst", "extension"} <= {*given.rows} or given.no_reactors):
        parser.error("the plot needs the rows burst and extension, with the reactors")
    return given


def bench(given: argparse.Namespace, running: ExitStack) -> None:
    scratch = Path(running.enter_context(tempfile.TemporaryDirectory(prefix="saltgate-")))
    # Copies, which are safe from a build meanwhile.
    ours = Path(shutil.copy(given.binary, scratch / "ours"))
    other = Path(shutil.copy(given.against, scratch / "against")) if given.against else None
    legend = "" if given.no_reactors else " (a) is a Salt reactor, and (b) a Python function."
    say(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.{legend}")
    if given.scale != 1:
        say(f"At {given.scale:g} times the size, the figures and verdicts mean nothing.")
    master, cloud = running.enter_context(MeteredMaster()), running.enter_context(closing(Cloud()))
    stage = Stage(master, cloud, given.scale, has_baselines=not given.no_reactors)
    missed = 0
    for name, measure in ROWS.items():
        if name not in given.rows:
            continue
        say(f"{name}: {measure.__doc__ or sys.modules[measure.__module__].__doc__}")
        # The other build goes first, so that the plot is left with ours.
        theirs = figures_of(other, measure(stage)) if other else iter(())
        print(HEADING.line("against" if other else None), flush=True)
        choose_binary(ours)
        for result in measure(stage):
            print(result.line(next(theirs, "failed") if other else None), flush=True)
            missed += result.met is False
    if given.plot:
        given.plot.write_text(plot.svg(stage.curves))
    say(f"Targets missed: {missed}")


def figures_of(build: Path, results: Iterator[Result]) -> Iterator[str]:
    """As far as the build gets: an earlier one may be unable to finish a row."""
    choose_binary(build)
    figures = []
    try:
        for result in results:
            figures.append(result.saltgate)
    except (RuntimeError, TimeoutError) as error:
        say(f"The build to compare against failed. {error!s:.300}")
    return iter(figures)


if __name__ == "__main__":
    sys.exit(narrate("The benchmark", partial(bench, arguments())))
