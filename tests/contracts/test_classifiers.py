from fractions import Fraction

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pqverify import ConceptClass, InputError
from pqverify.learners.faulty_example import midpoint_threshold
from pqverify.reporting.audit_text import audit_as_text
from tests.estimator_kit import Selective
from tests.learner_kit import abstainer, bracket, careful, careless, everything, signs


def erm(X, y, *rest):
    """The threshold with the fewest training errors."""
    cuts = np.append(np.unique(X), np.inf)
    best = cuts[((cuts[:, None] <= X[:, 0]) != (y > 0)).sum(axis=1).argmin()]
    return lambda Z: signs(Z[:, 0] >= best)


def counting(X, y, X_test, rng):
    hypothesis, selector = careful(X, y, X_test, rng)
    return hypothesis if (~selector(X_test)).mean() <= 0.04 else None


@pytest.mark.parametrize(
    ("contract", "learner", "clause"),
    [
        ("tds", counting, None),
        ("tds", erm, "soundness"),
        ("tds", lambda *inputs: None, "completeness"),
        ("agnostic-tds", erm, "soundness"),
        ("pq", careful, None),
        ("pq", careless, "accuracy"),
        ("pq", abstainer, "rejection"),
        ("agnostic-pq", careful, "accuracy or rejection"),
        ("rpu", careful, None),
        ("rpu", careless, "accuracy"),
        ("pq-queries", lambda *inputs: lambda X_test: careful(*inputs), None),
        ("pq-queries", lambda *inputs: lambda X_test: careless(*inputs), "accuracy"),
        ("pac", erm, None),
        ("pac", lambda X, y, rng: erm(X[:3], y[:3]), "accuracy"),
    ],
)
def test_each_contract_tells_right_from_wrong(audit_here, contract, learner, clause):
    found = audit_here(learner, contract=contract, train_size=300, shrink_budget=0)
    assert found.verdict == ("violated" if clause else "no-violation-found")
    assert clause is None or found.clause in clause


def test_a_violation_says_how_large_its_loss_is(audit_here):
    found = audit_here(lambda X, y, rng: lambda Z: np.ones(len(Z)), contract="pac")
    labels, weights = (np.array(found.counterexample[key]) for key in ("labels", "train_weights"))
    assert found.finding.loss == pytest.approx(weights[labels < 0].sum() / weights.sum())
    assert f"when it failed was {found.finding.loss:.3g}. The worst" in audit_as_text(found)


@pytest.mark.parametrize("seed", range(3))
def test_a_counterexample_is_small_and_really_breaks_the_learner(audit_here, seed):
    case = audit_here(midpoint_threshold, seed=seed, budget=2000).counterexample
    points, labels = np.array(case["points"]), np.array(case["labels"])
    train, test = np.array(case["train_weights"]), np.array(case["test_weights"])
    rows = np.random.default_rng(0).choice(len(points), 100, p=train / train.sum())
    hypothesis, selector = midpoint_threshold(points[rows], labels[rows], None, None)
    assert len(points) <= 4
    assert labels.tolist() == signs(points[:, 0] >= case["concept"]["t"]).tolist()
    wrong = selector(points) & (hypothesis(points) != labels)
    assert Fraction(int(test @ wrong), int(test.sum())) > Fraction(1, 10)


def test_finding_nothing_says_what_was_tried(audit_here):
    found = audit_here(careful)
    assert found.learner_calls.search + found.learner_calls.confirm == 400
    assert sum(found.tried.values()) == 400
    assert found.worst.runs >= 20
    assert found.worst.failures / found.worst.runs < found.worst.upper_bound < 0.5


def test_one_clause_and_separate_limits(audit_here):
    def fifth_abstainer(X, y, X_test, rng):
        hypothesis, selector = careful(X, y, X_test, rng)
        cut = np.quantile(X, 0.2, method="lower")
        return hypothesis, lambda Z: selector(Z) & (Z[:, 0] >= cut)

    assert audit_here(fifth_abstainer).clause == "rejection"
    assert audit_here(fifth_abstainer, rejection_limit=0.5).clause is None
    assert audit_here(fifth_abstainer, clause="accuracy").clause is None


def test_a_promise_that_assumes_a_margin_is_audited_with_it(audit_here):
    def reaching(X, y, X_test, rng):
        low, high = bracket(X, y)
        return lambda Z: signs(
            Z[:, 0] > high - 0.2
        ), lambda Z: (Z[:, 0] < low + 0.2) | (Z[:, 0] > high - 0.2)

    assert audit_here(reaching, margin=0.1).clause is None
    case = audit_here(reaching, margin=0.02, radius=5).counterexample
    assert np.abs(np.array(case["points"]) - case["concept"]["t"]).min() >= 0.02
    assert np.abs(case["points"]).max() <= 5


@pytest.mark.parametrize("marginal", ["uniform", lambda size, dim, rng: rng.random((size, dim))])
def test_a_promise_that_assumes_a_marginal_is_audited_with_it(audit_here, marginal):
    def within(reach):
        def learner(X, y, X_test, rng):
            hypothesis, selector = careful(X, y, X_test, rng)
            return hypothesis, lambda Z: selector(Z) & (np.abs(Z[:, 0]) <= reach)

        return learner

    assert audit_here(within(1)).clause == "rejection"
    assert audit_here(within(1), marginal=marginal).clause is None
    assert audit_here(within(0.8), marginal=marginal).clause == "rejection"
    assert not any(audit_here(careless, marginal=marginal).counterexample["train_weights"])


def test_a_concept_class_of_your_own_needs_three_things(audit_here):
    discs = ConceptClass(
        "discs",
        positive=lambda X, radius: np.hypot(*X.T) <= radius,
        draw=lambda points, rng: {"radius": float(np.hypot(*points[0]))},
    )

    def on_radii(learner):
        def lifted(X, y, X_test, rng):
            pair = learner(-np.hypot(*X.T)[:, None], y, X_test, rng)
            return [lambda Z, each=each: each(-np.hypot(*Z.T)[:, None]) for each in pair]

        return lifted

    assert audit_here(on_radii(careful), concepts=discs, dim=2, budget=150).clause is None
    assert (
        "radius" in audit_here(on_radii(careless), concepts=discs, dim=2).counterexample["concept"]
    )


def test_an_estimator_is_cloned_and_reseeded_for_each_run(audit_here):
    Selective.seeds.clear()
    assert audit_here(Selective(), budget=100).verdict == "no-violation-found"
    assert len(set(Selective.seeds)) == 100
    assert audit_here(Selective(selects_everything=True)).clause == "accuracy"


@pytest.mark.parametrize("front", [[], [FunctionTransformer(lambda X: 4 * X)]])
def test_a_pipeline_abstains_as_its_last_step_does(audit_here, front):
    assert audit_here(make_pipeline(*front, Selective()), budget=60).verdict == "no-violation-found"


def test_assumptions_that_nothing_meets_are_no_pass(audit_here):
    with pytest.raises(InputError, match="meets the assumptions"):
        audit_here(careful, assume=lambda X, concept: ~everything(X))
