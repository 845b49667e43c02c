"""Section 3.1 of arXiv:2605.07005: Algorithm 1 finds a weak distinguisher."""

import functools
import itertools
import math
import operator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import ExactSampler, atom_rows, atoms_of, exact_flow, law_of
from pqverify.boosting.claims.hybrids import DELTA, KEPT_GAP, contexts_by_slot, paper_search
from pqverify.boosting.constants import proved_gap
from pqverify.boosting.distinguishing import NodeSampler, by_random_contexts, gap_sample
from pqverify.boosting.oracles import Tester
from pqverify.boosting.programs import Bit, Flow
from pqverify.engine.arrays import Floats, Rng
from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, Trials, at_least, at_most, equal, premise, trial
from pqverify.engine.results import Remark
from pqverify.learners import threshold_tds
from pqverify.probability.claims.strategies import fractions_of
from pqverify.probability.markov import binomial_tail, mass_above_half_mean


@dataclass(frozen=True, eq=False, kw_only=True)
class _SimulatedRuns(ExactSampler):
    """A tester is just its gap here, so millions of runs are two binomial draws."""

    gaps: tuple[float, float]
    first_share: float

    def fit(self) -> Any:
        return self.gaps[self.rng.random() >= self.first_share]

    def sample_gap(self, tester: Any) -> Any:
        runs, accepted = self.constants.gap_runs, self.rng.binomial
        return Fraction(accepted(runs, (1 + tester) / 2) - accepted(runs, (1 - tester) / 2), runs)


def _gap_sample_constants() -> list[Comparison]:
    """A gap of 0.005 is kept, one under 0.003 is not, and each way to fail costs delta/6."""
    constants, sixth = paper_search(1), sympy.Rational(str(DELTA)) / 6
    width, share = Fraction(1, 1000), Fraction(5, 1000)
    misestimates = 2 * constants.rounds * sympy.exp(-constants.gap_runs * sympy.Rational(width**2))
    return [
        at_least(mass_above_half_mean(Fraction(1, 100), 1), share),
        equal(constants.kept_gap + width, share),
        equal(constants.kept_gap - width, KEPT_GAP),
        at_most(sympy.exp(-constants.rounds * sympy.Rational(share)), sixth),
        at_most(misestimates, sixth),
    ]


@claim(
    "gap-sample",
    source="arXiv:2605.07005, Lemma 6 (our constants)",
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
    proof=Proof(f"the constants, at delta = {DELTA}", _gap_sample_constants, whole=False),
    caveat="The runs are simulated. In sampled-distinguisher the estimates call a real oracle.",
    examples=18,
    trials=1000,
)
def kept_set_has_gap(high: Fraction, low: Fraction, rng: Rng, changes: Any = None) -> Trials:
    """Two kinds of training set, mixed so that the mean gap is exactly 0.01."""
    share = (Fraction(1, 100) - low) / (high - low)
    kinds: Any = {"gaps": (float(high), float(low)), "first_share": float(share)}
    sampler = _SimulatedRuns.over([1], [1], paper_search(1, **changes or {}), rng=rng, **kinds)
    kept: Any = gap_sample(sampler)
    return trial(kept is None or kept < KEPT_GAP, DELTA / 3, "keeping a set with gap 0.003")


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
        return self.advantage(distinguisher) + self.slot_error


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
    source="arXiv:2605.07005, Lemma 5 and Algorithm 1 (our constants)",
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
    error, paper = Fraction(1, 10**5 * slots), paper_search(slots)
    *early, last = np.indices([2] * slots).astype(object)
    last = last * math.prod(early) / shifted**slots if jointly else last / shifted
    acceptance = Fraction(9, 10) - (KEPT_GAP - error * sum(steps)) * last
    acceptance -= sum(map(operator.mul, early, steps)) * error / shifted
    sampler = _MisestimatedSlots.over(
        train.tolist(),
        test.tolist(),
        paper_search(slots, candidates=slots * 2 ** (slots - 1)),
        table=_Table(acceptance),
        test_size=slots,
        slot_error=sign * error,
    )
    found = by_random_contexts(sampler)
    gap = (train - test) @ found(atom_rows(2)) if found else 0
    contexts = contexts_by_slot(acceptance, train, test)
    sure = sum(chances[gaps >= paper.least_advantage + error].sum() for chances, gaps in contexts)
    third = sympy.Rational(str(DELTA)) / 3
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
    constants = paper_search(slots, rounds=3, gap_runs=20, kept_gap=1 / 3, pairs=100).but(
        candidates=candidates or 4 * slots**2, least_advantage=1 / (3 * slots)
    )
    oracle = functools.partial(threshold_tds, tolerance=(allowed + 0.5) / slots)
    train, test = exact_flow([1, 0, 1]), exact_flow([10 - shifted, shifted, 0])
    labels = np.array([-1, -1, 1])
    sampler = NodeSampler(oracle, 10, slots, constants, train, labels, train, test, rng)
    found = by_random_contexts(sampler)
    gap = (train.reach[1] - test.reach[1]) @ found(atom_rows(3)) if found else 0
    return trial(gap < Fraction(1, 6 * slots), 0.1, "finding a distinguisher")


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
