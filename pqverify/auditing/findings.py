"""Turning tallies and incidents into the parts of a result."""

from typing import Any

from pqverify.auditing.arena import Arena
from pqverify.auditing.incidents import Incidents
from pqverify.auditing.results import AuditVerdict, Measurement, Misbehaviour
from pqverify.auditing.suspects import Suspect

UPPER_BOUND_LEVEL = 0.05


def _measurement(arena: Arena, suspect: Suspect, **bounds: float) -> Measurement:
    return Measurement(
        scenario=tuple(arena.described(suspect.case)),
        runs=suspect.evidence.runs,
        failures=suspect.evidence.failures,
        **bounds,
    )


def bounded_above(arena: Arena, suspect: Suspect) -> Measurement:
    bound = suspect.evidence.upper_bound(UPPER_BOUND_LEVEL)
    return _measurement(arena, suspect, level=UPPER_BOUND_LEVEL, upper_bound=bound)


def verdict_fields(arena: Arena, culprit: Suspect | None, incidents: Incidents) -> dict[str, Any]:
    misbehaviour = tuple(
        Misbehaviour(
            kind=kind,
            message=fault.message,
            traceback=fault.traceback,
            runs=incidents.counts[kind],
            scenario=tuple(arena.described(case)),
            input=arena.saved(case),
            seed=fault.seed,
        )
        for kind, (case, fault) in incidents.examples.items()
    )
    if culprit is None:
        verdict = AuditVerdict.BROKEN if misbehaviour else AuditVerdict.NO_VIOLATION_FOUND
        return {"verdict": verdict, "misbehaviour": misbehaviour}
    assert culprit.level is not None
    bound = culprit.evidence.lower_bound(culprit.level) - arena.leeway
    return {
        "verdict": AuditVerdict.VIOLATED,
        "misbehaviour": misbehaviour,
        "clause": culprit.clause,
        "failure": arena.failure(culprit.clause, culprit.case),
        "counterexample": arena.saved(culprit.case),
        "finding": _measurement(
            arena, culprit, level=culprit.level / arena.alpha_share, lower_bound=bound
        ),
    }
