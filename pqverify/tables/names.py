"""Matching column names and labels that were typed or stored in different ways."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pqverify.engine.errors import InputError, unknown_name


def name_key(name: Any) -> str:
    plain = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_\u200b\ufeff]+", "", plain)


def label_key(label: Any) -> str:
    return re.sub(r"^(-?\d+)\.0$", r"\1", name_key(label))


def matches(wanted: Any, known: Sequence[Any], key: Callable[[Any], str] = name_key) -> list[int]:
    """The positions of what equals `wanted`, or else of what is spelled like it."""
    equal = [position for position, each in enumerate(known) if each == wanted]
    return equal or [position for position, each in enumerate(known) if key(each) == key(wanted)]


def find_column(wanted: Any, names: Sequence[Any], place: str) -> int:
    found = matches(wanted, names)
    if not found:
        raise InputError(f"{place}: {unknown_name('column', wanted, map(str, names))}")
    if len(found) > 1:
        both = " and ".join(repr(names[each]) for each in found[:2])
        raise InputError(f"{place}: {wanted!r} could mean either of the columns {both}")
    return found[0]


def find_columns(wanted: Iterable[Any], names: Sequence[Any], place: str) -> list[int]:
    """As `find_column`, and no column serves twice."""
    owners: dict[int, Any] = {}
    for each in wanted:
        if owners.setdefault(position := find_column(each, names, place), each) != each:
            raise InputError(f"{place}: one column matches both {owners[position]!r} and {each!r}")
    return list(owners)
