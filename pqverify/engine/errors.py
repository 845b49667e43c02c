"""The exceptions that pqverify raises on purpose, and the checks that raise them."""

import contextlib
import difflib
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

T = TypeVar("T")

_MAX_LISTED = 24


class PQVerifyError(Exception):
    """The root of every exception that pqverify raises on purpose."""


class InputError(PQVerifyError, ValueError):
    """An argument or file cannot be used: a mistyped name, a value out of range, a damaged file.

    A message names an option as Python does, and the command line respells it as a flag.
    """


class LimitError(InputError):
    """The job is past a stated limit, or costs more than its budget allows."""


class UnsavedError(InputError):
    """The work was done, but could not be written. Its `result` is not lost."""

    result: object = None


@contextlib.contextmanager
def blaming(what: str) -> Iterator[None]:
    """An exception from the user's code, other than the learner's, is bad input."""
    try:
        yield
    except PQVerifyError:
        raise
    except Exception as error:
        raise InputError(f"{what} raised {type(error).__name__}: {error}") from error


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that does not exist, with one that is near it, or else the choices."""
    names = list(dict.fromkeys(known))
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0.6)
    listed = ", ".join(names[:_MAX_LISTED]) + ", ..." * (len(names) > _MAX_LISTED)
    hint = (
        f"; the nearest is {nearest[0]!r}"
        if nearest
        else f"; the choices are {listed}" * bool(names)
    )
    return InputError(f"unknown {kind} {name!r}{hint}")


def look_up(kind: str, name: str, table: Mapping[str, T]) -> T:
    if name not in table:
        raise unknown_name(kind, name, table)
    return table[name]


def require_probability(name: str, value: object) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}")


def require_positive(name: str, value: object) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < float("inf")):
        raise InputError(f"{name} must be a positive, finite number, not {value!r}")


def require_count(name: str, value: object, *, least: int = 1, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if most is not None and int(value) > most:
        raise LimitError(f"{name} is {int(value):,}, past the limit of {most:,}")
