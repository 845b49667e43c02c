"""`PQClassifier` and the slice search against today's tools: mistakes, coverage, time and memory.

Run as `python -m benchmarks.selective [DATA] [--parts ...] [--tuning] [--quick] [--seeds N]`. The
tables are the held-out ones of `benchmarks.natural_shifts`, or else those that it was tuned on, or
the folders in DATA, each with a `train.csv` and a `test.csv` whose last column is the label.

Every method judges the predictions of one random forest. It sees half of the test rows, unlabelled,
and is scored on the other half. A mistake is P[selected and wrong], at our coverage. The part
`audits` measures where the time of an audit of `PQClassifier` goes.
"""

import argparse
import contextlib
import functools
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.tree import DecisionTreeRegressor

from benchmarks.natural_shifts import HELD_OUT, TUNING
from benchmarks.tables import print_table, print_target
from pqverify import PQClassifier
from pqverify.commands.prediction_summary import mistakes_at
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from pqverify.learners.selective.encoding import Encoder, as_numbers, is_category
from pqverify.learners.selective.models import default_estimator
from pqverify.tables.table import Condition, Table, as_slice, members, slice_in_words

PEERS = ["confidence", "isolation forest", "domain classifier", "Rejectron"]
PILES, JITTER = 20, 0.02
MIN_SLICE, SLICED_ROWS = 0.05, 12_000
# An audit that finds nothing makes 2,000 fits, so each is cut off after this many seconds.
AUDIT_SECONDS, QUICK_AUDIT_SECONDS, AUDITED_ROWS = 15, 2, 1000
QUICK_TABLES = 2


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

    isolation = IsolationForest(random_state=seed)
    rejectron = PQClassifier(method="rejectron", random_state=seed)
    scores = {
        "ours": lambda: model.abstention_score(rows),
        "confidence": lambda: -model.predict_proba(rows).max(axis=1),
        "isolation forest": lambda: -isolation.fit(encoded(X)).score_samples(encoded(rows)),
        "domain classifier": domain_classifier,
        "Rejectron": lambda: rejectron.fit(X, y, seen).abstention_score(rows),
    }
    wrong, coverage = model.predict(rows) != y_test[scored], model.select(rows).mean()
    found = {name: mistakes_at(scores[name](), wrong, coverage) for name in ["ours", *peers]}
    if peers == PEERS:
        # No method can do much better than one that is told which rows the adversary added.
        added = scored < len(X_test) // 2
        score = PQClassifier(random_state=seed).fit(X, y).abstention_score(rows)
        found["told the piles"] = mistakes_at(np.where(added, np.inf, score), wrong, coverage)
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
    cases = pd.DataFrame([row for rows in Parallel(jobs)(calls) for row in rows])
    return cases.groupby(keys, sort=False).mean()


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
    attacked = cases.loc["adversary"]
    told = stats.gmean(attacked["told the piles"] / attacked[PEERS].min(axis=1))
    print(f"- a method that is told the piles makes {told:.3f} of the best peer's mistakes")
    print(f"- on harmless piles, {harmless:.3f} of confidence's mistakes\n")


def by_sliceline(frame, wrong, searched):
    """With numbers in 10 bins of equal size, and its own defaults but for our limits on a slice."""
    from sliceline.slicefinder import Slicefinder

    def binned(column):
        if not is_category(column) and column.nunique() > 10:
            column = pd.qcut(as_numbers(column), 10, duplicates="drop")
        return pd.factorize(column, use_na_sentinel=False)[0]

    codes = np.column_stack([binned(each) for _, each in frame.items()])
    finder = Slicefinder(
        alpha=0.95, k=1, max_l=3, min_sup=round(MIN_SLICE * searched.sum()), verbose=False
    )
    finder.fit(codes[searched], wrong[searched].astype(float))
    if not len(finder.top_slices_):
        return np.ones_like(searched)
    return finder.transform(codes)[:, 0].astype(bool)


def by_tree(frame, wrong, searched):
    points = Encoder().fit_transform(frame)
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=MIN_SLICE, random_state=0)
    errors = tree.fit(points[searched], wrong[searched]).predict(points)
    return errors == errors.max()


