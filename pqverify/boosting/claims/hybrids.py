"""Section 3.1 of arXiv:2605.07005: a rejecting learner, and the hybrid argument."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact import (
    ExactSampler,
    atom_rows,
    atoms_of,
    law_of,
    total_variation,
    weight_lists,
)
from pqverify.boosting.constants import Constants, search_constants
from pqverify.boosting.distinguishing import random_contexts
from pqverify.boosting.oracles import Distinguisher, Majority
from pqverify.engine.arrays import Integers
from pqverify.engine.claims import Arguments, Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_least, at_most, equal, premise
from pqverify.engine.results import Remark
from pqverify.probability.claims.strategies import lists_of
from pqverify.probability.markov import mass_above_half_mean

KEPT_GAP = Fraction(3, 1000)
DELTA = 0.3


@functools.cache
def paper_search(slots: int, **changes: Any) -> Constants:
    """Algorithm 1's constants, for an oracle that takes `slots` test rows."""
    return Constants(rare_mass=1, **search_constants(DELTA, slots) | changes)


def _mean(table: Any, law: Any) -> Any:
    """By plain enumeration, which shares nothing with the code under test."""
    samples = itertools.product(range(len(law)), repeat=table.ndim)
    return sum(table[sample] * math.prod(law[list(sample)]) for sample in samples)


@functools.cache
def _layouts(slots: int) -> list[tuple[int, Integers]]:
    """Each slot, and the side that Algorithm 1 draws each row of its context from: 1 for test."""
    sampler = ExactSampler.over(
        [1, 0], [0, 1], paper_search(slots, candidates=slots), test_size=slots
    )
    return [(c.slot, atoms_of(c.context)) for c in random_contexts(sampler, lambda X_test: None)]


def contexts_by_slot(acceptance: Any, train: Any, test: Any) -> Iterator[tuple[Any, Any]]:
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
    anyhow = lists_of(st.integers(0, 3), len(zeros))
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
    sampler = ExactSampler.over(train, test, paper_search(1))
    accepts = Distinguisher(lambda X_test: None if X_test.any() else Majority(), atom_rows(1), 0)
    return at_least(sampler.advantage(accepts), gap, "the acceptance gap")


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
    gap = sum(chances @ gaps for chances, gaps in contexts_by_slot(table, p, q))
    return at_most(abs(gap), factor(slots) * total_variation(p, q), "the advantage")


def _hybrid_constants() -> list[Comparison]:
    m = sympy.Symbol("m", positive=True, integer=True)
    return [
        at_least(KEPT_GAP / m, 1 / (500 * m)),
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
    slots: int, thirds: list[int], train: list[int], test: list[int], promised: Fraction = KEPT_GAP
) -> list[Comparison]:
    """The table is scaled to have an acceptance gap of exactly 0.003."""
    p, q, table = law_of(train), law_of(test), _table(slots, thirds, len(train))
    premise(abs(unscaled := _mean(table, p) - _mean(table, q)) >= KEPT_GAP)
    acceptance = table * KEPT_GAP / unscaled
    contexts = list(contexts_by_slot(acceptance - acceptance.min(), p, q))
    slot_gaps = [chances @ gaps for chances, gaps in contexts]
    chances, gaps = contexts[slot_gaps.index(max(slot_gaps))]
    least = Fraction(1, 1000 * slots)
    return [
        equal(sum(slot_gaps), KEPT_GAP, "the sum of the slot gaps"),
        at_least(max(slot_gaps), promised / slots, "the largest slot gap"),
        at_least(chances[gaps >= least].sum(), least, "the share of good contexts"),
    ]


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
