"""`check` on the zoo of lemmas: it refutes the slips, and proves the textbook inequalities.

`python -m benchmarks.lemmas` runs the full searches, on several seeds.
"""

import numpy as np
import pytest

from benchmarks.lemmas import ALPHA, claims_of
from benchmarks.zoo import (
    lemmas,
    lemmas_held_out,
    lemmas_held_out_inequalities,
    lemmas_inequalities,
)
from pqverify.engine.exactness import slacks
from pqverify.engine.judging import Effort, gather_evidence
from pqverify.engine.proofs import check_proof


def each(*claims):
    return pytest.mark.parametrize("claim", claims, ids=lambda claim: claim.id)


@each(lemmas.false_commutator, lemmas.false_golden_thompson, lemmas.false_dkw)
def test_a_false_lemma_is_refuted(claim):
    assert gather_evidence(claim, None, Effort(0, ALPHA)).witness


@each(lemmas.golden_thompson, lemmas.softmax, lemmas.dkw)
def test_a_true_lemma_holds_though_it_is_tight(claim):
    found = gather_evidence(claim, None, Effort(0, ALPHA, scale=0.1))
    assert (found.witness, found.doubt) == (None, None)


@each(*claims_of(lemmas_inequalities, ""))
def test_only_the_true_inequalities_are_proved(claim):
    assert (check_proof(claim.proof.steps).gap is None) == claim.id.startswith("true")


@each(*claims_of(lemmas_held_out, "false"), *claims_of(lemmas_held_out_inequalities, "false"))
def test_a_held_out_twin_is_false_at_its_known_witness(claim):
    case = (lemmas_held_out.WITNESSES | lemmas_held_out_inequalities.WITNESSES)[claim.id]
    if "rng" not in claim.checker.parameters:
        assert slacks(claim(**case))[1] < -1e-12
        return
    rng = np.random.default_rng(0)
    runs = [claim(**case, rng=rng) for _ in range(500)]
    scores = np.concatenate([each.scores for each in runs])
    assert scores.mean() - 5 * scores.std() / np.sqrt(len(scores)) > runs[0].bound.limit
