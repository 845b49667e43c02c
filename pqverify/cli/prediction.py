"""`pqverify predict`."""

from pathlib import Path
from typing import Literal

import pqverify


def predict(
    train: Path,
    test: Path,
    /,
    *,
    label: str,
    out: Path | None = None,
    json: Path | None = None,
    estimator: str | None = None,
    rejection_rate: float = 0.1,
    max_error: float | None = None,
    ratio_bound: float = 1.0,
    method: str = "risk",
    groups: str | None = None,
    seed: int = 0,
    ignore: list[str] | None = None,
    text: list[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
) -> int:
    """Learn from a labelled table, and predict or abstain on each row of another.

    Parameters
    ----------
    train
        A CSV, TSV, Excel or Parquet file with a label in every row.
    test
        A file with the same columns. Its labels, if any, are only used to count mistakes.
    label
        The column that holds the labels.
    out
        Where to write the columns prediction and selected: a .csv, .tsv or .parquet file.
    json
        Where to save the result for `pqverify report`. It holds no rows.
    estimator
        FILE.py:NAME or MODULE:NAME of a scikit-learn classifier. By default, a random forest.
    rejection_rate
        The largest share of the training distribution to abstain on.
    max_error
        In place of a rejection rate, the largest share of the answers that may be wrong.
    ratio_bound
        For --max-error, assume that no kind of row is over this many times as common in the test
        table as in training.
    method
        The score to abstain by: risk, density-ratio, tdsboost or rejectron.
    groups
        A training column, such as a patient's id, that groups the rows which are not independent.
    seed
        One seed gives one result.
    ignore
        A column to leave out, such as an id or a date. Repeat it for more.
    text
        A column to read as categories, even if it looks like numbers. Repeat it for more.
    decimal
        The decimal mark, where the files leave it open.
    encoding
        The encoding of the files, if it is not UTF-8, UTF-16 or Windows-1252.
    """
    options = {name: value for name, value in locals().items() if value is not None}
    result = pqverify.predict(**options)
    print(result)
    written = " and ".join(str(each) for each in (out, json) if each)
    saved = f"Wrote {written}." if written else "To save the predictions, give --out FILE."
    print(f"{saved} Seed {seed}.")
    return 0
