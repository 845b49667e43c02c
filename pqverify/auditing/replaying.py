"""Running one saved case again, on fresh seeds, until it is refuted or cleared."""

import math
from typing import Any

from pqverify.auditing.arena import Arena, Case
from pqverify.auditing.findings import bounded_above, verdict_fields
from pqverify.auditing.incidents import Incidents
from pqverify.auditing.results import Ending, LearnerCalls
from pqverify.auditing.runs import Runs, Task
from pqverify.auditing.settings import DEFAULT_BUDGET, AuditSettings
from pqverify.auditing.suspects import Suspect
from pqverify.engine.sequential import DOUBT_LEVEL, Tally


def _cleared(tally: Tally, allowed: float) -> bool:
    return Tally(tally.runs, tally.runs - tally.failures).refutes(1 - allowed, DOUBT_LEVEL)


def replay_case(
    arena: Arena, case: Case, runs: Runs, settings: AuditSettings, seed: str | None = None
) -> dict[str, Any]:
    """The fields of an `AuditResult` that the replay decides. `seed` is that of a saved crash."""
    suspect = Suspect(case, settings.delta + arena.leeway, level=settings.alpha * arena.alpha_share)
    incidents = Incidents()
    ending: Ending = "budget"
    try:
        if seed:
            incidents.record(case, runs.result(Task("crash", case, "search", seed=seed)))
        for run in runs.repeated("replay", case, "confirm", settings.max_calls):
            suspect.record(run, as_evidence=True)
            incidents.record(case, run)
            if suspect.confirmed:
                ending = "violation"
            elif incidents.too_many:
                ending = "faults"
            elif _cleared(suspect.doubts, settings.delta):
                ending = "cleared"
            spent = suspect.evidence.runs >= settings.calls
            if ending != "budget" or (spent and suspect.runs_needed == math.inf):
                break
    except KeyboardInterrupt:
        ending = "interrupted"
    fields = verdict_fields(arena, suspect if suspect.confirmed else None, incidents)
    if not suspect.confirmed:
        fields["worst"], doubts = bounded_above(arena, suspect), suspect.doubts
        if doubts.failures > settings.delta * doubts.runs:
            fields["inconclusive"] = suspect.doubt(doubts.runs)
        elif ending == "budget" and doubts.runs < DEFAULT_BUDGET:
            fields["inconclusive"] = f"{doubts.runs} runs are too few to show that it is fixed"
    return fields | {
        "learner_calls": LearnerCalls(confirm=suspect.evidence.runs),
        "speculative": runs.speculative,
        "ending": ending,
        "replayed": True,
        "scenarios": 1,
    }
