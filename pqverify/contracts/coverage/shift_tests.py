"""The guarantee of a two-sample test: its level with no shift, and its power against one."""

import functools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pqverify.contracts.coverage.adapters import is_two_sample_test, two_sample_test
from pqverify.contracts.coverage.base import PopulationCase, PopulationGuarantee, Refused
from pqverify.contracts.coverage.populations import Population, PopulationSetting
from pqverify.contracts.options import ShiftTestOptions
from pqverify.engine import guard
from pqverify.engine.arrays import Floats, Integers, Rng
from pqverify.engine.errors import InputError, look_up, require_count, require_probability
from pqverify.engine.guarantee import Request, Trial
from pqverify.engine.loading import Subject
from pqverify.engine.options import required
from pqverify.engine.outcomes import Bound, average, trial
from pqverify.engine.seeds import derive_rng

CONTRACTS = ("shift-test",)

_ALTERNATIVES = {
    "mean": "moved by {:g} of its standard deviations",
    "scale": "stretched about its mean by a factor of {:g}",
    "outliers": "replaced, with probability {:g}, by a value far above its range",
}
# A screened run draws a pool of pairs of samples, and takes one of the most unlike with this
# chance. Those are a share of the pool a few times delta, so that they hold most rejections.
_TOP_CHANCE, _TOP_SHARE_OVER_DELTA = 0.9, 2.5
# A larger pool ranks better, and costs more to draw.
_TOP_PAIRS, _MIN_POOL, _MAX_POOLED_NUMBERS = 20, 16, 40_000
# A test may reject for a reason that no screen sees.
_UNSCREENED_SHARE = 1 / 10


def _mean_gaps(points: Floats, first: Integers, second: Integers) -> Any:
    spreads = points.std(axis=0)
    gaps = points[first].mean(axis=1) - points[second].mean(axis=1)
    return np.abs(gaps / np.where(spreads > 0, spreads, 1)).max(axis=1)


def _cumulative_gaps(points: Floats, first: Integers, second: Integers) -> Any:
    largest = []
    for column in points.T:
        ranks = 2 * np.sort(column).searchsorted(column)  # The last bit will mark the sample.
        merged = np.sort(np.hstack([ranks[first], ranks[second] + 1]), axis=1)
        gaps = np.where(merged & 1, -1 / second.shape[1], 1 / first.shape[1]).cumsum(axis=1)
        largest.append((np.abs(gaps[:, :-1]) * (np.diff(merged >> 1) > 0)).max(axis=1))
    return np.max(largest, axis=0)


def _count_gaps(points: Floats, first: Integers, second: Integers) -> Any:
    starts, cells = len(points) * np.arange(len(first))[:, None], len(points) * len(first)
    ours, theirs = (
        np.bincount((each + starts).ravel(), minlength=cells).reshape(len(first), -1)
        for each in (first, second)
    )
    gaps = ours / first.shape[1] - theirs / second.shape[1]
    return (gaps**2 / (ours + theirs).clip(1)).sum(axis=1)


# How unlike each pair of samples is. Each row of `first` and of `second` holds a sample's atoms.
SCREENS = {"means": _mean_gaps, "cumulative shares": _cumulative_gaps, "counts": _count_gaps}


