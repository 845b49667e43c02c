"""`PQClassifier` and the slice search against today's tools: mistakes, coverage, time and memory.

Run as `python -m benchmarks.selective [DATA] [--parts ...] [--tuning] [--quick] [--seeds N]`. The
tables are the held-out ones of `benchmarks.natural_shifts`, or else those that it was tuned on, or
the folders in DATA, each with a `train.csv` and a `test.csv` whose last column is the label.

Every method judges the predictions of one random forest. It sees half of the test rows, unlabelled,
and is scored on the other half. A mistake is P[selected and wrong], at our coverage.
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
from scipy import stats
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from benchmarks.natural_shifts import HELD_OUT, TUNING
from benchmarks.tables import print_table, print_target
from pqverify import PQClassifier
from pqverify.commands.prediction_summary import mistakes_at
from pqverify.contracts.catalogue import guarantee_for
from pqverify.contracts.slices.search import Slicer
from pqverify.engine.runner import audit_in_process
from pqverify.learners.selective.encoding import Encoder, as_numbers, is_category
from pqverify.learners.selective.models import default_estimator
from pqverify.tables.table import Condition, Table, members

PEERS = ["confidence", "isolation forest", "domain classifier", "Rejectron"]
PILES, JITTER = 20, 0.02
MIN_SLICE, SLICED_ROWS = 0.05, 12_000


def from_folder(folder, rng, test_rows=None):
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    return train.iloc[:, :-1], train.iloc[:, -1].values, test.iloc[:, :-1], test.iloc[:, -1].values


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def piled(X, X_test, y_test, candidates, rng):
    """Half of the test rows become near copies of a few of the `candidates`."""
    half = len(X_test) // 2
    copied = rng.choice(rng.permutation(candidates)[:PILES], half)
    rows = np.append(copied, rng.permutation(len(X_test))[half:])
    shifted, moved = X_test.iloc[rows].copy(), np.arange(len(rows)) < half
    for name in X.select_dtypes("number"):
        shifted[name] = shifted[name] + moved * rng.normal(0, JITTER * X[name].std(), len(rows))
    return shifted, y_test[rows]


def compare(X, y, X_test, y_test, seed, rng, peers):
    """One seed gives one fitted forest, whatever the method and the test rows."""
    seen, scored = np.array_split(rng.permutation(len(X_test)), 2)
    seen, rows = X_test.iloc[seen], X_test.iloc[scored]
    model = PQClassifier(random_state=seed).fit(X, y, seen)
    encoded = Encoder().fit(X, X_test=seen).transform

    def domain_classifier():
        both, sides = np.vstack([encoded(X), encoded(seen)]), np.repeat([0, 1], [len(X), len(seen)])
        forest = RandomForestClassifier(random_state=seed).fit(both, sides)
        return forest.predict_proba(encoded(rows))[:, 1]

    isolation, rejectron = (
        IsolationForest(random_state=seed),
        PQClassifier(method="rejectron", random_state=seed),
    )
    scores = {
        "ours": lambda: model.abstention_score(rows),
        "confidence": lambda: -model.predict_proba(rows).max(axis=1),
        "isolation forest": lambda: -isolation.fit(encoded(X)).score_samples(encoded(rows)),
        "domain classifier": domain_classifier,
        "Rejectron": lambda: rejectron.fit(X, y, seen).abstention_score(rows),
    }
    wrong, coverage = model.predict(rows) != y_test[scored], model.select(rows).mean()
    found = {name: mistakes_at(scores[name](), wrong, coverage) for name in ["ours", *peers]}
    return model, {"coverage": coverage, "no abstention": wrong.mean(), **found}


def shifts_of(name, load, seed):
    X, y, X_test, y_test = load(rng := np.random.default_rng(seed))
    model, natural = compare(X, y, X_test, y_test, seed, rng, PEERS[:1])
    cases, wrong = {"natural": natural}, np.flatnonzero(model.predict(X_test) != y_test)
    for shift, rows, peers in (
        ("adversary", wrong, PEERS),
        ("harmless piles", len(X_test), PEERS[:1]),
    ):
        cases[shift] = compare(X, y, *piled(X, X_test, y_test, rows, rng), seed, rng, peers)[1]
    return [{"table": name, "shift": shift} | case for shift, case in cases.items()]


def averaged(function, loaders, seeds, jobs, keys):
    calls = (delayed(function)(*each, seed) for each in loaders.items() for seed in range(seeds))
    return (
        pd.DataFrame([row for rows in Parallel(jobs)(calls) for row in rows])
        .groupby(keys, sort=False)
        .mean()
    )


def print_frame(frame):
    rows = ([name, *map("{:.3f}".format, row)] for name, row in frame.iterrows())
    print_table(["table", *frame], rows)


def print_mistakes(loaders, seeds, jobs):
    ratios, cases = {}, averaged(shifts_of, loaders, seeds, jobs, ["shift", "table"])
    for shift, part in cases.groupby("shift", sort=False):
        part = part.droplevel("shift").dropna(axis=1)
        ratios[shift] = part["ours"] / part.filter(PEERS).min(axis=1)
        print(f"Mistakes, {shift}:\n")
        print_frame(part.assign(**{"ours / best peer": ratios[shift]}))
    natural, adversary, harmless = map(stats.gmean, ratios.values())
    coverage, worst = cases.loc["natural", "coverage"].mean(), ratios["natural"].max()
    print_target(
        "0.95 of confidence's mistakes, as a geometric mean", f"{natural:.3f}", natural <= 0.95
    )
    print_target("1.05 of them on any table", f"{worst:.3f}", worst <= 1.05)
    print_target("a mean coverage of a half", f"{coverage:.3f}", coverage >= 0.5)
    print_target(
        "half of the best peer's mistakes under the adversary", f"{adversary:.3f}", adversary <= 0.5
    )
    print(f"- on harmless piles, {harmless:.3f} of confidence's mistakes\n")


def by_sliceline(frame, wrong, searched):
    """With numbers in 10 bins of equal size, and its own defaults but for our limits on a slice."""
    from sliceline.slicefinder import Slicefinder

    binned = (
        each
        if is_category(each)
        else pd.qcut(as_numbers(each), 10, duplicates="drop")
        if each.nunique() > 10
        else each
        for _, each in frame.items()
    )
    codes = np.column_stack([pd.factorize(each, use_na_sentinel=False)[0] for each in binned])
    finder = Slicefinder(
        alpha=0.95, k=1, max_l=3, min_sup=round(MIN_SLICE * searched.sum()), verbose=False
    )
    finder.fit(codes[searched], wrong[searched].astype(float))
    return (
        finder.transform(codes)[:, 0].astype(bool) if len(finder.top_slices_) else searched | True
    )


def by_tree(frame, wrong, searched):
    points = Encoder().fit_transform(frame)
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=MIN_SLICE, random_state=0)
    errors = tree.fit(points[searched], wrong[searched]).predict(points)
    return errors == errors.max()


def by_our_search(frame, wrong, searched):
    """The audit's search alone: like the peers, it holds no rows back and confirms nothing."""
    table = Table(frame, pd.Series(wrong))
    table.held_back = ~searched
    slicer = Slicer(table, round(MIN_SLICE * len(table)))
    found = slicer.worst(np.flatnonzero(searched), wrong[searched])[0]
    return members([Condition(*each) for each in found], table.points)


