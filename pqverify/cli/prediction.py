"""`pqverify predict`."""

from pathlib import Path
from typing import Literal

import pqverify
from pqverify.reporting.prediction_text import prediction_as_text


def predict(
    train: Path,
    test: Path,
    /,
    *,
    label: str,
    out: Path,
    estimator: str | None = None,
    rejection_rate: float = 0.1,
    method: str = "risk",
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
        A CSV, TSV or Parquet file with a label in every row.
    test
        A file with the same columns. Its labels, if any, are only used to count mistakes.
    label
        The column that holds the labels.
    out
        Where to write the columns prediction and selected: a .csv, .tsv or .parquet file.
    estimator
        FILE.py:NAME or MODULE:NAME of a scikit-learn classifier. By default, trees.
    rejection_rate
        The most of the training distribution to abstain on.
    method
        The score to abstain by: risk, tdsboost or rejectron.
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
    print(prediction_as_text(pqverify.predict(**options)))
    return 0
