"""What every pool of workers offers, and the pool that has none."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import cloudpickle

from pqverify.engine.errors import InputError

Cause: TypeAlias = Literal["timeout", "memory", "crash"]
Setup: TypeAlias = Callable[[], Callable[[Any], Any]]
"""Called once in each worker; gives the function that does one task."""


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a task that took its worker process with it."""

    cause: Cause
    message: str
    traceback: str


class Pool(Protocol):
    def has_room(self) -> bool:
        """Whether a task submitted now would start soon."""

    def submit(self, key: Hashable, task: Any) -> None: ...

    def collect(self) -> list[tuple[Hashable, Any]]:
        """Wait briefly, and give the results that came. An error of the setup is raised here."""

    def close(self) -> None: ...


def shipped(setup: Setup) -> bytes:
    try:
        return bytes(cloudpickle.dumps(setup))
    except Exception as error:
        raise InputError(f"the job cannot be sent to a worker process: {error}") from error


class InlinePool:
    """Does each task at once, in this process: for trusted code that cannot hang or crash."""

    def __init__(self, setup: Setup) -> None:
        self._work = setup()
        self._done: list[tuple[Hashable, Any]] = []

    def has_room(self) -> bool:
        return not self._done

    def submit(self, key: Hashable, task: Any) -> None:
        self._done.append((key, self._work(task)))

    def collect(self) -> list[tuple[Hashable, Any]]:
        done, self._done = self._done, []
        return done

    def close(self) -> None:
        pass
