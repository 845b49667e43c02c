"""From the runs on a candidate to what a result says about it. Audits and replays share this."""

import math
import statistics
from typing import Any

from pqverify.engine.candidates import Candidate
from pqverify.engine.faults import Faults
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.proposals import untilted
from pqverify.engine.results import (
    AuditResult,
    AuditVerdict,
    Measurement,
    Misbehaviour,
    versions,
)
from pqverify.engine.runs import Runs

_UPPER_BOUND_LEVEL = 0.05


def measurement_of(guarantee: Guarantee, candidate: Candidate) -> Measurement:
    """A lower bound if it is confirmed or tilted, and otherwise an upper one."""
    evidence, bound = candidate.evidence, candidate.bound
    if candidate.level and candidate.confirmed:
        # A run that is a proof may be one picked from many, which bounds no rate.
        lower = 0 if candidate.seed else evidence.lower_bound(candidate.level) - guarantee.allowance
        bounds = {
            "level": candidate.level / guarantee.alpha_share,
            "lower_bound": bound.loss_of(lower),
        }
    else:  # Any of the candidates might have been shown, so each has only its share of the level.
        level = _UPPER_BOUND_LEVEL * min(1, 2 * (candidate.share or 1))
        bounds = {"level": _UPPER_BOUND_LEVEL}
        if candidate.is_tilted:
            lower = max(0, evidence.lower_bound(level) - guarantee.allowance)
            bounds["lower_bound"] = bound.loss_of(lower)
        else:
            bounds["upper_bound"] = bound.loss_of(candidate.doubts.upper_bound(level))
    return Measurement(
        scenario=guarantee.in_words(candidate.case),
        runs=evidence.trials,
        failures=0 if bound.within else candidate.failures,
        mean=bound.loss_of(evidence.mean) if bound.within else None,
        undecided=candidate.undecided,
        seed=candidate.seed,
        limit=bound.limit,
        weighted=bound.loss_of(evidence.mean) if candidate.is_tilted else None,
        loss=statistics.median(candidate.failing_losses) if candidate.failing_losses else None,
        **bounds,
    )


def doubt_about(candidate: Candidate, guarantee: Guarantee, calls: int) -> str:
    if (doubts := candidate.doubts).total > 2 * candidate.evidence.total:
        count = candidate.failures + candidate.undecided
        return (
            f"in {count} of {doubts.trials} fresh runs its loss was over the limit, but "
            "chance or rounding could not be ruled out"
        )
    needed = 2 * (calls + candidate.calls_to_confirm)
    advice = f"; a budget of about {needed:,.0f} would settle it" if needed < math.inf else ""
    return (
        f"on one case {measurement_of(guarantee, candidate).count}, which is over the limit{advice}"
    )


def result_of(runs: Runs, confirmed: Candidate | None, faults: Faults, **more: Any) -> AuditResult:
    guarantee = runs.guarantee
    misbehaviour = tuple(
        Misbehaviour(
            **fault._asdict(),
            runs=faults.counts[kind],
            scenario=guarantee.in_words(case),
            input=guarantee.dumped(case),
        )
        for kind, (case, fault) in faults.examples.items()
    )
    more["verdict"] = AuditVerdict.BROKEN if misbehaviour else AuditVerdict.NO_VIOLATION_FOUND
    if confirmed:
        more["verdict"], more["clause"] = (
            AuditVerdict.VIOLATED,
            confirmed.clauses.most_common()[0][0],
        )
        more["failure"] = guarantee.failure(more["clause"], untilted(confirmed.case))
        more["counterexample"] = guarantee.dumped(confirmed.case)
        more["finding"] = measurement_of(guarantee, confirmed)
    return AuditResult(
        seed=guarantee.options["seed"],
        settings=guarantee.settings,
        versions=versions() | runs.pool.other_versions,
        learner=guarantee.subject.name,
        promise=guarantee.promise,
        speculative=runs.speculative,
        misbehaviour=misbehaviour,
        **more,
    )
