"""Algorithms 2 and 3 and Theorem 7, on the exact node masses of programs that the code builds."""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    BoostAdversary,
    Visit,
    adversaries,
    error,
    grown,
    rejection,
    weight_lists,
)
from pqverify.boosting.constants import depth_needed, mass_tolerance
from pqverify.boosting.programs import Balance, Kind
from pqverify.engine.claims import Mutant, Proof, claim, combined, erratum
from pqverify.engine.outcomes import (
    Comparison,
    at_least,
    at_most,
    equal,
    greater_than,
    less_than,
    premise,
)
from pqverify.engine.results import Remark
from pqverify.probability.claims.strategies import fractions_of
from pqverify.probability.markov import binomial_tail

_HALF = Fraction(1, 2)
_RATES = fractions_of(20, 0, 20)


def balance_as_printed(rate: Fraction) -> Balance:
    common_bit = int(rate >= _HALF)
    return Balance(common_bit, 1 / (1 + 2 * abs(common_bit - rate)))


def _balance_proof() -> list[Comparison]:
    """Each side is s/2 or more from the estimate, which so lies s/2 or more from 0 and 1."""
    rate = sympy.Symbol("rate", real=True)
    s, common = sympy.symbols("s common", positive=True)
    farther, room = sympy.symbols("farther room", nonnegative=True)
    one = common + s / 2 + room
    return [
        equal(Balance.for_rate(common, 1)(rate) - _HALF, (rate - common) / (2 * common)),
        equal(Balance.for_rate(1 - common, 0)(rate) - _HALF, (rate - 1 + common) / (2 * common)),
        at_least((s / 2 + farther) / (2 * common), s / (4 * one - 2 * s)),
        at_least(s / (4 * one - 2 * s), s / (4 * one)),
    ]


@claim(
    "balance",
    source="arXiv:2605.07005, Algorithm 3 (repaired)",
    statement=r"Let a bit have rates $a_1 - a_0 = \Delta$ on the two sides, and let $q'$ be within "
    r"$\gamma_2$ of their mean, with $s = \Delta - 2\gamma_2 > 0$. After Balance, each side leans "
    r"its own way by at least $\frac{s}{4 - 2s} \ge \frac{s}{4}$.",
    given={"rates": st.tuples(_RATES, _RATES).map(sorted), "miss": st.integers(-7, 7)},
    guards=["boosting.Balance"],
    mutants=[
        Mutant("advantage s/(4 - 2.1s)", bound=lambda s: s / (4 - s * 21 / 10)),
        Mutant("the printed keep-probability", balancer=balance_as_printed),
    ],
    proof=Proof("the general statement", _balance_proof),
    examples=200,
)
def balance(
    rates: list[Fraction],
    miss: int,
    bound: Callable[[Fraction], Fraction] = lambda s: s / (4 - 2 * s),
    balancer: Callable[[Fraction], Balance] = Balance.for_rate,
) -> list[Comparison]:
    """The estimate misses the mean by `miss` sixteenths of the gap."""
    low, high = rates
    premise(low < high)
    error = (high - low) * miss / 16
    estimate, s = (low + high) / 2 + error, high - low - 2 * abs(error)
    balanced = balancer(estimate)
    advantage = min(balanced(high) - _HALF, _HALF - balanced(low))
    return [
        at_least(advantage, bound(s), "the worse side's advantage"),
        equal(advantage, s / (4 * max(estimate, 1 - estimate)), "the worse side's advantage"),
    ]


@erratum(
    "balance-as-printed",
    of="balance",
    source="arXiv:2605.07005, Algorithm 3",
    printed=r"Keep the bit with probability $\frac{1}{1 + 2|b - q|}$, where $b$ is the bit nearest "
    r"to its rate $q$, and otherwise emit $1 - b$. This should give a fair bit.",
    repair=r"Keep it with probability $\frac{1}{1 + 2|1/2 - q|}$. As printed it balances only at "
    r"$q = 1/4$ and $q = 3/4$: a bit that is already fair becomes $1 - b$ three times in four.",
    consequence="Theorem 7 survives the repair. Without it both sides can drift the same way, "
    "which Lemma 10 cannot allow.",
    gist="Balance should turn a biased coin into a fair one, but as printed it turns a fair coin "
    r"into one that shows the same side three times in four. Writing $|1/2 - q|$ for $|b - q|$ "
    "repairs it, and the main theorem survives.",
    given={"rate": st.integers(-10, 10).map(lambda steps: _HALF + Fraction(steps, 20))},
)
def printed_balance_is_fair(rate: Fraction) -> Comparison:
    return equal(balance_as_printed(rate)(rate), _HALF, "Pr[the balanced bit is 1]")


