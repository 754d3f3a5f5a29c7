"""A file that stands in for /dev/kmsg, since this machine's own log is not the rig's to write to."""

import re
import time
from pathlib import Path

# On a kernel that was booted with `quiet`, only these priorities reach a console. A line without one has 4.
_URGENT = re.compile(r"<[0-3]>(.*)")


class KernelLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._booted = time.monotonic()
        self._taken = 0
        path.touch()

    def take(self) -> str:
        """What the serial port has shown since the last call: each urgent line, behind a time stamp."""
        lines = self.path.read_text().split("\n")[self._taken : -1]
        self._taken += len(lines)
        stamp = f"[{time.monotonic() - self._booted:12.6f}]"
        return "".join(f"{stamp} {urgent[1]}\r\n" for line in lines if (urgent := _URGENT.fullmatch(line)))
