"""Pickling a job for the workers, with any code of the user's that they could not import."""

import contextlib
import functools
import inspect
import io
import pickle
import pkgutil
import site
import sys
import threading
import types
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from pqverify.engine.errors import InputError
from pqverify.engine.loading import SharedByCases

_MAX_SHARED = 8

# cloudpickle has one registry for all threads, so a module stays in it while any audit needs it.
_users: Counter[types.ModuleType] = Counter()
_registry_lock = threading.Lock()


@contextlib.contextmanager
def shipping_local_code(*, everything: bool) -> Iterator[None]:
    """A worker on this machine lacks only what no import finds, such as a test module."""
    installed = (
        sys.prefix,
        sys.base_prefix,
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
    local = []
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if not file or not file.endswith(".py") or file.startswith(installed):
            continue
        if name == module.__name__ and (everything or not _importable(name, file)):
            local.append(module)
    with _registry_lock:
        theirs = cloudpickle.list_registry_pickle_by_value() - {each.__name__ for each in +_users}
        _users.update(local := [each for each in local if each.__name__ not in theirs])
        for module in local:
            cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        with _registry_lock:
            _users.subtract(local)
            for module in (each for each in local if not _users[each]):
                cloudpickle.unregister_pickle_by_value(module)


def _importable(name: str, file: str) -> bool:
    top = name.partition(".")[0]
    specs = (
        finder.find_spec(top, None) for finder in sys.meta_path if hasattr(finder, "find_spec")
    )
    spec = next(filter(None, specs), None)
    if spec is None:
        return False
    return spec.origin == file or any(map(file.startswith, spec.submodule_search_locations or ()))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A compiled function may name its module without its package, as in `st.floats`."""
        if inspect.isbuiltin(value) and (value.__module__ or "sys") not in sys.modules:
            function = value.__name__
            for name, module in list(sys.modules.items()):
                if getattr(module, "__dict__", {}).get(function) is value:
                    return pkgutil.resolve_name, (f"{name}:{function}",)
        return super().reducer_override(value)


def shipped(setup: object, pickler: type[_Pickler] = _Pickler) -> bytes:
    try:
        pickler(buffer := io.BytesIO()).dump(setup)
        return buffer.getvalue()
    except Exception as error:
        raise InputError(f"the job cannot be sent to a worker process: {error}") from error


@functools.lru_cache(_MAX_SHARED)
def _loaded_once(pickled: bytes) -> Any:
    return pickle.loads(pickled)


def task_pickler() -> Callable[[object], bytes]:
    """For the tasks of one pool. A concept class takes longer to pickle than most runs take."""
    shipped_once = functools.lru_cache(_MAX_SHARED)(shipped)

    class Pickler(_Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, SharedByCases):
                return _loaded_once, (shipped_once(value),)
            return super().reducer_override(value)

    return functools.partial(shipped, pickler=Pickler)
