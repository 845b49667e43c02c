"""The rows that our learners' proofs ask for, beside the rows that they need: `make needs`.

It saves what it measures for the kept report. One sample's size is found while the other has the
size that the proof asks for.
"""

import argparse
import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import pqverify
from pqverify import learners
from pqverify.boosting import paper_cost, tdsboost
from pqverify.commands.files import save_result
from pqverify.halfspaces import learn_halfspace
from pqverify.halfspaces.peeling import round_limit
from pqverify.probability.vc import sufficient_size
from pqverify.scenarios.classes import THRESHOLDS

EPSILON, DELTA, MAX_KEPT_ATOMS = 0.2, 0.1, 32
SAMPLES = {"train_size": "training", "test_size": "test"}
CUTS = [-1.0, -0.25, 0.0, 0.125, 0.5, 3.0]
FEW = [THRESHOLDS(t=cut) for cut in CUTS]
FEW_CLASS = pqverify.ConceptClass(
    "six thresholds", THRESHOLDS.positive, lambda points, rng: {"t": float(rng.choice(CUTS))}, dim=1
)


class Entry(NamedTuple):
    """`asked` has each size that the proof gives, and `options` the rest of the promise."""

    learner: Any
    asked: dict[str, float]
    options: dict[str, Any]


def reference(name: str, concepts: Any, sized: dict[str, Any], **options: Any) -> Entry:
    learner = getattr(learners, name)
    sizes = getattr(learners, f"{name.removesuffix('_tds')}_sizes")(EPSILON, DELTA, **sized)
    if concepts is FEW_CLASS:
        learner = functools.partial(learner, concepts=FEW)
    options = {"contract": "tds", "concepts": concepts, "dim": sized.get("dim"), **options}
    return Entry(learner, dataclasses.asdict(sizes), options)


def boosted() -> Entry:
    """The paper's constants take this many rows to estimate the mass of a single node."""
    sizes = dataclasses.asdict(learners.threshold_sizes(EPSILON, 0.01))
    rows = paper_cost(epsilon=EPSILON, delta=DELTA, test_size=sizes["test_size"])
    learner = tdsboost(learners.threshold_tds, epsilon=EPSILON, delta=DELTA, **sizes)
    options = {"contract": "pq", "concepts": "thresholds", "test_size": 200}
    return Entry(learner, {"train_size": float(rows.rows_a_mass_estimate)}, options)


def with_queries(dim: int) -> Entry:
    """The sample of arXiv:2605.07005, Lemma 19, with our constants."""
    lifted, rounds = dim + 1, round_limit(dim + 1, EPSILON)
    vc_dim = 2 * lifted * (lifted + 1) * rounds * math.log2(6 * rounds)
    asked = {"train_size": math.ceil(sufficient_size(vc_dim, EPSILON / 2, DELTA / 6))}
    return Entry(learn_halfspace, asked, {"contract": "rpu", "concepts": "halfspaces", "dim": dim})


def entries() -> dict[str, Entry]:
    agnostic, few = {"contract": "agnostic-tds", "factor": 2}, {"count": len(FEW)}
    return {
        "threshold_tds": reference("threshold_tds", "thresholds", {}),
        "interval_tds": reference("interval_tds", "intervals", {}),
        "box_tds, in the plane": reference("box_tds", "boxes", {"dim": 2}),
        "halfspace_tds, in the plane": reference("halfspace_tds", "halfspaces", {"dim": 2}),
        "parity_tds, on 12 bits": reference("parity_tds", "parities", {"dim": 12}),
        "finite_tds, for 6 thresholds": reference("finite_tds", FEW_CLASS, few),
        "agnostic_threshold_tds": reference("agnostic_threshold_tds", "thresholds", {}, **agnostic),
        "agnostic_finite_tds, for 6 thresholds": reference(
            "agnostic_finite_tds", FEW_CLASS, few, **agnostic
        ),
        "moment_tds": reference("moment_tds", "thresholds", {}, marginal="uniform"),
        "rejectron, for intervals": reference("rejectron", "intervals", {}, contract="pq"),
        "tdsboost over threshold_tds, with 200 test rows": boosted(),
        "learn_halfspace, in the plane": with_queries(2),
    }


def kept(need: Any, **changes: Any) -> Any:
    """A counterexample of thousands of atoms is too large for the repository. Its words stay."""
    if len((need.counterexample or {}).get("points", ())) > MAX_KEPT_ATOMS:
        changes["counterexample"] = None
    return dataclasses.replace(need, **changes)


def measured(find: str, named: dict[str, Entry], **limits: Any) -> Any:
    """One result for all the learners, which share its alpha."""
    needs, alpha = [], 1e-6
    for name, (learner, asked, options) in named.items():
        others = {size: rows for size, rows in asked.items() if size != find}
        options |= {"epsilon": EPSILON, "delta": DELTA, "alpha": alpha / len(named), **limits}
        result = pqverify.measure(learner, find=find, **others, **options)
        needs.append(kept(result.measurements[0], learner=name, theory=asked[find]))
        print(name, find, needs[-1].bound, needs[-1].estimate, asked[find], flush=True)
    promise = (
        f"The {SAMPLES[find]} rows that each learner needs under its own contract, at epsilon "
        f"{EPSILON} and delta {DELTA}. The other sample has the size that the proof asks for."
    )
    settings = {"epsilon": EPSILON, "delta": DELTA, "alpha": alpha, "budget": limits["budget"]}
    return dataclasses.replace(result, promise=promise, settings=settings, measurements=(*needs,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="the folder to save the results in")
    parser.add_argument("--quick", action="store_true", help="two learners, and few calls")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    limits = {"budget": 600 if options.quick else 3000, "jobs": options.jobs}
    for find, sample in SAMPLES.items():
        named = [(name, each) for name, each in entries().items() if find in each.asked]
        result = measured(find, dict(named[:2] if options.quick else named), **limits)
        if options.out:
            save_result(result, options.out / f"{sample}-rows.json")


if __name__ == "__main__":
    main()
