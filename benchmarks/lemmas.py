"""Refuting and proving lemmas: `python -m benchmarks.lemmas [proofs] [search] [--quick]`.

Plain Hypothesis, steered by `target`, gets for each false lemma the CPU time that our whole search
took on its true twin. It cannot test a probability, so it is not run on those lemmas.
"""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import hypothesis

from benchmarks.tables import print_target
from benchmarks.zoo import (
    lemmas,
    lemmas_held_out,
    lemmas_held_out_inequalities,
    lemmas_inequalities,
)
from pqverify import Claim
from pqverify.engine.exactness import is_exact, slacks
from pqverify.engine.judging import Effort, gather_evidence
from pqverify.engine.outcomes import PremiseNotMet
from pqverify.engine.proofs import check_proof
from pqverify.engine.rounding import is_within_rounding

# The level that `check` gives each search.
ALPHA = 1e-6 / 512


def claims_of(module: Any, kind: str) -> list[Claim]:
    found = getattr(module, "CLAIMS", vars(module).values())
    return [each for each in found if isinstance(each, Claim) and each.id.startswith(kind)]


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


class Finished(BaseException):
    pass


def plain_hypothesis_refutes(claim: Claim, seed: int, seconds: float) -> bool:
    end, refuted = time.process_time() + seconds, []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=2000,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(claim.checker.strategy)
    def attack(case: dict[str, Any]) -> None:
        try:
            comparison = claim(**case)
        except PremiseNotMet:
            hypothesis.reject()
        gap, share = slacks(comparison)
        exact = is_exact(comparison.observed) and is_exact(comparison.bound)
        if gap < 0 and (exact or not is_within_rounding(gap, share)):
            refuted.append(case)
        if refuted or time.process_time() > end:
            raise Finished
        hypothesis.target(-share)

    with contextlib.suppress(Finished):
        while time.process_time() < end:
            attack()
    return bool(refuted)


def search(name: str, module: Any, seeds: range, share_wanted: float) -> None:
    refuted, plain, troubled, seconds = [], [], 0, []
    for seed in seeds:
        for true, false in zip(claims_of(module, "true"), claims_of(module, "false"), strict=True):
            twin, full = timed(gather_evidence, true, None, Effort(seed, ALPHA))
            found, taken = timed(gather_evidence, false, None, Effort(seed, ALPHA))
            refuted.append(bool(found.witness))
            troubled += bool(twin.witness or twin.doubt)
            seconds += [full, taken]
            row = f"{false.id}, seed {seed}: {'refuted' if found.witness else 'MISSED'}"
            row += f" in {taken:.2f} s; twin {twin.witness or twin.doubt or 'held'} in {full:.2f} s"
            if "rng" not in false.checker.parameters:
                plain.append((plain_hypothesis_refutes(false, seed, full), refuted[-1]))
                row += f"; plain Hypothesis {'refuted' if plain[-1][0] else 'missed'}"
            print(row, flush=True)
    theirs, ours = map(sum, zip(*plain, strict=True))
    print(f"{name}, lemmas with no trials: {ours} of {len(plain)}; plain Hypothesis {theirs}")
    least, mean = round(share_wanted * len(refuted)), statistics.mean(seconds)
    print_target(
        f"{name}: {least} refuted", f"{sum(refuted)} of {len(refuted)}", sum(refuted) >= least
    )
    print_target(f"{name}: no true twin refuted or inconclusive", str(troubled), not troubled)
    print_target(f"{name}: at most 1.5 CPU seconds a claim", f"{mean:.2f}", mean <= 1.5)


def proofs(name: str, module: Any, wanted: int) -> None:
    seconds = {}
    for claim in claims_of(module, ""):
        checked, taken = timed(check_proof, claim.proof.steps)
        print(f"{claim.id}: {checked.gap or checked.steps[0].method} in {taken:.2f} s", flush=True)
        seconds |= {} if checked.gap else {claim.id: taken}
    false = sum(id.startswith("false") for id in seconds)
    true, slowest = len(seconds) - false, max(seconds.values())
    print_target(f"{name}: {wanted} of 15 true inequalities proved", str(true), true >= wanted)
    print_target(f"{name}: no false one proved", str(false), not false)
    print_target(f"{name}: each proof within a CPU second", f"{slowest:.2f}", slowest <= 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["proofs", "search"])
    parser.add_argument("--quick", action="store_true", help="one seed, and not three")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (1 if options.quick else 3))
    if "proofs" in options.parts:
        proofs("zoo", lemmas_inequalities, 15)
        proofs("held out", lemmas_held_out_inequalities, 13)
    if "search" in options.parts:
        search("held out", lemmas_held_out, seeds, 57 / 60)
        search("zoo", lemmas, seeds, 58 / 60)


if __name__ == "__main__":
    main()
