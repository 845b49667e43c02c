"""What a learner answered on each atom of a population, and the loss that follows."""

import abc
from collections.abc import Callable
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from pqverify.contracts.coverage.populations import Population, PopulationSetting
from pqverify.contracts.predictors import (
    Predictor,
    one_a_row,
    require_callable,
    rows_are_independent,
    selection_from,
)
from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.engine.guarantee import Loss
from pqverify.engine.guard import Misbehaved, call
from pqverify.scenarios.concepts import shown

RIGHT, WRONG, UNSELECTED = 1, -1, 0

ROUNDING = 1e-9
"""A miss is within rounding if it is at most this share of the size of the numbers involved."""

# An end that is over this many times the largest label stands for infinity, and has no rounding.
_MAX_END = 1e3
_CHECKED_ROWS = 32
# Ruling out coins takes about 7/x calls of a predictor whose loss is a share x over the limit.
_MIN_EXCESS, _STEADY_REPEATS = 1 / 500, 30


class Answers(abc.ABC):
    """`outcomes` has RIGHT, WRONG or UNSELECTED for each atom, and `value` is the exact loss.

    `losses` words the loss of each clause. `names` are the classes as the learner knows them.
    """

    losses: ClassVar[dict[str, str]]
    unchecked: ClassVar[str]

    def __init__(
        self,
        returned: Any,
        population: Population,
        names: Any,
        clause: str,
        refusing: Callable[[Any], Any],
    ) -> None:
        self.population, self.names, self.clause = population, names, clause
        self.functions = [refusing(each) for each in self._functions(returned)]
        self._atoms, self._total = np.arange(len(population)), int(population.test.sum())
        self.given = self._given(population.rows(self._atoms))
        self.outcomes = self._outcomes(self.given, population.labels)
        wrong, answered = self._masses(self.outcomes)
        self.value = Fraction(wrong, answered or 1)

    def _functions(self, returned: Any) -> list[Any]:
        require_callable(returned, "learner's result")
        return [returned]

    @abc.abstractmethod
    def _given(self, X: Any) -> Any:
        """What the learner gives for these rows, checked."""

    @abc.abstractmethod
    def _outcomes(self, given: Any, labels: Any) -> Integers: ...

    @abc.abstractmethod
    def _in_words(self, atom: int) -> str:
        """What this atom got."""

    def _masses(self, outcomes: Integers) -> tuple[int, int]:
        """The test weight that is wrong, and that which is answered."""
        test = self.population.test
        return int(test @ (outcomes == WRONG)), int(test @ (outcomes != UNSELECTED))

    def ask(self, atoms: Integers, nudge: int = 0) -> Integers:
        given = self._given(self.population.rows(atoms, nudge))
        return self._outcomes(given, self.population.labels[atoms])

    def are_independent(self, rng: Rng) -> bool:
        """The loss is a sum over atoms, which is right only if no answer depends on the batch."""
        wrong = np.flatnonzero(self.outcomes == WRONG)[:_CHECKED_ROWS]
        atoms = np.append(wrong, np.delete(self._atoms, wrong))
        try:
            return rows_are_independent(self.ask, atoms, rng)
        except Misbehaved as error:
            if error.fault.kind != "batch-dependence":
                raise
            message = "its answer on a row depends on the other rows of the batch, or their order"
            raise Misbehaved(error.fault.kind, message) from None

    def loss(self, limit: Fraction, rng: Rng) -> Loss:
        """For a bound on how often the loss is over `limit`.

        A ratio of random masses is biased. So a repeat measures the wrong mass plus `limit` times
        the unselected mass, which is over `limit` just when the ratio is.
        """
        share = float(limit)

        def linear(outcomes: Integers) -> float:
            wrong, answered = self._masses(outcomes)
            return (wrong + share * (self._total - answered)) / self._total

        def again() -> float:
            return linear(self.ask(self._atoms))

        first = linear(self.outcomes)
        if self.value <= limit or first > limit * (1 + _MIN_EXCESS):
            return Loss(self.clause, self.value, limit, again, lambda: self.are_independent(rng))
        # So slight an excess is too costly to confirm. If it recurs, the run is left undecided.
        steady = all(again() == first for _ in range(_STEADY_REPEATS))
        return Loss(self.clause, self.value, limit, thresholds=(float(limit) if steady else 1, 1))

    def _nearness(self) -> Floats:
        """High for the atoms on which a shift should put its mass."""
        return -self.outcomes.astype(float)

    def hints(self, limit: Fraction, setting: PopulationSetting) -> dict[str, Any]:
        """For the search: the atoms to aim a shift at."""
        if setting.shift == "none" or not (wrong := np.count_nonzero(self.outcomes == WRONG)):
            return {}
        order = np.argsort(-self._nearness(), kind="stable")
        return {"aim": order[: wrong if setting.shift == "known" else None].tolist()}

    def remark(self, with_row: bool) -> str:
        """A failing run in words. A row of the user's table is never shown."""
        words = f"In one run, {self.losses[self.clause]} was {float(self.value):.3g}."
        if not with_row:
            return words
        population = self.population
        atom = int((population.test * (self.outcomes == WRONG)).argmax())
        label = (
            population.labels[atom] if self.names is None else self.names[population.labels[atom]]
        )
        row = f"x = {shown(population.points[atom])}, label {label}"
        return f"{words} The row {row} got {self._in_words(atom)}."


