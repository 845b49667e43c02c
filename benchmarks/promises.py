"""The contracts that libraries state, beside plain Hypothesis: `python -m benchmarks.promises`.

Both auditors get 6,000 calls at alpha 1e-6. The part `libraries` looks for the known faults of
whichever of MAPIE 1.6, MAPIE 0.8.3 and crepes 0.9.1 are installed.
"""

import argparse
import json
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from benchmarks.tables import print_table, print_target
from benchmarks.zoo import options_of, promises, promises_baseline
from pqverify import AuditResult, adapt
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process

BUDGET, SMALL_BUDGET = 6000, 2000


def read_manifest() -> list[dict[str, Any]]:
    return json.loads(Path(promises.__file__).with_suffix(".json").read_text())


def audit_entry(entry: dict[str, Any], **more: Any) -> AuditResult:
    options = options_of(entry) | {"budget": BUDGET, "shrink_budget": 0} | more
    return audit_in_process(guarantee_for(getattr(promises, entry["name"]), **options))


def _calls(result: AuditResult) -> int | None:
    calls = result.learner_calls
    return calls.search + calls.confirm if result.counterexample else None


def _listed(counts: list[int | None]) -> str:
    return ", ".join("missed" if each is None else f"{each}" for each in counts)


def _zoo(seeds: range) -> None:
    manifest = read_manifest()
    faulty = [each for each in manifest if each["faulty"]]
    ours = [[_calls(audit_entry(each, seed=seed)) for seed in seeds] for each in faulty]
    theirs = [
        [promises_baseline.audit(getattr(promises, e["name"]), e, BUDGET, seed) for seed in seeds]
        for e in faulty
    ]
    print_table(
        ["fault", "pqverify: calls, by seed", "plain Hypothesis"],
        [(e["name"], _listed(a), _listed(b)) for e, a, b in zip(faulty, ours, theirs, strict=True)],
    )
    for most, wanted in ((BUDGET, len(faulty)), (SMALL_BUDGET, 9)):
        found = [sum(bool(c and c <= most) for c in each) for each in zip(*ours, strict=True)]
        target = f"{wanted} faults within {most:,} calls on each seed"
        print_target(target, _listed([*found]), min(found) >= wanted)
    mine, peer = (
        geometric_mean(c or BUDGET for row in each for c in row) for each in (ours, theirs)
    )
    measured = f"{peer / mine:.1f} times ({mine:.0f} and {peer:.0f}; a miss counts as the budget)"
    print_target("10 times fewer calls", measured, peer >= 10 * mine)
    correct = [audit_entry(e, seed=seed) for e in manifest if not e["faulty"] for seed in seeds]
    blamed = [f"{each.learner} (seed {each.seed})" for each in correct if each.exit_code]
    measured = f"{len(blamed)} of {len(correct)} audits {', '.join(blamed)}".strip()
    print_target("no correct learner accused or left inconclusive", measured, not blamed)


def _library_faults() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    from sklearn.linear_model import LinearRegression
    from sklearn.tree import DecisionTreeClassifier

    interval = {"contract": "prediction-interval"}
    if (version := metadata.version("mapie")).startswith("0."):
        from mapie.regression import MapieRegressor

        model = MapieRegressor(LinearRegression(), cv="split", test_size=0.5)
        yield f"MAPIE {version}, split intervals", model, interval
        return
    from crepes import WrapRegressor
    from mapie.classification import SplitConformalClassifier

    model = SplitConformalClassifier(DecisionTreeClassifier(), conformity_score="aps", prefit=False)
    yield f"MAPIE {version}, APS with a tree", model, {"contract": "prediction-set", "classes": 3}
    model = adapt(WrapRegressor(LinearRegression()), calibrate={"mc": lambda X: X[:, 0].round()})
    yield f"crepes {metadata.version('crepes')}, Mondrian intervals", model, interval


def _libraries(seeds: range) -> None:
    rows = []
    for name, model, options in _library_faults():
        promise = options | {"epsilon": 0.1, "train_size": 24, "shrink_budget": 1000}
        results = [audit_in_process(guarantee_for(model, **promise, seed=seed)) for seed in seeds]
        atoms = [len(each.counterexample["points"]) for each in results if each.counterexample]
        clauses = ", ".join(sorted({str(each.clause) for each in results}))
        calls = _listed([_calls(each) for each in results])
        rows.append((name, clauses, calls, _listed([*atoms]), median(atoms) if atoms else "none"))
    print_table(["fault", "clause", "calls, by seed", "atoms, by seed", "median atoms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["zoo", "libraries"])
    parser.add_argument("--quick", action="store_true", help="one seed")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (1 if options.quick else 5))
    for part in options.parts:
        {"zoo": _zoo, "libraries": _libraries}[part](seeds)


if __name__ == "__main__":
    main()
