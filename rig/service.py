"""The life cycle shared by everything that the rig runs in the background."""

import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self


class Service(ABC):
    """A context manager with a scratch directory. It cleans up after a start that fails or is interrupted, too."""

    def __init__(self) -> None:
        # Not under pytest's tmp_path: Salt puts Unix sockets here, and their paths must be short.
        self._scratch = tempfile.TemporaryDirectory(prefix="saltgate-", ignore_cleanup_errors=True)
        self.root = Path(self._scratch.name)

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._scratch.cleanup()
