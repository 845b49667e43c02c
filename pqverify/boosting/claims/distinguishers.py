"""Section 3.1 of arXiv:2605.07005: the hybrid argument and Algorithm 1."""

import functools
import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    ExactSampler,
    atoms_of,
    fractions_of,
    law_of,
    slot_contexts,
    weight_lists,
)
from pqverify.boosting.constants import Constants, proved_gap, search_constants
from pqverify.boosting.distinguishing import by_random_contexts, gap_sample, pivot
from pqverify.boosting.oracles import FitOnce, Majority, Tester
from pqverify.boosting.programs import Bit
from pqverify.engine.arrays import Floats, Rng
from pqverify.engine.claims import Arguments, Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, Trials, at_least, at_most, equal, premise, trial
from pqverify.engine.results import Remark
from pqverify.probability.markov import mass_above_half_mean
from pqverify.scenarios.strategies import log_integers

KEPT_GAP = Fraction(3, 1000)


@st.composite
def _testers(draw: st.DrawFn) -> Arguments:
    slots, atoms = draw(st.integers(1, 3)), draw(st.integers(2, 3))
    weights, cells = weight_lists(atoms), atoms**slots
    return {
        "slots": slots,
        "train": draw(weights),
        "test": draw(weights),
        "pattern": draw(st.lists(st.integers(0, 3), min_size=cells, max_size=cells)),
        "gap": KEPT_GAP * draw(st.sampled_from([1, 1, 2, 10, 100])),
    }


def _mean(table: Any, law: Any) -> Fraction:
    """By plain enumeration, which shares nothing with the code under test."""
    samples = itertools.product(range(len(law)), repeat=table.ndim)
    return Fraction(sum(table[sample] * math.prod(law[list(sample)]) for sample in samples))


def _constants() -> list[Comparison]:
    m = 1 + sympy.Symbol("further_slots", nonnegative=True)
    return [
        at_least(KEPT_GAP / m, 1 / (500 * m)),
        at_least(mass_above_half_mean(1 / (500 * m), 1), 1 / (1000 * m)),
    ]


