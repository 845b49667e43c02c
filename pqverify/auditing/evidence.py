"""Auditing our own learners inside a claim, with the auditor that users get."""

from typing import Any

from pqverify.auditing.arena import Arena
from pqverify.auditing.auditor import Audit, require_enough_budget
from pqverify.auditing.entrants import Entrant
from pqverify.auditing.runs import RefereeSetup, Runs
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.shift_arena import ShiftArena
from pqverify.engine.pools import InlinePool
from pqverify.engine.verdicts import Evidence, Witness

_SHRINK_BUDGET = 100


def arena_evidence(arena: Arena, settings: AuditSettings) -> Evidence:
    """Audit in this process, which is safe only for code that cannot hang or crash it."""
    require_enough_budget(arena, settings)
    if settings.shrink_budget is None:
        settings = settings.but(shrink_budget=_SHRINK_BUDGET)
    found = Audit(arena, Runs(InlinePool(RefereeSetup(arena, settings.seed))), settings).run()
    if found["ending"] == "interrupted":
        raise KeyboardInterrupt
    calls = found["learner_calls"].search + found["learner_calls"].confirm
    method = f"the auditor, in {calls} learner calls. {arena.promise}"
    if finding := found.get("finding"):
        count = f"in {finding.failures} of {finding.runs} fresh runs {found['failure']}"
        return Evidence(method, found["scenarios"], Witness(found["counterexample"], count))
    faults = [f"the learner misbehaved: {each.message}" for each in found["misbehaviour"]]
    suspects = [
        f"a suspect failed {s.failures} of {s.runs} runs"
        for s in found["suspects"]
        if s.runs and s.failures > s.runs / 2
    ]
    doubt = next(iter(faults + suspects), found["inconclusive"])
    if not (worst := found["worst"]):
        return Evidence(method, found["scenarios"], doubt=doubt)
    count = f"the worst scenario failed {worst.failures} of {worst.runs} fresh runs"
    tightest = Witness({"scenario": list(worst.scenario)}, count)
    slack = settings.delta - worst.failures / worst.runs
    return Evidence(method, found["scenarios"], None, doubt, slack, tightest)


def audit_evidence(learner: Any, **settings: Any) -> Evidence:
    """The evidence for a claim that `learner` keeps the promise that `settings` state."""
    stated = AuditSettings(**settings)
    return arena_evidence(ShiftArena(Entrant.of(learner), stated), stated)