def slices_of(name, load, seed):
    """Each tool is given the same rows. The error of its slice is on the others.

    An audit that confirms no slice scores as all rows do.
    """
    X, y, X_test, y_test = load(np.random.default_rng(seed), SLICED_ROWS)
    model = (
        default_estimator(len(X), 2, ())
        .set_params(randomforestclassifier__random_state=seed)
        .fit(X, y)
    )
    frame, given = X_test.reset_index(drop=True), np.arange(len(X_test)) < len(X_test) // 2
    wrong, asking = timed(lambda: model.predict(frame[given]) != y_test[given])
    wrong = np.append(wrong, model.predict(frame[~given]) != y_test[~given])
    data = frame.assign(label=y_test)
    # A promise that the model keeps on average, so that the audit has to find a slice.
    options = {"label": "label", "epsilon": round(wrong[given].mean() + 0.02, 2), "delta": 0.05}
    options |= {"min_slice": MIN_SLICE, "seed": seed}

    def ours():
        return audit_in_process(guarantee_for(model, data=data[given], **options))

    (result, seconds), everything = (
        timed(ours),
        guarantee_for(model, data=data, **options | {"min_slice": 0.001}),
    )
    inside = np.ones(len(frame), dtype=bool)
    if result.counterexample:
        inside = members(
            everything.restored(result.counterexample).conditions, everything.table.points
        )
    theirs, their_seconds = timed(by_sliceline, frame, wrong, given)
    found, search_seconds = timed(by_our_search, frame, wrong, given)
    slices = {
        "all rows": given | True,
        "our audit": inside,
        "our search": found,
        "sliceline": theirs,
        "tree": by_tree(frame, wrong, given),
    }
    errors = {tool: wrong[rows & ~given].mean() for tool, rows in slices.items()}
    times = {"our audit, s": seconds, "our search, s": search_seconds + asking}
    times["sliceline, s"] = their_seconds + asking
    return [{"table": name, **errors, "confirmed": bool(result.counterexample), **times}]