def _as_array(answer: Any, shape: tuple[int, ...], expected: str) -> Any:
    array = call(np.asarray, answer)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise Misbehaved(
            "shape", f"expected {expected}, of shape {shape}, but got {array.dtype} {array.shape}"
        )
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise Misbehaved("nan", f"expected {expected}, but got NaN")
    return array


class Sets(Answers):
    losses: ClassVar = {"coverage": "P_test[y not in its set]"}
    unchecked = "How large the sets are. A set of every class keeps this promise."

    def _given(self, X: Any) -> Any:
        shape, expected = (len(X), len(self.names)), "bools with a column for each class"
        sets = _as_array(call(self.functions[0], X), shape, expected)
        if sets.dtype != bool and not np.isin(sets, (0, 1)).all():
            raise Misbehaved("labels", f"expected {expected}, but got numbers other than 0 and 1")
        return sets

    def _outcomes(self, given: Any, labels: Any) -> Integers:
        return np.where(given[np.arange(len(labels)), labels], RIGHT, WRONG)

    def _in_words(self, atom: int) -> str:
        return f"the set {{{', '.join(map(str, np.flatnonzero(self.given[atom])))}}}"


class Intervals(Answers):
    """The clause `coverage` forgives a miss that is within rounding, and `rounding` does not."""

    losses: ClassVar = {
        "coverage": "P_test[y outside its interval by more than rounding]",
        "rounding": "P_test[y outside its interval]",
    }
    unchecked = "How wide the intervals are. An infinite one keeps this promise."

    def _given(self, X: Any) -> Any:
        ends = _as_array(call(self.functions[0], X), (2, len(X)), "the arrays (low, high)")
        return ends.astype(float)

    def _outcomes(self, given: Any, labels: Any) -> Integers:
        gaps = _gaps(given, labels)
        forgiven = self._rounding(given, labels) if self.clause == "coverage" else 0
        return np.where(gaps > forgiven, WRONG, RIGHT)

    def _rounding(self, ends: Floats, labels: Floats) -> Floats:
        """The largest miss of each label that rounding could explain."""
        largest = _MAX_END * max(1, np.abs(self.population.labels).max())
        sizes = np.where(np.abs(ends) <= largest, np.abs(ends), 0).max(axis=0)
        return np.asarray(ROUNDING * np.maximum(sizes, np.abs(labels)))

    def _nearness(self) -> Floats:
        return _gaps(self.given, self.population.labels)

    def hints(self, limit: Fraction, setting: PopulationSetting) -> dict[str, Any]:
        missed = Fraction(int(self.population.test @ (self._nearness() > 0)), self._total)
        return super().hints(limit, setting) | {"rounding": missed > self.value + limit}

    def _in_words(self, atom: int) -> str:
        low, high = self.given[:, atom].tolist()
        gap, label = self._nearness()[atom], self.population.labels[atom]
        if gap > self._rounding(self.given[:, atom], label):
            return f"the interval [{low:.6g}, {high:.6g}]"
        return f"the interval [{low!r}, {high!r}], which misses by {gap:.2g}: that is rounding"


def _gaps(ends: Floats, labels: Floats) -> Floats:
    """How far each label is outside its interval. It is negative inside."""
    return np.asarray(np.maximum(ends[0] - labels, labels - ends[1]))


class Selections(Answers):
    losses: ClassVar = {"risk": "P_test[wrong, given selected]"}
    unchecked = "How much it selects. Selecting nothing keeps this promise."

    def _functions(self, returned: Any) -> list[Any]:
        predictor = Predictor.from_pair(returned)
        return [predictor.hypothesis, predictor.selector]

    def _given(self, X: Any) -> Any:
        hypothesis, selector = self.functions
        predicted, selected = one_a_row(hypothesis, X, "hypothesis"), selection_from(selector, X)
        same = predicted[:, None] == self.names
        if (unknown := selected & ~same.any(axis=1)).any():
            found, names = predicted[unknown].tolist()[0], self.names.tolist()
            raise Misbehaved("labels", f"the hypothesis gave {found!r}, and the labels are {names}")
        return same.argmax(axis=1), selected

    def _outcomes(self, given: Any, labels: Any) -> Integers:
        return np.asarray(np.where(given[0] == labels, RIGHT, WRONG) * given[1])

    def _in_words(self, atom: int) -> str:
        return f"the answer {self.names[self.given[0][atom]]}"
