"""Algorithms 2 and 3 and Theorem 7, on the exact node masses of programs that the code builds."""

import dataclasses
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    Adversary,
    Visit,
    WorstCaseSampler,
    adversaries,
    error,
    fractions_of,
    grown,
    rejection,
    weight_lists,
)
from pqverify.boosting.constants import depth_needed
from pqverify.boosting.programs import Balance, Bit, Kind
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

HALF = Fraction(1, 2)
rates = st.integers(0, 20).map(lambda steps: Fraction(steps, 20))


def balance_as_printed(rate: Fraction) -> Balance:
    common_bit = int(rate >= HALF)
    return Balance(common_bit, 1 / (1 + 2 * abs(common_bit - rate)))


def _proof() -> list[Comparison]:
    """Each side is s/2 or more from the estimate, which so lies s/2 or more from 0 and 1."""
    rate = sympy.Symbol("rate", real=True)
    s, common = sympy.symbols("s common", positive=True)
    farther, room = sympy.symbols("farther room", nonnegative=True)
    one = common + s / 2 + room
    return [
        equal(Balance.for_rate(common, 1)(rate) - HALF, (rate - common) / (2 * common)),
        equal(Balance.for_rate(1 - common, 0)(rate) - HALF, (rate - 1 + common) / (2 * common)),
        at_least((s / 2 + farther) / (2 * common), s / (4 * one - 2 * s)),
        at_least(s / (4 * one - 2 * s), s / (4 * one)),
    ]


