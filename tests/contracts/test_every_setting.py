"""Any legal promise can be audited, and its counterexample is legal, and survives saving."""

import json

import numpy as np
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from pqverify.contracts.catalogue import guarantee_for
from pqverify.contracts.classifiers import CONTRACTS
from pqverify.scenarios.classes import CONCEPT_CLASSES
from tests.learner_kit import everything, signs


def guesser(contract, abstains, crashes):
    def learner(X, y, *rest):
        if crashes and len(np.unique(X, axis=0)) == crashes:
            raise ValueError("unlucky")

        def hypothesis(Z):
            return signs(everything(Z)) * -y[0]

        pair = hypothesis, lambda Z: everything(Z) ^ abstains
        shapes = {"pq-queries": lambda X_test: pair, "pac": hypothesis}
        return (
            (None if abstains else hypothesis) if "tds" in contract else shapes.get(contract, pair)
        )

    return learner


@st.composite
def promises(draw):
    concepts = draw(st.sampled_from(list(CONCEPT_CLASSES)))
    contract, assumptions = draw(st.sampled_from(list(CONTRACTS))), [{}, {"marginal": "uniform"}]
    if not CONCEPT_CLASSES[concepts].snap:
        assumptions += [{"marginal": "gaussian"}, {"margin": 0.1, "radius": 1}, {"margin": 0.3}]
        assumptions += [{"marginal": "gaussian", "margin": 0.05}]
    variants = [{}, {}, *[{"transductive": True}] * CONTRACTS[contract].sees_test]
    variants += [{"tolerance": 0.03}] * ("tds" in contract)
    if CONTRACTS[contract].agnostic:
        variants += [{"noise": each, "noise_rate": 0.02} for each in ("random", "massart")]
    return {
        "contract": contract,
        "concepts": concepts,
        "dim": CONCEPT_CLASSES[concepts].dim or draw(st.sampled_from([1, 2, 3, 12, 50])),
        "epsilon": draw(st.sampled_from([0.001, 0.1, 0.3])),
        "delta": draw(st.sampled_from([0.001, 0.05, 0.2])),
        "train_size": draw(st.sampled_from([1, 30, 2000])),
        "seed": draw(st.integers(0, 9)),
        **draw(st.sampled_from(assumptions)),
        **draw(st.sampled_from(variants)),
    }


@settings(max_examples=20)
@given(promise=promises(), abstains=st.booleans(), crashes=st.sampled_from([0, 2, 3]))
def test_a_guesser_is_caught(audit_here, promise, abstains, crashes):
    learner = guesser(promise["contract"], abstains, crashes)
    found = audit_here(learner, **promise, shrink_budget=150)
    if found.misbehaviour:
        assert [each.message for each in found.misbehaviour] == ["ValueError: unlucky"]
        if found.verdict == "broken":
            return
    assert found.verdict == "violated"
    guarantee = guarantee_for(learner, **promise)
    scenario = guarantee.restored(json.loads(json.dumps(found.counterexample)))
    assert guarantee.saved(scenario) == found.counterexample
    assert np.linalg.norm(scenario.points, axis=1).max(initial=0) <= promise.get("radius", 1e9)


@settings(max_examples=12)
@given(promise=promises())
@example(
    promise={"contract": "agnostic-pq", "concepts": "thresholds", "epsilon": 0.1, "train_size": 30}
    | {"noise": "random", "noise_rate": 0.02}
)
def test_one_that_answers_nothing_is_never_inaccurate_on_unlucky_samples(audit_here, promise):
    assume(promise["contract"] != "pac")
    clause = "soundness" if "tds" in promise["contract"] else "accuracy"
    learner = guesser(promise["contract"], abstains=True, crashes=0)
    found = audit_here(learner, **promise | {"delta": 1e-6}, clause=clause, budget=60)
    assert found.verdict == "no-violation-found"
    assert "unlucky samples" in found.tried or "marginal" in promise