def print_slices(loaders, seeds, jobs):
    # sliceline compiles or loads code on its first call, which is start-up.
    by_sliceline(
        pd.DataFrame({"x": np.arange(200) % 4}), np.arange(200) % 4 == 0, np.ones(200, bool)
    )
    cases = averaged(slices_of, loaders, seeds, jobs, "table")
    print("The error on unseen rows of each tool's worst slice:\n")
    print_frame(pd.concat([cases, (means := cases.mean()).to_frame("mean").T]))
    best = means[["sliceline", "tree"]].max()
    for tool in ("our audit", "our search"):
        # One table on which sliceline is very slow would decide a plain mean.
        error, ratio = means[tool], stats.gmean(cases[f"{tool}, s"] / cases["sliceline, s"])
        print_target(f"{tool}, as bad a slice", f"{error:.3f} against {best:.3f}", error >= best)
        print_target(f"{tool}, in half of sliceline's time", f"{ratio:.2f} times", ratio <= 0.5)


def memory_of(classes, selective):
    """The megabytes that fitting to 5 rows a class, and answering as many, add to the peak."""
    rng, y = np.random.default_rng(0), np.arange(5 * classes) % classes
    X, X_test = rng.normal(size=(classes, 10))[y] + rng.normal(0, 0.3, (2, len(y), 10))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if selective:
        PQClassifier(random_state=0).fit(X, y, X_test).select(X_test)
    else:
        default_estimator(len(y), classes, ()).fit(X, y).predict(X_test)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def print_costs(rows, classes):
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(100_000, 10)), rng.normal(0.2, 1, size=(rows, 10))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.3, len(X)) > 0
    model = PQClassifier(random_state=0).fit(X, y, X_test)
    base = timed(model.estimator_.predict, X_test)[1]
    ours = timed(lambda: (model.predict(X_test), model.select(X_test)))[1]
    print_target(
        f"{rows:,} rows answered in 4 times the base model's time",
        f"{ours:.1f} s against {base:.1f}",
        ours <= 4 * base,
    )
    fresh = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        ours, base = pool.map(memory_of, [classes] * 2, [True, False])
    print_target(
        f"{classes:,} classes in twice its memory",
        f"{ours:.0f} MB against {base:.0f}",
        ours <= 2 * base,
    )


def main():
    parser, parts = argparse.ArgumentParser(description=__doc__), ["mistakes", "slices", "costs"]
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    loaders, seeds = TUNING if options.tuning else HELD_OUT, 1 if options.quick else options.seeds
    if options.data:
        folders = sorted(each.parent for each in options.data.glob("*/train.csv"))
        if not (loaders := {each.name: functools.partial(from_folder, each) for each in folders}):
            parser.error(f"{options.data} has no folder with a train.csv")
    if "mistakes" in options.parts:
        print_mistakes(loaders, seeds, options.jobs)
    if "slices" in options.parts:
        print_slices(loaders, seeds, options.jobs)
    if "costs" in options.parts:
        print_costs(*((100_000, 200) if options.quick else (1_000_000, 1000)))


if __name__ == "__main__":
    main()