@claim(
    "balance",
    source="arXiv:2605.07005, Algorithm 3 (repaired)",
    statement=r"Let a bit have rates $a_1 - a_0 = \Delta$ on the two sides, and let $q'$ be within "
    r"$\gamma_2$ of their mean, with $s = \Delta - 2\gamma_2 > 0$. After Balance, each side leans "
    r"its own way by at least $\frac{s}{4 - 2s} \ge \frac{s}{4}$.",
    given={"rates": st.tuples(rates, rates).map(sorted), "miss": st.integers(-7, 7)},
    mutants=[
        Mutant("advantage s/2", bound=lambda s: s / 2),
        Mutant("the printed keep-probability", balancer=balance_as_printed),
    ],
    proof=Proof("the general statement", _proof),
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
    advantage = min(balanced(high) - HALF, HALF - balanced(low))
    return [
        at_least(advantage, bound(s), "the worse side's advantage"),
        equal(advantage, s / (4 * max(estimate, 1 - estimate)), "the worse side's advantage"),
    ]


@erratum(
    "balance-as-printed",
    of="balance",
    source="arXiv:2605.07005, Algorithm 3",
    printed=r"Keep the bit with probability $\frac{1}{1 + 2|b - q|}$, where $b$ is the bit nearest "
    r"to its rate $q$, and otherwise emit $1 - b$. The result is a fair bit.",
    repair=r"Keep it with probability $\frac{1}{1 + 2|1/2 - q|}$. As printed it balances only at "
    r"$q = 1/4$ and $q = 3/4$: a bit that is already fair comes out 1 a quarter of the time.",
    consequence="Theorem 7 survives the repair. Without it both sides can drift the same way, "
    "which Lemma 10 cannot allow.",
    gist="Balance should turn a biased coin into a fair one, but as printed it turns a fair coin "
    r"into one that shows 1 a quarter of the time. Writing $|1/2 - q|$ for $|b - q|$ repairs it, "
    "and the main theorem survives.",
    given={"rate": st.integers(-10, 10).map(lambda steps: HALF + Fraction(steps, 20))},
)
def printed_balance_is_fair(rate: Fraction) -> Comparison:
    return equal(balance_as_printed(rate)(rate), HALF, "Pr[the balanced bit is 1]")


MODELLED = (
    "The oracle and the estimates are models that err by all they are allowed. Splits have a gap "
    "of 3/4 or more, since at Algorithm 1's gap T would be in the billions. Rare leaves end these "
    "programs before level T, whose share is checked by martingale-tail."
)
_NEVER_RARE = Fraction(1, 10**100)


def _kind_due(visit: Visit, adversary: Adversary) -> set[Kind]:
    """Algorithm 2's rule, read off the paper."""
    node, depth = visit.node, adversary.constants.depth
    least = 3 * adversary.epsilon / (4 * depth * (depth + 1))
    if node.level == depth:
        return {Kind.LAST_LEVEL}
    if min(node.train_mass, node.test_mass) >= least:
        return {Kind.ACCEPTED, Kind.SPLIT}
    return {Kind.TRAIN_RARE if node.train_mass < least else Kind.TEST_RARE}


@claim(
    "tds-boost",
    source="arXiv:2605.07005, Algorithm 2 (repaired)",
    statement=r"Below level $T$, a node that either side seldom reaches is a leaf labelled for the "
    r"other side; else it is a selecting leaf if the oracle accepts there; else it splits. Level "
    r"$T$ selects where $i \ge T/2$. Each side's leaf masses sum to 1, and every node that is "
    r"sampled has mass at least $2\gamma_1$ on both sides.",
    given={"adversary": adversaries(), "depth": st.none() | st.integers(2, 6)},
    rests_on=["weak-distinguisher", "balance", "majority-vote"],
    mutants=[Mutant("every node has mass to sample", sampled=tuple(Kind))],
    caveat=MODELLED,
    examples=60,
)
def tds_boost(
    adversary: Adversary, depth: int | None, sampled: tuple[Kind, ...] = (Kind.SPLIT, Kind.ACCEPTED)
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
    gist="It samples from last-level nodes that may hold no mass, and then never ends. Skipping "
    "that level repairs it.",
    printed=r"Level $T$ skips the test for rare nodes, and goes on to sample each node's "
    r"conditional distributions. That needs every node of level $T$ to have some mass.",
    repair=r"Build only the levels $t < T$. With no shift the root accepts, nothing reaches level "
    r"$T$, and rejection sampling there never ends. That branch could also overwrite a label of "
    r"level $T$, which Lemma 10 takes as fixed.",
    consequence=r"Theorem 7 survives: its proof already treats level $T$ as leaves.",
    given={"weights": weight_lists(2), "depth": st.integers(2, 6)},
)
def last_level_can_be_sampled(weights: list[int], depth: int) -> Comparison:
    unshifted = Adversary(train=weights, test=weights, epsilon=Fraction(1, 10), gap=HALF)
    mass = sum(v.masses[0] for v in grown(unshifted, depth=depth) if v.node.level == depth)
    return greater_than(mass, 0, "the training mass of level T")


def _mislabelled(visits: list[Visit]) -> tuple[Fraction, Fraction]:
    selecting = [v for v in visits if v.node.kind is Kind.LAST_LEVEL and v.node.selects]
    return rejection(visits, Kind.LAST_LEVEL), sum((v.masses[1] for v in selecting), Fraction(0))


def binomial_tail(count: int, chance: Fraction, least: int) -> Fraction:
    """The probability of at least `least` successes."""
    terms = (
        math.comb(count, k) * chance**k * (1 - chance) ** (count - k)
        for k in range(max(least, 0), count + 1)
    )
    return sum(terms, Fraction(0))


def _depth_suffices() -> Comparison:
    gamma, log = sympy.symbols("gamma log_of_2_over_epsilon", positive=True)
    depth = 1 + 1 / gamma + log / (2 * gamma**2)
    return equal(2 * gamma - 2 * (depth - 1) * gamma**2, -log)


@claim(
    "martingale-tail",
    source="arXiv:2605.07005, Lemma 10",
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
    adversary = Adversary(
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

    train_tail = 1 - binomial_tail(depth - 1, HALF + gamma, rises)
    test_tail = binomial_tail(depth - 1, HALF - gamma, rises)
    return [
        at_most(train, train_tail, "the training mass labelled 0"),
        at_most(test, test_tail, "the test mass labelled 1"),
        at_most(max(train_tail, test_tail), bound(depth), "the binomial tail"),
        at_most(bound(depth_needed(gamma, adversary.epsilon)), adversary.epsilon / 2, "the bound"),
    ]


class _SteeringSampler(WorstCaseSampler):
    """Estimates a rate of 1/2 a little high above the middle, and a little low below it."""

    def rates(self, distinguisher: Bit) -> tuple[Any, Any]:
        nudge = Fraction(1 if 2 * self.position > self.level + 2 else -1, 128)
        train, test = super().rates(distinguisher)
        return train + nudge, test + nudge


@erratum(
    "martingale-tail-as-printed",
    of="martingale-tail",
    source="arXiv:2605.07005, Lemma 10",
    gist="With the printed Balance, the walk need not separate training from test mass. It does "
    "once Balance is repaired.",
    printed=r"With Algorithm 3 as printed and $T$ large enough, at most $\epsilon/2$ of the even "
    r"mixture of the two sides reaches a node of level $T$ that is labelled for the other side.",
    repair=r"Repair Algorithm 3. As printed, estimates that miss a rate of $1/2$ by a hair decide "
    r"which way both sides drift, and can hold both near the middle however large $T$ is.",
    consequence="Lemma 10 and Theorem 7 hold with the repaired Balance.",
    given={"depth_factor": st.integers(1, 3)},
    examples=3,
)
def printed_balance_separates(
    depth_factor: int, balancer: Callable[[Any], Balance] = balance_as_printed
) -> Comparison:
    """Rates 3/4 and 1/4 at every node, and a multiple of the depth that the repair needs."""
    epsilon, quarter = Fraction(1, 5), Fraction(1, 4)
    adversary = Adversary(train=[1, 0], test=[0, 1], epsilon=epsilon, gap=HALF, low_rate=quarter)
    depth = depth_factor * adversary.constants.depth
    adversary = dataclasses.replace(adversary, depth=depth)
    visits = grown(adversary, sampler=_SteeringSampler, balancer=balancer)
    return at_most(sum(_mislabelled(visits)) / 2, epsilon / 2, "the mislabelled mass of level T")


@claim(
    "rejection-bound",
    source="arXiv:2605.07005, Theorem 7",
    statement=r"Let masses be estimated to within $\gamma_1 = \frac{\epsilon}{4T(T+1)}$, and call "
    r"a node rare below $3\gamma_1$. Then each leaf that is rare in training holds under "
    r"$4\gamma_1$, all of them under $\epsilon/2$, and the training rejection is at most "
    r"$\epsilon$.",
    given={"adversary": adversaries()},
    rests_on=["tds-boost", "martingale-tail"],
    mutants=[Mutant("a rare leaf holds under 3 gamma_1", most=3)],
    caveat=MODELLED,
    examples=100,
)
def rejection_bound(adversary: Adversary, most: int = 4) -> list[Comparison]:
    visits, epsilon = grown(adversary), adversary.epsilon
    rare = [visit.masses[0] for visit in visits if visit.node.kind is Kind.TRAIN_RARE]
    return [
        less_than(max(rare, default=0), most * adversary.mass_tolerance, "a rare leaf's mass"),
        less_than(sum(rare), epsilon / 2, "the rare leaves' mass"),
        at_most(rejection(visits), epsilon, "the training rejection"),
    ]


@claim(
    "error-bound",
    source="arXiv:2605.07005, Theorem 7",
    statement=r"The test mass that is selected and wrong is at most $\epsilon/2$ in rare leaves, "
    r"$\epsilon/2$ on level $T$ and $4\epsilon$ in accepted leaves: $5\epsilon$ in all.",
    given={"adversary": adversaries()},
    rests_on=["tds-boost", "martingale-tail", "majority-vote"],
    mutants=[Mutant("at most epsilon", times=1), Mutant("at most 3 epsilon", times=3)],
    caveat=MODELLED,
    examples=100,
)
def error_bound(adversary: Adversary, times: int = 5) -> list[Comparison]:
    visits, epsilon = grown(adversary), adversary.epsilon
    shares = {Kind.TEST_RARE: HALF, Kind.LAST_LEVEL: HALF, Kind.ACCEPTED: Fraction(4)}
    return [
        at_most(error(visits, adversary), times * epsilon, "the test mass selected and wrong"),
        *(
            at_most(error(visits, adversary, kind), share * epsilon, f"the error of {kind} leaves")
            for kind, share in shares.items()
        ),
    ]


pq_from_tds = combined(
    "pq-from-tds",
    source="arXiv:2605.07005, Theorem 7",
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
