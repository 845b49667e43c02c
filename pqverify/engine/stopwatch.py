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
        self.seconds = 0.0

    def share(self, descriptor: int) -> None:
        """Keep the start time in the first bytes of a file, which costs no system call."""
        self._started = memoryview(mmap.mmap(descriptor, CELL_BYTES)).cast("d")

    def __enter__(self) -> None:
        self._started[0] = time.monotonic()

    def __exit__(self, *error: object) -> None:
        self.seconds += time.monotonic() - self._started[0]
        self._started[0] = 0.0


stopwatch = Stopwatch()


def seconds_running(descriptor: int) -> float:
    """How long the stopwatch that shares this file has been running; 0 if it is stopped."""
    started: float = struct.unpack("d", os.pread(descriptor, CELL_BYTES, 0))[0]
    return started and time.monotonic() - started
