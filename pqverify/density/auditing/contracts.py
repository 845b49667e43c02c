"""How each kind of estimator is called, and how one run of it is judged.

Losses are computed in floating point from whole-number weights. A run fails only if its loss is
over epsilon by more than `ROUNDING`, which is far more than that arithmetic can be off by.
"""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pqverify.auditing import guard
from pqverify.auditing.arena import Purpose, Run
from pqverify.density.families import Family
from pqverify.density.matrices import as_bits, as_members, as_reals, estimates_on, require_finite
from pqverify.density.metric import distances, true_errors
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.engine.errors import InputError
from pqverify.scenarios.scenario import Distribution

ROUNDING = 1e-9
# A pair is off if either of its members is missing, or accuracy fails: three events of delta each.
PAIR_ALLOWANCE = 3
_FOLLOW_UPS = 2
_TOTAL_TOLERANCE = 1e-5


class Truth:
    """What the estimator must find out, worked out once for the many runs of a case."""

    def __init__(self, family: Family, weights: Integers) -> None:
        self.family, self.distribution = family, Distribution(weights)

    @cached_property
    def distances(self) -> Floats:
        return distances(self.family.hypotheses, self.distribution.weights)


@dataclass(frozen=True)
class Match:
    """One run on one case. `clauses` are those under audit."""

    truth: Truth
    target: int
    focus: tuple[int, ...]
    clauses: tuple[str, ...]
    epsilon: float
    delta: float
    purpose: Purpose
    rng: Rng

    @property
    def family(self) -> Family:
        return self.truth.family

    @property
    def labels(self) -> Mask:
        labels: Mask = self.family.hypotheses[self.target]
        return labels

    def verdict(self, clause: str, loss: float, **shown: Any) -> Run:
        broken = clause if loss > self.epsilon + ROUNDING else None
        exhibit = shown | {"loss": float(loss)} if self.purpose == "exhibit" else None
        return Run(broken, float(loss / self.epsilon), exhibit)

    def worst_of(self, clause: str, estimates: Floats, truths: Floats, *axes: Integers) -> Run:
        """`axes` name the hypothesis at each position along the two arrays."""
        if not estimates.size:
            return Run()
        misses = np.abs(estimates - truths)
        worst = np.unravel_index(misses.argmax(), misses.shape)
        return self.verdict(
            clause,
            misses[worst],
            hypotheses=[int(axis[place]) for axis, place in zip(axes, worst, strict=True)],
            estimate=float(estimates[worst]),
            truth=float(truths[worst]),
        )

    def following_up(self, run: Run, focuses: list[list[int]]) -> Run:
        return run._replace(hint=focuses) if self.purpose == "search" else run


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    """A malformed answer is a fault of the user's code, and never evidence."""
    try:
        yield
    except InputError as error:
        raise guard.Misbehaved("result", str(error)) from None


def _finite(name: str, returned: Any, *shape: int) -> Floats:
    with _reading():
        require_finite(name, values := as_reals(name, returned, shape))
    return values


def judge_labels(match: Match, returned: Any) -> Run:
    with _reading():
        labels = as_bits("the learner's labels", returned, match.labels.shape)
    return match.verdict("accuracy", float(match.truth.distribution.mass(labels != match.labels)))


def _judge_uniform(match: Match, returned: Any) -> Run:
    family, weights = match.family, match.truth.distribution.weights
    estimates = _finite("the estimated errors", returned, family.size)
    truths = true_errors(family.hypotheses, match.labels, weights)
    return match.worst_of("accuracy", estimates, truths, np.arange(family.size))


def _judge_density(match: Match, returned: Any) -> Run:
    masses = _finite("the estimated distribution", returned, len(match.family.points))
    if masses.min() < -ROUNDING or abs(masses.sum() - 1) > _TOTAL_TOLERANCE:
        raise guard.Misbehaved(
            "result",
            "the estimated distribution must be probabilities that sum to 1, but its least is "
            f"{masses.min():g} and its sum is {masses.sum():g}",
        )
    estimates = distances(match.family.hypotheses, np.maximum(masses, 0))
    everyone = np.arange(match.family.size)
    return match.worst_of("accuracy", estimates, match.truth.distances, everyone, everyone)


