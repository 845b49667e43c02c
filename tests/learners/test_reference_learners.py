import dataclasses
import functools
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import linprog

from pqverify import InputError, LimitError, learners, make_scenario
from pqverify.contracts.catalogue import audit_evidence
from pqverify.engine.loading import Subject
from pqverify.learners import boxes, halfspaces
from pqverify.scenarios.classes import BOXES, PARITIES, THRESHOLDS
from pqverify.scenarios.halfspaces import HALFSPACES

EPSILON, DELTA = 0.3, 0.1
CUTS = [-1.0, -0.25, 0.0, 0.125, 0.5, 3.0]
FEW = [THRESHOLDS(t=cut) for cut in CUTS]
finite_tds = functools.partial(learners.finite_tds, concepts=FEW)
agnostic_finite_tds = functools.partial(learners.agnostic_finite_tds, concepts=FEW)


def sized(function, **keywords):
    return dataclasses.asdict(function(EPSILON, DELTA, **keywords)) | {
        "dim": keywords.get("dim", 1)
    }


LEARNERS = {
    "thresholds": (learners.threshold_tds, sized(learners.threshold_sizes)),
    "intervals": (learners.interval_tds, sized(learners.interval_sizes)),
    "boxes": (learners.box_tds, sized(learners.box_sizes, dim=2)),
    "halfspaces": (learners.halfspace_tds, sized(learners.halfspace_sizes, dim=2)),
    "parities": (learners.parity_tds, None),
    "finite": (finite_tds, None),
    "agnostic thresholds": (learners.agnostic_threshold_tds, None),
    "agnostic finite": (agnostic_finite_tds, None),
}


def test_moment_matching_is_unsound_outside_its_training_distribution():
    options = {"contract": "tds", "epsilon": EPSILON, "delta": DELTA, "budget": 250}
    options |= sized(learners.moment_sizes)
    evidence = audit_evidence(learners.moment_tds, concepts="thresholds", **options)
    assert "it accepts, and P_test[wrong]" in evidence.witness.finding


def test_the_auditor_refuses_a_misspelt_parameter():
    with pytest.raises(InputError, match="tolerance"):
        Subject.of(learners.box_tds, {"tolerence": 0.1}).function(("X", "y", "X_test", "rng"))


@pytest.mark.parametrize("name", ["thresholds", "intervals", "boxes", "halfspaces"])
@pytest.mark.parametrize("label", [-1, 1])
def test_one_class_with_no_shift_is_accepted(name, label):
    learner, sizes = LEARNERS[name]
    rng = np.random.default_rng(0)
    for _ in range(3):
        X, X_test = (rng.normal(size=(sizes[n], sizes["dim"])) for n in ("train_size", "test_size"))
        assert learner(X, np.full(len(X), label), X_test, rng, epsilon=EPSILON)


def small_sample(name, rng):
    """Lattice rows, so that ties and rows on the boundary are common."""
    dim = {"boxes": rng.integers(1, 4), "halfspaces": rng.integers(1, 4), "parities": 6}.get(
        name, 1
    )
    X, rows = (rng.integers(-3, 4, (size, dim)) / 4 for size in (rng.integers(1, 12), 30))
    concept = {
        "intervals": BOXES(low=-0.25, high=0.25),
        "boxes": BOXES(low=-0.25, high=0.5),
        "halfspaces": HALFSPACES(w=[1, -2, 1][:dim], theta=0.25),
        "parities": PARITIES(coordinates=[0, 2]),
    }.get(name, FEW[2])
    return X, concept(X), rows


@pytest.mark.parametrize("name", LEARNERS)
def test_judging_many_rows_at_once_equals_judging_each(name):
    learner, rng, seen = LEARNERS[name][0], np.random.default_rng(0), set()
    prepare = getattr(learner, "func", learner).prepare
    for _ in range(40):
        X, y, rows = small_sample(name, rng)
        tester = prepare(X, y, rng, tolerance=0.25, **getattr(learner, "keywords", {}))
        context = rng.choice(np.vstack([X, X, rows[:4]]), 4)
        each = [tester(np.vstack([context[:2], row, context[3:]])) is not None for row in rows]
        assert tester.accepts_with(context, 2, rows).tolist() == each
        seen.add(len(set(each)))
    assert 2 in seen


