"""Under a stated marginal, the auditor finds each known fault and accuses no correct learner."""

import pytest

from benchmarks.marginals import promise_of
from benchmarks.zoo import load_learner, read_manifest
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process


def entries(faulty):
    chosen = [entry for entry in read_manifest("marginal") if entry["faulty"] == faulty]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry["name"])


def audited(entry, **options):
    return audit_in_process(guarantee_for(load_learner(entry), **promise_of(entry), **options))


@entries(faulty=True)
def test_a_faulty_learner_is_caught(entry):
    assert audited(entry, shrink_budget=0).clause == entry["clause"]


@entries(faulty=False)
def test_a_correct_learner_passes(entry):
    assert audited(entry, budget=150).exit_code == 0
