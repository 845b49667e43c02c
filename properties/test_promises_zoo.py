"""The contracts that libraries state: each known fault is found, and no tight learner accused."""

import pytest

from benchmarks.promises import audit_entry, read_manifest


def entries(faulty):
    chosen = [entry for entry in read_manifest() if entry["faulty"] == faulty]
    return pytest.mark.parametrize("entry", chosen, ids=lambda entry: entry["name"])


@entries(faulty=True)
def test_a_faulty_learner_is_caught(entry):
    assert audit_entry(entry).verdict == "violated"


@entries(faulty=False)
def test_a_correct_learner_passes(entry):
    assert audit_entry(entry, budget=200).exit_code == 0
