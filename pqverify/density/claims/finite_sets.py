"""Proposition 5.4: estimation does not need uniform convergence."""

import itertools
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from pqverify.density.claims.caveats import PAPER, RECONSTRUCTED
from pqverify.density.separations.finite_sets import FiniteSets, one_label_estimate
from pqverify.engine.arrays import Mask
from pqverify.engine.claims import Mutant, claim
from pqverify.engine.outcomes import Comparison, at_least, equal


def _from_one_label(hypotheses: Mask, point: int, label: int) -> Mask:
    return np.array([one_label_estimate(label, all_ones) for all_ones in map(all, hypotheses)])


@claim(
    "de-without-uc",
    source=f"{PAPER}, Proposition 5.4",
    statement=r"Take the uniform distribution on $M$ points, the sets of at most $s$ of them, and "
    r"all-ones. With all-ones as the target, a sample of $n \le s$ points is itself a hypothesis "
    r"with no mistake and error at least $1 - n/M$, on average $(1 - 1/M)^n$. Yet one label gives "
    r"every error within $2s/M$, with probability $1 - s/M$.",
    given={"points": st.integers(4, 9), "largest": st.integers(1, 3), "size": st.integers(1, 3)},
    mutants=[
        Mutant("empirical errors would do", estimate=lambda rows, x, label: rows[:, x] != label),
        Mutant("within s/M", share=Fraction(1, 2)),
    ],
    caveat=f"{RECONSTRUCTED} The paper's class is on [0, 1], where the error of the sample is 1 "
    "and one label is exact. This checks finite versions by enumeration; no finite class fails "
    "uniform convergence at every sample size, so that limit is an argument that a person must "
    "read.",
    examples=54,
)
def de_without_uc(
    points: int,
    largest: int,
    size: int,
    estimate: Callable[[Mask, int, int], Mask] = _from_one_label,
    share: Fraction = Fraction(1),
) -> list[Comparison]:
    sets, size = FiniteSets(points, largest), min(size, largest)
    gaps = [sets.convergence_gap(xs) for xs in itertools.product(range(points), repeat=size)]
    rows, allowed = sets.family().hypotheses, share * sets.one_label_accuracy * points
    estimates = [[points * estimate(rows, x, label) for label in (0, 1)] for x in range(points)]

    def successes(target: Mask) -> int:
        mistakes = (rows != target).sum(axis=1)
        misses = (np.abs(estimates[x][int(target[x])] - mistakes).max() for x in range(points))
        return sum(int(miss) <= allowed for miss in misses)

    worst = Fraction(min(map(successes, rows)), points)
    return [
        at_least(min(gaps), 1 - Fraction(size, points), "the least error of the sample"),
        equal(sum(gaps) / len(gaps), sets.mean_convergence_gap(size), "its mean error"),
        at_least(worst, sets.one_label_success, "the estimator's success on the worst target"),
    ]
