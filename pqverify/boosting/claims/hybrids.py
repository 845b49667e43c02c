import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st

from pqverify.boosting.claims.exact_sites import law_of, weight_lists
from pqverify.boosting.hybrids import slot_contexts
from pqverify.engine.claims import Arguments, Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_least, equal, premise
from pqverify.engine.results import Remark
from pqverify.probability.markov import mass_above_half_mean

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
