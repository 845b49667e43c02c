"""The majority vote, the easy direction, the practical constants, and what is hard."""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting.claims.exact_sites import atom_rows, atoms_of, law_of
from pqverify.boosting.claims.programs import binomial_tail
from pqverify.boosting.oracles import FitOnce, Judge
from pqverify.boosting.reductions import pq_to_tds, tdsboost
from pqverify.boosting.voting import Majority, voters_needed
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng, signs
from pqverify.engine.claims import Mutant, cited, claim
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import (
    Comparison,
    Trials,
    at_least,
    at_most,
    equal,
    greater_than,
    trial,
)
from pqverify.engine.results import Remark
from pqverify.learners.boxes import interval_doubts, interval_sizes, interval_tds
from pqverify.scenarios.classes import CONJUNCTIONS

_CELLS = 5
_cell_sets = st.sets(st.integers(0, _CELLS - 1), max_size=1).map(sorted)


@claim(
    "majority-vote",
    source="arXiv:2605.07005, proof of Theorem 7",
    statement=r"If at most a third of the voters have error above $\epsilon$, their majority has "
    r"error at most $4\epsilon$. Where the oracle accepts with probability 0.94, that holds for "
    r"$6 \ln(1/\delta)$ accepting runs, except with probability $\delta$.",
    given={
        "good": st.lists(_cell_sets, min_size=2, max_size=8),
        "spare": st.integers(1, 9),
        "digits": st.integers(1, 9),
    },
    mutants=[
        Mutant("error at most epsilon", times=1),
        Mutant("ln(1/delta)/2 runs suffice", needed=lambda d: math.ceil(math.log(1 / d) / 2)),
    ],
    examples=100,
)
def majority_vote(
    good: list[list[int]],
    spare: int,
    digits: int,
    times: int = 4,
    needed: Callable[[float], int] = voters_needed,
) -> list[Comparison]:
    """Each good voter errs on at most one light cell. Half as many more err everywhere."""
    law = law_of([1] * _CELLS + [spare])
    wrong_cells = good + [list(range(_CELLS + 1))] * (len(good) // 2)

    def voter(cells: list[int]) -> Classifier:
        return lambda rows: signs(np.isin(atoms_of(rows), cells))

    wrong = Majority(tuple(map(voter, wrong_cells)))(atom_rows(len(law))) > 0
    runs = needed(10.0**-digits)
    too_many = binomial_tail(runs, Fraction(1, 94), runs // 3 + 1)
    return [
        at_most(law[wrong].sum(), times * law[0], "the majority's error"),
        at_most(too_many, Fraction(1, 10**digits), "Pr[over a third of the voters are bad]"),
    ]


_EPSILON, _DELTA = Fraction(1, 5), 0.2


@claim(
    "pq-to-tds",
    source="arXiv:2605.07005, section 1 (the easy half of the equivalence, not proved there)",
    statement=r"Run a PQ learner at $(\epsilon/4, \delta/2)$, and accept if its selector drops at "
    r"most $\epsilon/2$ of $8 \ln(2/\delta)/\epsilon^2$ fresh test points. That is a TDS learner "
    r"at $(\epsilon, \delta)$.",
    given={"dropped": st.sampled_from([Fraction(k, 100) for k in (0, 5, 9, 11, 16, 18, 30)])},
    rests_on=["tds-contract", "pq-contract"],
    mutants=[
        Mutant("error at most epsilon/4", limit=_EPSILON / 4),
        Mutant("accept if it drops at most epsilon", leniency=2),
        Mutant("accept if it drops at most epsilon/4", leniency=0.5),
    ],
    examples=20,
    trials=4000,
)
def pq_gives_tds(
    dropped: Fraction, rng: Rng, limit: Fraction = _EPSILON, leniency: float = 1
) -> Trials:
    """The PQ learner uses its whole allowance, and is wrong wherever it abstains."""
    law = np.array([dropped, _EPSILON / 4, 1 - dropped - _EPSILON / 4])

    def pq_learner(X: Any, y: Any, X_test: Any, rng: Rng, *, delta: float) -> Any:
        if rng.random() < delta:
            return Majority(), lambda rows: atoms_of(rows) >= 0
        return lambda rows: signs(atoms_of(rows) < 2), lambda rows: atoms_of(rows) > 0

    learner = pq_to_tds(pq_learner, epsilon=float(_EPSILON), delta=_DELTA)
    learner = dataclasses.replace(learner, most_dropped=int(learner.most_dropped * leniency))
    X_test = rng.choice(atom_rows(3), learner.check_size + 1, p=law.astype(float))
    if (hypothesis := learner(X_test[:1], np.array([-1]), X_test, rng)) is None:
        could_be_unshifted = dropped <= _EPSILON / 4
        return trial(could_be_unshifted, _DELTA, "the TDS contract")
    return trial(law[hypothesis(atom_rows(3)) > 0].sum() > limit, _DELTA, "the TDS contract")


@FitOnce
def _never_rejects(X: Floats, y: Integers, rng: Rng) -> Judge:
    hypothesis = interval_doubts(X, y).hypothesis
    return lambda X_test: hypothesis


@claim(
    "practical-boost",
    source="pqverify, Theorem 7 with the practical constants",
    statement=r"TDSboost with the practical constants, over the reference learner for intervals at "
    r"its proved sizes, has selected error and training rejection at most $2\epsilon$, except "
    r"with probability $\delta$. Here $\epsilon = \delta = 0.1$, with 4,000 and 1,000 rows.",
    rests_on=["pq-from-tds", "bisection", "deterministic-program"],
    mutants=[Mutant("over an oracle that never rejects", oracle=_never_rejects)],
    caveat="No theorem covers these constants. This is only what the auditor failed to break.",
)
def practical_boost(seed: int, alpha: float, oracle: FitOnce = interval_tds) -> Guarantee:
    sizes = dataclasses.asdict(interval_sizes(0.1, 0.01))
    return guarantee_for(
        tdsboost(oracle, epsilon=0.1, delta=0.1, **sizes),
        contract="pq",
        concepts="intervals",
        epsilon=0.2,
        delta=0.1,
        train_size=4000,
        test_size=1000,
        budget=200,
        seed=seed,
        alpha=alpha,
    )


hardness = cited(
    "hardness",
    source="arXiv:2605.07005, section 4",
    statement=r"TDS learning halfspaces is at least as hard as PAC learning intersections of "
    r"$\Omega(1/\epsilon)$ halfspaces. For conjunctions, it is at least as hard as PAC learning "
    r"DNF formulas.",
    reason="It is about running time, and rests on a reduction of Kalai and Kanade (2021).",
    rests_on=["pq-from-tds", "conjunction-margin"],
)


@claim(
    "conjunction-margin",
    source="arXiv:2605.07005, section 4",
    statement=r"A conjunction on $\{0,1\}^n$ is a halfspace, and once points are lifted to "
    r"$(x, 1)$, its squared margin is at least $\frac{1}{(4n^2 + 1)(n + 1)}$ everywhere.",
    given={
        "columns": st.lists(
            st.sampled_from([(1, 1)] * 5 + [(1, 0), (0, 1), (0, 0), (-1, 0), (-1, 1)]),
            min_size=1,
            max_size=10,
        )
    },
    mutants=[Mutant("strictly more", compare=greater_than)],
    examples=100,
)
def conjunction_margin(
    columns: list[tuple[int, int]], compare: Callable[..., Comparison] = at_least
) -> list[Comparison]:
    """Each column is a literal's sign, or 0 if it is unused, and the point's bit."""
    literals, bits = np.array(columns).T
    ones, zeros, n = np.flatnonzero(literals > 0), np.flatnonzero(literals < 0), len(columns)
    w = np.array([*literals.tolist(), Fraction(1, 2) - len(ones)])
    x = np.array([*bits.tolist(), 1], dtype=object)
    label = CONJUNCTIONS(ones=ones, zeros=zeros)(bits[None].astype(float))[0]
    least = Fraction(1, (4 * n**2 + 1) * (n + 1))
    return [
        equal(1 if w @ x > 0 else -1, label, "the halfspace's label"),
        compare((w @ x) ** 2 / ((w @ w) * (x @ x)), least, "the squared margin"),
    ]


reduction_direction = Remark(
    id="conjunction-reduction-direction",
    of="hardness",
    kind="typo",
    source="arXiv:2605.07005, section 4",
    printed="TDS learning of conjunctions is said to reduce to PQ learning of them.",
    repair="PQ learning reduces to TDS learning. That is what Theorem 7 gives, and what the "
    "hardness argument needs.",
    consequence="None.",
)
