"""The majority vote, the reduction from PQ to TDS, the agnostic reduction, and hardness."""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    BoostAdversary,
    IntervalVoter,
    adversaries,
    atom_rows,
    atoms_of,
    error,
    grown,
    law_of,
    rejection,
)
from pqverify.boosting.claims.programs import MODELLED
from pqverify.boosting.constants import voters_needed
from pqverify.boosting.oracles import Majority
from pqverify.boosting.programs import Kind
from pqverify.boosting.reductions import pq_to_tds
from pqverify.engine.arrays import Classifier, Rng, signs
from pqverify.engine.claims import Mutant, Proof, cited, claim, erratum
from pqverify.engine.exactness import as_decimal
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
from pqverify.probability.claims.strategies import fractions_of
from pqverify.probability.markov import binomial_tail
from pqverify.scenarios.classes import CONJUNCTIONS

_CELLS = 5
_CELL_SETS = st.sets(st.integers(0, _CELLS - 1), max_size=1).map(sorted)


def _vote_proof() -> list[Comparison]:
    """Where the majority errs, on mass `wrong`, so do all but the bad voters of half of them."""
    voters, bad, wrong, epsilon = sympy.symbols("voters bad wrong epsilon", nonnegative=True)
    premise(greater_than(voters, 0))
    premise(at_most(bad, voters / 3))
    premise(at_most(wrong * (voters / 2 - bad), epsilon * (voters - bad)))
    hoeffding = 2 * (Fraction(1, 3) - Fraction(1, 94)) ** 2
    return [at_most(wrong, 4 * epsilon), at_least(6 * hoeffding, 1)]


