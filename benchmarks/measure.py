"""`measure` against answers known by formula: `python -m benchmarks.measure [NAME ...]`.

The truths are Wilks's tolerance limits. With m rows, a learner that may err on s of the spacings
between them errs by over epsilon with probability at most P[Binomial(m, epsilon) < s].
"""

import argparse
import contextlib
import math
from fractions import Fraction
from itertools import count, product
from statistics import geometric_mean
from typing import Any

import numpy as np
import sympy
from hypothesis import strategies as st
from scipy import optimize, stats

import pqverify
from benchmarks.tables import print_table, print_target
from pqverify import at_least, at_most, claim, premise
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.loading import Subject
from pqverify.engine.options import DEFAULT_BUDGET
from pqverify.engine.runner import audit_in_process
from pqverify.engine.runs import InlinePool, Runs, RunSetup
from pqverify.measuring.plans import MeasurePlan


def least_positive(X: Any, y: Any, rng: Any) -> Any:
    cut = X[y > 0].min(initial=np.inf)
    return lambda Z: np.where(Z[:, 0] >= cut, 1, -1)


def tightest_interval(X: Any, y: Any, rng: Any) -> Any:
    low, high = X[y > 0].min(initial=np.inf), X[y > 0].max(initial=-np.inf)
    return lambda Z: np.where((low <= Z[:, 0]) & (Z[:, 0] <= high), 1, -1)


LEARNERS = {"thresholds": (least_positive, 1), "intervals": (tightest_interval, 2)}
# Each has the class, what to find, the other options, and the least share of the truth to reach.
# The search was tuned on the first setting of each kind; those marked * were set aside.
SETTINGS: dict[str, tuple[str, str, dict[str, Any], float]] = {
    "size": ("thresholds", "train_size", {"epsilon": 0.1, "delta": 0.05}, 0.9),
    "size*": ("thresholds", "train_size", {"epsilon": 0.03, "delta": 0.05}, 0.9),
    "rare-size": ("thresholds", "train_size", {"epsilon": 0.1, "delta": 1e-6}, 0.9),
    "rare-size*": ("thresholds", "train_size", {"epsilon": 0.2, "delta": 1e-6}, 0.9),
    "epsilon": ("thresholds", "epsilon", {"train_size": 50, "delta": 0.05}, 0.9),
    "rare-epsilon*": ("thresholds", "epsilon", {"train_size": 200, "delta": 1e-6}, 0.9),
    "delta": ("thresholds", "delta", {"train_size": 40, "epsilon": 0.1}, 0.5),
    "delta*": ("thresholds", "delta", {"train_size": 150, "epsilon": 0.07}, 0.5),
    "intervals": ("intervals", "train_size", {"epsilon": 0.1, "delta": 0.05}, 0.8),
    "intervals*": ("intervals", "train_size", {"epsilon": 0.05, "delta": 0.01}, 0.8),
}


def truth(spacings: int, find: str, options: dict[str, Any]) -> float:
    def excess(value: float) -> float:
        at = options | {find: value}
        return stats.binom.cdf(spacings - 1, at["train_size"], at["epsilon"]) - at["delta"]

    if find == "train_size":
        return next(size for size in count(1) if excess(size) <= 0)
    return excess(0) if find == "delta" else optimize.brentq(excess, 1e-6, 0.99)


def measured(learner: Any, find: str, options: dict[str, Any]) -> Any:
    def open_runs(guarantee: Any, title: str) -> Any:
        return contextlib.nullcontext(Runs(guarantee, InlinePool(RunSetup(guarantee))))

    return MeasurePlan([Subject.of(learner)], find, options).run(open_runs).measurements[0]


def bisected(learner: Any, options: dict[str, Any], budget: int) -> tuple[int, int]:
    """The bound and the calls of a bisection of the sizes up to 1,024, by separate audits."""
    low, high, calls = 1, 1024, 0
    while high - low > max(1, 0.03 * low):
        size = max(low + 1, round(math.sqrt(low * high)))
        limits = {"train_size": size, "budget": budget, "shrink_budget": 0, "alpha": 1e-6 / 32}
        result = audit_in_process(guarantee_for(learner, **options | limits))
        calls += result.learner_calls.search + result.learner_calls.confirm
        low, high = (size, high) if result.finding else (low, size)
    return low, calls


