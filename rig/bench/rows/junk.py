"""A sweep with `*-{instance_id}` ids, and 5,000 junk pending names that carry one instance's id."""

from collections.abc import Iterator

from rig.bench.cloud import SWEEP
from rig.bench.cold import ColdRun, invoke_cold
from rig.bench.result import Result, in_proportion
from rig.bench.stage import Stage
from rig.keys import public_key
from rig.paths import saltgate_binary


def measure(stage: Stage) -> Iterator[Result]:
    small, large = (_sweep(stage, stage.scaled(names)) for names in (500, 5000))
    yield in_proportion("own CPU, beside a tenth of the names", large.cpu, small.cpu, "s")
    yield Result("peak RSS, beside a tenth of the names", f"{large.mib:.1f} MiB", f"{small.mib:.1f} MiB")
    yield Result("time, beside a tenth of the names", f"{large.seconds:.2f} s", f"{small.seconds:.2f} s")


def _sweep(stage: Stage, names: int) -> ColdRun:
    """The instance is young and has not joined, so each name is weighed against its proof and all the others."""
    stage.reset()
    instance_id = stage.cloud.launch()
    stage.cloud.prove(instance_id, public_key())
    for number in range(names):
        stage.master.keys.plant(f"junk{number}-{instance_id}")
    stage.master.settle()
    run = invoke_cold([saltgate_binary()], stage.saltgate(MinionIdTemplates="*-{instance_id}").env, SWEEP)
    if run.reply["counts"]["hold"] != names or stage.master.keys.ids("accepted"):
        raise RuntimeError(f"A sweep of {names} junk names counted {run.reply['counts']}.")
    return run
