"""Writing files whole or not at all, and reading saved results."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pqverify.engine.errors import InputError, LimitError, UnsavedError
from pqverify.reporting.saved import Result, decoded, encoded

MAX_RESULT_BYTES = 256 * 2**20


@contextlib.contextmanager
def _temporary_file(path: Path) -> Iterator[Path]:
    """A name beside `path`. An error of the system inside the block is one in writing `path`."""
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}")
    try:
        yield temporary
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def is_result(path: Path) -> bool:
    with contextlib.suppress(InputError):
        return path.is_file() and bool(read_results(path))
    return False


def require_writable(
    path: str | Path | None, is_ours: Callable[[Path], bool], inputs: Iterable[str | Path] = ()
) -> None:
    """Find out before the work that an output cannot be written, or would replace a user's file.

    `is_ours` says whether an existing file is one that pqverify wrote.
    """
    if path is None:
        return
    path = Path(path)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a directory")
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise InputError(f"cannot write {path}: it is one of the inputs")
    if not path.exists() or path.is_file():
        with _temporary_file(path) as temporary:
            if path.is_file() and path.stat().st_size and not is_ours(path):
                raise InputError(
                    f"cannot write {path}: it exists, and is not what pqverify would have written "
                    "there. Choose another name, or delete it"
                )
            temporary.write_bytes(bytes(4096))  # An empty file would fit on a full disk.


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A file to write, which becomes `path` only if the block ends well."""
    path = Path(path)
    if path.exists() and not path.is_file():  # A device or a pipe must not be replaced.
        with _temporary_file(path):
            yield path
        return
    with _temporary_file(path.resolve()) as temporary:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path.resolve())


def write_whole(path: str | Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


@contextlib.contextmanager
def saving(result: Result) -> Iterator[None]:
    """An error in writing inside the block carries the result, so that the work is not lost."""
    try:
        yield
    except InputError as error:
        unsaved = UnsavedError(str(error))
        unsaved.result = result
        raise unsaved from error


def save_result(result: Result, path: str | Path | None) -> None:
    """An interrupted result never replaces an earlier one."""
    if path is not None and not (result.exit_code == 130 and is_result(Path(path))):
        with saving(result):
            write_whole(path, encoded(result))


def read_results(path: str | Path) -> list[Result]:
    """The result in a file, or all those in a report's JSON. Nothing that it names is run."""
    try:
        with Path(path).open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_RESULT_BYTES:
                raise LimitError(f"{path} is past the limit of {MAX_RESULT_BYTES >> 20} MiB")
            return decoded(file.read(MAX_RESULT_BYTES), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
