"""TDSboost over the reference learners: exact losses, oracle calls, and full audits.

Run as `python -m benchmarks.boosting [--quick] [--seeds N]`. The oracles run at practical sizes,
far below their proved ones. Losses are exact, on 20,000 atoms.
"""

import argparse
import functools
import itertools
import math

import numpy as np
import pandas as pd

from benchmarks.tables import print_table, print_target
from pqverify import make_scenario
from pqverify.boosting import tdsboost
from pqverify.contracts.catalogue import audit_evidence
from pqverify.learners import box_tds, halfspace_tds, interval_tds
from pqverify.scenarios.classes import CONCEPT_CLASSES

EPSILON, DELTA = 0.05, 0.05
TRAIN_ROWS, TEST_ROWS, ATOMS = 3000, 1000, 20_000
# The training rows that an oracle takes. With the fewer, it often rejects though nothing shifts.
ORACLE_TRAIN_ROWS, ORACLE_TEST_ROWS = (1500, 200), 200
# TDSboost was tuned on seeds below this one.
FIRST_SEED = 1000
TOLERANCE = 0.04
CLASSES = {"intervals": (interval_tds, 1), "boxes": (box_tds, 2), "halfspaces": (halfspace_tds, 2)}
SHIFTS = ["equal", "disjoint", "contaminated", "rare-in-train", "clustered", "one-class"]


class BlackBox:
    """Hides that a learner can fit once, and counts its calls.

    It remembers its training samples, which saves time and changes no answer.
    """

    def __init__(self, learner):
        self.calls = 0
        self._learner, self._testers = learner, {}

    def __call__(self, X, y, X_test, rng):
        self.calls += 1
        if (key := X.tobytes() + y.tobytes()) not in self._testers:
            self._testers[key] = self._learner.prepare(X, y, rng, tolerance=TOLERANCE)
        return self._testers[key](X_test)


def draw_scenario(concepts, shift, rng):
    family, dim = CONCEPT_CLASSES[concepts], CLASSES[concepts][1]
    points, clusters = rng.uniform(-1, 1, (ATOMS, dim)), rng.integers(200, size=ATOMS)
    if shift == "clustered":
        points = points[clusters] + rng.normal(0, 0.002, points.shape)
    concept = family(**family.draw(points, rng))
    distance = concept.distance(points, rng)
    near = distance < np.quantile(distance, rng.uniform(0.2, 0.4))
    far, everywhere = ~near, np.ones(ATOMS)
    train, test = {
        "equal": (everywhere, everywhere),
        "disjoint": (far, near),
        "contaminated": (far, 7 * far * near.sum() + 3 * near * far.sum()),
        "rare-in-train": (1000 * far + near, everywhere),
        "clustered": (clusters < 50, np.ceil(10 * rng.lognormal(size=200))[clusters]),
        "one-class": (concept(points) == rng.choice([-1, -1, 1]), everywhere),
    }[shift]
    return make_scenario(points, concept, train.astype(int), test.astype(int))


def oracle_for(concepts):
    return functools.partial(CLASSES[concepts][0], tolerance=TOLERANCE)


def boosted(oracle, train_size):
    sizes = {"train_size": train_size, "test_size": ORACLE_TEST_ROWS}
    return tdsboost(oracle, epsilon=EPSILON, delta=DELTA, **sizes)


def black_box_figures(concepts, train_size, sample, seed, program, rows):
    """Fit again with the oracle as a black box, which is slow, and count its calls."""
    box = BlackBox(CLASSES[concepts][0])
    learner = boosted(box, train_size)
    slow, calls = learner.fit(*sample, seed), box.calls
    agrees = np.array_equal(program.answer(rows), slow.answer(rows))
    agrees &= (calls, box.calls - calls) == (slow.oracle_calls, program.calls_to_route(rows))
    held_out = sample[0][learner.split(TRAIN_ROWS, np.random.default_rng(seed))[0]]
    return {
        "calls": calls,
        "held_out_calls": program.calls_to_route(held_out[: program.held_out]),
        "agrees": agrees,
    }


def run(concepts, shift, seed, train_size, counted):
    rng = np.random.default_rng([seed, list(CLASSES).index(concepts), SHIFTS.index(shift)])
    scenario = draw_scenario(concepts, shift, rng)
    sample, points = scenario.sample(TRAIN_ROWS, TEST_ROWS, rng), scenario.points
    program = boosted(oracle_for(concepts), train_size).fit(*sample, seed)
    answers, fresh = program.answer(points), scenario.sample(1, 1000, rng)[2]
    figures = {
        "shift": shift,
        "error": float(scenario.test.mass(answers == -scenario.labels)),
        "unselective_error": float(scenario.test.mass(program.fallback(points) != scenario.labels)),
        "rejection": float(scenario.train.mass(answers == 0)),
        "bound": program.rejection_bound,
        "calls_a_point": program.calls_to_route(fresh) / len(np.unique(fresh, axis=0)),
        "diluted": any(leaf.test_share < 1 for leaf in program.leaves),
    }
    if counted:
        figures |= black_box_figures(concepts, train_size, sample, seed, program, points[:50])
    return figures


