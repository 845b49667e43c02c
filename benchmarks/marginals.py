"""The auditor under stated marginals, on their zoo: `python -m benchmarks.marginals`.

Audits run in the benchmark's own process, at the default budget and alpha 1e-6.
"""

import argparse
import random
import time
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.tables import print_table, print_target
from benchmarks.zoo import load_learner, options_of, read_manifest
from pqverify.contracts.catalogue import guarantee_for
from pqverify.contracts.shift.adversaries import Builder
from pqverify.engine.options import DEFAULT_BUDGET
from pqverify.engine.runner import audit_in_process
from pqverify.scenarios.sampling import Rows, with_flips

_TIMED_CALLS = 100


class Outcome(NamedTuple):
    """`calls` are for search and confirmation. The times are CPU seconds for each call."""

    entry: dict[str, Any]
    seed: int
    verdict: str
    calls: int
    own_time: float
    plain_time: float

    @property
    def found(self) -> bool:
        return self.verdict == "violated"

    @property
    def counted_calls(self) -> int:
        return self.calls if self.found else max(self.calls, DEFAULT_BUDGET)


class Timed:
    """A learner that adds up the time of its own calls. That of its predictors is not in it."""

    def __init__(self, learner: Callable[..., Any]) -> None:
        self.learner, self.seconds = learner, 0.0

    def __call__(self, X: Any, y: Any, X_test: Any, rng: Any) -> Any:
        start = time.process_time()
        returned = self.learner(X, y, X_test, rng)
        self.seconds += time.process_time() - start
        return returned


def promise_of(entry: dict[str, Any]) -> dict[str, Any]:
    """An expected loss is audited for one clause. Other promises have all of theirs."""
    return options_of(entry) | ({"clause": entry["clause"]} if entry.get("expected") else {})


def plain_time(guarantee: Any, cases: list[Any]) -> float:
    """The mean time to draw the samples of these calls, and to measure each one's loss once."""
    builder, rng, seconds = Builder(guarantee.setting), np.random.default_rng(0), []
    for scenario in filter(None, (builder.build(each)[0] for each in cases)):
        rows, start = Rows(scenario, guarantee.setting, rng), time.process_time()
        X, y = rows.train(guarantee.train_size)
        y = with_flips(scenario.train_noise, X, y, rng)
        X_test, drawn = rows.test(guarantee.test_size, labelled=False)[0], time.process_time()
        returned = guarantee.subject.loaded()(X, y, X_test, rng)
        learnt = time.process_time()
        if returned is not None:
            hypothesis, *selector = returned if isinstance(returned, tuple) else (returned,)
            view = rows.finite_view(with_train=bool(selector))
            wrong = hypothesis(view.points) != view.labels
            view.test.mass(wrong & selector[0](view.points) if selector else wrong)
        seconds.append(drawn - start + time.process_time() - learnt)
    return float(np.mean(seconds))


def audited(entry: dict[str, Any], seed: int, **more: Any) -> Outcome:
    learner, cases = Timed(load_learner(entry)), []
    guarantee: Any = guarantee_for(learner, **promise_of(entry), seed=seed, shrink_budget=0, **more)
    trial = guarantee.prepare()

    def recorded(case: Any, request: Any) -> Any:
        cases.append(case)
        return trial(case, request)

    guarantee.prepare, clock = lambda: recorded, [time.process_time()]
    result = audit_in_process(guarantee, lambda phase: clock.append(time.process_time()))
    own = clock[-1] - clock[0] - learner.seconds
    calls = result.learner_calls.search + result.learner_calls.confirm
    verdict = "inconclusive" if result.inconclusive else result.verdict.value
    plain = plain_time(guarantee, random.Random(seed).sample(cases, min(len(cases), _TIMED_CALLS)))
    return Outcome(entry, seed, verdict, calls, own / calls, plain)


def _row(outcomes: list[Outcome]) -> list[object]:
    entry = outcomes[0].entry
    expected = "violated" if entry["faulty"] else "no-violation-found"
    return [
        entry["name"],
        entry["set"],
        "faulty" if entry["faulty"] else "correct",
        ", ".join(
            str(each.calls) if each.verdict == expected else each.verdict for each in outcomes
        ),
        f"{1000 * np.mean([each.own_time for each in outcomes]):.2f}",
        f"{1000 * np.mean([each.plain_time for each in outcomes]):.2f}",
    ]


def _print_faults(name: str, outcomes: list[Outcome], seeds: range, wanted: int) -> None:
    least = min(sum(each.found for each in outcomes if each.seed == seed) for seed in seeds)
    print_target(f"{wanted} of the 12 {name} faults on each seed", f"{least}", least >= wanted)
    means = [geometric_mean(o.counted_calls for o in outcomes if o.seed == s) for s in seeds]
    measured = ", ".join(f"{each:.0f}" for each in means)
    print_target("a geometric mean of at most 150 calls on each seed", measured, max(means) <= 150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seed")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (1 if options.quick else 5))
    by_learner = [[audited(entry, seed) for seed in seeds] for entry in read_manifest("marginal")]
    header = ["learner", "set", "truth", "calls, by seed", "auditor's ms a call", "plain ms a call"]
    print_table(header, map(_row, by_learner))
    outcomes = [each for group in by_learner for each in group]
    faulty = [each for each in outcomes if each.entry["faulty"]]
    for name, wanted in (("original", 12), ("held-out", 11)):
        _print_faults(name, [each for each in faulty if each.entry["set"] == name], seeds, wanted)
    correct = [each for each in outcomes if not each.entry["faulty"]]
    blamed = sum(each.verdict != "no-violation-found" for each in correct)
    print_target("no correct learner accused", f"{blamed} of {len(correct)} audits", not blamed)
    for name, group in (("correct", correct), ("faulty", faulty)):
        own = sum(each.own_time * each.calls for each in group)
        ratio = own / sum(each.plain_time * each.calls for each in group)
        target = f"at most twice the time of drawing and measuring, on {name} learners"
        print_target(target, f"{ratio:.1f} times", ratio <= 2)


if __name__ == "__main__":
    main()
