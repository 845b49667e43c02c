"""What every pool of workers offers, and the pool that has none."""

import inspect
import io
import pkgutil
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from importlib import metadata
from platform import python_version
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
    other_versions: dict[str, str]
    """The libraries of which some worker has another version than this process."""

    def has_room(self) -> bool:
        """Whether a task submitted now would start soon."""

    def submit(self, key: Hashable, task: Any) -> None: ...

    def collect(self) -> list[tuple[Hashable, Any]]:
        """Wait briefly, and give the results that came. An error of the setup is raised here."""

    def close(self) -> None: ...


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A compiled function may name its module without the package, as some in `st.floats` do."""
        if inspect.isbuiltin(value) and value.__module__ and value.__module__ not in sys.modules:
            for name, module in list(sys.modules.items()):
                if getattr(module, "__dict__", {}).get(value.__name__) is value:
                    return pkgutil.resolve_name, (f"{name}:{value.__name__}",)
        return super().reducer_override(value)


def shipped(setup: Setup) -> bytes:
    try:
        _Pickler(buffer := io.BytesIO()).dump(setup)
        return buffer.getvalue()
    except Exception as error:
        raise InputError(f"the job cannot be sent to a worker process: {error}") from error


class InlinePool:
    """Does each task at once, in this process: for trusted code that cannot hang or crash."""

    def __init__(self, setup: Setup) -> None:
        self._work = setup()
        self.other_versions: dict[str, str] = {}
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


def versions() -> dict[str, str]:
    """Those of Python and of the libraries that can change a result, in this process."""
    libraries = ("pqverify", "hypothesis", "numpy", "scipy", "sympy", "scikit-learn")
    return {"python": python_version()} | {name: metadata.version(name) for name in libraries}
