"""A finite training and test distribution, whose labels need come from no concept class."""

import abc
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from pqverify.contracts.predictors import nudges
from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.engine.guard import Fault, Misbehaved
from pqverify.scenarios.scenario import Distribution

LabelKind: TypeAlias = Literal["classes", "reals", "none"]

Design: TypeAlias = Any
"""Small and hashable. A `PopulationSource` builds a population from it."""

SURVEY = "survey"
"""The design of the one run on a table that looks for slices where the loss is high."""

# A bounded shift is built in whole numbers, from the bound rounded down to these limits.
_RATIO_STEPS, _MAX_RATIO = 1000, 10_000
_SAME_ROW = 1e-4


@dataclass(frozen=True)
class PopulationSetting:
    """What the promise says of the data. `risk` is the label noise that it must just notice."""

    labels: LabelKind
    train_size: int
    dim: int = 1
    classes: int = 2
    shift: str = "none"
    ratio_bound: Fraction = Fraction(1)
    risk: float | None = None


@dataclass(frozen=True, eq=False)
class Population:
    """Atoms, each a point with a label, a training weight and a test weight.

    A point with a noisy label is several atoms. The label of a class is its position, from 0.
    If there is a `frame`, the learner gets its rows in place of `points`.
    """

    points: Floats
    labels: Any
    train: Integers
    test: Integers
    summary: str = ""
    frame: Any = None

    def __len__(self) -> int:
        return len(self.points)

    def __hash__(self) -> int:
        return hash(self._content)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Population) and self._content == other._content

    @property
    def _content(self) -> tuple[bytes, ...]:
        return tuple(each.tobytes() for each in (self.points, self.labels, self.train, self.test))

    @cached_property
    def training(self) -> Distribution:
        return Distribution(self.train)

    def rows(self, atoms: Integers, nudge: int = 0) -> Any:
        """A fresh X for the learner. See `predictors.nudges` for the second argument."""
        rows = self.points.take(atoms, 0)
        if nudge:
            rows += nudges(nudge, rows.shape) * np.abs(rows).clip(1e-3)
        if self.frame is None:
            return rows
        frame = self.frame.take(atoms).reset_index(drop=True)
        for column, dtype in enumerate(frame.dtypes if nudge else ()):
            if dtype.kind in "iuf":
                frame.isetitem(column, rows[:, column])
        return frame

    def only(self, atoms: Integers) -> Self:
        return type(self)(
            self.points[atoms], self.labels[atoms], self.train[atoms], self.test[atoms]
        )

    def shifted_to(self, order: Integers, ratio_bound: Fraction) -> Self:
        """Each atom in turn gets all the test mass that the bound allows, until none is left."""
        most = self.train[order] * min(int(ratio_bound * _RATIO_STEPS), _MAX_RATIO * _RATIO_STEPS)
        test = np.zeros_like(self.train)
        test[order] = np.diff(most.cumsum().clip(max=self.train.sum() * _RATIO_STEPS), prepend=0)
        return replace(self, test=test // np.gcd.reduce(test))

    def obeys(self, setting: PopulationSetting) -> bool:
        """Whether the test distribution is one that the promise covers, in exact arithmetic."""
        train, test = self.train.tolist(), self.test.tolist()
        if min(train) <= 0 or min(test) < 0 or not sum(test):
            return False
        scale = Fraction(sum(train), sum(test))
        ratios = [Fraction(q, p) * scale for p, q in zip(train, test, strict=True)]
        if setting.shift != "known":
            return max(ratios) <= setting.ratio_bound
        keys = _keys(self.points).tolist()
        return len(set(zip(keys, ratios, strict=True))) == len(set(keys))

    @cached_property
    def _ratios(self) -> tuple[Any, Floats, Floats]:
        keys, first = np.unique(_keys(self.points), return_index=True)
        ratios = (self.test / self.test.sum()) / (self.train / self.train.sum())
        return keys, self.points[first], ratios[first]

    def ratio(self, X: Any) -> Floats:
        """The density ratio of test to training, for each row."""
        (keys, points, ratios), rows = self._ratios, np.asarray(X, dtype=float)
        if rows.shape[1:] != points.shape[1:]:
            raise Misbehaved("bad-query", f"`ratio` takes rows like X's, not shape {rows.shape}")
        found = keys.searchsorted(wanted := _keys(rows)).clip(max=len(keys) - 1)
        for row in np.flatnonzero(keys[found] != wanted):  # It may have been made a float32.
            gaps = (np.abs(points - rows[row]) / np.abs(points).clip(1)).max(axis=1)
            if not gaps.min() <= _SAME_ROW:
                raise Misbehaved("bad-query", "it asked for `ratio` on a row that has no mass")
            found[row] = gaps.argmin()
        return np.asarray(ratios[found])


def _keys(rows: Floats) -> Any:
    """One sortable value for each row. Adding 0 makes -0.0 the same as 0.0."""
    return np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}").ravel()


class PopulationSource(abc.ABC):
    """Where populations come from: the auditor's recipes, or the user's table.

    `names` are the classes as the learner knows them, and `scope` is what the promise is made for.
    `notes` are sentences to add to the promise.
    """

    setting: PopulationSetting
    names: Any
    scope: str
    notes = ""

    @abc.abstractmethod
    def designs(self, rng: Rng) -> Iterator[Hashable]:
        """Without end. One that is worth many runs comes many times."""

    @abc.abstractmethod
    def population(self, design: Design) -> Population: ...

    @abc.abstractmethod
    def shrink(self, design: Design, fails: Callable[[Design], bool]) -> None: ...

    @abc.abstractmethod
    def saved(self, design: Design) -> dict[str, Any]: ...

    @abc.abstractmethod
    def restored(self, saved: dict[str, Any]) -> Hashable: ...

    @abc.abstractmethod
    def described(self, design: Design) -> list[str]: ...

    @abc.abstractmethod
    def adversary(self, design: Design) -> str: ...

    def has_few_atoms(self, design: Design) -> bool:
        """Whether a sample is sure to repeat its rows."""
        return False

    def aimed(self, design: Design, atoms: Iterable[int]) -> Iterable[Hashable]:
        """The same training distribution, with the test mass moved to these atoms."""
        return ()

    def neighbours(self, design: Design, rng: Rng, count: int) -> Iterable[Hashable]:
        return ()

    def redacted(self, fault: Fault) -> Fault:
        return fault