def slice_of(conditions, frame):
    """The rows that meet conditions as a result saves them."""
    table = Table(frame, pd.Series(0, frame.index))
    return members([Condition.restored(each, table) for each in conditions], table.points)


def shown_by(result, guarantee, wrong):
    """The slice that the audit confirmed, and the worst that it shows, as saved conditions."""
    confirmed = result.counterexample["slice"] if result.counterexample else []
    # One that is not confirmed is given only in words, so the same search is run again.
    table = guarantee.table
    found = as_slice(guarantee.slicer.worst(np.arange(len(table)), wrong)[0])
    is_shown = any(f": {slice_in_words(found, table)}, " in each for each in result.unchecked)
    return confirmed, [each.saved(table) for each in found] if is_shown else confirmed


def slices_of(name, load, seed):
    """Each tool is given the same rows. The error of its slice is on the others."""
    X, y, X_test, y_test = load(np.random.default_rng(seed), SLICED_ROWS)
    model = default_estimator(len(X), 2, ()).set_params(randomforestclassifier__random_state=seed)
    model.fit(X, y)
    frame, given = X_test.reset_index(drop=True), np.arange(len(X_test)) < len(X_test) // 2
    wrong, asking = timed(lambda: model.predict(frame[given]) != y_test[given])
    wrong = np.append(wrong, model.predict(frame[~given]) != y_test[~given])
    # A promise that the model keeps on average, so that the audit has to find a slice.
    options = {"label": "label", "epsilon": round(wrong[given].mean() + 0.02, 2), "delta": 0.05}
    options |= {"data": frame.assign(label=y_test)[given], "min_slice": MIN_SLICE, "seed": seed}

    def ours():
        return audit_in_process(guarantee := guarantee_for(model, **options)), guarantee

    (result, guarantee), seconds = timed(ours)
    confirmed, worst = shown_by(result, guarantee, wrong[given])
    theirs, their_seconds = timed(by_sliceline, frame, wrong, given)
    slices = {
        "all rows": np.ones_like(given),
        "ours": slice_of(worst, frame),
        "ours, confirmed": slice_of(confirmed, frame),
        "sliceline": theirs,
        "tree": by_tree(frame, wrong, given),
    }
    errors = {tool: wrong[rows & ~given].mean() for tool, rows in slices.items()}
    times = {"ours, s": seconds, "sliceline, s": their_seconds + asking}
    return [{"table": name, **errors, "share confirmed": bool(result.counterexample), **times}]


def print_slices(loaders, seeds, jobs):
    # Both tools compile or load code on their first call, which is start-up.
    frame = pd.DataFrame({"x": np.arange(400) % 4, "kind": np.resize(["a", "b", "c"], 400)})
    by_sliceline(frame, (frame["x"] == 0).to_numpy(), np.ones(400, bool))
    model, data = DummyClassifier().fit(frame, frame["x"] > 0), frame.assign(label=frame["x"] > 0)
    audit_in_process(guarantee_for(model, data=data, label="label", epsilon=0.3, delta=0.05))
    cases = averaged(slices_of, loaders, seeds, jobs, "table")
    print("The error on unseen rows of the worst slice that each tool shows. Where our audit")
    print("confirms no slice, its confirmed slice counts as all rows.\n")
    print_frame(pd.concat([cases, (means := cases.mean()).to_frame("mean").T]))
    error, best = means["ours"], means[["sliceline", "tree"]].max()
    # One table on which sliceline is very slow would decide a plain mean.
    ratio = stats.gmean(cases["ours, s"] / cases["sliceline, s"])
    print_target("as bad a slice as both peers", f"{error:.3f} against {best:.3f}", error >= best)
    print_target("in half of sliceline's time", f"{ratio:.2f} times", ratio <= 0.5)
    print()


