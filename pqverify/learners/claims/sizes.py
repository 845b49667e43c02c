"""Each reference learner's stated sizes, against the union bound of its proof."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from hypothesis import strategies as st

from pqverify import learners
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.outcomes import Comparison, at_most, equal, greater_than
from pqverify.learners.claims.reference import FEW
from pqverify.probability.claims.formulas import rounded_up

_SETTING = {
    "epsilon": st.integers(2, 99).map(lambda percent: percent / 100),
    "delta": st.sampled_from([0.9, 0.3, 0.05, 1e-3, 1e-9, 1e-40]),
    "k": st.integers(1, 4) | st.integers(1, 40),
}
_ROUNDING = Fraction(1, 10**6)


def _runs(rows: int) -> int:
    """The ways to keep a run of so many sorted rows, or none of them."""
    return rows * (rows + 1) // 2 + 1


def _least(size: int, log_chance: Callable[[int], float], delta: float) -> list[Comparison]:
    """That `size` is the first to bring a chance down to `delta`."""
    at, before = (Fraction(log_chance(n) - math.log(delta)) for n in (size, size - 1))
    return [
        at_most(at, _ROUNDING, "ln(the chance of failure / delta)"),
        greater_than(before, -_ROUNDING, "that logarithm with a row fewer"),
    ]


# For each function, the keyword that takes k, and the ways in which a region can cut n rows.
_CUTS: dict[str, tuple[str | None, Callable[[int, int], int]]] = {
    "threshold_sizes": (None, lambda n, k: _runs(n)),
    "interval_sizes": (None, lambda n, k: _runs(n) ** 2),
    "box_sizes": ("dim", lambda n, k: _runs(n) ** (2 * k)),
    "halfspace_sizes": ("dim", lambda n, k: (n + 1) ** (3 * k + 3)),
    "parity_sizes": ("dim", lambda n, k: min(n + 1, 2**k) ** k),
    "finite_sizes": ("count", lambda n, k: k**2),
}


@claim(
    "realisable-sizes",
    source="pqverify, the proof in `learners.regions`",
    statement=r"A realisable reference learner states $8n$ training rows and $n$ test rows, for "
    r"the least $n$ at which $e^{-\epsilon n/8}$ and $N 9^{-tn}$ are both at most $\delta/2$. Here "
    r"$t$ is its tolerance, and $N$ counts the ways in which a region can cut $9n$ rows.",
    given={"name": st.sampled_from(list(_CUTS)), **_SETTING},
    rests_on=["region-sizes"],
    guards=[f"learners.{name}" for name in _CUTS],
    mutants=[Mutant("at most delta/2.1", shares=2.1)],
    caveat="It compares the code with the count of cuts that each docstring argues for.",
    examples=120,
)
def realisable_sizes(
    name: str, epsilon: float, delta: float, k: int, shares: float = 2
) -> list[Comparison]:
    keyword, cuts = _CUTS[name]
    sizes = getattr(learners, name)(epsilon, delta, **{keyword: k} if keyword else {})
    tolerance = epsilon / 2 / (k + 1 if name == "halfspace_sizes" else 1)

    def log_chance(n: int) -> float:
        return max(math.log(cuts(9 * n, k)) - tolerance * n * math.log(9), -epsilon * n / 8)

    return [
        *_least(sizes.test_size, log_chance, delta / shares),
        equal(sizes.train_size, 8 * sizes.test_size, "the training rows"),
    ]


@claim(
    "rejectron-sizes",
    source="pqverify, the proof in `learners.rejecting`",
    statement=r"Rejectron states the least $n$ rows a side at which "
    r"$4 N^{2/\epsilon + 2} e^{-\epsilon n/16}$ is at most $\delta/2$, where $N$ counts the ways "
    r"in which a concept can cut $2n$ rows.",
    given={"finite": st.booleans(), **_SETTING},
    rests_on=["rejectron-loop"],
    guards=["learners.rejectron_sizes"],
    mutants=[Mutant("at most delta/2.1", shares=2.1)],
    caveat="The VC bound on relative deviations, which gives that formula, is classical.",
    examples=30,
)
def rejectron_sizes(
    finite: bool, epsilon: float, delta: float, k: int, shares: float = 2
) -> list[Comparison]:
    options: Any = {"concepts": FEW * k} if finite else {"dim": k} if k > 1 else {}
    sizes = learners.rejectron_sizes(epsilon, delta, **options)

    def log_chance(n: int) -> float:
        cuts = len(FEW) * k if finite else _runs(2 * n) ** k
        return math.log(4) + (2 / epsilon + 2) * math.log(cuts) - epsilon * n / 16

    return [
        *_least(sizes.test_size, log_chance, delta / shares),
        equal(sizes.train_size, sizes.test_size, "the training rows"),
    ]


@claim(
    "discrepancy-sizes",
    source="pqverify, the proofs in `learners.discrepancy`",
    statement=r"An agnostic learner states $\epsilon^{-2}$ times the larger of $18 \ln(3/\delta)$ "
    r"and, for thresholds, $20 \ln(6/\delta)$ or, for $K$ concepts, $4 \ln(3K^2/\delta)$ rows a "
    r"side. `moment_tds` states $\ln(2k/\delta)$ over the smaller of $\epsilon^2/196$ and "
    r"$\sin^2\frac{1}{2k}$, for $k = \lceil 7/\epsilon \rceil$.",
    given=_SETTING,
    guards=[
        f"learners.{each}_sizes" for each in ("agnostic_threshold", "agnostic_finite", "moment")
    ],
    mutants=[Mutant("17 for 18", factor=17)],
    caveat="It compares the code with the formulas that its proofs arrive at.",
    examples=40,
)
def discrepancy_sizes(epsilon: float, delta: float, k: int, factor: int = 18) -> list[Comparison]:
    sound, degree = factor * math.log(3 / delta), math.ceil(7 / epsilon)
    rate = min(epsilon**2 / 196, math.sin(1 / 2 / degree) ** 2)
    stated: dict[Callable[[float, float], learners.Sizes], float] = {
        learners.agnostic_threshold_sizes: max(sound, 20 * math.log(6 / delta)) / epsilon**2,
        functools.partial(learners.agnostic_finite_sizes, count=k**3): (
            max(sound, 4 * math.log(3 * k**6 / delta)) / epsilon**2
        ),
        learners.moment_sizes: math.log(2 * degree / delta) / rate,
    }
    return [
        rounded_up(getattr(sizes(epsilon, delta), side), formula, f"`{side}`")
        for sizes, formula in stated.items()
        for side in ("train_size", "test_size")
    ]
