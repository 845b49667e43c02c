"""The auditor beside plain Hypothesis, on the zoo: `python -m benchmarks.auditor`.

Both run in the benchmark's own process, at 2,000 calls and alpha 1e-6.
"""

import argparse
import time
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from joblib import Parallel, delayed

from benchmarks.tables import print_table, print_target
from benchmarks.zoo import baseline, load_learner, options_of, read_manifest
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process

BUDGET = 2000


class Outcome(NamedTuple):
    """`calls` and `seconds` are for search and confirmation; a miss counts as the budget."""

    entry: dict[str, Any]
    seed: int
    verdict: str
    calls: int
    seconds: float
    points: int | None = None

    @property
    def found(self) -> bool:
        return self.verdict == "violated"


def ours(entry: dict[str, Any], seed: int, **more: Any) -> Outcome:
    options = options_of(entry) | {"seed": seed, "budget": BUDGET} | more
    guarantee, clock = guarantee_for(load_learner(entry), **options), [time.perf_counter()]

    def on_run(phase: str) -> None:
        if phase in ("search", "candidate"):
            clock.append(time.perf_counter())

    found = audit_in_process(guarantee, on_run)
    case = found.counterexample
    calls = found.learner_calls.search + found.learner_calls.confirm if case else options["budget"]
    points = len(case["points"]) if case else None
    return Outcome(entry, seed, found.verdict, calls, clock[-1] - clock[0], points)


def theirs(entry: dict[str, Any], seed: int) -> Outcome:
    result = baseline.audit(load_learner(entry), entry, BUDGET, seed)
    verdict = "violated" if result["found"] else "no-violation-found"
    calls = result["learner_calls"] if result["found"] else BUDGET
    return Outcome(entry, seed, verdict, calls, result["seconds"])


def _row(name: str, outcomes: list[Outcome], seeds: range) -> list[object]:
    points = [each.points for each in outcomes if each.points is not None]
    return [
        name,
        ", ".join(str(sum(each.found for each in outcomes if each.seed == s)) for s in seeds),
        f"{geometric_mean(each.calls for each in outcomes):.1f}",
        f"{sum(each.seconds for each in outcomes) / len(seeds):.1f}",
        median(points) if points else "not shrunk",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (1 if options.quick else 5))
    manifest = read_manifest()
    original = [each for each in manifest if each["faulty"] and each["set"] == "original"]
    new = [each for each in manifest if each["faulty"] and each["set"] == "new"]
    correct = [each for each in manifest if not each["faulty"]]
    with Parallel(n_jobs=-1) as parallel:
        peer, old, held_out, innocent = (
            parallel(delayed(auditor)(entry, seed) for entry in entries for seed in seeds)
            for auditor, entries in [
                (theirs, original),
                (ours, original),
                (ours, new),
                (ours, correct),
            ]
        )
    print_table(
        ["auditor and faults", "found, by seed", "calls", "seconds a seed", "median points"],
        [
            _row(f"plain Hypothesis, {len(original)} original", peer, seeds),
            _row(f"pqverify, {len(original)} original", old, seeds),
            _row(f"pqverify, {len(new)} new", held_out, seeds),
        ],
    )
    missed = sorted({each.entry["name"] for each in old + held_out if not each.found})
    print(f"Missed on some seed: {', '.join(missed) or 'none'}.\n")
    for name, outcomes, share in (("original", old, 1), ("new", held_out, 0.9)):
        least = min(sum(each.found for each in outcomes if each.seed == s) for s in seeds)
        count = len(outcomes) // len(seeds)
        target = f"{share:.0%} of the {name} faults on each seed"
        print_target(target, f"{least} of {count} at least", least >= share * count)
    ratio = geometric_mean(p.calls / o.calls for p, o in zip(peer, old, strict=True))
    print_target("20 times fewer calls", f"{ratio:.1f} times", ratio >= 20)
    speed = sum(each.seconds for each in peer) / sum(each.seconds for each in old)
    print_target("less wall time", f"{speed:.1f} times less", speed > 1)
    points = median(each.points for each in old + held_out if each.found)
    print_target("a median counterexample of at most 6 points", f"{points:g}", points <= 6)
    blamed = sum(each.verdict != "no-violation-found" for each in innocent)
    print_target("no correct learner accused", f"{blamed} of {len(innocent)} audits", not blamed)


if __name__ == "__main__":
    main()