MODELLED = (
    "The oracle and the estimates are models that err by all they are allowed. Splits have a gap "
    "of 3/4 or more, since at Algorithm 1's gap T would be in the billions. Rare leaves end these "
    "programs before level T, whose share is checked by martingale-tail. Real oracles run in "
    "practical-bounds."
)
_NEVER_RARE = Fraction(1, 10**100)


def _kind_due(visit: Visit, adversary: BoostAdversary) -> set[Kind]:
    """Algorithm 2's rule, read off the paper."""
    node, depth = visit.node, adversary.constants.depth
    least = 3 * adversary.epsilon / (4 * depth * (depth + 1))
    if node.level == depth:
        return {Kind.LAST_LEVEL}
    if min(node.train_mass, node.test_mass) >= least:
        return {Kind.ACCEPTED, Kind.SPLIT}
    return {Kind.TRAIN_RARE if node.train_mass < least else Kind.TEST_RARE}


def _sampled_nodes_have_mass() -> Comparison:
    gamma, mass, estimate = sympy.symbols("gamma_1 mass estimate", nonnegative=True)
    premise(at_most(abs(mass - estimate), gamma))
    premise(at_least(estimate, 3 * gamma))
    return at_least(mass, 2 * gamma)


@claim(
    "tds-boost",
    source="arXiv:2605.07005, Algorithm 2 (repaired)",
    statement=r"Below level $T$, a node that either side seldom reaches is a leaf labelled for the "
    r"other side; else it is a selecting leaf if the oracle accepts there; else it splits. Level "
    r"$T$ selects where $i \ge T/2$. Each side's leaf masses sum to 1, and every node that is "
    r"sampled has mass at least $2\gamma_1$ on both sides.",
    given={"adversary": adversaries(), "depth": st.none() | st.integers(2, 6)},
    rests_on=["weak-distinguisher", "balance", "majority-vote"],
    guards=["boosting.growing.ProgramBuilder"],
    mutants=[Mutant("every node has mass to sample", sampled=tuple(Kind))],
    proof=Proof("the mass of a sampled node", _sampled_nodes_have_mass, whole=False),
    caveat=MODELLED,
    examples=60,
)
def tds_boost(
    adversary: BoostAdversary,
    depth: int | None,
    sampled: tuple[Kind, ...] = (Kind.SPLIT, Kind.ACCEPTED),
) -> list[Comparison]:
    """At the full depth rare leaves take all the mass first, so shallow programs are tried too."""
    adversary = dataclasses.replace(adversary, depth=depth)
    visits = grown(adversary)
    leaves = [visit for visit in visits if visit.node.kind is not Kind.SPLIT]
    mislabelled = [
        node
        for node, _, _ in leaves
        if node.selects
        != (
            node.kind in (Kind.ACCEPTED, Kind.TEST_RARE)
            or (node.kind is Kind.LAST_LEVEL and node.position >= node.level / 2)
        )
    ]
    misplaced = [visit for visit in visits if visit.node.kind not in _kind_due(visit, adversary)]
    lightest = min(min(visit.masses) for visit in visits if visit.node.kind in sampled)
    return [
        equal(sum(visit.masses[0] for visit in leaves), 1, "the leaves' training mass"),
        equal(sum(visit.masses[1] for visit in leaves), 1, "the leaves' test mass"),
        equal(len(misplaced) + len(mislabelled), 0, "the number of nodes that break the rule"),
        at_least(lightest, 2 * adversary.mass_tolerance, "the lightest sampled node's mass"),
    ]


@erratum(
    "last-level-as-printed",
    of="tds-boost",
    source="arXiv:2605.07005, Algorithm 2",
    kind="edge-case",
    printed=r"Level $T$ skips the test for rare nodes, and goes on to sample each node's "
    r"conditional distributions. That needs every node of level $T$ to have some mass.",
    repair=r"Build only the levels $t < T$. With no shift the root accepts, nothing reaches level "
    r"$T$, and rejection sampling there never ends. That branch could also overwrite a label of "
    r"level $T$, which Lemma 10 takes as fixed.",
    consequence=r"Theorem 7 survives: its proof already treats level $T$ as leaves.",
    given={"weights": weight_lists(2), "depth": st.integers(2, 6)},
)
def last_level_can_be_sampled(weights: list[int], depth: int) -> Comparison:
    unshifted = BoostAdversary(train=weights, test=weights, epsilon=Fraction(1, 10), gap=_HALF)
    mass = sum(v.masses[0] for v in grown(unshifted, depth=depth) if v.node.level == depth)
    return greater_than(mass, 0, "the training mass of level T")


