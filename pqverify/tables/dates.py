"""Dates in their usual spellings, rewritten as ISO text, and ISO text as seconds."""

import re
from typing import Any

import numpy as np
import pandas as pd

from pqverify.tables.sheets import GAPS, TEXT, Sheet

_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?"
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")  # Nanoseconds cannot reach the year 9999.
_PART = r"(?:\d{1,2}(?:st|nd|rd|th)?|\d{4}|[A-Za-z]{3,9})"
_SPELLED = (
    rf"^(?:[A-Za-z]{{3,9}}, )?(?P<day>{_PART}(?:[-/., ]{{1,2}}{_PART}){{2}})"
    r"(?:(?:,? |T)(?P<time>\d\d?:\d\d.*))?$"
)
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")
_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", *_DAY_FIRST, *_MONTH_FIRST)


def seconds_of(dates: Any) -> Any:
    """Seconds since 1970, and NaN for what is no ISO date."""
    parsed = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    return (pd.DatetimeIndex(parsed) - _EPOCH).total_seconds()


def are_iso_dates(cells: Any) -> bool:
    """Whether some cell is filled, and each that is holds an ISO date."""
    # The first cell rules out most columns, at little cost.
    if not re.fullmatch(_ISO_DATE, str(next(filter(pd.notna, cells), ""))):
        return False
    texts = pd.Series(cells).dropna().astype(TEXT).drop_duplicates()
    return bool(texts.str.fullmatch(_ISO_DATE).all()) and not seconds_of(texts).hasnans


def _readings(texts: pd.Series) -> dict[str, pd.Series]:
    """The dates under each format that fits all of the texts."""
    parts = texts.astype(object).str.extract(_SPELLED)
    # A short number between points, such as 1.2.10, is more often a version than a date.
    if parts["day"].hasnans or parts["day"].str.fullmatch(r"\d\.\d+\.\d\d?|\d+\.\d\.\d\d?").any():
        return {}
    days = parts["day"].str.replace(r"(?<=\d)[a-z]{2}|(?<=[A-Za-z]{3})[A-Za-z]+", "", regex=True)
    days = days.str.replace(r"[-/., ]+", " ", regex=True)
    clock = "1970-01-01 " + parts["time"].where(parts["time"].notna(), "0:00")
    times = pd.to_datetime(clock, format="mixed", utc=True, errors="coerce") - _EPOCH
    # Where points separate the numbers, the month is never first.
    pointed = parts["day"].str.contains(".", regex=False).all()
    formats = (each for each in _FORMATS if not (pointed and each in _MONTH_FIRST))
    dates = {each: pd.to_datetime(days, format=each, errors="coerce") + times for each in formats}
    return {each: found for each, found in dates.items() if not found.hasnans}


def as_iso_dates(
    cells: pd.Series, sheet: Sheet, preferred: str | None = None
) -> tuple[pd.Series, str | None] | None:
    """The column and the format that it had, or None if it holds other things than dates.

    If both day and month could be first, only a `preferred` format settles it.
    """
    if not re.search(r"\d", next((each for each in cells.dropna() if each not in GAPS), "")):
        return None
    if are_iso_dates(cells := cells.mask(cells.isin(GAPS))):
        return cells.str.removesuffix(" 00:00:00"), None
    positions, distinct = pd.factorize(cells)
    texts = pd.Series(distinct)
    if not re.match(_SPELLED, texts[0]) or not (readings := _readings(texts)):
        return None
    chosen = preferred if preferred in readings else next(iter(readings))
    for other in readings.values() if preferred not in readings else ():
        if (differs := other != readings[chosen]).any():
            raise sheet.fault(
                cells,
                cells.isin(texts[differs]),
                "{} could have the day or the month first; save dates as in 2024-01-31, or name "
                "the column in `text` or `ignore`",
            )
    written = np.append(readings[chosen].astype(TEXT).to_numpy(object), np.nan)[positions]
    return pd.Series(written, cells.index, TEXT, cells.name), chosen