@claim(
    "hybrid-advantage",
    source="arXiv:2605.07005, Equation 1",
    statement=r"The $m$ slot gaps sum to the acceptance gap. If that is at least $0.003$, some "
    r"slot has a gap of at least $0.003/m$, and a share $\frac{1}{1000m}$ of its contexts have a "
    r"gap of at least $\frac{1}{1000m}$.",
    given=_testers(),
    rests_on=["reverse-markov"],
    mutants=[Mutant("some slot has gap 0.004/m", promised=Fraction(4, 1000))],
    proof=Proof("the constants, for every m", _constants, whole=False),
)
def hybrid_advantage(
    slots: int,
    train: list[int],
    test: list[int],
    pattern: list[int],
    gap: Fraction,
    promised: Fraction = KEPT_GAP,
) -> list[Comparison]:
    """The acceptance probabilities are `pattern`, scaled to have the given total `gap`."""
    p, q = law_of(train), law_of(test)
    table = np.array(pattern, dtype=object).reshape([len(train)] * slots)
    premise(unscaled := _mean(table, p) - _mean(table, q))
    acceptance = table * gap / unscaled
    acceptance -= acceptance.min()
    premise(acceptance.max() <= 1)
    contexts = [slot_contexts(acceptance, p, q, slot) for slot in range(slots)]
    slot_gaps = [chances @ gaps for chances, gaps in contexts]
    chances, gaps = contexts[slot_gaps.index(max(slot_gaps))]
    least = Fraction(1, 1000 * slots)
    return [
        equal(sum(slot_gaps), gap, "the sum of the slot gaps"),
        at_least(max(slot_gaps), promised / slots, "the largest slot gap"),
        at_least(chances[gaps >= least].sum(), least, "the share of good contexts"),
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


_DELTA = 0.3
_CONTEXTS_A_SLOT = 6


@functools.cache
def _paper(slots: int, **changes: Any) -> Constants:
    return Constants(rare_mass=1, **search_constants(_DELTA, slots) | changes)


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
        equal(constants.kept_gap - width, KEPT_GAP),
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
    mutants=[
        Mutant("any set works", changes={"kept_gap": 0}),
        Mutant("50 sets suffice", changes={"rounds": 50}),
    ],
    proof=Proof(f"the constants, at delta = {_DELTA}", _gap_sample_constants, whole=False),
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
    return trial(kept is None or kept < KEPT_GAP, _DELTA / 3, "keeping a set with gap 0.003")


@dataclass(frozen=True, eq=False)
class _Table:
    """A randomised tester: its acceptance probabilities, with one axis a slot."""

    acceptance: Any

    def accepts_with(self, X_test: Floats, slot: int, rows: Floats) -> Any:
        sample: list[Any] = list(atoms_of(X_test))
        sample[slot] = atoms_of(rows)
        return self.acceptance[tuple(sample)]


@dataclass(frozen=True, eq=False, kw_only=True)
class _MisestimatedSlots(ExactSampler):
    table: _Table
    slot_error: Fraction

    def fit(self) -> Any:
        return self.table

    def sample_gap(self, tester: Tester) -> Any:
        return self.constants.kept_gap

    def slot_gap(self, distinguisher: Bit) -> Any:
        train, test = self.rates(distinguisher)
        return train - test + self.slot_error


@claim(
    "weak-distinguisher",
    source="arXiv:2605.07005, Lemma 5 and Algorithm 1",
    statement=r"Try $N_2 = 1000 m^2 \ln(3/\delta)$ random contexts, spread over the $m$ slots, on "
    r"$10^{10} m^2 \ln(6 N_2/\delta)$ pairs each, and return the first whose gap is estimated at "
    r"$\frac{1}{5000m}$ or more. Except with probability $\delta$ there is one, and its gap is at "
    r"least $\frac{19}{10^5 m}$.",
    given={
        "steps": st.lists(st.sampled_from([0, 18, 19, 19, 19, 20, 21, 99, 400]), max_size=2),
        "interaction": st.sampled_from([0, 0, 300]),
        "shifted": fractions_of(4, 1, 4),
        "sign": st.sampled_from([1, -1]),
        "draws": st.integers(0, 3),
    },
    rests_on=["gap-sample", "hybrid-advantage", "advantage"],
    mutants=[
        Mutant("gap 1/(1000m)", promised=lambda slots: Fraction(1, 1000 * slots)),
        Mutant("gap 1/(5000m)", promised=lambda slots: Fraction(1, 5000 * slots)),
    ],
    caveat="The search runs on a few contexts a slot, with estimates that are off by all they "
    "may be. Its chance of finding none among the full number is computed by formula.",
    examples=400,
)
def weak_distinguisher(
    steps: list[int],
    interaction: int,
    shifted: Fraction,
    sign: int,
    draws: int,
    promised: Any = proved_gap,
) -> list[Comparison]:
    """The first slots have gaps of `steps` estimation errors; the last makes the sum 0.003."""
    slots, train, test = len(steps) + 1, [1, 0], [1 - shifted, shifted]
    error, paper = Fraction(1, 10**5 * slots), _paper(slots)
    gaps = [step * error for step in steps]
    effects = np.array([*gaps, KEPT_GAP - sum(gaps)]) / shifted
    samples = np.indices([2] * slots).astype(object)
    acceptance = Fraction(9, 10) - np.tensordot(effects, samples, 1)
    acceptance -= interaction * error * samples.prod(axis=0)
    sampler = _MisestimatedSlots.over(
        train,
        test,
        paper.but(candidates=_CONTEXTS_A_SLOT * slots),
        table=_Table(acceptance),
        test_size=slots,
        rng=draws,
        slot_error=sign * error,
    )
    premise(found := by_random_contexts(sampler))
    assert found
    contexts = (slot_contexts(acceptance, law_of(train), law_of(test), s) for s in range(slots))
    sure = sum(chances[gaps >= paper.least_advantage + error].sum() for chances, gaps in contexts)
    third = sympy.Rational(str(_DELTA)) / 3
    misestimates = 2 * paper.candidates * sympy.exp(-sympy.Rational(paper.pairs * error**2))
    return [
        at_least(
            (law_of(train) - law_of(test)) @ found(sampler.train.rows), promised(slots), "the gap"
        ),
        at_most(sympy.exp(-sympy.Rational(sure * paper.candidates / slots)), third, "Pr[FAIL]"),
        at_most(misestimates, third, "Pr[some estimate is further off]"),
    ]


@claim(
    "bisection",
    source="pqverify, in place of Algorithm 1's random search",
    statement=r"Given a sample that the oracle accepts and one that it rejects, bisecting the "
    r"hybrids between them finds a context in which one row decides, in at most "
    r"$\lceil \log_2 m \rceil$ calls. The oracle need not be monotone.",
    given={"slots": log_integers(1, 300), "verdicts": st.integers(0, 2**16)},
    rests_on=["hybrid-advantage"],
    mutants=[Mutant("at most floor(log2 m) calls", rounding=math.floor)],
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