def needed_share(**options):
    """The share of an audit's time that goes to fitting, and to one prediction for each fit."""
    needed, unasked = [], set()

    def counted(name):
        method = getattr(PQClassifier, name)

        @functools.wraps(method)
        def timing(*arguments, **keywords):
            returned, spent = timed(lambda: method(*arguments, **keywords))
            if name == "fit":
                unasked.update(["fit", "predict", "select"])
            if name in unasked:
                unasked.remove(name)
                needed.append(spent)
            return returned

        return mock.patch.object(PQClassifier, name, timing)

    options |= {"contract": "pq", "epsilon": 0.1, "delta": 0.05, "seed": 0}
    with contextlib.ExitStack() as stack:
        for name in ("fit", "predict", "select"):
            stack.enter_context(counted(name))
        result, total = timed(lambda: audit_in_process(guarantee_for(PQClassifier(), **options)))
    return result.verdict.value, total, sum(needed) / total


def print_audits(loaders, seconds):
    audits = {
        "thresholds": {"concepts": "thresholds", "train_size": 200},
        "intervals": {"concepts": "intervals", "train_size": 100},
        "halfspaces": {"concepts": "halfspaces", "dim": 3, "train_size": 300},
    }
    for name, load in list(loaders.items())[:2]:
        X, y = load(np.random.default_rng(0))[:2]
        audits[name] = {"data": X.assign(label=y)[:AUDITED_ROWS], "label": "label"}
    found = {name: needed_share(time_limit=seconds, **each) for name, each in audits.items()}
    rows = ([name, each[0], f"{each[1]:.0f}", f"{each[2]:.0%}"] for name, each in found.items())
    print_table(["audit of PQClassifier", "verdict", "CPU s", "fits and one prediction"], rows)
    least = min(each[2] for each in found.values())
    print_target("70% of each audit in fits and one prediction", f"{least:.0%}", least >= 0.7)
    print()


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


def print_costs(train_rows, rows, classes):
    rng = np.random.default_rng(0)
    X, X_test = rng.normal(size=(train_rows, 10)), rng.normal(0.2, 1, size=(rows, 10))
    y, y_test = (Z[:, 0] * Z[:, 1] + Z[:, 2] + rng.normal(0, 0.3, len(Z)) > 0 for Z in (X, X_test))
    plain = PQClassifier(random_state=0).fit(X, y, X_test)
    wrong = np.flatnonzero(plain.predict(X_test[:10_000]) != y_test[:10_000])
    attacked = piled(pd.DataFrame(X), pd.DataFrame(X_test), y_test, wrong, rng)[0].to_numpy()
    for kind, test in {"no piles": X_test, "half in piles": attacked}.items():
        model = plain if test is X_test else PQClassifier(random_state=0).fit(X, y, test)
        base = timed(model.estimator_.predict, test)[1]
        selected, selecting = timed(model.select, test)
        print_target(
            f"{rows:,} rows, {kind}, answered in 4 times the base model's time",
            f"{base + selecting:.1f} s against {base:.1f}, with {selected.mean():.0%} selected",
            base + selecting <= 4 * base,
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
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["mistakes", "slices", "audits", "costs"]
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--quick", action="store_true", help="two tables, and smaller sizes")
    parser.add_argument("--seeds", type=int, help="3 by default, and 1 with --quick")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    loaders = TUNING if options.tuning else HELD_OUT
    seeds = options.seeds or (1 if options.quick else 3)
    if options.data:
        folders = sorted(each.parent for each in options.data.glob("*/train.csv"))
        if not (loaders := {each.name: functools.partial(from_folder, each) for each in folders}):
            parser.error(f"{options.data} has no folder with a train.csv")
    if options.quick:
        loaders = dict(list(loaders.items())[:QUICK_TABLES])
    if "mistakes" in options.parts:
        print_mistakes(loaders, seeds, options.jobs)
    if "slices" in options.parts:
        print_slices(loaders, seeds, options.jobs)
    if "audits" in options.parts:
        print_audits(loaders, QUICK_AUDIT_SECONDS if options.quick else AUDIT_SECONDS)
    if "costs" in options.parts:
        print_costs(*((25_000, 100_000, 200) if options.quick else (100_000, 1_000_000, 1000)))


if __name__ == "__main__":
    main()