def test_boxes_are_the_same_when_rows_span_several_blocks(monkeypatch):
    X, rows = np.random.default_rng(0).normal(size=(2, 300, 2))
    whole = learners.box_tds.prepare(X, -np.ones(300), None).regions.counts(rows)
    monkeypatch.setattr(boxes, "_BLOCK", 70)
    monkeypatch.setattr(boxes, "_WORDS_AT_ONCE", 500)
    assert np.array_equal(
        learners.box_tds.prepare(X, -np.ones(300), None).regions.counts(rows), whole
    )


@pytest.mark.parametrize("seed", range(25))
def test_a_row_is_in_a_region_exactly_if_a_linear_program_can_relabel_it(seed):
    X, y, rows = small_sample("halfspaces", np.random.default_rng(seed))
    tester, rows = learners.halfspace_tds.prepare(X, y, None), rows[:12]

    def can_relabel(row):
        labels = np.append(y, -tester.hypothesis(row[None]))
        signed = np.column_stack([np.vstack([X, row]), np.ones(len(labels))]) * labels[:, None]
        costs = np.zeros(signed.shape[1])
        return linprog(costs, -signed, -np.ones(len(labels)), bounds=(None, None)).success

    every = np.arange(len(tester.regions.counts(rows)))
    assert np.array_equal(tester.hypothesis(X), y)
    assert tester.regions.cover(rows, every).tolist() == list(map(can_relabel, rows))


@pytest.mark.parametrize("scale", [1, 2.0**-600, 2.0**600])
def test_halfspaces_separate_rows_one_ulp_apart(scale):
    on = np.linspace(0.1, 0.9, 50).repeat(2).reshape(-1, 2) * scale
    X = np.vstack([on, np.column_stack([on[:, 0], np.nextafter(on[:, 1], 0)])])
    y = np.repeat([1, -1], 50)
    assert np.array_equal(learners.halfspace_tds.prepare(X, y, None).hypothesis(X), y)


def test_the_rejectron_loop_takes_any_rivals_and_any_labels():
    rows, offered = np.arange(10.0)[:, None], []

    def find_rival(selected):
        offered.append(len(selected))
        cut = [6, 4, 3][len(offered) - 1]
        return lambda X: np.where(X[:, 0] >= cut, "b", "a")

    found = learners.reject_disputed(
        lambda X: np.full(len(X), "a"), find_rival, rows, tolerance=0.1
    )
    assert (offered, found.gains) == ([10, 6, 4], (0.4, 0.2))
    assert found.rounds_survived(rows).tolist() == [2] * 4 + [1] * 2 + [0] * 4
    assert found.select(rows).tolist() == [True] * 4 + [False] * 6


def test_rejectron_over_a_finite_class_abstains_only_where_it_must():
    scenario = make_scenario([[-2], [-0.5], [1], [4]], FEW[2], [1, 0, 1, 0], [1, 1, 1, 1])
    rng = np.random.default_rng(0)
    selector = learners.rejectron(*scenario.sample(50, 50, rng), rng, concepts=FEW)[1]
    assert selector(scenario.points).tolist() == [True, False, True, True]


@pytest.mark.parametrize("name", list(LEARNERS)[:6])
def test_bad_input_names_its_cause(name):
    learner, X = LEARNERS[name][0], np.ones((2, 1))
    for sample, cause in [
        ((X, [1, -1], X), "agnostic learner"),
        ((X, [1, 0], X), "-1 or \\+1"),
        ((X * np.nan, [1, 1], X), "NaN"),
        ((X, [1, 1], np.ones((2, 3))), "3 columns"),
    ]:
        with pytest.raises(InputError, match=cause):
            learner(*sample, None)


def test_too_many_dimensions_meet_a_limit(monkeypatch):
    monkeypatch.setattr(boxes, "MAX_BOXES", 1000)
    monkeypatch.setattr(halfspaces, "MAX_RAYS", 100)
    X = np.random.default_rng(0).normal(size=(200, 6))
    for learner in (learners.box_tds, learners.halfspace_tds):
        with pytest.raises(LimitError, match="a few dimensions"):
            learner(X, -np.ones(200), X, None)


def test_importing_them_loads_no_heavy_library():
    heavy = "{'sklearn', 'sympy', 'hypothesis'}"
    code = f"import sys, pqverify.learners; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
