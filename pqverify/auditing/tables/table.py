"""A user's labelled rows: as a DataFrame for estimators, and as floats for the rest."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pqverify.engine.arrays import Floats, Integers


@dataclass(frozen=True)
class Column:
    """A text column has `categories`, and a row holds the position of its own among them.

    `gap` is its empty cell, since an encoder may tell None from NaN.
    """

    name: Any
    dtype: Any
    categories: pd.Index | None
    gap: Any

    def restored(self, values: Floats) -> Any:
        if self.categories is not None:
            codes = np.nan_to_num(values.round().clip(0, len(self.categories) - 1), nan=-1)
            restored = pd.Series(self.categories).reindex(codes.astype(int))
            restored = restored.astype(self.dtype).reset_index(drop=True)
            if self.dtype == object:
                restored[codes < 0] = self.gap
            return restored
        # The auditor nudges rows off a boundary, which no whole-number type could hold.
        cells = values[~np.isnan(values)] if not isinstance(self.dtype, np.dtype) else values
        fits = self.dtype.kind == "f" or (cells % 1 == 0).all()
        return pd.Series(values).astype(self.dtype).array if fits else values


@dataclass(frozen=True, eq=False)
class Table:
    """`points` has NaN for an empty cell. `codes` are positions in `classes`, which are sorted."""

    columns: tuple[Column, ...]
    points: Floats
    classes: Any
    codes: Integers

    @classmethod
    def of(cls, features: pd.DataFrame, labels: pd.Series) -> Self:
        columns, points = [], np.empty(features.shape, order="F")
        for position, (name, cells) in enumerate(features.items()):
            if cells.dtype.kind in "biuf":
                categories, points[:, position] = None, cells.to_numpy(float, na_value=np.nan)
            else:
                codes, categories = pd.factorize(cells)
                points[:, position] = np.where(codes < 0, np.nan, codes)
            gap = next(iter(cells[cells.isna()].head(1)), None)
            columns.append(Column(name, cells.dtype, categories, gap))
        codes, classes = pd.factorize(labels, sort=True)
        return cls(tuple(columns), points, np.asarray(classes), codes)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def names(self) -> list[Any]:
        return [column.name for column in self.columns]

    def frame(self, points: Floats) -> pd.DataFrame:
        """Rows of `points`, with the names and types that the user's table has."""
        pairs = zip(self.columns, points.T, strict=True)
        return pd.DataFrame({column.name: column.restored(values) for column, values in pairs})
