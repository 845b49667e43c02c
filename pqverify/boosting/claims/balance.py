from collections.abc import Callable
from fractions import Fraction

import sympy
from hypothesis import strategies as st

from pqverify.boosting.balance import Balance
from pqverify.engine.claims import Mutant, Proof, claim, erratum
from pqverify.engine.outcomes import Comparison, at_least, equal, premise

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