def _judge_subset(match: Match, estimates: Any, subset: Any) -> Run:
    with _reading():
        members = as_members(np.array(None) if subset is None else subset, match.family.size)
        within = estimates_on(estimates, members)
    if match.focus:
        return Run() if members[match.focus[0]] else Run("membership", 1.0)
    inside, run = np.flatnonzero(members), Run()
    if "accuracy" in match.clauses:
        truths = match.truth.distances[np.ix_(inside, inside)]
        run = match.worst_of("accuracy", within, truths, inside, inside)
    if "membership" not in match.clauses:
        return run
    missing = match.rng.permutation(np.flatnonzero(~members))[:_FOLLOW_UPS]
    return match.following_up(run, missing[:, None].tolist())


def _is_pair(returned: Any) -> bool:
    return isinstance(returned, tuple | list) and len(returned) == 2


def _judge_intermediate(match: Match, returned: Any) -> Run:
    if not _is_pair(returned):
        found = type(returned).__name__
        raise guard.Misbehaved("result", f"expected (distances, declared), but got a {found}")
    return _judge_subset(match, *returned)


def _judge_pair(match: Match, returned: Any) -> Run:
    """A pair may be off 3 delta of the time, so a miss counts once in three, against delta."""
    size, truths = match.family.size, match.truth.distances
    if PAIR_ALLOWANCE * match.delta >= 1:
        raise guard.Misbehaved("result", "with no witness, nothing can be tested at delta >= 1/3")
    estimates = _finite("the estimated distances", returned, size, size)
    if not match.focus:
        misses = np.abs(estimates - truths)
        worst = np.argwhere(misses >= min(misses.max(), match.epsilon + ROUNDING))
        count = _FOLLOW_UPS * PAIR_ALLOWANCE if misses.max() > match.epsilon + ROUNDING else 1
        return match.following_up(Run(), match.rng.choice(worst, count).tolist())
    first, second = (np.array([each]) for each in match.focus)
    cell = np.ix_(first, second)
    run = match.worst_of("pair", estimates[cell], truths[cell], first, second)
    return run._replace(clause=None) if match.rng.integers(PAIR_ALLOWANCE) else run


def _judge_weak(match: Match, returned: Any) -> Run:
    paired = _is_pair(returned) and (returned[1] is None or callable(returned[1]))
    estimates, witness = returned if paired else (returned, None)
    if len(match.focus) == 2 or match.clauses == ("pair",):
        return _judge_pair(match, estimates)
    if witness is not None:
        distribution = match.truth.distribution
        subset = guard.call(witness, distribution.weights / distribution.total)
        return _judge_subset(match, estimates, subset)
    if match.focus or "pair" not in match.clauses:
        raise guard.Misbehaved("result", "this clause needs (distances, witness) from every run")
    return _judge_pair(match, estimates)


@dataclass(frozen=True)
class Contract:
    """Each clause says what breaks it, with {epsilon}, and {first} and {second} for its focus."""

    name: str
    supervised: bool
    judge: Callable[[Match, Any], Run]
    clauses: dict[str, str]
    measures_pairs: bool = True

    @property
    def arguments(self) -> tuple[str, ...]:
        return ("family", "xs", "ys", "rng") if self.supervised else ("family", "xs", "rng")


_OFF = "is off by more than {epsilon}"
CONTRACTS = {
    contract.name: contract
    for contract in (
        Contract(
            "density-estimator",
            False,
            _judge_density,
            {"accuracy": f"some pair's distance under the estimated distribution {_OFF}"},
        ),
        Contract(
            "intermediate-estimator",
            False,
            _judge_intermediate,
            {
                "accuracy": f"the distance of two declared hypotheses {_OFF}",
                "membership": "{first} is not declared",
            },
        ),
        Contract(
            "weak-estimator",
            False,
            _judge_weak,
            {
                "accuracy": f"the distance of two hypotheses in its witness {_OFF}",
                "membership": "{first} is not in its witness",
                "pair": f"the distance from {{first}} to {{second}} {_OFF} (no witness can excuse "
                "that more than 3 x delta of the time, so one such run in three is counted)",
            },
        ),
        Contract(
            "uniform-estimator",
            True,
            _judge_uniform,
            {"accuracy": f"some hypothesis's estimated error {_OFF}"},
            measures_pairs=False,
        ),
        Contract(
            "pac", True, judge_labels, {"accuracy": "P[wrong] > {epsilon}"}, measures_pairs=False
        ),
    )
}
