"""A concept with a training and a test distribution. Where they are finite, masses are exact."""

import dataclasses
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.errors import InputError, require_count
from pqverify.scenarios.concepts import Concept
from pqverify.scenarios.noise import Noise
from pqverify.scenarios.transforms import Transform

LARGEST_COORDINATE = 1e6
MAX_ATOMS = 200_000
_MAX_WEIGHT = 2**62
_MAX_WEIGHT_BESIDE_MARGINAL = 2**52  # Measuring a loss multiplies these by a count of rows.
_LARGEST_TABLE = 2**15


class Distribution:
    """Integer weights on the rows of a support."""

    def __init__(self, weights: Integers) -> None:
        self.weights, self.total = weights, int(weights.sum())

    def mass(self, event: Mask) -> Fraction:
        return Fraction(int(self.weights @ event), self.total)

    def draw(self, size: int, rng: Rng) -> Integers:
        """The rows of `size` independent draws."""
        tickets = rng.integers(self.total, size=size)
        if self.total <= _LARGEST_TABLE:
            return self._owners.take(tickets)
        return self._cumulative.searchsorted(tickets, side="right")

    @cached_property
    def _owners(self) -> Integers:
        return np.arange(len(self.weights)).repeat(self.weights)

    @cached_property
    def _cumulative(self) -> Integers:
        return self.weights.cumsum()


@dataclass(frozen=True, eq=False)
class Scenario:
    """Labelled points with a training and a test weight each. A noisy label repeats a point.

    Where training rows come from a marginal, every training weight is 0, and the test
    distribution gives that marginal `marginal_weight` beside its own atoms.

    Attributes
    ----------
    marginal
        The name of that marginal, or None if it is the one that the promise states.
    transform
        What is done to the marginal's rows in the test distribution, which then has no atoms.
    train_noise, test_noise
        Labels are flipped at random as these say, anew in each run.
    """

    points: Floats
    labels: Integers
    train_weights: Integers
    test_weights: Integers
    concept: Concept
    marginal_weight: int = field(default=0, repr=False)
    marginal: str | None = None
    transform: Transform | None = None
    train_noise: Noise | None = None
    test_noise: Noise | None = None

    @property
    def is_finite(self) -> bool:
        """Whether the points, labels and weights say all that there is to it."""
        return bool(self.train.total) and not (self.train_noise or self.test_noise)

    @property
    def has_unmeasured_noise(self) -> bool:
        """Whether labels are flipped in a region of a marginal, whose mass is not known."""
        noises = (self.train_noise, self.test_noise)
        return not self.train.total and any(each and not each.is_even for each in noises)

    @cached_property
    def train(self) -> Distribution:
        return Distribution(self.train_weights)

    @cached_property
    def test(self) -> Distribution:
        return Distribution(self.test_weights)

    @cached_property
    def unshifted(self) -> bool:
        """Whether the two sets of weights are exactly proportional once equal rows are merged."""
        if not (self.train.total and self.test.total):
            return not (self.test.total or self.transform)
        rows = self.points + 0.0  # Or -0.0 and 0.0 would count as two.
        # Equal distributions give any function one mean, and most shifts fail that at once.
        marks = rows.view(np.int64)[:, 0] >> 12
        train, test = int(self.train_weights @ marks), int(self.test_weights @ marks)
        if (train * self.test.total - test * self.train.total) % 2**64:
            return False
        if _proportional(self.train_weights, self.test_weights):
            return True
        groups = np.unique(rows, axis=0, return_inverse=True)[1]
        return _proportional(_sums(groups, self.train_weights), _sums(groups, self.test_weights))

    @cached_property
    def moved_mass(self) -> Fraction:
        """The total variation between the two sides' rows; under a marginal, an upper bound."""
        if self.transform:
            return self.transform.mass
        if not self.train.total:
            return Fraction(self.test.total, self.test.total + self.marginal_weight)
        groups = np.unique(self.points + 0.0, axis=0, return_inverse=True)[1]
        train, test = (
            _sums(groups, each.weights).astype(object) for each in (self.train, self.test)
        )
        apart = np.abs(train * self.test.total - test * self.train.total).sum()
        return Fraction(apart, 2 * self.train.total * self.test.total)

    def noise_on(self, side: str) -> Noise | None:
        return {"train": self.train_noise, "test": self.test_noise}.get(side)

    @cached_property
    def joint_error(self) -> Fraction:
        """Lambda: the least training plus test error of any concept, or else an upper bound."""
        return self._least_error() + self._flipped("train") + self._flipped("test")

    def _flipped(self, side: str) -> Fraction:
        """The chance of a random flip. Under a marginal, all rows count as in the noisy region."""
        if (noise := self.noise_on(side)) is None:
            return Fraction(0)
        if not self.train.total:
            return noise.chance
        distribution = self.train if side == "train" else self.test
        return noise.chance * distribution.mass(noise.applies(self.points, self.labels))

    def _least_error(self) -> Fraction:
        wrong = self.concept(self.points) != self.labels
        if not wrong.any():
            return Fraction(0)
        train_total = self.train.total or 1
        test_total = self.test.total + self.marginal_weight
        masses = (
            self.train_weights.astype(object) * test_total
            + self.test_weights.astype(object) * train_total
        )
        least, least_cost = masses[wrong].sum(), self.concept.concept_class.least_cost
        # The best concept for the atoms alone might err on a stated marginal.
        if least_cost and self.train.total:
            gain = least_cost(self.points, -masses * self.labels)
            least = least if gain is None else masses[self.labels > 0].sum() + gain
        return Fraction(least, train_total * test_total)

    def weights_on(self, side: str) -> Integers:
        """Those of "train" or "test" or, for "anywhere", 1 on each point of either."""
        anywhere = np.sign(self.train_weights | self.test_weights)
        return {"train": self.train_weights, "test": self.test_weights}.get(side, anywhere)

    def sample(self, train_size: int, test_size: int, rng: Rng) -> tuple[Floats, Integers, Floats]:
        """A learner's `X`, `y` and `X_test`."""
        # Both of those modules import this one.
        from pqverify.scenarios.sampling import Rows, with_flips
        from pqverify.scenarios.setting import Setting

        if not (self.train.total or self.marginal):
            raise InputError(
                "this scenario's rows come from a marginal that only its promise names"
            )
        setting = Setting(self.concept.concept_class, self.points.shape[1]).under(self.marginal)
        X, y = (rows := Rows(self, setting, rng)).train(train_size)
        X_test = rows.test(test_size, labelled=False)[0]
        return X, with_flips(self.train_noise, X, y, rng), X_test

    def merged(self) -> "Scenario":
        """The same distributions, with rows sorted, weighted, distinct, and in lowest terms."""
        used = (self.train_weights > 0) | (self.test_weights > 0)
        table = np.column_stack([self.points + 0.0, self.labels])[used]
        rows, groups = np.unique(table, axis=0, return_inverse=True)
        train = _lowest_terms(_sums(groups, self.train_weights[used]))
        test = _lowest_terms(
            np.append(_sums(groups, self.test_weights[used]), self.marginal_weight)
        )
        points, labels = rows[:, :-1].copy(), rows[:, -1].astype(np.int64)
        return dataclasses.replace(
            self,
            points=points,
            labels=labels,
            train_weights=train,
            test_weights=test[:-1],
            marginal_weight=int(test[-1]),
        )


