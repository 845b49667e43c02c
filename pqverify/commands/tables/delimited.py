"""CSV and TSV: every row is read, or skipped with a note because it is empty, or refused."""

import codecs
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from pqverify.commands.tables.layout import Layout, find_layout
from pqverify.commands.tables.sheets import Sheet
from pqverify.engine.errors import InputError

_BLOCK_BYTES = 2**24


def _decoded(content: bytes, name: str, encoding: str | None, notes: list[str]) -> str:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    codec = encoding or ("UTF-16" if wide else "UTF-8")
    try:
        text = content.decode(codec)
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        if encoding or wide or content.startswith(codecs.BOM_UTF8):
            advice = "save it as UTF-8, or give its --encoding"
            raise InputError(f"{name}, line {line}: not {codec} text; {advice}") from None
        notes.append(f"{name}: line {line} is not UTF-8, so the file was read as Windows-1252")
        return _decoded(content, name, "Windows-1252", notes)
    if "\0" in text:
        raise InputError(f"{name} holds NUL bytes: it is no text table, or needs its --encoding")
    return text.lstrip("\ufeff")


def _require_closed_quotes(content: bytes, layout: Layout, name: str) -> None:
    """A stray quote would swallow the rows after it."""
    edge = re.escape(layout.delimiter.encode()) + rb"\r\n"
    quoted = re.compile(rb'"(?<![^%b]")(?:[^"]++|"")*+(" *(?![^%b]))?' % (edge, edge))
    for cell in quoted.finditer(content, layout.start):
        if cell[1] is None and len(cell[0].splitlines()) > 1:
            line = len(content[: cell.start() + 1].splitlines())
            raise InputError(f"{name}, line {line}: a quote opens and is never closed")


def _parsed(content: bytes, layout: Layout, name: str) -> tuple[Any, list[int]]:
    """The rows as text, and the numbers, from 1, of blank ones that are not among them."""
    blank: list[int] = []
    ragged: list[Any] = []

    def on_odd_row(row: Any) -> str:
        if row.text.replace(layout.delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    columns = list(map(str, range(layout.width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(content)[layout.start :]),
            csv.ReadOptions(column_names=columns, use_threads=False, block_size=_BLOCK_BYTES),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{name} cannot be read: {error}") from None
        row = ragged[0]
        raise InputError(
            f"{name}, row {layout.row + row.number}: the header has {layout.width} cells and this "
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
    if (layout := find_layout(content, expected)) is None:
        raise InputError(f"{name} is empty")
    if layout.start == len(content):
        return Sheet(name, pd.DataFrame(columns=layout.names))
    _require_closed_quotes(content, layout, name)
    table, blank = _parsed(content, layout, name)
    cells = pa.table(list(map(_trimmed, table.columns)), table.column_names).to_pandas()
    numbers = np.delete(np.arange(1, len(cells) + len(blank) + 1), np.array(blank, dtype=int) - 1)
    cells.index, cells.columns = layout.row + numbers, layout.names
    filled = (cells != "").any(axis=1)
    cells = cells if filled.all() else cells[filled]

    def read_by_pandas() -> pd.DataFrame:
        skipped = np.setdiff1d(np.arange(cells.index[-1]), cells.index - 1).tolist()
        options = {
            "sep": layout.delimiter,
            "header": None,
            "skiprows": skipped,
            "nrows": len(cells),
        }
        frame = pd.read_csv(io.StringIO(text), low_memory=False, **options)
        return frame.set_axis(layout.names, axis=1)

    sheet = Sheet(name, cells, layout.delimiter, layout.row, notes, read_by_pandas)
    if layout.title_rows:
        sheet.note(f"the header is in row {layout.row}; the text above it was skipped")
    if (jumps := np.diff(cells.index, prepend=layout.row) - 1).any():
        count, first = int(jumps.sum()), layout.row + 1 + (jumps > 0).argmax()
        sheet.note(f"skipped {count:,} empty row{'s' * (count > 1)}, from row {first}")
    return sheet