def against_bisection(seeds: range) -> None:
    """Each audit's budget is doubled until the bisection is as tight, and only the last is charged.

    One series starts from an audit's default budget, and one from a budget that few would choose.
    """
    rows, ratios = [], {DEFAULT_BUDGET: [], DEFAULT_BUDGET // 4: []}
    for name, seed in product(("size*", "rare-size*"), seeds):
        options = {"contract": "pac", "concepts": "thresholds", "seed": seed, **SETTINGS[name][2]}
        need = measured(least_positive, "train_size", options)
        rows.append([name, seed, f"{need.bound} in {need.calls}"])
        for first in ratios:
            for budget in (first << doublings for doublings in range(3)):
                bound, calls = bisected(least_positive, options, budget)
                if bound * 1.03 >= need.bound:
                    break
            rows[-1].append(f"{bound} in {calls}")
            ratios[first].append(calls / need.calls)
    print_table(["setting", "seed", "measure", *(f"bisection from {e}" for e in ratios)], rows)
    for first, each in ratios.items():
        ratio, target = geometric_mean(each), f"5 times fewer calls than bisection from {first}"
        print_target(target, f"{ratio:.1f} times", ratio >= 5)


_CHANCES = st.integers(1, 999).map(lambda thousandths: Fraction(thousandths, 1000))


@claim("pinsker", statement="KL(p, q) >= c (p - q)^2", given={"p": _CHANCES, "q": _CHANCES})
def pinsker(p: Any, q: Any, c: Any = 1) -> Any:
    def sides(log: Any) -> tuple[Any, Any]:
        return p * log(p / q) + (1 - p) * log((1 - p) / (1 - q)), c * (p - q) ** 2

    premise(p != q)
    return at_least(*sides(math.log), recheck=lambda: sides(sympy.log))


@claim("hoeffding", statement="ln E e^(sX) <= c s^2", given={"p": _CHANCES, "s": _CHANCES})
def hoeffding(p: Any, s: Any, c: Any = 1) -> Any:
    def sides(maths: Any) -> tuple[Any, Any]:
        return maths.log(1 - p + p * maths.exp(4 * s)) - 4 * s * p, c * (4 * s) ** 2

    return at_most(*sides(math), recheck=lambda: sides(sympy))


@claim(
    "khintchine",
    statement="E |sum of a_i s_i| >= c |a|",
    given={"a": st.lists(st.integers(1, 50), min_size=1, max_size=6)},
)
def khintchine(a: list[int], c: Any = Fraction(1, 2)) -> Any:
    total = sum(abs(np.dot(signs, a).item()) for signs in product((1, -1), repeat=len(a)))
    return at_least(Fraction(total, 2 ** len(a)) ** 2, c**2 * sum(each**2 for each in a))


CONSTANTS = [(pinsker, 2), (hoeffding, 1 / 8), (khintchine, 1 / math.sqrt(2))]


def constants(seeds: range) -> None:
    rows, misses = [], []
    for lemma, best in CONSTANTS:
        found = [pqverify.measure(lemma, find="c", seed=seed).measurements[0] for seed in seeds]
        misses.append(max(abs(each.bound / best - 1) for each in found))
        forms = ", ".join(sorted({str(each.closed_form) for each in found}))
        rows.append([lemma.id, f"{best:.4f}", f"{misses[-1]:.2%}", forms])
    print_table(["inequality", "best constant", "farthest bound", "closed forms"], rows)
    print_target("constants to 1%", f"{max(misses):.2%}", max(misses) <= 0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join([*SETTINGS, "constants", "bisection"]))
    parser.add_argument("--quick", action="store_true", help="one seed")
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + (1 if given.quick else 5))
    names, rows = given.names or [*SETTINGS, "constants", "bisection"], []
    for name in (each for each in names if each in SETTINGS):
        concepts, find, options, goal = SETTINGS[name]
        (learner, spacings), promise = LEARNERS[concepts], {"contract": "pac", "concepts": concepts}
        true = truth(spacings, find, options)
        needs = [measured(learner, find, promise | options | {"seed": seed}) for seed in seeds]
        shares = [(each.bound or 0) / true for each in needs]
        print_target(
            name, f"{min(shares):.3f} to {max(shares):.3f}", goal <= min(shares) <= max(shares) < 1
        )
        estimates = ", ".join(f"{each.estimate or math.nan:.3g}" for each in needs)
        bounds = ", ".join(f"{each.bound or 0:.3g}" for each in needs)
        rows.append([name, options, f"{true:.3g}", bounds, estimates, max(e.calls for e in needs)])
    print_table(["setting", "options", "truth", "bounds", "estimates", "most calls"], rows)
    if "bisection" in names:
        against_bisection(seeds)
    if "constants" in names:
        constants(seeds)


if __name__ == "__main__":
    main()
