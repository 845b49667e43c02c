"""The majority vote, the reduction from PQ to TDS, the agnostic reduction, and hardness."""

import dataclasses
import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    Adversary,
    adversaries,
    atom_rows,
    atoms_of,
    error,
    fractions_of,
    grown,
    law_of,
    rejection,
)
from pqverify.boosting.claims.programs import MODELLED, binomial_tail
from pqverify.boosting.constants import paper_cost, voters_needed
from pqverify.boosting.oracles import Majority
from pqverify.boosting.programs import Kind
from pqverify.boosting.reductions import pq_to_tds, tdsboost
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.arrays import Classifier, Rng, signs
from pqverify.engine.claims import Mutant, cited, claim, erratum
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.outcomes import (
    Comparison,
    Trials,
    at_least,
    at_most,
    equal,
    greater_than,
    premise,
    trial,
)
from pqverify.engine.results import Remark
from pqverify.learners.boxes import interval_sizes, interval_tds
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


@claim(
    "practical-boost",
    source="pqverify, Theorem 7 with the practical constants",
    statement=r"TDSboost with the practical constants, over the reference learner for intervals at "
    r"its proved sizes, has selected error and training rejection at most $2\epsilon$, except "
    r"with probability $\delta$. Here $\epsilon = \delta = 0.1$, with 4,000 and 1,000 rows.",
    rests_on=["pq-from-tds", "bisection", "deterministic-program"],
    mutants=[Mutant("over an oracle that hardly ever rejects", tolerance=0.999)],
    caveat="No theorem covers these constants. This is only what the auditor failed to break.",
)
def practical_boost(seed: int, alpha: float, tolerance: float | None = None) -> Guarantee:
    sizes = dataclasses.asdict(interval_sizes(0.1, 0.01))
    oracle = functools.partial(interval_tds, tolerance=tolerance)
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


@claim(
    "agnostic-bound",
    source="arXiv:2605.07005, Theorem 32",
    statement=r"Also abstain where the estimates give $p_1 \le \eta p_0$, with "
    r"$\gamma_1 = \frac{\epsilon\eta}{4T(T+1)}$. Over leaves with $p_1 > \eta p_0$, "
    r"$\sum p_0 \lambda_N \le \lambda/\eta$. So an oracle with error $A\lambda + \epsilon$ gives "
    r"rejection at most $\eta + 5\epsilon/4$ and error at most $4A\lambda/\eta + (5 + A)\epsilon$.",
    given={"adversary": adversaries(noisy=True)},
    rests_on=["rejection-bound", "error-bound", "agnostic-tds", "agnostic-pq"],
    mutants=[Mutant("the leaves' sum is at most lambda", scale=lambda eta: 1)],
    caveat=MODELLED,
    examples=200,
)
def agnostic_bound(
    adversary: Adversary, scale: Callable[[Fraction], Fraction] = lambda eta: 1 / eta
) -> list[Comparison]:
    visits, joint = grown(adversary), adversary.joint_error
    epsilon, eta, factor = adversary.epsilon, adversary.eta, adversary.factor
    weighted, lopsided = Fraction(0), Fraction(0)
    for visit in (each for each in visits if each.node.kind is Kind.ACCEPTED):
        (train, test), noise = visit.masses, adversary.noise(visit.train, visit.test)
        weighted += (test * noise[0] / train + noise[1]) * (train > eta * test)
        lopsided = max(lopsided, eta * test - train)
    return [
        at_most(weighted, joint * scale(eta), "the sum of p0 x lambda_N"),
        at_most(lopsided, (1 + eta) * adversary.mass_tolerance, "eta p0 - p1 at an accepted leaf"),
        at_most(rejection(visits), eta + 5 * epsilon / 4, "the training rejection"),
        at_most(
            error(visits, adversary),
            4 * factor * joint / eta + (5 + factor) * epsilon,
            "the test mass selected and wrong",
        ),
    ]


_leaves = st.tuples(
    st.integers(1, 9), st.integers(1, 9), fractions_of(10, 0, 4), fractions_of(10, 0, 4)
)


@erratum(
    "agnostic-weights-as-printed",
    of="agnostic-bound",
    kind="proof-gap",
    source="arXiv:2605.07005, proof of Theorem 32",
    printed=r"The last step takes $\sum_N (p_0 e_1 + p_1 e_0) \le \lambda$, where $e_1$ and $e_0$ "
    r"are the best concept's training and test errors within leaf $N$.",
    repair=r"The weights are exchanged. Bound $p_0 (e_0 + e_1)$ by $p_0 e_0 + p_1 e_1 / \eta$, "
    r"which sums to at most $\lambda/\eta$, and restore the majority vote's factor 4.",
    consequence="Theorem 32 survives, with the same order of error.",
    given={"leaves": st.lists(_leaves, min_size=2, max_size=3)},
)
def printed_weights_sum_to_lambda(leaves: list[tuple[int, int, Fraction, Fraction]]) -> Comparison:
    """Each leaf is its training weight, test weight, training error and test error."""
    train, test, train_errors, test_errors = zip(*leaves, strict=True)
    p1, p0 = law_of(train), law_of(test)
    premise((p1 > p0 / 10).all())
    joint = p1 @ train_errors + p0 @ test_errors
    return at_most(p0 @ train_errors + p1 @ test_errors, joint, "the printed sum")


@erratum(
    "agnostic-calls-as-printed",
    of="agnostic-bound",
    kind="proof-gap",
    source="arXiv:2605.07005, Theorem 32",
    printed=r"The algorithm makes $\tilde O(m^6)$ oracle calls. For large $m$, doubling $m$ should "
    r"then multiply the calls by about $2^6$, and surely by less than $2^7$.",
    repair=r"Say polynomially many. There are about $m^4$ nodes, and an estimate of a mass below "
    r"the root sends about $1/\gamma_1^2$, or $m^8$, points through the oracle.",
    consequence="The reduction is still polynomial. This counts the algorithm as described, and "
    "does not rule out a faster one.",
    given={"log_size": st.integers(10, 20)},
)
def printed_exponent(log_size: int) -> Comparison:
    small, large = (
        paper_cost(epsilon=0.1, delta=0.05, test_size=2**log, eta=0.1).rows_a_mass_estimate
        for log in (log_size, log_size + 1)
    )
    return at_most(Fraction(large, small), 2**7, "the growth of one mass estimate's calls")


erm_comparison = cited(
    "erm-comparison",
    source="arXiv:2605.07005, Remark 33",
    statement="Theorem 32 does not follow from Rejectron's reduction, which needs a proper learner "
    "of optimal error. A TDS learner may be improper, and off by a constant factor.",
    reason="It compares what two proofs assume.",
)
agnostic_lower_bound = cited(
    "agnostic-lower-bound",
    source="arXiv:2605.07005, Appendix C",
    statement=r"No PQ learner with rejection at most $\eta$ has error below "
    r"$\Omega(\lambda/\eta)$.",
    reason="It speaks of every learner, and the paper takes it from Lemma D.1 of Goldwasser, "
    "Kalai, Kalai and Montasser (2020) without a proof.",
    rests_on=["agnostic-pq"],
)
