"""Times the user's code in a worker, where the parent can see it. Our own work is never timed."""

import array
import mmap
import os
import struct
import time
from typing import Any

CELL_BYTES = 8


class Stopwatch:
    def __init__(self) -> None:
        self._started: Any = array.array("d", [0.0])
        self.seconds, self._depth = 0.0, 0

    def share(self, descriptor: int) -> None:
        """Keep the start time in the first bytes of a file, which costs no system call."""
        self._started = memoryview(mmap.mmap(descriptor, CELL_BYTES)).cast("d")

    def __enter__(self) -> None:
        self._depth += 1
        self._count(time.monotonic())

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        self._count(time.monotonic() if self._depth else 0.0)

    def _count(self, restart: float) -> None:
        """A call inside another restarts the clock, so the limit is on each stretch of code."""
        if started := self._started[0]:
            self.seconds += time.monotonic() - started
        self._started[0] = restart


stopwatch = Stopwatch()


def seconds_running(descriptor: int) -> float:
    """How long the stopwatch that shares this file has been running; 0 if it is stopped."""
    started: float = struct.unpack("d", os.pread(descriptor, CELL_BYTES, 0))[0]
    return started and time.monotonic() - started
