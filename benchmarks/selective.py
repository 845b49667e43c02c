"""`PQClassifier` against today's ways to abstain: mistakes, coverage, time and memory.

Run as `python -m benchmarks.selective DATA [--quick] [--jobs N]`. Each folder in DATA holds a
`train.csv` and a `test.csv`, whose last column is the label. Every method judges the predictions
of one random forest, and may reject 10% of the training distribution. It sees half of the test
rows, unlabelled, and is scored on the other half. A mistake is P[selected and wrong].
"""

import argparse
import functools
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import datasets
from sklearn.ensemble import IsolationForest, RandomForestClassifier

from benchmarks.tables import print_table, print_target
from pqverify import PQClassifier

RATE = 0.1
PEERS = ["confidence", "isolation forest", "domain classifier", "Rejectron"]
METHODS = ["ours", *PEERS, "TDSboost"]
COVERAGES = (0.25, 0.5, 0.75)
PILES, JITTER = 20, 0.02


def from_folder(folder, rng):
    train, test = (pd.read_csv(folder / f"{part}.csv").to_numpy() for part in ("train", "test"))
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def split_along(X, y, values, rng):
    """Training rows tend to have low `values`, and test rows high ones."""
    blurred = values + rng.normal(0, values.std() / 2, len(values))
    low = blurred < np.quantile(blurred, 0.6)
    return X[low], y[low], X[~low], y[~low]


def cancer_by_texture(rng):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    return split_along(X, y, X[:, 1], rng)


def digits_by_ink(rng):
    X, y = datasets.load_digits(return_X_y=True)
    return split_along(X, y, X.sum(axis=1), rng)


def diabetes_by_age(rng):
    X, y = datasets.load_diabetes(return_X_y=True)
    return split_along(X, y > np.median(y), X[:, 0], rng)


def clusters(rng, rows=3000):
    seed = int(rng.integers(2**31))
    return datasets.make_classification(rows, 10, n_informative=5, flip_y=0.03, random_state=seed)


def synthetic_bias(rng):
    X, y = clusters(rng)
    return split_along(X, y, X @ rng.normal(size=X.shape[1]), rng)


def synthetic_drift(rng):
    X, y = clusters(rng)
    return X[:2000], y[:2000], X[2000:] + rng.normal(0, X.std(axis=0) / 2), y[2000:]


def synthetic_label_shift(rng):
    X, y = clusters(rng, 4000)
    kept = 2000 + np.flatnonzero((y[2000:] == 1) | (rng.random(2000) < 0.25))
    return X[:2000], y[:2000], X[kept], y[kept]


OTHER_SETS = [
    cancer_by_texture,
    digits_by_ink,
    diabetes_by_age,
    synthetic_bias,
    synthetic_drift,
    synthetic_label_shift,
]


def forest(seed):
    return RandomForestClassifier(100, random_state=seed)


def ours(seed, method="risk"):
    """One seed gives one fitted forest, whatever the method and the test rows."""
    return PQClassifier(forest(seed), rejection_rate=RATE, method=method, random_state=seed)


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def piled(X, X_test, y_test, candidates, rng):
    """Half of the test rows become near copies of a few of the `candidates`."""
    half = len(X_test) // 2
    copied = rng.choice(rng.permutation(candidates)[:PILES], half)
    rows = np.append(copied, rng.permutation(len(X_test))[half:])
    shifted = X_test[rows].astype(float)
    shifted[:half] += rng.normal(0, JITTER * X.std(axis=0), (half, X.shape[1]))
    return shifted, y_test[rows]


def mistakes_at(scores, wrong, coverage):
    """On the lowest scores, with ties broken at random, in expectation."""
    groups = np.unique(scores, return_inverse=True)[1]
    covered, lost = (np.append(0, np.bincount(groups, w).cumsum()) for w in (None, wrong))
    return np.interp(coverage * len(scores), covered, lost) / len(scores)


