"""TDSboost over the reference learners: exact losses, oracle calls, and full audits.

Run as `python -m benchmarks.boosting [--quick] [--seeds N]`. The oracles run at practical sizes,
far below their proved ones. Losses are exact, on 20,000 atoms.
"""

import argparse
import functools
import itertools
import time
from dataclasses import dataclass

import numpy as np

from benchmarks.tables import print_target
from pqverify import make_scenario
from pqverify.boosting import tdsboost
from pqverify.contracts.catalogue import audit_evidence
from pqverify.learners import box_tds, halfspace_tds, interval_tds
from pqverify.scenarios.classes import CONCEPT_CLASSES

EPSILON, DELTA = 0.05, 0.05
TRAIN_ROWS, TEST_ROWS, ATOMS = 3000, 1000, 20_000
ORACLE_SIZES = {"train_size": 1500, "test_size": 200}
SMALL_SIZES = {"train_size": 200, "test_size": 200}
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


@dataclass(frozen=True)
class Run:
    error: float
    unselective_error: float
    rejection: float
    coverage: float
    bound: float
    depth: int
    calls: int
    held_out_calls: int
    black_box_agrees: bool
    calls_a_point: float
    seconds: float


def boosted(oracle, sizes=ORACLE_SIZES):
    return tdsboost(oracle, epsilon=EPSILON, delta=DELTA, **sizes)


def losses(answers, scenario):
    """The test mass that is selected and wrong, and the training mass that is not selected."""
    wrong = scenario.test.mass(answers == -scenario.labels)
    return float(wrong), float(scenario.train.mass(answers == 0))


def sampled(concepts, shift, seed):
    rng = np.random.default_rng([seed, list(CLASSES).index(concepts), SHIFTS.index(shift)])
    scenario = draw_scenario(concepts, shift, rng)
    return scenario, scenario.sample(TRAIN_ROWS, TEST_ROWS, rng), rng


def run(concepts, shift, seed):
    scenario, sample, rng = sampled(concepts, shift, seed)
    learner = boosted(functools.partial(CLASSES[concepts][0], tolerance=TOLERANCE))
    start = time.process_time()
    program = learner.fit(*sample, seed)
    seconds = time.process_time() - start
    box = BlackBox(CLASSES[concepts][0])
    slow = boosted(box).fit(*sample, seed)
    fitting, rows = box.calls, scenario.points[:50]
    agrees = np.array_equal(program.answer(rows), slow.answer(rows))
    agrees &= (fitting, box.calls - fitting) == (slow.oracle_calls, program.calls_to_route(rows))
    held_out = sample[0][learner.split(TRAIN_ROWS, np.random.default_rng(seed))[0]]
    answers, fresh = program.answer(scenario.points), scenario.sample(1, 1000, rng)[2]
    error, rejection = losses(answers, scenario)
    return Run(
        error=error,
        unselective_error=float(
            scenario.test.mass(program.fallback(scenario.points) != scenario.labels)
        ),
        rejection=rejection,
        coverage=float(scenario.test.mass(answers != 0)),
        bound=program.rejection_bound,
        depth=program.depth,
        calls=fitting,
        held_out_calls=program.calls_to_route(held_out[: program.held_out]),
        black_box_agrees=agrees,
        calls_a_point=program.calls_to_route(fresh) / len(np.unique(fresh, axis=0)),
        seconds=seconds,
    )


def small_oracle_run(concepts, shift, seed):
    """The two losses, and how often the oracle rejects when there is no shift."""
    scenario, (X, y, X_test), rng = sampled(concepts, shift, seed)
    oracle = functools.partial(CLASSES[concepts][0], tolerance=TOLERANCE)
    program = boosted(oracle, SMALL_SIZES).fit(X, y, X_test, seed)
    halves = (np.split(rng.choice(len(X), 400, replace=False), 2) for _ in range(10))
    alarms = [oracle(X[train], y[train], X[test], rng) is None for train, test in halves]
    return *losses(program.answer(scenario.points), scenario), np.mean(alarms)


def small_oracles(seeds):
    """Print how they fare, and give the share of runs within both bounds."""
    cases = itertools.product(CLASSES, SHIFTS, seeds)
    errors, rejections, alarms = np.transpose([small_oracle_run(*case) for case in cases])
    within, complete = np.maximum(errors, rejections) <= EPSILON, alarms < 0.5
    print(f"\nWith oracles of sizes {SMALL_SIZES}, the worst error is {errors.max():.3f}.")
    print(f"Both losses are within epsilon in {within.sum()} of {len(within)} runs.")
    print(
        f"In {complete.sum()} runs the oracle accepts most unshifted samples, and both are within "
        f"epsilon in {within[complete].sum()} of those."
    )
    return within.mean()


