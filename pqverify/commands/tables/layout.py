"""Finding the delimiter and header of a text table, guided by the names expected in it."""

import contextlib
import csv
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pqverify.auditing.tables.names import name_key

_DELIMITERS = ",;\t|"
_HEAD_BYTES, _HEAD_ROWS = 2**22, 200


@dataclass(frozen=True)
class Layout:
    """The header is row `row`, from 1, below `title_rows` with text. The data starts at `start`."""

    delimiter: str
    names: list[str]
    width: int
    row: int
    title_rows: int
    start: int
    expected_found: int


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if _filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_position(rows: list[list[str]], hits: list[int]) -> int:
    """The first full row among those with the most expected names. A title is seldom full."""
    filled, most = list(map(_filled, rows)), max(hits)
    best = [position for position, count in enumerate(hits) if count == most]
    widest = max(filled[position] for position in best)
    position = next(each for each in best if 2 * filled[each] > widest)
    as_full = [each for each in range(position) if filled[each] >= max(2, filled[position])]
    # Below several full rows, a lone expected name is a value that happens to be spelled so.
    return as_full[0] if most == 1 and filled[position] > 2 and len(as_full) > 2 else position


def _layout(lines: list[bytes], delimiter: str, expected: set[str]) -> Layout | None:
    texts = (line.decode(errors="replace") for line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with contextlib.suppress(csv.Error):  # The parser proper names what is wrong with a row.
        for row in itertools.islice(reader, _HEAD_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    if not any(map(_filled, rows)):
        return None
    hits = [len(expected.intersection(map(name_key, row))) if _filled(row) else -1 for row in rows]
    position = _header_position(rows, hits)
    names, below = [cell.strip() for cell in rows[position]], rows[position + 1 :]
    named = max(index for index, name in enumerate(names) if name) + 1
    # Some programs end the header, or every other row, with a delimiter.
    width = usual if (usual := _usual_width(below)) >= named else named
    if any(_filled(row[len(names) :]) for row in below):
        width = len(names)
    return Layout(
        delimiter,
        (names + [""] * width)[:width],
        width,
        position + 1,
        sum(map(bool, map(_filled, rows[:position]))),
        sum(map(len, lines[: ends[position]])),
        hits[position],
    )


def find_layout(content: bytes, expected: Sequence[Any]) -> Layout | None:
    """None if there is no text in the first rows."""
    lines, keys = content[:_HEAD_BYTES].splitlines(keepends=True), set(map(name_key, expected))
    layouts = list(filter(None, (_layout(lines, each, keys) for each in _DELIMITERS)))
    if not content[:_HEAD_BYTES].strip(f"{_DELIMITERS} \r\n".encode()):
        return None
    return max(layouts, key=lambda each: (each.expected_found, each.width), default=None)