def _sums(groups: Integers, weights: Integers) -> Integers:
    sums = np.zeros(groups.max(initial=-1) + 1, dtype=np.int64)
    np.add.at(sums, groups, weights)
    return sums


def _lowest_terms(weights: Integers) -> Integers:
    return weights // max(1, int(np.gcd.reduce(weights)))


def _proportional(first: Integers, second: Integers) -> bool:
    return np.array_equal(first, second) or np.array_equal(
        _lowest_terms(first), _lowest_terms(second)
    )


def _whole_numbers(name: str, values: Any, count: int) -> Integers:
    array = np.asarray(values)
    if array.shape != (count,) or (count and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be {count} whole numbers, one a point")
    return array.astype(np.int64)


def make_scenario(
    points: ArrayLike,
    concept: Concept,
    train_weights: ArrayLike,
    test_weights: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    marginal_weight: int | None = None,
) -> Scenario:
    """Build a scenario of your own, and check it.

    Parameters
    ----------
    points
        A row for each point of the support.
    concept
        The labelling rule, which calling a `ConceptClass` gives.
    train_weights
        A whole weight for each point. All are 0 if the training rows come from a stated marginal.
    test_weights
        A whole weight for each point. By default there is no shift.
    labels
        -1 or +1 for each point. By default the concept gives them.
    marginal_weight
        If the training rows come from a stated marginal, its weight in the test distribution.

    Returns
    -------
    Scenario
        For a strategy that is given to `audit` as `scenarios`.

    Raises
    ------
    InputError
        If a point, a weight or a label is malformed, or a side has no weight.
    """
    rows = np.array(points, dtype=float, order="C")
    if rows.ndim != 2 or not (np.abs(rows) <= LARGEST_COORDINATE).all():
        raise InputError("a scenario's points must be rows of numbers, each at most 1e6 in size")
    require_count("the number of points", len(rows), least=0, most=MAX_ATOMS)
    train = _whole_numbers("train_weights", train_weights, len(rows))
    test = (
        train if test_weights is None else _whole_numbers("test_weights", test_weights, len(rows))
    )
    train_total, test_total = sum(train.tolist()), sum(test.tolist()) + (marginal_weight or 0)
    if min(train.min(initial=0), test.min(initial=0), marginal_weight or 0) < 0:
        raise InputError("a scenario's weights cannot be negative")
    if not test_total or bool(train_total) == (marginal_weight is not None):
        raise InputError("a scenario needs test weight, and training weight or a stated marginal")
    most = _MAX_WEIGHT if train_total else _MAX_WEIGHT_BESIDE_MARGINAL
    require_count("the total weight", max(train_total, test_total), most=most)
    y = concept(rows) if labels is None else _whole_numbers("labels", labels, len(rows))
    if not (np.abs(y) == 1).all():
        raise InputError("a scenario's labels must be -1 or +1")
    return Scenario(rows, y, train, test, concept, marginal_weight or 0)
