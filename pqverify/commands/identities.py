"""What makes an audit the same audit later: digests and names of the user's code and data."""

import contextlib
import hashlib
import importlib.util
import inspect
import modulefinder
import re
import sys
from pathlib import Path
from typing import Any

import cloudpickle

from pqverify.auditing.entrants import Entrant
from pqverify.auditing.settings import OWN_SETTINGS, AuditSettings
from pqverify.commands.arenas import saved_settings
from pqverify.commands.loading import Reference, Source
from pqverify.engine.errors import InputError
from pqverify.engine.pools import versions

# cloudpickle gives each class that it carries a random name.
_RANDOM_NAME = re.compile(rb"\x8c [0-9a-f]{32}")


def _with_local_imports(file: Path) -> bytes:
    finder = modulefinder.ModuleFinder(path=[str(file.parent), str(Path.cwd())])
    with contextlib.suppress(Exception):  # Loading it will say what is wrong.
        finder.run_script(str(file))
    files = {getattr(module, "__file__", None) for module in finder.modules.values()}
    return b"".join(Path(each).read_bytes() for each in sorted(filter(None, {*files, str(file)})))


def _file_of(value: Any) -> Path | None:
    if not isinstance(value, Reference):
        module = inspect.getmodule(getattr(value, "func", value))
        file = getattr(module, "__file__", None)
    elif isinstance(value.home, Source):
        file = str(value.home.path)
    else:
        if value.directory not in sys.path:
            sys.path.append(value.directory)
        try:
            file = getattr(importlib.util.find_spec(value.home), "origin", None)
        except ImportError:
            file = None
    return Path(file) if file and Path(file).is_file() else None


def _fingerprint(value: Any) -> str:
    """Of an object, of text that names one, or of the file at a `Path`."""
    if isinstance(value, Path):
        with value.open("rb") as data:
            return hashlib.file_digest(data, "blake2b").hexdigest()[:32]
    if isinstance(value, str) and ":" in value:
        value = Reference.parse(value)
    named = isinstance(value, Reference)
    itself = value.name.encode() if named else _RANDOM_NAME.sub(b"", cloudpickle.dumps(value))
    file = _file_of(value)
    return hashlib.blake2b(itself + (_with_local_imports(file) if file else b"")).hexdigest()[:32]


def _own_things(learner: Any, settings: AuditSettings) -> dict[str, Any]:
    things = {"learner": learner} | {name: getattr(settings, name) for name in OWN_SETTINGS}
    if isinstance(settings.data, str):
        things["data"] = Path(settings.data)
    return {
        name: thing
        for name, thing in things.items()
        if thing is not None and (not isinstance(thing, str) or ":" in thing)
    }


def identity_of(learner: Any, entrant: Entrant, settings: AuditSettings) -> dict[str, Any]:
    """All that must be unchanged for an audit to resume. It may be given more time."""
    digests = {name: _fingerprint(each) for name, each in _own_things(learner, settings).items()}
    stated = saved_settings(settings.but(time_limit=None), entrant)
    return stated | digests | {"seed": settings.seed, "versions": versions()}


def references_of(learner: Any, settings: AuditSettings) -> dict[str, str]:
    """Text that names each thing of the user's that a replay needs."""
    things = _own_things(learner, settings.but(scenarios=None))
    for name, thing in things.items():
        if not isinstance(thing, str | Path):
            raise InputError(
                f"to write a regression test, give the {name} by name, as FILE.py:NAME"
            )
    return {name: str(thing) for name, thing in things.items()}
