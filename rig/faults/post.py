"""EventBridge at its worst."""

from random import Random

from rig.saltgate import Json


class Post:
    def __init__(self, dice: Random, fired: list[str]) -> None:
        self._dice, self._fired = dice, fired
        self._held: list[tuple[Json, str]] = []
        """Events for the next round, each with the fault that its arrival will be."""

    def deliver(self, events: list[Json]) -> list[Json]:
        """What arrives in this round: some of `events`, and then stragglers from the round before."""
        stragglers, self._held = self._held, []
        arriving = []
        for event in events:
            fate = self._dice.choices(["on time", "lost", "repeated", "reordered"], [2, 4, 2, 2])[0]
            if fate == "lost":
                self._fired.append("event lost")
            if fate in ("on time", "repeated"):
                arriving.append(event)
            if fate in ("repeated", "reordered"):
                self._held.append((event, f"event {fate}"))
        self._fired += [fault for _, fault in stragglers]
        return arriving + [event for event, _ in stragglers]
