"""Section 3.1 of arXiv:2605.07005: the hybrid argument and Algorithm 1."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    ExactSampler,
    atom_rows,
    atoms_of,
    exact_flow,
    fractions_of,
    law_of,
    total_variation,
    weight_lists,
)
from pqverify.boosting.constants import Constants, proved_gap, search_constants
from pqverify.boosting.distinguishing import (
    NodeSampler,
    by_random_contexts,
    gap_sample,
    pivot,
    random_contexts,
)
from pqverify.boosting.oracles import Distinguisher, FitOnce, Majority, Tester
from pqverify.boosting.programs import Bit, Flow
from pqverify.engine.arrays import Classifier, Floats, Integers, Rng
from pqverify.engine.claims import Arguments, Mutant, Proof, claim
from pqverify.engine.outcomes import (
    Comparison,
    Trials,
    at_least,
    at_most,
    equal,
    less_than,
    premise,
    trial,
)
from pqverify.engine.results import Remark
from pqverify.learners import threshold_tds
from pqverify.probability.markov import binomial_tail, mass_above_half_mean
from pqverify.scenarios.strategies import log_integers

_KEPT_GAP = Fraction(3, 1000)
_DELTA = 0.3


@functools.cache
def _paper(slots: int, **changes: Any) -> Constants:
    return Constants(rare_mass=1, **search_constants(_DELTA, slots) | changes)


def _mean(table: Any, law: Any) -> Any:
    """By plain enumeration, which shares nothing with the code under test."""
    samples = itertools.product(range(len(law)), repeat=table.ndim)
    return sum(table[sample] * math.prod(law[list(sample)]) for sample in samples)


@functools.cache
def _layouts(slots: int) -> list[tuple[int, Integers]]:
    """Each slot, and the side that Algorithm 1 draws each row of its context from: 1 for test."""
    sampler = ExactSampler.over([1, 0], [0, 1], _paper(slots, candidates=slots), test_size=slots)
    return [(c.slot, atoms_of(c.context)) for c in random_contexts(sampler, lambda X_test: None)]


def _contexts(acceptance: Any, train: Any, test: Any) -> Iterator[tuple[Any, Any]]:
    """For each slot, the probability of each context that Algorithm 1 may try, and its gap.

    `acceptance` has an axis for each slot; `train` and `test` are the probabilities of the atoms.
    """
    for slot, sides in _layouts(acceptance.ndim):
        others = [test if side else train for side in np.delete(sides, slot)]
        chances = functools.reduce(np.multiply.outer, others, np.ones((), dtype=object))
        yield np.ravel(chances), np.ravel(np.tensordot(acceptance, train - test, ([slot], [0])))


@st.composite
def _testers(draw: st.DrawFn) -> Arguments:
    """Acceptance probabilities in thirds: any table, or one that counts the rows of atom 0."""
    slots, atoms = draw(st.integers(1, 3)), draw(st.integers(2, 3))
    zeros = (np.indices([atoms] * slots) == 0).sum(axis=0).ravel()
    counting = st.integers(1, slots).map(lambda least: (3 * (zeros >= least)).tolist())
    anyhow = st.lists(st.integers(0, 3), min_size=len(zeros), max_size=len(zeros))
    laws = {side: draw(weight_lists(atoms, 8)) for side in ("train", "test")}
    return {"slots": slots, "thirds": draw(counting | anyhow), **laws}


def _table(slots: int, thirds: list[int], atoms: int) -> Any:
    return np.array([Fraction(each, 3) for each in thirds]).reshape([atoms] * slots)


def _gap_proof() -> Comparison:
    fewer, more = sympy.symbols("fewer more", nonnegative=True)
    unshifted, shifted = Fraction(1, 100) - fewer, Fraction(2, 100) + more
    return at_least((1 - unshifted) - (1 - shifted), Fraction(1, 100))


@claim(
    "rejecting",
    source="arXiv:2605.07005, Definition 3",
    statement="A TDS learner is rejecting if it rejects with probability at least 0.02. If it "
    "fails at most once in 100 runs, it then accepts training samples at least 0.01 more often "
    "than test samples.",
    given={"train_rate": st.integers(0, 10), "test_rate": st.integers(20, 40)},
    rests_on=["tds-contract"],
    mutants=[Mutant("at least 0.011 more often", gap=Fraction(11, 1000))],
    proof=Proof("the general statement", _gap_proof),
    examples=100,
)
def rejecting(train_rate: int, test_rate: int, gap: Fraction = Fraction(1, 100)) -> Comparison:
    """The learner sees one test row, and rejects atom 1, whose rates are in thousandths."""
    train, test = ([1000 - rate, rate] for rate in (train_rate, test_rate))
    sampler = ExactSampler.over(train, test, _paper(1))
    accepts = Distinguisher(lambda X_test: None if X_test.any() else Majority(), atom_rows(1), 0)
    return at_least(operator.sub(*sampler.rates(accepts)), gap, "the acceptance gap")


def _one_more_draw() -> Comparison:
    """Coupled draws differ with probability t, and then m of them with probability `apart`."""
    m, t, apart = sympy.symbols("m t apart", nonnegative=True)
    premise(at_most(apart, m * t))
    return at_most(1 - (1 - apart) * (1 - t), (m + 1) * t)


@claim(
    "advantage",
    source="arXiv:2605.07005, Definition 4",
    statement=r"An algorithm's advantage on $m$ draws is the absolute gap between its acceptance "
    r"rates under two distributions. It is at most $m$ times their total variation.",
    given=_testers(),
    mutants=[Mutant("at most (m + 1)/2 times", factor=lambda slots: Fraction(slots + 1, 2))],
    proof=Proof("the step from m draws to m + 1, given a coupling", _one_more_draw, whole=False),
    examples=150,
)
def advantage(
    slots: int,
    thirds: list[int],
    train: list[int],
    test: list[int],
    factor: Callable[[int], Any] = lambda slots: slots,
) -> Comparison:
    p, q, table = law_of(train), law_of(test), _table(slots, thirds, len(train))
    gap = sum(chances @ gaps for chances, gaps in _contexts(table, p, q))
    return at_most(abs(gap), factor(slots) * total_variation(p, q), "the advantage")


def _hybrid_constants() -> list[Comparison]:
    m = sympy.Symbol("m", positive=True, integer=True)
    return [
        at_least(_KEPT_GAP / m, 1 / (500 * m)),
        at_least(mass_above_half_mean(1 / (500 * m), 1), 1 / (1000 * m)),
    ]


@claim(
    "hybrid-advantage",
    source="arXiv:2605.07005, Equation 1",
    statement=r"Over the contexts that Algorithm 1 draws, the $m$ slot gaps sum to the acceptance "
    r"gap. If that is at least $0.003$, some slot has a gap of at least $0.003/m$, and a share "
    r"$\frac{1}{1000m}$ of its contexts have a gap of at least $\frac{1}{1000m}$.",
    given=_testers(),
    rests_on=["reverse-markov"],
    guards=["boosting.distinguishing.random_contexts"],
    mutants=[Mutant("some slot has gap 0.0031/m", promised=Fraction(31, 10_000))],
    proof=Proof("the constants, for every m", _hybrid_constants, whole=False),
    examples=200,
)
def hybrid_advantage(
    slots: int, thirds: list[int], train: list[int], test: list[int], promised: Fraction = _KEPT_GAP
) -> list[Comparison]:
    """The table is scaled to have an acceptance gap of exactly 0.003."""
    p, q, table = law_of(train), law_of(test), _table(slots, thirds, len(train))
    premise(abs(unscaled := _mean(table, p) - _mean(table, q)) >= _KEPT_GAP)
    acceptance = table * _KEPT_GAP / unscaled
    contexts = list(_contexts(acceptance - acceptance.min(), p, q))
    slot_gaps = [chances @ gaps for chances, gaps in contexts]
    chances, gaps = contexts[slot_gaps.index(max(slot_gaps))]
    least = Fraction(1, 1000 * slots)
    return [
        equal(sum(slot_gaps), _KEPT_GAP, "the sum of the slot gaps"),
        at_least(max(slot_gaps), promised / slots, "the largest slot gap"),
        at_least(chances[gaps >= least].sum(), least, "the share of good contexts"),
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class _SimulatedRuns(ExactSampler):
    """A tester is just its gap here, so millions of runs are two binomial draws."""

    gaps: list[float]

    def fit(self) -> Any:
        return self.gaps[int(self.indices(self.pool, 1)[0])]

    def sample_gap(self, tester: Any) -> Any:
        runs = self.constants.gap_runs
        train, test = self.rng.binomial(runs, [(1 + tester) / 2, (1 - tester) / 2])
        return (train - test) / runs


def _gap_sample_constants() -> list[Comparison]:
    """A gap of 0.005 is kept, one under 0.003 is not, and each way to fail costs delta/6."""
    constants, sixth = _paper(1), sympy.Rational(str(_DELTA)) / 6
    width, share = Fraction(1, 1000), Fraction(5, 1000)
    misestimates = 2 * constants.rounds * sympy.exp(-constants.gap_runs * sympy.Rational(width**2))
    return [
        at_least(mass_above_half_mean(Fraction(1, 100), 1), share),
        equal(constants.kept_gap + width, share),
        equal(constants.kept_gap - width, _KEPT_GAP),
        at_most(sympy.exp(-constants.rounds * sympy.Rational(share)), sixth),
        at_most(misestimates, sixth),
    ]


@claim(
    "gap-sample",
    source="arXiv:2605.07005, Lemma 6",
    statement=r"If the acceptance gap is at least 0.01 on average, a share 0.005 of training sets "
    r"have a gap of at least 0.005. Try $N_1 = 200 \ln(6/\delta)$ sets, on "
    r"$10^6 \ln(12 N_1/\delta)$ pairs of runs each, and keep the first estimated at 0.004 or more. "
    r"Its gap is at least 0.003, except with probability $\delta/3$.",
    given={
        "high": st.sampled_from([Fraction(1), Fraction(1, 10), Fraction(1, 100)]),
        "low": st.sampled_from([Fraction(tenths, 10_000) for tenths in (0, 10, 29, 35, 49, -50)]),
    },
    rests_on=["rejecting", "reverse-markov"],
    guards=["boosting.distinguishing.gap_sample"],
    mutants=[
        Mutant("keep a set estimated at 0.0029", changes={"kept_gap": 0.0029}),
        Mutant("a third as many sets suffice", changes={"rounds": 200}),
    ],
    proof=Proof(f"the constants, at delta = {_DELTA}", _gap_sample_constants, whole=False),
    caveat="The runs are simulated. In sampled-distinguisher the estimates call a real oracle.",
    examples=18,
    trials=1000,
)
def kept_set_has_gap(high: Fraction, low: Fraction, rng: Rng, changes: Any = None) -> Trials:
    """Two kinds of training set, mixed so that the mean gap is exactly 0.01."""
    share = (Fraction(1, 100) - low) / (high - low)
    gaps, pool = [float(high), float(low)], [float(share), float(1 - share)]
    sampler = _SimulatedRuns.over(
        [1], [1], _paper(1, **changes or {}), gaps=gaps, pool=pool, rng=rng
    )
    kept: Any = gap_sample(sampler)
    return trial(kept is None or kept < _KEPT_GAP, _DELTA / 3, "keeping a set with gap 0.003")


@dataclass(frozen=True, eq=False)
class _Table:
    """A randomised tester: its acceptance probabilities, with an axis for each slot."""

    acceptance: Any

    def accepts_with(self, X_test: Floats, slot: int, rows: Floats) -> Any:
        sample: list[Any] = list(atoms_of(X_test))
        sample[slot] = atoms_of(rows)
        return self.acceptance[tuple(sample)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _MisestimatedSlots(ExactSampler):
    """It draws each possible context in turn, and every estimate is off by `slot_error`."""

    table: _Table
    slot_error: Fraction

    def fit(self) -> Any:
        return self.table

    def draw(self, side: Flow, size: int) -> Floats:
        self.spent["contexts"] += side is self.test
        samples = list(itertools.product(np.flatnonzero(side.reach[1]), repeat=size))
        return side.rows[list(samples[self.spent["contexts"] % len(samples)])]

    def sample_gap(self, tester: Tester) -> Any:
        return self.constants.kept_gap

    def slot_gap(self, distinguisher: Bit) -> Any:
        return operator.sub(*self.rates(distinguisher)) + self.slot_error


def _search_constants_suffice() -> list[Comparison]:
    m = sympy.Symbol("m", positive=True, integer=True)
    log, error = sympy.Symbol("log_of_3_over_delta", positive=True), 1 / (10**5 * m)
    good_share, tries_a_slot = 1 / (1000 * m), 1000 * m * log
    return [
        at_least(1 / (1000 * m) - error, 1 / (5000 * m), "the estimate of a good context"),
        equal(1 / (5000 * m) - error, 19 / (10**5 * m), "the gap of a kept context"),
        at_most(tries_a_slot * sympy.log(1 - good_share), -log, "ln Pr[no good context is tried]"),
    ]


@claim(
    "weak-distinguisher",
    source="arXiv:2605.07005, Lemma 5 and Algorithm 1",
    statement=r"Try $N_2 = 1000 m^2 \ln(3/\delta)$ random contexts, spread over the $m$ slots, on "
    r"$10^{10} m^2 \ln(6 N_2/\delta)$ pairs each, and return the first whose gap is estimated at "
    r"$\frac{1}{5000m}$ or more. Except with probability $\delta$ there is one, and its gap is at "
    r"least $\frac{19}{10^5 m}$.",
    given={
        "steps": st.lists(st.sampled_from([0, 0, 18, 19, 19, 20, 21, 99, 400]), max_size=2),
        "jointly": st.booleans(),
        "shifted": fractions_of(4, 1, 4),
        "sign": st.sampled_from([1, -1]),
    },
    rests_on=["gap-sample", "hybrid-advantage", "advantage"],
    guards=["boosting.distinguishing.by_random_contexts"],
    mutants=[Mutant("gap 20/(10^5 m)", promised=lambda slots: Fraction(1, 5000 * slots))],
    proof=Proof("the constants, for every m and delta", _search_constants_suffice, whole=False),
    caveat="The search tries each possible context once, with estimates that are off by all they "
    "may be. The chance that random contexts miss every good one is computed by formula.",
    examples=200,
)
def weak_distinguisher(
    steps: list[int], jointly: bool, shifted: Fraction, sign: int, promised: Any = proved_gap
) -> list[Comparison]:
    """The first slots have gaps of `steps` estimation errors, and the last makes the sum 0.003.

    If `jointly`, the last slot matters only where every earlier slot holds the shifted atom.
    """
    slots, train, test = len(steps) + 1, law_of([1, 0]), law_of([1 - shifted, shifted])
    error, paper = Fraction(1, 10**5 * slots), _paper(slots)
    *early, last = np.indices([2] * slots).astype(object)
    last = last * math.prod(early) / shifted**slots if jointly else last / shifted
    acceptance = Fraction(9, 10) - (_KEPT_GAP - error * sum(steps)) * last
    acceptance -= sum(map(operator.mul, early, steps)) * error / shifted
    sampler = _MisestimatedSlots.over(
        train.tolist(),
        test.tolist(),
        _paper(slots, candidates=slots * 2 ** (slots - 1)),
        table=_Table(acceptance),
        test_size=slots,
        slot_error=sign * error,
    )
    found = by_random_contexts(sampler)
    gap = (train - test) @ found(atom_rows(2)) if found else 0
    contexts = _contexts(acceptance, train, test)
    sure = sum(chances[gaps >= paper.least_advantage + error].sum() for chances, gaps in contexts)
    third = sympy.Rational(str(_DELTA)) / 3
    misestimates = 2 * paper.candidates * sympy.exp(-sympy.Rational(paper.pairs * error**2))
    return [
        at_least(gap, promised(slots), "the gap, or 0 after FAIL,"),
        at_most(sympy.exp(-sympy.Rational(sure * paper.candidates / slots)), third, "Pr[FAIL]"),
        at_most(misestimates, third, "Pr[some estimate is further off]"),
    ]


@claim(
    "sampled-distinguisher",
    source="arXiv:2605.07005, Lemma 5 and Algorithm 1, with constants that can be run",
    statement=r"Let the reference learner for thresholds have an acceptance gap of at least $2/3$. "
    r"Keep a training set estimated at $1/3$ on 20 pairs of runs, try $4m$ contexts a slot on 100 "
    r"pairs each, and return the first estimated at $\frac{1}{3m}$. Except with probability 0.1 "
    r"there is one, and its gap is at least $\frac{1}{6m}$.",
    given={"slots": st.integers(2, 5), "allowed": st.integers(0, 2), "shifted": st.integers(5, 9)},
    rests_on=["weak-distinguisher"],
    guards=["boosting.distinguishing.by_random_contexts"],
    mutants=[Mutant("the first slot suffices", candidates=1)],
    examples=16,
    trials=64,
)
def sampled_distinguisher(
    slots: int, allowed: int, shifted: int, rng: Rng, candidates: int | None = None
) -> Trials:
    """Atom 1, between the classes, has `shifted` tenths of the test mass and no training mass.

    The oracle rejects a sample that holds it more than `allowed` times.
    """
    premise(binomial_tail(slots, Fraction(shifted, 10), allowed + 1) >= Fraction(2, 3))
    constants = _paper(slots, rounds=3, gap_runs=20, kept_gap=1 / 3, pairs=100).but(
        candidates=candidates or 4 * slots**2, least_advantage=1 / (3 * slots)
    )
    oracle = functools.partial(threshold_tds, tolerance=(allowed + 0.5) / slots)
    train, test = exact_flow([1, 0, 1]), exact_flow([10 - shifted, shifted, 0])
    labels = np.array([-1, -1, 1])
    sampler = NodeSampler(oracle, 10, slots, constants, train, labels, train, test, rng)
    found = by_random_contexts(sampler)
    gap = (train.reach[1] - test.reach[1]) @ found(atom_rows(3)) if found else 0
    return trial(gap < Fraction(1, 6 * slots), 0.1, "finding a distinguisher")


@claim(
    "node-estimates",
    source="arXiv:2605.07005, the estimates of Algorithms 1 and 2",
    statement="A sample from a node holds each row as often as its weight says, to within less "
    "than one. The estimates of the acceptance rate, the acceptance gap and a slot's gap are the "
    "shares that were observed, and an estimate stops early only if it cannot reach its bar.",
    given={
        "train": weight_lists(3),
        "test": weight_lists(3),
        "bar": fractions_of(12, 1, 12),
        "seed": st.integers(0, 99),
    },
    guards=["boosting.distinguishing.NodeSampler"],
    mutants=[Mutant("rows are drawn independently", kind=ExactSampler)],
    examples=80,
)
def node_estimates(
    train: list[int], test: list[int], bar: Fraction, seed: int, kind: Any = NodeSampler
) -> list[Comparison]:
    """The oracle sees one test row, and rejects atom 0."""
    verdicts: list[bool] = []

    def oracle(X: Floats, y: Integers, X_test: Floats, rng: Rng) -> Classifier | None:
        verdicts.append(bool(X_test.any()))
        return Majority() if verdicts[-1] else None

    constants = _paper(1, gap_runs=5, pairs=10, runs_a_fit=4)
    pool, flow, rng = exact_flow(train), exact_flow(test), np.random.default_rng(seed)
    sampler = kind(oracle, 1, 1, constants, pool, np.ones(3), pool, flow, rng)
    counts = np.bincount(atoms_of(sampler.draw(flow, 7)), minlength=3)
    acceptance, voters = sampler.acceptance(flow, bar)
    runs, verdicts = verdicts, []
    gap = sampler.sample_gap(tester := sampler.fit())
    observed = Fraction(sum(verdicts[:5]) - sum(verdicts[5:]), 5)
    slot_gap = sampler.slot_gap(Distinguisher(tester, atom_rows(1), 0))
    slot_error = abs(Fraction(slot_gap) - (law_of(test) - law_of(train))[0])
    return [
        less_than(abs(counts - 7 * law_of(test)).max(), 1, "the error in a row's count"),
        equal(acceptance, 1 - Fraction(runs.count(False), 12), "the acceptance rate"),
        equal(len(runs) if acceptance >= bar else 12, 12, "the runs behind an acceptance"),
        equal(len(voters), sum(any(runs[k : k + 4]) for k in (0, 4, 8)), "the number of voters"),
        equal(gap, observed, "the acceptance gap"),
        less_than(slot_error, Fraction(2, 10), "the error in the slot's gap"),
    ]


def _halving() -> list[Comparison]:
    """`half` is 2^(k - 1), and `odd` is what rounding the midpoint down takes off, doubled."""
    half, width, odd = sympy.symbols("half width odd", nonnegative=True)
    # An odd width is at most 2^k - 1.
    premise(at_most(width + odd, 2 * half))
    return [at_most((width - odd) / 2, half), at_most((width + odd) / 2, half)]


@claim(
    "bisection",
    source="pqverify, in place of Algorithm 1's random search",
    statement=r"Given a sample that the oracle accepts and one that it rejects, bisecting the "
    r"hybrids between them finds a context in which one row decides, in at most "
    r"$\lceil \log_2 m \rceil$ calls. The oracle need not be monotone.",
    given={"slots": log_integers(1, 300), "verdicts": st.integers(0, 2**16)},
    rests_on=["hybrid-advantage"],
    guards=["boosting.distinguishing.pivot"],
    mutants=[Mutant("at most floor(log2 m) calls", rounding=math.floor)],
    proof=Proof("that a call leaves 2^(k - 1) of 2^k hybrids", _halving, whole=False),
    caveat="How large that context's advantage is, is measured when it is used, not proved.",
    examples=60,
)
def bisection(slots: int, verdicts: int, rounding: Any = math.ceil) -> list[Comparison]:
    accepts = np.append(True, np.random.default_rng(verdicts).random(slots) < 0.5)
    accepts[-1] = False
    oracle = FitOnce(lambda X, y, rng: lambda Z: Majority() if accepts[int(Z.sum())] else None)
    sampler = ExactSampler.over([1, 0], [0, 1], _paper(1), learner=oracle, test_size=slots)
    found = pivot(sampler, sampler.fit(), np.zeros((slots, 1)), np.ones((slots, 1)))
    train, test = sampler.rates(found)
    return [
        equal(train - test, 1, "the advantage between the two deciding rows"),
        at_most(sampler.spent["calls"], rounding(math.log2(slots)), "the number of calls"),
    ]


positive_top = Remark(
    id="reverse-markov-needs-a-positive-bound",
    of="reverse-markov",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Lemma 20",
    printed=r"The upper bound $B$ on $X$ is not required to be positive.",
    repair=r"Assume $B > 0$: with $X = B = 0$ the bound is $0/0$.",
    consequence=r"None: $B$ is positive wherever the lemma is used.",
)
empty_set = Remark(
    id="no-kept-set",
    of="gap-sample",
    kind="typo",
    source="arXiv:2605.07005, proof of Lemma 6",
    printed=r"The event that has probability at most $\delta/6$ is twice given as "
    r"$T \ne \emptyset$.",
    repair=r"It is $T = \emptyset$: no training set was kept.",
    consequence="None.",
)
oracle_rate = Remark(
    id="gap-needs-completeness",
    of="gap-sample",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Lemma 6",
    printed="The lemma asks only that the algorithm be rejecting.",
    repair="It must also fail at most once in 100 runs, as Lemma 5 says. One that rejects any "
    "input with probability 0.02 is rejecting, and has no gap.",
    consequence="None: the lemma is used only under Lemma 5's assumption.",
)
missing_fail = Remark(
    id="fail-without-a-set",
    of="weak-distinguisher",
    kind="unstated-assumption",
    source="arXiv:2605.07005, Algorithm 1",
    printed="If the first loop keeps no training set, the second runs on an empty one.",
    repair="Return FAIL there.",
    consequence="None: Lemma 6 already counts that event as a failure.",
)
hybrid_indices = Remark(
    id="hybrid-indices",
    of="hybrid-advantage",
    kind="typo",
    source="arXiv:2605.07005, Equation 1 and the lines after it",
    printed=r"The second term runs $A(1, \ldots)$, and later there are $i - 1$ training draws and "
    r"$m - i$ test draws.",
    repair=r"It runs $A(T, \ldots)$, with $i - 1$ test draws and $m - i$ training draws.",
    consequence="None.",
)