def _mislabelled(visits: list[Visit]) -> tuple[Fraction, Fraction]:
    selecting = [v for v in visits if v.node.kind is Kind.LAST_LEVEL and v.node.selects]
    return rejection(visits, Kind.LAST_LEVEL), sum((v.masses[1] for v in selecting), Fraction(0))


def _depth_suffices() -> Comparison:
    gamma, log = sympy.symbols("gamma log_of_2_over_epsilon", positive=True)
    depth = 1 + 1 / gamma + log / (2 * gamma**2)
    return equal(2 * gamma - 2 * (depth - 1) * gamma**2, -log)


@claim(
    "martingale-tail",
    source="arXiv:2605.07005, Lemma 10 (our constants)",
    statement=r"If every split sends each side its own way with probability at least "
    r"$1/2 + \gamma$, each side's wrongly labelled mass on level $T$ is at most a binomial tail, "
    r"and so at most $e^{2\gamma - 2(T-1)\gamma^2}$. That is at most $\epsilon/2$ once "
    r"$T \ge 1 + \frac{1}{\gamma} + \frac{\ln(2/\epsilon)}{2\gamma^2}$.",
    given={
        "gap": fractions_of(16, 3, 16),
        "low_rate": fractions_of(16, 0, 13),
        "rate_error": st.integers(-1, 1),
        "depth": st.integers(2, 12),
    },
    rests_on=["balance"],
    guards=["boosting.growing.ProgramBuilder", "boosting.Balance"],
    mutants=[
        Mutant("without the 2 gamma", lean=0),
        Mutant("the printed Balance", balancer=balance_as_printed),
    ],
    proof=Proof("the depth, for every advantage", _depth_suffices, whole=False),
    caveat=r"Positions start at 1, so the rule $i \ge T/2$ leans half a step towards selecting. "
    r"That is no mistake: it costs the factor $e^{2\gamma}$.",
    examples=60,
)
def martingale_tail(
    gap: Fraction,
    low_rate: Fraction,
    rate_error: int,
    depth: int,
    lean: int = 2,
    balancer: Callable[[Any], Balance] = Balance.for_rate,
) -> list[Comparison]:
    """Disjoint atoms and no rare leaves, so that all the mass walks to the last level."""
    adversary = BoostAdversary(
        train=[1, 0],
        test=[0, 1],
        epsilon=Fraction(1, 10),
        gap=gap,
        low_rate=low_rate,
        rate_error=rate_error,
    )
    visits = grown(adversary, balancer=balancer, depth=depth, rare_mass=_NEVER_RARE)
    (train, test), gamma = _mislabelled(visits), adversary.advantage
    rises = math.ceil(depth / 2) - 1

    def bound(levels: int) -> Any:
        return sympy.exp(sympy.Rational(lean * gamma - 2 * (levels - 1) * gamma**2))

    train_tail = 1 - binomial_tail(depth - 1, _HALF + gamma, rises)
    test_tail = binomial_tail(depth - 1, _HALF - gamma, rises)
    return [
        at_most(train, train_tail, "the training mass labelled 0"),
        at_most(test, test_tail, "the test mass labelled 1"),
        at_most(max(train_tail, test_tail), bound(depth), "the binomial tail"),
        at_most(bound(depth_needed(gamma, adversary.epsilon)), adversary.epsilon / 2, "the bound"),
    ]


unbalanced_walk = Remark(
    id="martingale-tail-as-printed",
    of="martingale-tail",
    kind="proof-gap",
    source="arXiv:2605.07005, Lemma 10",
    printed="The lemma is taken from Long and Servedio (2005). Their argument needs each split to "
    "send the two sides opposite ways, which Algorithm 3 as printed does not ensure.",
    repair="Repair Algorithm 3. This is that same slip, seen from the lemma that uses it. We have "
    "no run of the whole of Algorithm 2, at the paper's depth, that breaks the lemma itself.",
    consequence="Lemma 10 and Theorem 7 hold with the repaired Balance.",
)


