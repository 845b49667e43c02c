"""Calling the user's code: it is timed, and what it does wrong is a fault and never evidence."""

import array
import mmap
import os
import struct
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

CLOCK_BYTES = 8
_MAX_MESSAGE = 500
_KINDS = {SystemExit: "exit", MemoryError: "memory"}


class Fault(NamedTuple):
    """`seed` is that of the run, from which the fault can be had again."""

    kind: str
    message: str
    traceback: str = ""
    seed: str | None = None


class Misbehaved(Exception):
    """The user's code crashed or broke the protocol."""

    def __init__(self, kind: str, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.fault = Fault(kind, message[:_MAX_MESSAGE], trace)


class Stopwatch:
    """Times the user's code in a worker, where the parent can see it. Our own is never timed."""

    def __init__(self) -> None:
        self._started: Any = array.array("d", [0.0])
        self.seconds, self._depth = 0.0, 0

    def share(self, descriptor: int) -> None:
        """Keep the start time in the first bytes of a file, which costs no system call."""
        self._started = memoryview(mmap.mmap(descriptor, CLOCK_BYTES)).cast("d")

    def __enter__(self) -> None:
        self._depth += 1
        self._restart(time.monotonic())

    def __exit__(self, *error: object) -> None:
        self._depth -= 1
        self._restart(time.monotonic() if self._depth else 0.0)

    def _restart(self, now: float) -> None:
        if started := self._started[0]:
            self.seconds += time.monotonic() - started
        self._started[0] = now


stopwatch = Stopwatch()


def seconds_running(descriptor: int) -> float:
    """How long the stopwatch that shares this file has been running; 0 if it is stopped."""
    started: float = struct.unpack("d", os.pread(descriptor, CLOCK_BYTES, 0))[0]
    return started and time.monotonic() - started


def call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """`function(*arguments, **keywords)`, under the time limit."""
    try:
        with stopwatch:
            return function(*arguments, **keywords)
    except Misbehaved:
        raise
    except (Exception, SystemExit) as error:
        kind = next((_KINDS[each] for each in _KINDS if isinstance(error, each)), "exception")
        own_frames = error.__traceback__ and error.__traceback__.tb_next
        trace = "".join(traceback.format_exception(type(error), error, own_frames))
        raise Misbehaved(kind, f"{type(error).__name__}: {error}", trace) from None
