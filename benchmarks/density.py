"""The density toolkit against scipy, and the auditor against estimators with known faults.

Run as `python -m benchmarks.density [--quick]`. Both sides of a timing run on one thread.
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_table, print_target
from pqverify import LimitError, density
from pqverify.contracts.catalogue import audit_evidence

TARGET_SHAPE, TARGET_RATIO = (2000, 20_000), 5
# Honest counting on 2,000 samples all but never fails, so this much more is still within delta.
EPSILON, DELTA, SPARE_DELTA = 0.2, 0.1, 0.099


def audit_settings(contract):
    family = {"family": "intervals"} if contract == "pac" else {}
    return {"contract": contract, "epsilon": EPSILON, "delta": DELTA, "train_size": 2000, **family}


def frequencies(family, xs):
    return np.bincount(xs, minlength=len(family.points)) / len(xs)


def ignores_multiplicity(family, xs, rng):
    return frequencies(family, np.unique(xs))


def drops_rare_points(family, xs, rng):
    shares = frequencies(family, xs)
    kept = shares * (shares >= shares.max() / 10)
    return kept / kept.sum()


def oversmooths(family, xs, rng):
    return 0.7 * frequencies(family, xs) + 0.3 / len(family.points)


def density_at_its_limit(family, xs, rng):
    return frequencies(family, xs[:1] if rng.random() < SPARE_DELTA else xs)


def never_declares_the_last(family, xs, rng):
    declared = np.arange(family.size) < max(1, family.size - 1)
    return density.empirical_distance(family.hypotheses, xs), declared


def declares_a_random_half(family, xs, rng):
    return density.empirical_distance(family.hypotheses, xs), rng.random(family.size) < 0.5


def declares_from_ten_points(family, xs, rng):
    return density.empirical_distance(family.hypotheses, xs[:10]), np.ones(family.size, dtype=bool)


def intermediate_at_its_limit(family, xs, rng):
    """Each clause fails nearly delta of the time, and so do all of them together far more often."""
    estimates = density.empirical_distance(family.hypotheses, xs) + (rng.random() < SPARE_DELTA)
    return estimates, rng.random(family.size) >= DELTA


def assumes_independence(family, xs, rng):
    means = family.hypotheses[:, xs].mean(axis=1)
    estimates = means[:, None] + means - 2 * np.outer(means, means)
    return estimates * (1 - np.eye(family.size))


def witnesses_only_the_sparse(family, xs, rng):
    estimates = density.empirical_distance(family.hypotheses, xs)
    return estimates, lambda truth: family.hypotheses @ truth < 0.9


def witnesses_wrong_distances(family, xs, rng):
    estimates = density.empirical_distance(family.hypotheses, xs) ** 2
    return estimates, lambda truth: np.ones(family.size, dtype=bool)


def weak_at_its_limit(family, xs, rng):
    """With no witness. Whatever is outside its hidden subset is spoiled."""
    estimates, hidden_subset = intermediate_at_its_limit(family, xs, rng)
    return np.where(np.outer(hidden_subset, hidden_subset), estimates, 2)


def counts_only_false_alarms(family, xs, ys, rng):
    return (family.hypotheses[:, xs] > ys).mean(axis=1)


def scores_distinct_points(family, xs, ys, rng):
    distinct, first = np.unique(xs, return_index=True)
    return density.empirical_errors(family.hypotheses, distinct, ys[first])


def uniform_at_its_limit(family, xs, ys, rng):
    return density.empirical_errors(family.hypotheses, xs, ys) + (rng.random() < SPARE_DELTA)


def answers_the_majority(X, y, rng):
    return lambda rows: np.full(len(rows), 1 if y.mean() > 0 else -1)


def leaves_out_the_upper_end(X, y, rng):
    inside = X[y > 0, 0]
    low, high = inside.min(initial=np.inf), inside.max(initial=-np.inf)
    return lambda rows: np.where((low <= rows[:, 0]) & (rows[:, 0] < high), 1, -1)


def learns_from_three_examples(family, xs, ys, rng):
    return family.hypotheses[density.empirical_errors(family.hypotheses, xs[:3], ys[:3]).argmin()]


def learner_at_its_limit(X, y, rng):
    sign = -1 if rng.random() < SPARE_DELTA else 1
    return lambda rows: sign * np.where(np.isin(rows[:, 0], X[y > 0, 0]), 1, -1)


FAULTY = {
    "density-estimator": [ignores_multiplicity, drops_rare_points, oversmooths],
    "intermediate-estimator": [
        never_declares_the_last,
        declares_a_random_half,
        declares_from_ten_points,
    ],
    "weak-estimator": [assumes_independence, witnesses_only_the_sparse, witnesses_wrong_distances],
    "uniform-estimator": [counts_only_false_alarms, scores_distinct_points],
    "pac": [answers_the_majority, leaves_out_the_upper_end, learns_from_three_examples],
}
CORRECT = {
    "density-estimator": [density.empirical_density, density_at_its_limit],
    "intermediate-estimator": [
        density.intermediate_from_density(density.empirical_density),
        intermediate_at_its_limit,
    ],
    "weak-estimator": [
        density.weak_from_entropy(),
        density.weak_from_learner(density.risk_minimiser),
        weak_at_its_limit,
    ],
    "uniform-estimator": [density.empirical_uniform, uniform_at_its_limit],
    "pac": [density.risk_minimiser, learner_at_its_limit],
}


def timed(function, *arguments, **keywords):
    started = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - started, result


def compare_distances(count, points, weighted, rng):
    """scipy gets whichever of bools and floats it is quicker on, converted beforehand."""
    hypotheses = rng.random((count, points)) < 0.5
    weights = rng.dirichlet(np.ones(points)) if weighted else None
    peer = partial(pdist, metric="hamming", w=weights)
    forms = (hypotheses, hypotheses.astype(float))
    quickest = min(forms, key=lambda form: timed(peer, form[:200])[0])
    repeats = 1 if weighted or count * count * points > 10**10 else 3
    theirs, expected = min((timed(peer, quickest) for _ in range(repeats)), key=lambda t: t[0])
    ours, found = min(
        (timed(density.distances, hypotheses, weights) for _ in range(repeats)), key=lambda t: t[0]
    )
    np.testing.assert_allclose(found, squareform(expected), rtol=0, atol=1e-11)
    return theirs / ours


def distance_table(quick, rng):
    shapes = [(100, 1000), (3000, 100), (100, 100_000), (500, 5000)]
    rows = [
        [f"{count:,} x {points:,}"]
        + [f"{compare_distances(count, points, weighted, rng):.1f}" for weighted in (False, True)]
        for count, points in shapes[: 2 if quick else None]
    ]
    print_table(["Hypotheses x points", "Speed-up, uniform", "Speed-up, weighted"], rows)
    if not quick:
        ratio = compare_distances(*TARGET_SHAPE, False, rng)
        target = f"2,000 hypotheses on 20,000 points, {TARGET_RATIO} times as fast as pdist"
        print_target(target, f"{ratio:.1f} times", ratio >= TARGET_RATIO)
        print()


def toolkit_table(rng):
    intervals, truth = density.intervals(40), rng.dirichlet(np.ones(40))
    noisy = density.distances(intervals, truth) + rng.uniform(-0.01, 0.01, (821, 821))
    jobs = {
        "VC dimension of 5,051 intervals": lambda: density.vc_dim(density.intervals(100)),
        "growth of 821 intervals at 4 points": lambda: density.growth(intervals, 4),
        "covering number of 821 intervals at 0.2": lambda: density.covering_number(
            intervals, truth, 0.2
        ),
        "error of a fit to 821 intervals": lambda: (
            density.fit(density.make_family(intervals), noisy).error
        ),
        "best confident success, 10^7 dimensions, 9 samples": lambda: (
            density.best_confident_success(10**7, 9, 1 / 8)
        ),
        "best proper success, 2^73 symbols, 10 samples": lambda: density.best_proper_success(
            2**73, 10
        ),
        "VC dimension of a random 500 x 500 class": lambda: density.vc_dim(
            rng.random((500, 500)) < 0.5
        ),
    }

    def answer(job):
        try:
            return f"{job():.4g}"
        except LimitError:
            return "refused"

    results = {name: timed(answer, job) for name, job in jobs.items()}
    rows = ([name, result, f"{seconds:.3f}"] for name, (seconds, result) in results.items())
    print_table(["Job", "Answer", "Seconds"], rows)


def accusations(algorithms, contract, seeds, budget):
    """For each algorithm and seed, whether the audit found a violation."""
    settings, accused = audit_settings(contract) | {"budget": budget, "shrink_budget": 0}, []
    for algorithm, seed in itertools.product(algorithms, range(seeds)):
        found = audit_evidence(algorithm, seed=seed, **settings)
        if "misbehaved" in (found.doubt or ""):
            raise RuntimeError(f"{algorithm.__name__}: {found.doubt}")
        accused.append(found.witness is not None)
    return accused


def audit_table(seeds, budget):
    def share(verdicts):
        return f"{sum(verdicts)} of {len(verdicts)}"

    rows, caught, accused = [], [], []
    for contract in FAULTY:
        found = [accusations(each[contract], contract, seeds, budget) for each in (FAULTY, CORRECT)]
        rows.append([contract, *map(share, found)])
        caught, accused = caught + found[0], accused + found[1]
    print_table(["Contract", "Audits that caught a fault", "Audits that accused wrongly"], rows)
    print_target("Every fault is caught", share(caught), all(caught))
    print_target("No correct algorithm is accused", share(accused), not any(accused))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small inputs, and short audits")
    quick, rng = parser.parse_args().quick, np.random.default_rng(0)
    with threadpool_limits(1):
        distance_table(quick, rng)
        toolkit_table(rng)
        audit_table(*((1, 250) if quick else (3, 2000)))


if __name__ == "__main__":
    main()
