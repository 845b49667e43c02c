from collections.abc import Callable
from fractions import Fraction

import sympy
from hypothesis import strategies as st

from pqverify.engine.claims import Mutant, Proof, claim
from pqverify.engine.outcomes import Comparison, at_least, premise
from pqverify.probability.markov import mass_above_half_mean


def _proof() -> list[Comparison]:
    """X has one conditional mean below mean/2, and one between the mean and the top."""
    mean = sympy.Symbol("mean", positive=True)
    below, above, headroom = sympy.symbols("below above headroom", nonnegative=True)
    low, high = mean / 2 - below, mean + above
    bound = mass_above_half_mean(mean, high + headroom)
    return [
        at_least((mean - low) / (high - low), bound),
        at_least(bound, mean / (2 * (high + headroom))),
    ]


@claim(
    "reverse-markov",
    source="arXiv:2605.07005, Lemma 20",
    statement=r"If $X \le B$, $B > 0$ and $\mu = E[X] \ge 0$, then "
    r"$\Pr[X \ge \mu/2] \ge \frac{\mu}{2B - \mu} \ge \frac{\mu}{2B}$.",
    given={
        "top": st.integers(1, 40),
        "atoms": st.lists(st.tuples(st.integers(-8, 40), st.integers(1, 9)), max_size=3),
        "weight_at_top": st.integers(0, 9),
    },
    mutants=[Mutant("at least mean/top", bound=lambda mean, top: mean / top)],
    proof=Proof("the general statement", _proof),
)
def reverse_markov(
    top: int,
    atoms: list[tuple[int, int]],
    weight_at_top: int,
    bound: Callable[[Fraction, int], Fraction] = mass_above_half_mean,
) -> list[Comparison]:
    law = [(top, weight_at_top), *((min(value, top), weight) for value, weight in atoms)]
    premise(total := sum(weight for _, weight in law))
    mean = Fraction(sum(value * weight for value, weight in law), total)
    premise(mean >= 0)
    mass = Fraction(sum(weight for value, weight in law if value >= mean / 2), total)
    return [
        at_least(mass, bound(mean, top), "Pr[X >= mean/2]"),
        at_least(bound(mean, top), mean / (2 * top), "the bound"),
    ]
