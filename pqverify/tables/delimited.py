"""CSV and TSV: finding the delimiter and the header, and reading or refusing every row."""

import contextlib
import csv
import io
import itertools
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from bs4.dammit import UnicodeDammit
from pyarrow import compute
from pyarrow import csv as arrow_csv

from pqverify.engine.errors import InputError
from pqverify.tables.sheets import TEXT, Sheet, name_key

# A file that cannot be decoded gets our own message.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())

_DELIMITERS = ",;\t|"
_HEAD_BYTES, _HEAD_ROWS = 2**22, 200


@dataclass(frozen=True)
class Header:
    """The header is row `row`, from 1, below `title_rows` with text. The data starts at `start`."""

    delimiter: str
    names: list[str]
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


def _header(lines: list[bytes], delimiter: str, expected: set[str]) -> Header | None:
    texts = (line.decode(errors="replace") for line in lines)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    rows, ends = [], []
    with contextlib.suppress(csv.Error):  # The parser proper names what is wrong with a row.
        for row in itertools.islice(reader, _HEAD_ROWS):
            rows.append(row)
            ends.append(sum(map(len, lines[: reader.line_num])))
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
    titles, start = sum(_filled(row) > 0 for row in rows[:position]), ends[position]
    names = (names + [""] * width)[:width]
    return Header(delimiter, names, position + 1, titles, start, hits[position])


def find_header(content: bytes, expected: Sequence[Any]) -> Header | None:
    """None if there is no text in the first rows."""
    lines, keys = content[:_HEAD_BYTES].splitlines(keepends=True), set(map(name_key, expected))
    headers = list(filter(None, (_header(lines, each, keys) for each in _DELIMITERS)))
    if not content[:_HEAD_BYTES].strip(f"{_DELIMITERS} \r\n".encode()):
        return None
    return max(headers, key=lambda each: (each.expected_found, len(each.names)), default=None)


_BLOCK_BYTES = 2**24


def _decoded(content: bytes, name: str, encoding: str | None, notes: list[str]) -> str:
    tried = [encoding.lower()] if encoding else ["utf-8", "windows-1252"]
    decoded = UnicodeDammit(content, user_encodings=tried)
    used, text = decoded.original_encoding, decoded.unicode_markup or ""
    allowed = [marked] if (marked := decoded.detector.sniffed_encoding) else tried
    if text and (used not in allowed or decoded.contains_replacement_characters or "\0" in text):
        advice = "save it as UTF-8, or give its `encoding`"
        raise InputError(f"{name} holds NUL bytes or is not {' or '.join(allowed)} text; {advice}")
    if used in tried[1:]:
        notes.append(f"{name} is not UTF-8, so it was read as Windows-1252")
    return text.lstrip("\ufeff")


def _require_closed_quotes(content: bytes, header: Header, name: str) -> None:
    """A stray quote would swallow the rows after it."""
    edge = re.escape(header.delimiter.encode()) + rb"\r\n"
    quoted = re.compile(rb'"(?<![^%b]")(?:[^"]++|"")*+(" *(?![^%b]))?' % (edge, edge))
    for cell in quoted.finditer(content, header.start):
        if cell[1] is None and len(cell[0].splitlines()) > 1:
            line = len(content[: cell.start() + 1].splitlines())
            raise InputError(f"{name}, line {line}: a quote opens and is never closed")


def _parsed(content: bytes, header: Header, name: str) -> tuple[Any, list[int]]:
    """The rows as text, and the numbers, from 1, of blank ones that are not among them."""
    blank: list[int] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if row.text.replace(header.delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    columns = list(map(str, range(len(header.names))))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[header.start :]),
            arrow_csv.ReadOptions(column_names=columns, use_threads=False, block_size=_BLOCK_BYTES),
            arrow_csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{name} cannot be read: {error}") from None
        row = ragged[0]
        raise InputError(
            f"{name}, row {header.row + row.number}: the header has {len(columns)} cells and this "
            f"row has {row.actual_columns}: {row.text[:80]!r}"
        ) from None
    return table, blank


def _trimmed(column: Any) -> Any:
    """A quote after a space is no quote to the parser, but it is to whoever typed it."""
    if compute.any(compute.starts_with(column, ' "')).as_py():
        column = compute.replace_substring_regex(column, r'^ +"([^"]*)" *$', r"\1")
    return compute.utf8_trim_whitespace(column)


def read_delimited(
    content: bytes, name: str, expected: Sequence[Any], encoding: str | None
) -> Sheet:
    notes: list[str] = []
    text = _decoded(content, name, encoding, notes)
    # Neither a non-breaking space nor an accent stored apart shows, so neither makes a new value.
    content = unicodedata.normalize("NFC", text.replace("\u00a0", " ")).encode()
    if (header := find_header(content, expected)) is None:
        raise InputError(f"{name} is empty")
    if header.start == len(content):
        return Sheet(name, pd.DataFrame(columns=header.names))
    _require_closed_quotes(content, header, name)
    table, blank = _parsed(content, header, name)
    cells = pa.table(list(map(_trimmed, table.columns)), table.column_names)
    cells = cells.to_pandas(types_mapper=lambda _: TEXT)
    numbers = np.delete(np.arange(1, len(cells) + len(blank) + 1), np.array(blank, dtype=int) - 1)
    cells.index, cells.columns = header.row + numbers, header.names
    filled = (cells != "").any(axis=1)
    cells = cells if filled.all() else cells[filled]

    def read_by_pandas() -> pd.DataFrame:
        skipped = np.setdiff1d(np.arange(cells.index[-1]), cells.index - 1).tolist()
        options = {"header": None, "skiprows": skipped, "nrows": len(cells), "low_memory": False}
        frame = pd.read_csv(io.StringIO(text), sep=header.delimiter, **options)
        return frame.set_axis(header.names, axis=1)

    sheet = Sheet(name, cells, header.delimiter, header.row, notes, read_by_pandas)
    if header.title_rows:
        sheet.note(f"the header is in row {header.row}; the text above it was skipped")
    if (jumps := np.diff(cells.index, prepend=header.row) - 1).any():
        count, first = int(jumps.sum()), header.row + 1 + (jumps > 0).argmax()
        sheet.note(f"skipped {count:,} empty row{'s' * (count > 1)}, from row {first}")
    return sheet
