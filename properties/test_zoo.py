"""The auditor on the zoo: it finds each known fault, and accuses no correct learner."""

import pytest

from benchmarks.zoo import load_learner, options_of, read_manifest
from pqverify.contracts.catalogue import audit_evidence


def entries(faulty):
    chosen = [entry for entry in read_manifest() if entry["faulty"] == faulty]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry["name"])


@entries(faulty=True)
def test_a_faulty_learner_is_caught(entry):
    assert audit_evidence(load_learner(entry), **options_of(entry), shrink_budget=0).witness


@entries(faulty=False)
def test_a_correct_learner_passes(entry):
    found = audit_evidence(load_learner(entry), **options_of(entry), budget=300)
    assert (found.witness, found.doubt) == (None, None)