class ShiftTestGuarantee(PopulationGuarantee):
    """A test rejects so seldom that plain runs are slow to show a slight excess.

    So most cases are screened: samples that look unlike are run more often, and each run is
    weighted back. The expected weighted loss is exactly the probability of a rejection.
    """

    Options = ShiftTestOptions

    def __init__(self, subject: Subject, given: Mapping[str, Any]) -> None:
        super().__init__(subject, given, ["epsilon"])
        options = self.options
        self.delta: float = required(options, "delta")
        if options.get("shift", "none") != "none":
            raise InputError("a shift-test takes no `shift`; state those to detect with `power`")
        self.set_source(PopulationSetting("none", train_size=0), None)
        self.test_size = options.get("test_size", self.setting.train_size)
        require_count("`test_size`", self.test_size)
        share = _TOP_SHARE_OVER_DELTA * self.delta
        numbers_a_pair = (self.setting.train_size + self.test_size) * self.setting.dim
        self._pool = min(math.ceil(_TOP_PAIRS / share), _MAX_POOLED_NUMBERS // numbers_a_pair)
        self._top = max(1, round(share * self._pool))
        self._can_screen = self._pool >= max(_MIN_POOL, 2 * self._top)
        clauses = {"level": f"p <= {self.delta:g}, though there is no shift"}
        promises = {"level": f"with no shift, P[p <= {self.delta:g}] <= {self.delta:g}"}
        if options.keys() & {"power", "effect_size", "alternative"}:
            clauses["power"] = f"p > {self.delta:g}, though there is a shift"
            promises["power"] = (
                f"if one column of the test rows is {self._alternative()}, "
                f"P[p <= {self.delta:g}] >= {required(options, 'power'):g}"
            )
        self.set_clauses(clauses)
        self.bound = self.bound_of(PopulationCase(None, self.audited[0]))
        self.promise = (
            f"For {self.source.scope}, with {self.setting.train_size} training and "
            f"{self.test_size} test rows: {'; and '.join(promises[k] for k in self.audited)}."
            f"{self.source.notes}"
        )

    def _alternative(self) -> str:
        name, size = self.options.get("alternative", "mean"), required(self.options, "effect_size")
        if name == "outliers":
            require_probability("the `effect_size` of outliers", size)
        if name == "scale" and size == 1:
            raise InputError("an `effect_size` of 1 is no change of scale")
        return look_up("alternative", name, _ALTERNATIVES).format(size)

    @property
    def _weights(self) -> tuple[float, float]:
        """That of a run on one of the most unlike pairs, and that of any other."""
        share = self._top / self._pool
        return share / _TOP_CHANCE, (1 - share) / (1 - _TOP_CHANCE)

    def bound_of(self, case: PopulationCase) -> Bound:
        if case.clause == "power":
            return Bound(round(1 - self.options["power"], 15))
        return Bound(self.delta, (0.0, max(self._weights)) if case.screen else None)

    def measurer(self) -> Callable[[PopulationCase, Population, Request], Trial | None]:
        if adapted := is_two_sample_test(self.subject.loaded(), {"delta", *self.subject.params}):
            test = two_sample_test(self.subject.function(("X", "X_test"), delta=self.delta))
        else:
            test = self.subject.function(("X", "X_test", "rng"), delta=self.delta)
        p_value = functools.partial(_p_value, self.refusing(test), may_be_nan=adapted)

        def measure(case: PopulationCase, population: Population, request: Request) -> Trial | None:
            train, others, weight = self._samples(case, population, request)
            X_test = population.rows(others)
            if case.column is not None and not self._shift(X_test, case, population, request.rng):
                return None
            p = p_value(population.rows(train), X_test, request.subject_rng)
            if math.isnan(p) and case.clause == "level":  # Under a shift, it is a missed detection.
                raise Refused("nan", "its p-value was NaN")
            failed, bound = (p <= self.delta) == (case.clause == "level"), self.bound_of(case)
            hint = {"score": failed * weight, "remark": f"In one run, p was {p:.3g}."}
            if bound.within:
                return Trial(average(failed * weight, self.delta, bound.within, "level"), hint)
            return Trial(trial(failed, bound.limit, case.clause), hint)

        return measure

    def _samples(
        self, case: PopulationCase, population: Population, request: Request
    ) -> tuple[Integers, Integers, float]:
        """The atoms of both samples, and the weight of the run."""
        sizes, training = (self.setting.train_size, self.test_size), population.training
        if not case.screen:
            train = request.draw("train", training, sizes[0])
            return train, request.draw("test", training, sizes[1]), 1.0
        rng, pool, top = request.rng, self._pool, self._top
        first, second = (training.draw(pool * size, rng).reshape(pool, size) for size in sizes)
        order = SCREENS[case.screen](population.points, first, second).argsort()[::-1]
        if request.purpose != "confirm":  # A rare, heavy run would only mislead the search.
            place, weight = rng.integers(top), top / pool
        elif rng.random() < _TOP_CHANCE:
            place, weight = rng.integers(top), self._weights[0]
        else:
            place, weight = rng.integers(top, pool), self._weights[1]
        return first[order[place]], second[order[place]], weight

    def _shift(self, X: Floats, case: PopulationCase, population: Population, rng: Rng) -> bool:
        """Shifts the rows in place. False if the column is constant, and so has no such shift."""
        values, cells = population.points[:, case.column], X[:, case.column]
        if not (extent := np.ptp(values)):
            return False
        size, mean = self.options["effect_size"], np.average(values, weights=population.train)
        match self.options.get("alternative", "mean"):
            case "mean":
                cells += size * np.sqrt(np.average((values - mean) ** 2, weights=population.train))
            case "scale":
                cells += (size - 1) * (cells - mean)
            case _:
                cells[rng.random(len(cells)) < size] = values.max() + extent
        return True

    def cases(self, seed: int) -> Iterator[PopulationCase]:
        rng = derive_rng(seed, "populations")
        screens = list(SCREENS)
        for design in self.source.designs(rng):
            if "level" in self.audited:
                # The last screen, by counts, says little unless rows repeat.
                usable = len(screens) - (not self.source.has_few_atoms(design))
                screened = self._can_screen and rng.random() > _UNSCREENED_SHARE
                screen = screens[rng.integers(usable)] if screened else None
                yield PopulationCase(design, "level", screen)
            if "power" in self.audited:
                yield PopulationCase(design, "power", column=int(rng.integers(self.setting.dim)))

    def adversary(self, case: PopulationCase) -> str:
        return f"{super().adversary(case)}{', shifted' * (case.clause == 'power')}"

    def saved(self, case: PopulationCase) -> dict[str, Any]:
        return super().saved(case) | {"screen": case.screen, "column": case.column}

    def restored(self, saved: dict[str, Any]) -> PopulationCase:
        case = super().restored(saved)
        if case.clause == "power":
            return replace(case, column=range(self.setting.dim).index(saved["column"]))
        if (screen := saved.get("screen")) is not None:
            look_up("screen", screen, SCREENS)
        return replace(case, screen=screen if self._can_screen else None)

    def described(self, case: PopulationCase) -> list[str]:
        lines = super().described(case)
        if case.clause == "power":
            lines.append(f"Column {case.column} of the test rows is then {self._alternative()}.")
        if case.screen:
            lines.append(
                f"Samples whose {case.screen} differ most were run more often, and each run was "
                "weighted back. So the expected loss is the probability of a rejection."
            )
        return lines

    def unchecked(self, losses: Mapping[str, float]) -> list[str]:
        advice = "Its power. A test that never rejects keeps its level; state `power` to audit it."
        return [advice] * ("power" not in self.clauses)


def _p_value(
    test: Callable[..., Any], X: Floats, X_test: Floats, rng: Rng, may_be_nan: bool
) -> float:
    p = guard.call(test, X, X_test, rng)
    p = p.item() if isinstance(p, np.ndarray | np.generic) and p.size == 1 else p
    if isinstance(p, bool) or not isinstance(p, numbers.Real):
        raise guard.Misbehaved("result", f"expected a p-value, but got a {type(p).__name__}")
    if math.isnan(p) and not may_be_nan:
        raise guard.Misbehaved("nan", "its p-value was NaN")
    if float(p) < -1e-9:
        raise guard.Misbehaved("result", f"expected a p-value, but got {p}")
    return float(p)
