"""`learn_halfspace` on hard families against exact labels; then its queries, and its time."""

import argparse

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.forster import seconds
from benchmarks.halfspace_families import EPSILON, FAMILIES, every_margin, gaussian, slab, trial
from benchmarks.tables import print_target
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
    print(
        "| Family | Selected points checked | Wrong | Worst fresh rejection | Most rounds ", end=""
    )
    print("| Most queries |\n|---|---|---|---|---|---|")
    everything = []
    for name, family in FAMILIES.items():
        trials = [trial(family, seed, by) for seed in range(seeds) for by in ("exact", "float64")]
        everything += trials
        print(
            f"| {name} | {sum(t.checked for t in trials):,} | {sum(t.wrong for t in trials)} "
            f"| {max(t.rejection for t in trials):.4f} "
            f"| {max(len(t.learned.rounds) for t in trials)} "
            f"| {max(t.learned.queries for t in trials):,} |"
        )
    print(f"\n2,000 rows and {seeds} seeds, each with an exact and with a float64 oracle.\n")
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
    print(f"\n| 2,000 x {dim} | Bisection, whole run | Provable Gaussian, whole run ", end="")
    print("| Printed, one round | Printed over bisection |\n|---|---|---|---|---|")
    ratios = []
    for name, family in SPREADS.items():
        problem = family(2000, rng, dim)
        ours = learned_from(problem, rng)().queries
        provable = learned_from(problem, rng, margin_learner="gaussian")().queries
        ratios.append(one_round / ours)
        print(f"| {name} | {ours:,} | {provable:,} | {one_round:,} | {ratios[-1]:,.0f} |")
    print()
    print_target(
        "At least 10,000 times fewer queries", f"{min(ratios):,.0f}", min(ratios) >= 10_000
    )


def times(rng, size, dim):
    print(f"\n| {size:,} x {dim} | learn_halfspace, ms | forster, ms | Ratio | Rounds | Queries |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for name, family in SPREADS.items():
        problem = family(size, rng, dim)
        learn, lifted = learned_from(problem, rng), np.c_[problem.X, np.ones(size)]
        ours, one = seconds(learn, 1), seconds(lambda rows=lifted: forster(rows), 1)
        learned = learn()
        assert learned.epsilon_met
        ratios.append(ours / one)
        print(
            f"| {name} | {1e3 * ours:.0f} | {1e3 * one:.0f} | {ratios[-1]:.1f} "
            f"| {len(learned.rounds)} | {learned.queries:,} |"
        )
    print()
    target = f"At most {MAX_TRANSFORMS} Forster transforms of the lifted rows"
    print_target(target, f"{max(ratios):.1f}", max(ratios) <= MAX_TRANSFORMS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two seeds, and a smaller timing")
    quick, rng = parser.parse_args().quick, np.random.default_rng(0)
    with threadpool_limits(1):
        families(2 if quick else 10)
        queries(rng)
        times(rng, *((5_000, 30) if quick else (20_000, 100)))
