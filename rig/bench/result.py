"""A figure beside its baseline and its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    what: str
    saltgate: str
    baseline: str = ""
    target: str = ""
    met: bool | None = None
    """None for a figure that has no target."""

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"  {self.what:<48} {self.saltgate:<22} {self.baseline:<20} {self.target:<18} {verdict}".rstrip()


HEADING = Result("", "saltgate", "baseline", "target")


def times_less(what: str, ours: float, theirs: float, unit: str, *, baseline: str, factor: int) -> Result:
    """Against a target of at most 1/`factor` of the baseline."""
    return Result(
        what,
        f"{ours:.3g} {unit} (1/{theirs / ours:.1f})",
        f"{baseline} {theirs:.3g} {unit}",
        f"at most 1/{factor}",
        ours * factor <= theirs,
    )
