"""A table as it was saved, before its text is read as numbers."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pqverify.auditing.tables.names import find_column
from pqverify.engine.errors import InputError


@dataclass(frozen=True)
class Sheet:
    """The index of `cells` has each row's number, as a spreadsheet would show it.

    `delimiter` is empty if the source stores types. `notes` gathers what was skipped or assumed.
    """

    name: str
    cells: pd.DataFrame
    delimiter: str = ""
    header_row: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def header(self) -> str:
        return f"{self.name}, header in row {self.header_row}" if self.header_row else self.name

    def column(self, wanted: Any) -> pd.Series:
        return self.cells.iloc[:, find_column(wanted, list(self.cells), self.header)]

    def fault(self, column: pd.Series, wrong: Any, problem: str) -> InputError:
        """An error for the first of the `wrong` cells, whose value fills {} in `problem`."""
        rows = column.index[wrong]
        others = f" ({len(rows):,} such rows)" * (len(rows) > 1)
        value = repr(str(column[rows[0]])[:60])
        place = f"{self.name}, row {rows[0]}, column {column.name!r}{others}"
        return InputError(f"{place}: {problem.replace('{}', value)}")

    def note(self, message: str) -> None:
        self.notes.append(f"{self.name}: {message}")