def compare(X, y, X_test, y_test, seed, rng):
    seen, scored = np.array_split(rng.permutation(len(X_test)), 2)
    seen, rows = X_test[seen], X_test[scored]
    held_out, kept = np.split(rng.permutation(len(X)), [len(X) // 5])
    model, seconds = timed(ours(seed).fit, X, y, seen)
    sides = np.repeat([0, 1], [len(kept), len(seen)])
    domain, domain_seconds = timed(forest(seed).fit, np.vstack([X[kept], seen]), sides)
    scores = {
        "ours": model.abstention_score(rows),
        "confidence": -model.predict_proba(rows).max(axis=1),
        "isolation forest": -IsolationForest(random_state=seed).fit(X[kept]).score_samples(rows),
        "domain classifier": domain.predict_proba(rows)[:, 1],
        "Rejectron": ours(seed, "rejectron").fit(X, y, seen).abstention_score(rows),
        "TDSboost": ours(seed, "tdsboost").fit(X, y, seen).abstention_score(rows),
    }
    threshold = np.quantile(domain.predict_proba(X[held_out])[:, 1], 1 - RATE)
    wrong, coverage = model.predict(rows) != y_test[scored], model.select(rows).mean()
    return {
        "coverage": coverage,
        "domain's coverage": (scores["domain classifier"] <= threshold).mean(),
        "no abstention": wrong.mean(),
        "seconds": seconds,
        "domain seconds": domain_seconds,
        **{name: mistakes_at(each, wrong, coverage) for name, each in scores.items()},
        **{
            f"{name} {share}": mistakes_at(each, wrong, share)
            for name, each in scores.items()
            for share in COVERAGES
        },
    }


def cases_of(name, load, seed, shifts):
    rng = np.random.default_rng(seed)
    X, y, X_test, y_test = load(rng)
    base = ours(seed).fit(X, y).estimator_
    wrong = np.flatnonzero(base.predict(X_test) != y_test)
    tests = {
        "natural": (X_test, y_test),
        "adversary": piled(X, X_test, y_test, wrong, rng) if len(wrong) else (X_test, y_test),
        "harmless piles": piled(X, X_test, y_test, len(X_test), rng),
    }
    kept = rng.permutation(len(X))[len(X) // 5 :]
    common = {"set": name, "base seconds": timed(forest(seed).fit, X[kept], y[kept])[1]}
    common["unshifted coverage"] = unshifted_coverage(X, y, seed, rng)
    return [common | {"shift": each} | compare(X, y, *tests[each], seed, rng) for each in shifts]


def unshifted_coverage(X, y, seed, rng):
    """On test rows that it saw, and on new ones."""
    seen, new, train = np.split(rng.permutation(len(X)), [len(X) // 6, len(X) // 3])
    model = ours(seed).fit(X[train], y[train], X[seen])
    return model.select(X[seen]).mean(), model.select(X[new]).mean()


def measure(loaders, seeds, shifts, jobs):
    runs = Parallel(jobs)(
        delayed(cases_of)(name, load, seed, shifts)
        for name, load in loaders.items()
        for seed in range(seeds)
    )
    table = pd.DataFrame([case for run in runs for case in run])
    table[["unshifted, seen", "unshifted, new"]] = table.pop("unshifted coverage").tolist()
    return table.groupby(["set", "shift"], sort=False).mean()


def print_cases(cases):
    rows = {", ".join(case): row for case, row in cases.iterrows()} | {"mean": cases.mean()}
    columns = ["coverage", "domain's coverage", "no abstention", *METHODS]
    print("Mistakes, with each method cut to our coverage:\n")
    print_table(
        ["case", *columns], ([n, *map("{:.3f}".format, r[columns])] for n, r in rows.items())
    )
    print("Mistakes at 25% / 50% / 75% coverage:\n")
    print_table(
        ["case", *METHODS],
        (
            [name, *(" / ".join(f"{row[f'{m} {c}']:.3f}" for c in COVERAGES) for m in METHODS)]
            for name, row in rows.items()
        ),
    )


def saving(cases):
    means = cases.mean()
    return 1 - means["ours"] / means[PEERS].min(), means[PEERS].idxmin()


def print_targets(cases):
    means, (saved, best) = cases.mean(), saving(cases)
    each_best = 1 - means["ours"] / cases[PEERS].min(axis=1).mean()
    coverage, domain = means["coverage"], means["domain's coverage"]
    print_target(
        "mean coverage no lower than the domain classifier's",
        f"{coverage:.3f} against {domain:.3f}",
        coverage >= domain,
    )
    print_target("25% fewer mistakes than the best peer", f"{saved:.0%} ({best})", saved >= 0.25)
    print_target("the same, with the best peer of each case", f"{each_best:.0%}", each_best >= 0.25)
    unshifted = cases[["unshifted, seen", "unshifted, new"]].mean(axis=1)
    print_target(
        "90% coverage with no shift, on every set",
        f"at least {unshifted.min():.1%}; {means['unshifted, seen']:.1%} on the rows seen and "
        f"{means['unshifted, new']:.1%} on new ones",
        unshifted.min() >= 0.9,
    )
    slowest = (cases["seconds"] / (cases["base seconds"] + cases["domain seconds"])).max()
    print_target(
        "fitting in 3 times the time of base model plus domain classifier",
        f"at most {slowest:.2f} times",
        slowest <= 3,
    )
    for shift, part in cases.groupby("shift", sort=False):
        saved, best = saving(part)
        print(f"- {shift} shifts alone: {1 - saved:.2f} times the mistakes of {best}")
    print()


def cost_of(rows):
    """CPU seconds to fit and to answer, and the megabytes that data and model add to the peak."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(rows, 10)), rng.normal(0.2, 1, size=(rows, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.3, rows) > 0
    model, fitting = timed(PQClassifier(random_state=0).fit, X, y, X_test)
    answering = timed(lambda: (model.predict(X_test), model.select(X_test)))[1]
    return fitting, answering, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def print_growth(sizes):
    fresh = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        costs = np.array(list(pool.map(cost_of, sizes)))
    print_table(
        ["training rows, and as many test rows", "CPU s to fit", "CPU s to answer", "peak MB"],
        (
            [f"{size:,}", *map("{:.1f}".format, cost)]
            for size, cost in zip(sizes, costs, strict=True)
        ),
    )
    growth, scale = costs[1] / costs[0], sizes[1] / sizes[0]
    print_target(
        f"about linear growth, at most {1.3 * scale:g} times for {scale:g} times the rows",
        "{:.1f} to fit, {:.1f} to answer, {:.1f} in memory".format(*growth),
        growth.max() <= 1.3 * scale,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    folders = sorted(each.parent for each in options.data.glob("*/train.csv"))
    if not folders:
        parser.error(f"{options.data} has no folder with a train.csv")
    seeds, other_seeds = (1, 1) if options.quick else (10, 3)
    print(f"## Public data with a natural shift, {seeds} seeds\n")
    loaders = {each.name: functools.partial(from_folder, each) for each in folders}
    print_cases(cases := measure(loaders, seeds, ["natural", "adversary"], options.jobs))
    print_targets(cases)
    print(f"## scikit-learn's data sets and synthetic shifts, {other_seeds} seeds\n")
    loaders = {each.__name__.replace("_", " "): each for each in OTHER_SETS}
    cases = measure(loaders, other_seeds, ["natural", "adversary", "harmless piles"], options.jobs)
    print_cases(like_above := cases.drop(index="harmless piles", level="shift"))
    print_targets(like_above)
    piles = cases.xs("harmless piles", level="shift")
    print(
        "Where the piles are of random rows, not of mistakes, coverage is {coverage:.3f}. Mistakes "
        "are {ours:.3f}, against {confidence:.3f} for confidence and {domain classifier:.3f} for "
        "the domain classifier.\n".format_map(piles.mean())
    )
    print("## Growth, with the default model\n")
    print_growth((30_000, 90_000) if options.quick else (100_000, 1_000_000))


if __name__ == "__main__":
    main()
