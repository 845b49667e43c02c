"""An audit's saved state: a line of JSON for each run that it has used.

An audit is a function of its settings and its runs, so resuming is running it again with those
runs already known.
"""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from pqverify.auditing.arena import Run
from pqverify.engine.errors import InputError
from pqverify.engine.verdicts import RESULT_FORMAT
from pqverify.reporting.saved import printable

_HEAD = {"format": RESULT_FORMAT, "kind": "audit-state"}
_entries = msgspec.json.Decoder(tuple[str, Run])


class State:
    def __init__(self, path: Path, file: BinaryIO, identity: Mapping[str, Any]) -> None:
        self._path, self._file = path, file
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

    def recall(self, name: str) -> Run | None:
        return self._runs.get(name)

    def note(self, name: str, run: Run) -> None:
        self._append(msgspec.json.encode(printable([name, run])) + b"\n")


@contextlib.contextmanager
def open_state(path: Path, identity: Mapping[str, Any]) -> Iterator[State]:
    """Start the file or, if it holds the state of the same audit, go on from it."""
    try:
        import fcntl

        file = path.open("a+b")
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
        yield State(path, file, identity)