def never_rejects(learner):
    return lambda X, y, X_test, rng: learner.prepare(X, y, rng).hypothesis


def audits(budget):
    """At twice epsilon, with the auditor's own scenarios."""
    print("\n| class | oracle | scenarios | audit at 2 x epsilon | CPU s |\n|---|---|---|---|---|")
    as_expected = []
    for (concepts, (learner, dim)), sound in itertools.product(CLASSES.items(), (True, False)):
        oracle = functools.partial(learner, tolerance=TOLERANCE)
        start = time.process_time()
        evidence = audit_evidence(
            boosted(oracle if sound else never_rejects(learner)),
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
        print(
            f"| {concepts} | {'sound' if sound else 'never rejects'} | {evidence.cases} | "
            f"{found or 'no violation found'} | {time.process_time() - start:.1f} |"
        )
        as_expected.append(not found if sound else bool(evidence.witness))
    return all(as_expected)


def row(name, runs):
    def spread(field, style):
        values = [getattr(each, field) for each in runs]
        return f"{np.median(values):{style}} / {max(values):{style}}"

    cells = [spread(field, ".3f") for field in ("error", "unselective_error", "rejection")]
    cells += [f"{np.mean([each.coverage for each in runs]):.2f}", spread("depth", ".0f")]
    cells += [spread("calls", ",.0f"), spread("calls_a_point", ".1f"), spread("seconds", ".2f")]
    return f"| {name} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two seeds, and shorter audits")
    parser.add_argument("--seeds", type=int, help="the runs of each class and shift (default 20)")
    options = parser.parse_args()
    seeds = range(options.seeds or (2 if options.quick else 20))
    cells = {
        cell: [run(*cell, seed) for seed in seeds] for cell in itertools.product(CLASSES, SHIFTS)
    }
    runs = [each for cell in cells.values() for each in cell]
    print(f"{len(runs)} runs at epsilon {EPSILON}, with {TRAIN_ROWS:,} and {TEST_ROWS:,} rows.")
    print(f"The oracles have tolerance {TOLERANCE} and sizes {ORACLE_SIZES}.")
    print("Cells are median / worst; coverage is a mean.\n")
    print(
        "| case | selected and wrong | wrong, never abstaining | train rejection | coverage "
        f"| depth | black-box calls to fit | calls a point | CPU s, fit once |\n{'|---' * 9}|"
    )
    for cell, found in cells.items():
        print(row(", ".join(cell), found))
    print(row("all", runs))
    small = small_oracles(seeds)
    audited = audits(100 if options.quick else 1000)
    within = np.mean([max(each.error, each.rejection) <= EPSILON for each in runs])
    calls, a_point = [each.calls for each in runs], max(each.calls_a_point for each in runs)
    median, held = np.median(calls), np.median([each.held_out_calls for each in runs])
    unshifted = [each for concepts in CLASSES for each in cells[concepts, "equal"]]
    whole, few = sum(each.coverage == 1 for each in unshifted), max(e.calls for e in unshifted)
    missed = sum(each.rejection > each.bound for each in runs)
    agreed = sum(each.black_box_agrees for each in runs)
    targets = {
        f"error and rejection at most {EPSILON} in 95% of runs: {within:.1%}": within >= 0.95,
        f"the same with oracles of 200 and 200 rows: {small:.1%}": small >= 0.95,
        f"median calls to a black box at most 1,500: {median:,.0f}": median <= 1500,
        f"most calls to fit at most 300,000: {max(calls):,}": max(calls) <= 300_000,
        f"calls a predicted point at most 10: {a_point:.1f} in the worst run": a_point <= 10,
        f"no shift, no abstention: {whole} of {len(unshifted)} runs": whole == len(unshifted),
        f"no shift, a few dozen calls: at most {few}": few <= 60,
        f"a counted black box matches answers and calls: {agreed} of {len(runs)} cases": agreed
        == len(runs),
        "the auditor passes each sound oracle and catches each unsound one": audited,
    }
    print(f"\nThe {1 - DELTA:.0%} rejection bound missed in {missed} of {len(runs)} runs.")
    bounds = [each.bound for each in runs]
    print(f"Its median is {np.median(bounds):.3f}, and its largest {max(bounds):.3f}.")
    print(f"A median of {held:,.0f} calls route the held-out rows for it.\n")
    for target, met in targets.items():
        wanted, _, measured = target.partition(": ")
        print_target(wanted, measured or "above", met)


if __name__ == "__main__":
    main()
