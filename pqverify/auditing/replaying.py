"""Running one saved case again, on fresh seeds, until it is refuted or cleared."""

from typing import Any

from pqverify.auditing.arena import Arena, Case
from pqverify.auditing.findings import bounded_above, verdict_fields
from pqverify.auditing.incidents import Incidents
from pqverify.auditing.results import Ending, LearnerCalls
from pqverify.auditing.runs import Runs
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.suspects import Suspect
from pqverify.engine.sequential import Tally

_CLEARING_LEVEL = 0.01
_SUSPICIOUS_LEVEL = 0.001


def _cleared(tally: Tally, allowed: float) -> bool:
    return Tally(tally.runs, tally.runs - tally.failures).refutes(1 - allowed, _CLEARING_LEVEL)


def replay_case(arena: Arena, case: Case, runs: Runs, settings: AuditSettings) -> dict[str, Any]:
    """The fields of an `AuditResult` that the replay decides."""
    suspect = Suspect(case, settings.delta + arena.leeway, level=settings.alpha)
    incidents = Incidents()
    ending: Ending = "budget"
    try:
        for run in runs.repeated("replay", case, "confirm", settings.budget):
            suspect.record(run, as_evidence=True)
            incidents.record(case, run)
            if suspect.confirmed:
                ending = "violation"
            elif incidents.too_many:
                ending = "faults"
            elif _cleared(suspect.evidence, suspect.allowed):
                ending = "cleared"
            if ending != "budget":
                break
    except KeyboardInterrupt:
        ending = "interrupted"
    fields = verdict_fields(arena, suspect if suspect.confirmed else None, incidents)
    if not suspect.confirmed:
        fields["worst"] = bounded_above(arena, suspect)
        if suspect.evidence.refutes(suspect.allowed, _SUSPICIOUS_LEVEL):
            fields["inconclusive"] = "it still fails often, but the budget could not confirm it"
    return fields | {
        "learner_calls": LearnerCalls(confirm=suspect.evidence.runs),
        "speculative": runs.speculative,
        "ending": ending,
        "replayed": True,
        "scenarios": 1,
    }