def _rare_leaves_are_light() -> list[Comparison]:
    """There are T (T - 1)/2 nodes below level T, each with an estimate that is off by gamma_1."""
    epsilon, mass, estimate = sympy.symbols("epsilon mass estimate", positive=True)
    depth = sympy.Symbol("T", positive=True, integer=True)
    gamma = mass_tolerance(epsilon, depth)
    premise(at_most(abs(mass - estimate), gamma))
    premise(less_than(estimate, 3 * gamma))
    return [less_than(mass, 4 * gamma), less_than(depth * (depth - 1) / 2 * mass, epsilon / 2)]


_RARE_LEAVES = Proof("the rare leaves' share, for every T", _rare_leaves_are_light, whole=False)


@claim(
    "rejection-bound",
    source="arXiv:2605.07005, Theorem 7 (our constants)",
    statement=r"Let masses be estimated to within $\gamma_1 = \frac{\epsilon}{4T(T+1)}$, and call "
    r"a node rare below $3\gamma_1$. Then each leaf that is rare in training holds under "
    r"$4\gamma_1$, all of them under $\epsilon/2$, and the training rejection is at most "
    r"$\epsilon$.",
    given={"adversary": adversaries()},
    rests_on=["tds-boost", "martingale-tail"],
    guards=["boosting.growing.ProgramBuilder", "boosting.paper_constants"],
    mutants=[Mutant("a rare leaf holds under 3.5 gamma_1", most=Fraction(7, 2))],
    proof=_RARE_LEAVES,
    caveat=MODELLED,
    examples=60,
)
def rejection_bound(adversary: BoostAdversary, most: Any = 4) -> list[Comparison]:
    visits, epsilon = grown(adversary), adversary.epsilon
    rare = [visit.masses[0] for visit in visits if visit.node.kind is Kind.TRAIN_RARE]
    return [
        less_than(max(rare, default=0), most * adversary.mass_tolerance, "a rare leaf's mass"),
        less_than(sum(rare), epsilon / 2, "the rare leaves' mass"),
        at_most(rejection(visits), epsilon, "the training rejection"),
    ]


@claim(
    "error-bound",
    source="arXiv:2605.07005, Theorem 7 (our constants)",
    statement=r"The test mass that is selected and wrong is at most $\epsilon/2$ in rare leaves, "
    r"$\epsilon/2$ on level $T$ and $4\epsilon$ in accepted leaves: $5\epsilon$ in all.",
    given={"adversary": adversaries()},
    rests_on=["tds-boost", "martingale-tail", "majority-vote"],
    guards=["boosting.growing.ProgramBuilder", "boosting.paper_constants"],
    mutants=[Mutant("at most 3.9 epsilon", times=Fraction(39, 10))],
    proof=_RARE_LEAVES,
    caveat=MODELLED,
    examples=60,
)
def error_bound(adversary: BoostAdversary, times: Any = 5) -> list[Comparison]:
    visits, epsilon = grown(adversary), adversary.epsilon
    shares = {Kind.TEST_RARE: _HALF, Kind.LAST_LEVEL: _HALF, Kind.ACCEPTED: Fraction(4)}
    return [
        at_most(error(visits, adversary), times * epsilon, "the test mass selected and wrong"),
        *(
            at_most(error(visits, adversary, kind), share * epsilon, f"the error of {kind} leaves")
            for kind, share in shares.items()
        ),
    ]


pq_from_tds = combined(
    "pq-from-tds",
    source="arXiv:2605.07005, Theorem 7 (our constants)",
    statement=r"TDSboost turns an $(\epsilon, 0.01)$ TDS learner into a PQ learner with error "
    r"$5\epsilon$ and rejection $\epsilon$, except with probability $\delta$.",
    parts=["weak-distinguisher", "majority-vote", "rejection-bound", "error-bound"],
    caveat="The union bound over the nodes' estimates, and the running time, are not checked.",
)

oracle_level = Remark(
    id="oracle-failure-rate",
    of="tds-boost",
    kind="typo",
    source="arXiv:2605.07005, Algorithm 2 and Lemma 10",
    printed=r"The oracle is run with parameters $(\epsilon, \delta)$.",
    repair=r"Run it with $(\epsilon, 0.01)$, as Theorem 7 and the algorithm's first line say.",
    consequence="None.",
)
doubly_rare = Remark(
    id="rare-on-both-sides",
    of="tds-boost",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Algorithm 2",
    printed="A node that is rare on one side is labelled for the other; both sides may be rare.",
    repair=r"Either label is safe, since both masses are under $4\gamma_1$. Ours abstains.",
    consequence="None.",
)