@claim(
    "majority-vote",
    source="arXiv:2605.07005, proof of Theorem 7",
    statement=r"If at most a third of the voters have error above $\epsilon$, their majority has "
    r"error at most $4\epsilon$. Where the oracle accepts with probability 0.94, that holds for "
    r"$6 \ln(1/\delta)$ accepting runs, except with probability $\delta$.",
    given={
        "good": st.lists(_CELL_SETS, min_size=2, max_size=8)
        | st.permutations([[0], [1], [2], [3]]),
        "spare": st.integers(1, 9),
        "digits": st.integers(1, 60),
    },
    guards=["boosting.oracles.Majority"],
    mutants=[
        Mutant("error at most 3 epsilon", times=3),
        Mutant("ln(1/delta) runs suffice", needed=lambda d: math.ceil(math.log(1 / d))),
    ],
    proof=Proof(
        "the factor 4 from Markov's inequality, and the 6 from Hoeffding's",
        _vote_proof,
        whole=False,
    ),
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
    votes = np.array([sum(cell in cells for cells in wrong_cells) for cell in range(len(law))])
    runs = needed(10.0**-digits)
    too_many = binomial_tail(runs, Fraction(1, 94), runs // 3 + 1)
    return [
        at_most(law[wrong].sum(), times * law[0], "the majority's error"),
        equal(int((wrong != (2 * votes >= len(wrong_cells))).sum()), 0, "the miscounted votes"),
        at_most(too_many, Fraction(1, 10**digits), "Pr[over a third of the voters are bad]"),
    ]


_EPSILON, _DELTA = Fraction(1, 5), 0.2


def _check_size_suffices() -> list[Comparison]:
    """By Hoeffding's inequality, the share dropped is within epsilon/4 of the mass dropped."""
    epsilon, log = sympy.symbols("epsilon log_of_2_over_delta", positive=True)
    mass, share, wrong = sympy.symbols("mass share wrong", nonnegative=True)
    for small, large in ((mass - share, epsilon / 4), (share, epsilon / 2), (wrong, epsilon / 4)):
        premise(at_most(small, large))
    return [
        equal(2 * (8 * log / epsilon**2) * (epsilon / 4) ** 2, log),
        at_most(mass + wrong, epsilon),
    ]


@claim(
    "pq-to-tds",
    source="arXiv:2605.07005, section 1 (the easy half of the equivalence, not proved there)",
    statement=r"Run a PQ learner at $(\epsilon/4, \delta/2)$, and accept if its selector drops at "
    r"most $\epsilon/2$ of $8 \ln(2/\delta)/\epsilon^2$ fresh test points. That is a TDS learner "
    r"at $(\epsilon, \delta)$.",
    given={
        "dropped": st.sampled_from([None, *(Fraction(k, 1000) for k in (0, 90, 110, 151, 300))])
    },
    rests_on=["tds-contract", "pq-contract"],
    guards=["boosting.pq_to_tds"],
    mutants=[
        Mutant("error at most 2 epsilon/3", limit=2 * _EPSILON / 3),
        Mutant("accept if it drops at most 3 epsilon/4", leniency=1.5),
        Mutant("accept if it drops at most epsilon/4", leniency=0.5),
    ],
    proof=Proof(
        "the number of points, and the sum of the errors", _check_size_suffices, whole=False
    ),
    examples=20,
    trials=2000,
)
def pq_gives_tds(
    dropped: Fraction | None, rng: Rng, limit: Fraction = _EPSILON, leniency: float = 1
) -> Trials:
    """Points are uniform on [0, 1), with label -1. With no shift, `dropped` is None.

    The PQ learner uses all the error, rejection and failure that it is told it may. It is wrong
    wherever it abstains, and it selects every test point that it has seen.
    """

    def pq_learner(X: Any, y: Any, X_test: Any, rng: Rng, *, epsilon: float, delta: float) -> Any:
        cut = epsilon if dropped is None else float(dropped)
        hypothesis = IntervalVoter(Fraction(0), Fraction(cut) + as_decimal(epsilon))
        if rng.random() < delta:
            hypothesis, cut = IntervalVoter(Fraction(0), Fraction(1)), 0
        return hypothesis, lambda rows: (rows[:, 0] >= cut) | np.isin(rows[:, 0], X_test)

    learner = pq_to_tds(pq_learner, epsilon=float(_EPSILON), delta=_DELTA)
    learner = dataclasses.replace(learner, most_dropped=int(learner.most_dropped * leniency))
    X_test = rng.random((learner.check_size + 1, 1))
    hypothesis: Any = learner(X_test[:1], np.array([-1]), X_test, rng)
    failed = dropped is None if hypothesis is None else hypothesis.stop > limit
    return trial(failed, _DELTA, "the TDS contract")


hardness = cited(
    "hardness",
    source="arXiv:2605.07005, section 4",
    statement=r"TDS learning halfspaces is at least as hard as PAC learning intersections of "
    r"$\Omega(1/\epsilon)$ halfspaces. For conjunctions, it is at least as hard as PAC learning "
    r"DNF formulas.",
    reason="It is about running time, and rests on a reduction of Kalai and Kanade (2021).",
    rests_on=["pq-from-tds", "conjunction-margin"],
)


def _margin_proof() -> Comparison:
    """The score is a whole number and a half. `ones` of the `literals` are positive."""
    score, literals, ones, bits = sympy.symbols("score literals ones bits", nonnegative=True)
    n = sympy.Symbol("n", positive=True, integer=True)
    for small, large in ((Fraction(1, 2), score), (ones, literals), (literals, n), (bits, n)):
        premise(at_most(small, large))
    norms = (literals + (Fraction(1, 2) - ones) ** 2) * (bits + 1)
    return at_least(score**2 / norms, 1 / ((4 * n**2 + 1) * (n + 1)))


@claim(
    "conjunction-margin",
    source="arXiv:2605.07005, section 4 (our constants)",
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
    proof=Proof("the margin, for every n, of a score of 1/2 or more", _margin_proof, whole=False),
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


def _one_leaf() -> Comparison:
    """Summed over the leaves, the right side is at most lambda/eta."""
    p0, p1, e0, e1 = sympy.symbols("p0 p1 e0 e1", nonnegative=True)
    eta = sympy.Symbol("eta", positive=True)
    premise(at_most(eta, 1))
    premise(greater_than(p1, eta * p0))
    return at_most(p0 * (e0 + e1), (p0 * e0 + p1 * e1) / eta)


@claim(
    "agnostic-bound",
    source="arXiv:2605.07005, Theorem 32 (our constants)",
    statement=r"Also abstain where the estimates give $p_1 \le \eta p_0$, with "
    r"$\gamma_1 = \frac{\epsilon\eta}{4T(T+1)}$. Over leaves with $p_1 > \eta p_0$, "
    r"$\sum p_0 \lambda_N \le \lambda/\eta$. So an oracle with error $A\lambda + \epsilon$ gives "
    r"rejection at most $\eta + 5\epsilon/4$ and error at most $4A\lambda/\eta + (5 + A)\epsilon$.",
    given={"adversary": adversaries(noisy=True)},
    rests_on=["rejection-bound", "error-bound", "agnostic-tds", "agnostic-pq"],
    guards=["boosting.growing.ProgramBuilder", "boosting.paper_constants"],
    mutants=[Mutant("the leaves' sum is at most lambda/(4 eta)", scale=lambda eta: 1 / (4 * eta))],
    proof=Proof("each leaf's term of the sum", _one_leaf, whole=False),
    caveat=f"{MODELLED} A case counts only if its error bound is below 1.",
    examples=160,
)
def agnostic_bound(
    adversary: BoostAdversary, scale: Callable[[Fraction], Fraction] = lambda eta: 1 / eta
) -> list[Comparison]:
    epsilon, eta, joint = adversary.epsilon, adversary.eta, adversary.joint_error
    limit = 4 * adversary.factor * joint / eta + (5 + adversary.factor) * epsilon
    premise(limit < 1)
    visits = grown(adversary)
    weighted, lopsided = Fraction(0), Fraction(0)
    for visit in (each for each in visits if each.node.kind is Kind.ACCEPTED):
        (train, test), noise = visit.masses, adversary.noise(visit.train, visit.test)
        weighted += (test * noise[0] / train + noise[1]) * (train > eta * test)
        lopsided = max(lopsided, eta * test - train)
    return [
        at_most(weighted, joint * scale(eta), "the sum of p0 x lambda_N"),
        at_most(lopsided, (1 + eta) * adversary.mass_tolerance, "eta p0 - p1 at an accepted leaf"),
        at_most(rejection(visits), eta + 5 * epsilon / 4, "the training rejection"),
        at_most(error(visits, adversary), limit, "the test mass selected and wrong"),
    ]


_LEAVES = st.tuples(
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
    gist="One step of the proof weights training error by test mass, and test error by training "
    "mass. With the weights put right, the theorem survives.",
    given={"leaves": st.lists(_LEAVES, min_size=2, max_size=3)},
)
def printed_weights_sum_to_lambda(leaves: list[tuple[int, int, Fraction, Fraction]]) -> Comparison:
    """Each leaf is its training weight, test weight, training error and test error."""
    train, test, train_errors, test_errors = zip(*leaves, strict=True)
    p1, p0 = law_of(train), law_of(test)
    premise((p1 > p0 / 10).all())
    joint = p1 @ train_errors + p0 @ test_errors
    return at_most(p0 @ train_errors + p1 @ test_errors, joint, "the printed sum")


unsupported_exponent = Remark(
    id="agnostic-calls-as-printed",
    of="agnostic-bound",
    kind="proof-gap",
    source="arXiv:2605.07005, Theorem 32",
    printed=r"The running time has $\tilde O(m^6)$ oracle calls. The proof does not count them.",
    repair=r"Say polynomially many. By our count there are about $m^4$ nodes, and one estimate of "
    r"a mass below the root sends about $m^8$ points through the oracle. That counts our reading "
    "of the algorithm, so the exponent is unsupported, and not shown to be false.",
    consequence="The reduction is still polynomial.",
)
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
