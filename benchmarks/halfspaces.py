"""`learn_halfspace` on hard families against exact labels; then its queries, and its time."""

import argparse
import functools

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.forster import seconds
from benchmarks.halfspace_families import EPSILON, FAMILIES, every_margin, gaussian, slab, trial
from benchmarks.tables import print_table, print_target
from pqverify.halfspaces import forster, learn_halfspace, printed_queries
from pqverify.halfspaces.peeling import round_limit

DELTA = 0.05
MAX_TRANSFORMS = 6
SPREADS = {
    "Gaussian": gaussian,
    "margins 0.1 to 1e-10": lambda size, rng, dim: every_margin(size, rng, dim, least=1e-10),
    "margin 1e-12": slab,
}


def families(seeds):
    rows, everything = [], []
    for name, family in FAMILIES.items():
        trials = [trial(family, seed, by) for seed in range(seeds) for by in ("exact", "float64")]
        everything += trials
        rows.append(
            [
                name,
                f"{sum(each.checked for each in trials):,}",
                sum(each.wrong for each in trials),
                f"{max(each.rejection for each in trials):.4f}",
                max(len(each.learned.rounds) for each in trials),
                f"{max(each.learned.queries for each in trials):,}",
            ]
        )
    print(f"2,000 rows and {seeds} seeds, each with an exact and with a float64 oracle.\n")
    worst = ["Worst fresh rejection", "Most rounds", "Most queries"]
    print_table(["Family", "Selected points checked", "Wrong", *worst], rows)
    wrong, checked = sum(t.wrong for t in everything), sum(t.checked for t in everything)
    print_target("No wrong selected point", f"{wrong} of {checked:,}", not wrong)
    worst = max(t.rejection for t in everything)
    print_target(f"Fresh rejection at most {EPSILON}", f"{worst:.4f}", worst <= EPSILON)


def learned_from(problem, rng, **options):
    y = problem.exact(problem.X)
    return lambda: learn_halfspace(
        problem.X, y, problem.float64, rng, epsilon=EPSILON, delta=DELTA, **options
    )


def queries(rng, dim=20):
    one_round = printed_queries(dim + 1, DELTA / (6 * round_limit(dim + 1, EPSILON)))
    rows, ratios = [], []
    for name, family in SPREADS.items():
        problem = family(2000, rng, dim)
        ours = learned_from(problem, rng)().queries
        provable = learned_from(problem, rng, margin_learner="gaussian")().queries
        ratios.append(one_round / ours)
        rows.append([name, f"{ours:,}", f"{provable:,}", f"{one_round:,}"])
    print()
    runs = ["Bisection, whole run", "Provable Gaussian, whole run", "Printed, one round"]
    print_table([f"Queries, 2,000 x {dim}", *runs], rows)
    print_target(
        "At least 10,000 times fewer queries", f"{min(ratios):,.0f}", min(ratios) >= 10_000
    )


def times(rng, size, dim):
    rows, ratios = [], []
    for name, family in SPREADS.items():
        problem = family(size, rng, dim)
        learn, lifted = learned_from(problem, rng), np.c_[problem.X, np.ones(size)]
        ours, one = seconds(learn), seconds(functools.partial(forster, lifted))
        assert learn().epsilon_met
        ratios.append(ours / one)
        rows.append([name, f"{1e3 * ours:.0f}", f"{1e3 * one:.0f}", f"{ratios[-1]:.1f}"])
    print()
    print_table([f"{size:,} x {dim}", "learn_halfspace, ms", "forster, ms", "Ratio"], rows)
    target = f"At most {MAX_TRANSFORMS} Forster transforms of the lifted rows"
    print_target(target, f"{max(ratios):.1f}", max(ratios) <= MAX_TRANSFORMS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two seeds")
    quick, rng = parser.parse_args().quick, np.random.default_rng(0)
    with threadpool_limits(1):
        families(2 if quick else 10)
        queries(rng)
        times(rng, 20_000, 100)
