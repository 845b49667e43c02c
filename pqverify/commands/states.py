"""An audit's saved state: a line of JSON for each run that it has used.

An audit is a function of its settings and its runs, so resuming is running it again with those
runs already known.
"""

import ast
import contextlib
import hashlib
import importlib.util
import inspect
import itertools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Guarantee, Run
from pqverify.engine.loading import Reference, Source
from pqverify.engine.results import RESULT_FORMAT, versions
from pqverify.reporting.saved import printable
from pqverify.workers.shipping import shipped

_HEAD = {"format": RESULT_FORMAT, "kind": "audit-state"}
_entries = msgspec.json.Decoder(tuple[str, Run])


class State:
    def __init__(self, path: Path, file: BinaryIO, identity: Mapping[str, Any]) -> None:
        self._path, self._file, self._audit = path, file, 0
        self._runs: dict[str, Run] = {}
        header = msgspec.json.encode(printable({**_HEAD, **identity})) + b"\n"
        first = file.readline(len(header) + 2**20)
        if not first.endswith(b"\n") and header.startswith(first):
            file.truncate(0)
            self._append(header)
            return
        self._require_same(first, msgspec.json.decode(header))
        whole, newline, torn = file.read().rpartition(b"\n")
        try:
            self._runs = dict(_entries.decode_lines(whole + newline))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"the state in {path} is damaged: {error}") from error
        file.truncate(file.tell() - len(torn))  # A kill may cut the last line short.

    def _require_same(self, line: bytes, wanted: dict[str, Any]) -> None:
        try:
            saved = msgspec.json.decode(line, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError):
            saved = {}
        if saved.get("kind") != _HEAD["kind"]:
            raise InputError(f"{self._path} exists, and is not the state of an audit")
        if changed := sorted(key for key in saved | wanted if saved.get(key) != wanted.get(key)):
            raise InputError(
                f"cannot resume from {self._path}, since these have changed: {', '.join(changed)}. "
                "Delete it to start afresh"
            )

    def _append(self, line: bytes) -> None:
        try:
            while line:
                line = line[os.write(self._file.fileno(), line) :]
        except OSError as error:
            raise InputError(f"cannot write {self._path}: {error.strerror}") from error

    def next_journal(self) -> "State":
        """Audits that share the file, as those of a sweep do, take turns."""
        self._audit += 1
        return self

    def recall(self, name: str) -> Run | None:
        return self._runs.get(f"{self._audit}/{name}")

    def note(self, name: str, run: Run) -> None:
        self._append(msgspec.json.encode(printable([f"{self._audit}/{name}", run])) + b"\n")


# cloudpickle gives each class that it carries a random name.
_RANDOM_NAME = re.compile(rb"\x8c [0-9a-f]{32}")


def _imported_files(file: Path, folders: list[Path]) -> Iterator[Path]:
    """Those that its imports may name. `modulefinder` would fail on a namespace package."""
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
    except (SyntaxError, ValueError):  # Loading it will say what is wrong.
        return
    for node in (each for each in nodes if isinstance(each, ast.Import | ast.ImportFrom)):
        level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
        roots = file.parents[level - 1 : level] if level else folders
        for place, alias in itertools.product(roots, node.names):
            for part in filter(None, f"{module}.{alias.name}".split(".")):
                place /= part
                yield from filter(Path.is_file, (place / "__init__.py", place.with_suffix(".py")))


def _with_local_imports(file: Path) -> bytes:
    files, folders = [file], [file.parent, Path.cwd()]
    for each in files:  # The list grows meanwhile.
        files += (new for new in dict.fromkeys(_imported_files(each, folders)) if new not in files)
    return b"".join(each.read_bytes() for each in files)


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
    itself = value.name.encode() if named else _RANDOM_NAME.sub(b"", shipped(value))
    file = _file_of(value)
    return hashlib.blake2b(itself + (_with_local_imports(file) if file else b"")).hexdigest()[:32]


@contextlib.contextmanager
def open_state(
    path: str | Path | None, learner: Any, guarantee: Guarantee, **identity: Any
) -> Iterator[State | None]:
    """Start the file or, if it holds the state of the same audit, go on from it.

    All must be unchanged but the time limit: the options, the user's code and data, the libraries.
    """
    if path is None:
        yield None
        return
    learners = learner if isinstance(learner, tuple) else (learner,)
    own = {"learner" + f" {n}" * bool(n): each for n, each in enumerate(learners)} | {
        name: Path(each)
        if isinstance(each, str) and guarantee.declared[name].own == "data"
        else each
        for name, each in guarantee.own().items()
    }
    identity |= guarantee.settings | {name: _fingerprint(each) for name, each in own.items()}
    identity |= {"time_limit": None, "seed": guarantee.options["seed"], "versions": versions()}
    try:
        import fcntl

        file = Path(path).open("a+b")  # noqa: SIM115
    except ImportError:
        raise InputError("a state file needs Linux or macOS: there is no fcntl module") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another audit is using {path}") from None
        file.seek(0)
        yield State(Path(path), file, identity)
