"""Audits of estimators, and of learners over a family of distributions."""

from pqverify.auditing.arena import Arena
from pqverify.auditing.entrants import Entrant
from pqverify.auditing.settings import AuditSettings
from pqverify.density.auditing.family_arena import FamilyArena


def arena_for(entrant: Entrant, settings: AuditSettings) -> Arena:
    return FamilyArena(entrant, settings)
