"""The agnostic reduction: arXiv:2605.07005, Appendix C."""

from collections.abc import Callable
from fractions import Fraction

from hypothesis import strategies as st

from pqverify.boosting.claims.exact_sites import fractions_of, law_of
from pqverify.boosting.claims.programs import MODELLED
from pqverify.boosting.claims.worst_cases import Adversary, adversaries, error, grown, rejection
from pqverify.boosting.constants import paper_cost
from pqverify.boosting.flows import Kind
from pqverify.engine.claims import Mutant, cited, claim, erratum
from pqverify.engine.outcomes import Comparison, at_most, premise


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