ROWS = {
    "error": ("Selected and wrong", ".3f"),
    "unselective_error": ("Wrong, never abstaining", ".3f"),
    "rejection": ("Training rejection", ".3f"),
    "bound": (f"`rejection_bound`, at {1 - DELTA:.0%}", ".3f"),
    "calls": ("Calls to a black box, to fit", ",.0f"),
    "held_out_calls": ("Of those, calls for `rejection_bound`", ",.0f"),
    "calls_a_point": ("Oracle calls for each predicted point", ".1f"),
}


def report(train_size, seeds, counted_seeds):
    cases = itertools.product(CLASSES, SHIFTS, range(seeds))
    runs = pd.DataFrame(
        run(concepts, shift, FIRST_SEED + k, train_size, k < counted_seeds)
        for concepts, shift, k in cases
    )
    counted = runs.dropna()
    print(f"\nOracles of {train_size:,} and {ORACLE_TEST_ROWS} rows: {len(runs)} runs, ", end="")
    print(f"{len(counted)} of them also with a black box.\n")
    print_table(
        ["What", "Median", "Worst"],
        (
            [label, f"{runs[name].median():{style}}", f"{runs[name].max():{style}}"]
            for name, (label, style) in ROWS.items()
        ),
    )
    errs, rejects = runs.error > EPSILON, runs.rejection > EPSILON
    print(f"The error is over epsilon in {errs.sum()} runs, and the rejection in {rejects.sum()}.")
    print(f"The rejection is over its bound in {(runs.rejection > runs.bound).sum()}.")
    print(f"Samples were diluted for a leaf in {runs.diluted.sum()}.\n")
    within, calls = ~(errs | rejects), counted.calls.median()
    figure = f"{within.sum()} of {len(runs)}, {within.mean():.1%}"
    print_target("Both losses within epsilon in 95% of runs", figure, within.mean() >= 0.95)
    print_target("A median of at most 1,500 calls to a black box", f"{calls:,.0f}", calls <= 1500)
    most = runs.calls_a_point.max()
    print_target("At most 10 calls for each predicted point", f"{most:.1f}", most <= 10)
    figure = f"{counted.agrees.sum()} of {len(counted)}"
    print_target("A black box gives the same answers and calls", figure, counted.agrees.all())
    return counted


def never_rejects(learner):
    return lambda X, y, X_test, rng: learner.prepare(X, y, rng).hypothesis


def audits(budget):
    """At twice epsilon, with the auditor's own scenarios."""
    rows, as_expected = [], []
    for (concepts, (learner, dim)), sound in itertools.product(CLASSES.items(), (True, False)):
        oracle = oracle_for(concepts) if sound else never_rejects(learner)
        evidence = audit_evidence(
            boosted(oracle, ORACLE_TRAIN_ROWS[0]),
            contract="pq",
            concepts=concepts,
            dim=dim,
            epsilon=2 * EPSILON,
            delta=DELTA,
            train_size=TRAIN_ROWS,
            test_size=TEST_ROWS,
            budget=budget,
        )
        found = evidence.witness.finding if evidence.witness else evidence.doubt
        name = "sound" if sound else "never rejects"
        rows.append([concepts, name, evidence.cases, found or "no violation found"])
        as_expected.append(not found if sound else bool(evidence.witness))
    print()
    print_table(["Class", "Oracle", "Scenarios", "Audit at twice epsilon"], rows)
    figure = f"{sum(as_expected)} of {len(rows)}"
    print_target("The auditor passes just the sound oracles", figure, all(as_expected))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed, and no audits")
    parser.add_argument("--seeds", type=int, help="the runs of each class and shift (default 10)")
    options = parser.parse_args()
    seeds = options.seeds or (1 if options.quick else 10)
    print(f"Epsilon is {EPSILON}, with {TRAIN_ROWS:,} training and {TEST_ROWS:,} test rows.")
    unshifted = report(ORACLE_TRAIN_ROWS[0], seeds, seeds).query("shift == 'equal'")
    calls, whole = unshifted.calls.max(), (unshifted.rejection == 0).sum()
    figure = f"at most {calls} calls, and no abstention in {whole} of {len(unshifted)}"
    met = calls <= 60 and whole == len(unshifted)
    print_target("With no shift, a few dozen calls and no abstention", figure, met)
    report(ORACLE_TRAIN_ROWS[1], seeds, math.ceil(seeds / 3))
    if not options.quick:
        audits(100)


if __name__ == "__main__":
    main()
