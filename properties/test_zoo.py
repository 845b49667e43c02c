"""The auditor on the zoo: it finds each known fault, and accuses no correct learner."""

import pytest

from benchmarks.zoo import load_learner, options_of, read_manifest
from pqverify.contracts.catalogue import audit_evidence


def entries(faulty, zoo="manifest", most_delta=1):
    chosen = [e for e in read_manifest(zoo) if e["faulty"] == faulty and e["delta"] <= most_delta]
    chosen = [entry for entry in chosen if entry["set"] != "held-out"]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry["name"])


@entries(faulty=True)
def test_a_faulty_learner_is_caught(entry):
    assert audit_evidence(load_learner(entry), **options_of(entry), shrink_budget=0).witness


@entries(faulty=True, zoo="rare", most_delta=0.001)
def test_a_rare_fault_is_caught(entry):
    assert audit_evidence(load_learner(entry), **options_of(entry), shrink_budget=0).witness


@entries(faulty=False, zoo="rare", most_delta=0.01)
def test_a_learner_that_only_just_keeps_its_promise_passes(entry):
    found = audit_evidence(load_learner(entry), **options_of(entry), budget=300)
    assert (found.witness, found.doubt) == (None, None)


@entries(faulty=False)
def test_a_correct_learner_passes(entry):
    found = audit_evidence(load_learner(entry), **options_of(entry), budget=300)
    assert (found.witness, found.doubt) == (None, None)
