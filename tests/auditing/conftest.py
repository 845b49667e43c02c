from types import SimpleNamespace

import pytest

from pqverify.auditing.auditor import Audit
from pqverify.auditing.entrants import Entrant
from pqverify.auditing.runs import RefereeSetup, Runs
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.shift_arena import ShiftArena
from pqverify.engine.pools import InlinePool


@pytest.fixture
def audit_here():
    """The real audit, without the cost of starting a process."""

    def audit(learner, **changes):
        usual = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.1, "delta": 0.05}
        settings = AuditSettings(**usual | {"train_size": 100, "budget": 400} | changes)
        arena = ShiftArena(Entrant.of(learner), settings)
        runs = Runs(InlinePool(RefereeSetup(arena, settings.seed)))
        return SimpleNamespace(**{"clause": None} | Audit(arena, runs, settings).run())

    return audit
