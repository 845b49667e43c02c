"""Rare and slight failures, found blind: `python -m benchmarks.rare`.

Each audit has 6,000 calls and alpha 1e-6. Plain sampling is handed the witness of the manifest, and
is charged only ln(1/alpha) / KL(rate || delta) calls, as for a test that knows the exact rate.
"""

import argparse
import math
from statistics import geometric_mean
from typing import Any, NamedTuple

from joblib import Parallel, delayed
from scipy.special import rel_entr

from benchmarks.tables import print_table, print_target
from benchmarks.zoo import load_learner, options_of, read_manifest
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process

BUDGET, SMALL_BUDGET, ALPHA = 6000, 2000, 1e-6


class Outcome(NamedTuple):
    """`calls` are for search and confirmation; a miss counts as the budget."""

    entry: dict[str, Any]
    seed: int
    exit_code: int
    calls: int

    def found_within(self, calls: int) -> bool:
        return self.exit_code == 1 and self.calls <= calls


def audited(entry: dict[str, Any], seed: int) -> Outcome:
    options = options_of(entry) | {"seed": seed, "budget": BUDGET, "shrink_budget": 0}
    result = audit_in_process(guarantee_for(load_learner(entry), **options, alpha=ALPHA))
    calls = result.learner_calls.search + result.learner_calls.confirm
    return Outcome(entry, seed, result.exit_code, calls if result.finding else BUDGET)


def plain_calls(entry: dict[str, Any]) -> float:
    rate, delta = entry["witness_failure_rate"], entry["delta"]
    return math.log(1 / ALPHA) / float(rel_entr(rate, delta) + rel_entr(1 - rate, 1 - delta))


def _row(entry: dict[str, Any], outcomes: list[Outcome]) -> list[object]:
    own = (each for each in outcomes if each.entry["name"] == entry["name"])
    return [
        entry["name"],
        entry["set"],
        f"{entry['delta']:g}",
        f"{entry['witness_failure_rate'] / entry['delta']:.1f}",
        f"{plain_calls(entry):,.0f}",
        ", ".join(str(each.calls) if each.found_within(BUDGET) else "missed" for each in own),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (1 if options.quick else 5))
    manifest = read_manifest("rare")
    faulty, correct = ([e for e in manifest if e["faulty"] == faulty] for faulty in (True, False))
    parallel = Parallel(n_jobs=options.jobs)
    outcomes = parallel(delayed(audited)(entry, seed) for entry in faulty for seed in seeds)
    print_table(
        ["fault", "set", "delta", "rate / delta", "plain sampling", "calls, by seed"],
        [_row(entry, outcomes) for entry in faulty],
    )
    for name, calls, target in (
        ("tuned", BUDGET, 11),
        ("tuned", SMALL_BUDGET, 9),
        ("held-out", BUDGET, 10),
    ):
        found = [
            each for each in outcomes if each.entry["set"] == name and each.found_within(calls)
        ]
        counts = [sum(each.seed == seed for each in found) for seed in seeds]
        wanted = f"{target} of the 12 {name} faults within {calls:,} calls on each seed"
        print_target(wanted, ", ".join(map(str, counts)), min(counts) >= target)
    rarest = [each for each in outcomes if each.entry["delta"] == 1e-6]
    gains = [
        geometric_mean(plain_calls(each.entry) / each.calls for each in rarest if each.seed == seed)
        for seed in seeds
    ]
    measured = ", ".join(f"{gain:,.0f}" for gain in gains)
    print_target("1,000 times fewer calls at delta 1e-6", measured, min(gains) >= 1000)
    twins = parallel(delayed(audited)(entry, seed) for entry in correct for seed in seeds)
    blamed = sum(each.exit_code != 0 for each in twins)
    wanted = "no correct twin accused or left inconclusive"
    print_target(wanted, f"{blamed} of {len(twins)} audits", not blamed)


if __name__ == "__main__":
    main()
