"""The density toolkit against scipy, and the auditor against estimators with known faults.

Run as `python -m benchmarks.density [--quick]`. Both sides of a timing run on one thread.
"""

import argparse
import time
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_target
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
    kind = "weighted" if weighted else "uniform"
    print(f"| {count:,} | {points:,} | {kind} | {theirs:.4f} | {ours:.4f} | {theirs / ours:.1f} |")
    return theirs / ours


def distance_table(quick, rng):
    print("| Hypotheses | Points | Distribution | pdist (s) | distances (s) | Ratio |")
    print("|---|---|---|---|---|---|")
    shapes = [(100, 1000), (3000, 100), (100, 100_000), (500, 5000)]
    for shape in shapes:
        compare_distances(*shape, True, rng)
        compare_distances(*shape, False, rng)
    return None if quick else compare_distances(*TARGET_SHAPE, False, rng)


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

    print("\n| Job | Answer | Seconds |\n|---|---|---|")
    for name, job in jobs.items():
        seconds, result = timed(answer, job)
        print(f"| {name} | {result} | {seconds:.3f} |")


def accusations(algorithm, contract, seeds):
    count = 0
    for seed in range(seeds):
        found = audit_evidence(algorithm, **audit_settings(contract), seed=seed, shrink_budget=0)
        if "misbehaved" in (found.doubt or ""):
            raise RuntimeError(f"{algorithm.__name__}: {found.doubt}")
        count += found.witness is not None
    return count


def audit_table(seeds):
    print("\n| Contract | Faulty algorithms | Audits that caught them | Correct | Accusations |")
    print("|---|---|---|---|---|")
    met = True
    for contract in FAULTY:
        caught = [accusations(each, contract, seeds) for each in FAULTY[contract]]
        accused = [accusations(each, contract, seeds) for each in CORRECT[contract]]
        cells = [f"{len(c)} | {sum(c)} of {len(c) * seeds}" for c in (caught, accused)]
        print(f"| {contract} | {' | '.join(cells)} |")
        met &= caught.count(seeds) >= 2 and not any(accused)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick, rng = parser.parse_args().quick, np.random.default_rng(0)
    with threadpool_limits(1):
        ratio = distance_table(quick, rng)
        toolkit_table(rng)
        audits_met = audit_table(1 if quick else 5)
    print()
    if not quick:
        target = f"2,000 hypotheses on 20,000 points, {TARGET_RATIO} times faster than pdist"
        print_target(target, f"{ratio:.1f} times", ratio >= TARGET_RATIO)
    print_target("two faults caught on each contract, and no accusation", "above", audits_met)


if __name__ == "__main__":
    main()
