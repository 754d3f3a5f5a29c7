"""Runs the chosen rows, and prints each figure beside its baseline and target."""

import argparse
import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from rig.bench import plot
from rig.bench.cloud import Cloud
from rig.bench.master import MeteredMaster
from rig.bench.result import HEADING
from rig.bench.rows import burst, flood, idle, launches, single, start, sweep
from rig.bench.stage import Stage
from rig.narration import narrate, say

# The sweep is last, as the master's own upkeep of its 10,000 keys would disturb the others.
ROWS = {row.__name__.rpartition(".")[2]: row for row in (burst, single, flood, launches, idle, start, sweep)}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m rig.bench", description=__doc__)
    parser.add_argument("binary", type=Path, help="the release build of saltgate")
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="shrink the work, to try the benchmark itself")
    parser.add_argument("--plot", type=Path, help="where to write the burst's plot, as SVG")
    given = parser.parse_args()
    given.rows = given.rows or list(ROWS)
    if unknown := [row for row in given.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(ROWS)}")
    if given.plot and "burst" not in given.rows:
        parser.error("the plot needs the row burst")
    return given


def bench(given: argparse.Namespace, running: ExitStack) -> None:
    use_binary(given.binary, Path(running.enter_context(tempfile.TemporaryDirectory(prefix="saltgate-"))))
    say(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}. (a) is a Salt reactor, and (b) a Python function.")
    if given.scale != 1:
        say(f"At {given.scale:g} times the size, the figures and verdicts mean nothing.")
    stage = Stage(running.enter_context(MeteredMaster()), running.enter_context(closing(Cloud())), given.scale)
    missed = 0
    for name, row in ROWS.items():
        if name in given.rows:
            say(f"{name}: {row.__doc__}\n{HEADING}")
            for result in row.measure(stage):
                print(result, flush=True)
                missed += result.met is False
    if given.plot:
        given.plot.write_text(plot.svg(stage.curves))
    say(f"Targets missed: {missed}")


def use_binary(binary: Path, target: Path) -> None:
    """The rig runs what it finds in Cargo's target folder. A copy there is also safe from a build meanwhile."""
    (target / "debug").mkdir()
    shutil.copy(binary, target / "debug/saltgate")
    os.environ["CARGO_TARGET_DIR"] = str(target)


if __name__ == "__main__":
    sys.exit(narrate("The benchmark", partial(bench, arguments())))
