import pickle

import numpy as np
import pytest

from benchmarks.halfspace_families import (
    EPSILON,
    FAMILIES,
    Problem,
    every_margin,
    gaussian,
    integer_ties,
    probes,
    trial,
)
from pqverify.engine.errors import InputError, LimitError
from pqverify.halfspaces import (
    bisection_queries,
    learn_halfspace,
    learn_halfspace_pq,
    learn_halfspace_tds,
    printed_queries,
    provable_queries,
)


def rounded_onto_the_boundary(size, rng):
    return gaussian(size, rng).at_margins(0)


def decimal_weights(size, rng):
    return integer_ties(size, rng)._replace(w=np.arange(1, 7) / 10, theta=0.3)


def two_unit_weights(size, rng):
    """A float64 oracle for this is itself a halfspace, half an ulp from the true one."""
    return Problem(rng.integers(0, 4, (size, 2)).astype(float), np.ones(2), 3.0)


def negligible_weight(size, rng):
    """No query is long enough to weigh the second column against theta."""
    return Problem(np.c_[rng.integers(3, size=size), np.zeros(size)], np.array([1, 1e-200]), 1.0)


def learned_from(problem, **options):
    return learn_halfspace(problem.X, problem.exact(problem.X), problem.exact, 0, **options)


@pytest.mark.parametrize("oracle", ["exact", "float64"])
@pytest.mark.parametrize("family", FAMILIES)
def test_hard_families_are_labelled_and_never_wrongly(family, oracle):
    for seed in range(3):
        result = trial(FAMILIES[family], seed, oracle)
        assert result.wrong == 0
        assert result.rejection <= EPSILON
        assert result.learned.epsilon_met


@pytest.mark.parametrize("family", FAMILIES)
def test_a_float32_oracle_misleads_nothing_once_declared(family):
    result = trial(FAMILIES[family], 0, "float32", precision="float32")
    assert result.wrong == 0
    assert result.learned.epsilon_met or result.rejection > EPSILON / 4


@pytest.mark.parametrize("family", [name for name in FAMILIES if "50" not in name])
def test_the_gaussian_learner_keeps_the_same_promise(family):
    result = trial(FAMILIES[family], 0, "float64", margin_learner="gaussian")
    assert result.wrong == 0
    assert result.rejection <= EPSILON


@pytest.mark.parametrize("family", [rounded_onto_the_boundary, decimal_weights, two_unit_weights])
def test_rows_within_rounding_of_the_boundary(family):
    for seed in range(5):
        exact, rounding = trial(family, seed, "exact"), trial(family, seed, "float64")
        assert exact.wrong == rounding.wrong == 0
        assert exact.rejection <= EPSILON


def test_a_weight_of_one_third_is_not_reported_as_a_disagreement():
    for seed in range(5):
        X = np.random.default_rng(seed).integers(-6, 7, (500, 2)).astype(float)
        problem = Problem(X, np.array([1 / 3, 1]), 0.0)
        learned = learn_halfspace(X, problem.exact(X), problem.float64, seed)
        assert (learned.hypothesis(X) == problem.exact(X))[learned.selector(X)].all()


def test_missing_epsilon_is_reported():
    result = trial(rounded_onto_the_boundary, 0, "float64")
    assert not result.learned.epsilon_met
    assert result.learned.rejection == result.rejection == 1


def test_a_weight_too_small_to_find_is_not_taken_for_zero():
    learned = learned_from(negligible_weight(200, np.random.default_rng(0)))
    assert learned.selector([[1, 0], [1, -5]]).tolist() == [True, False]


@pytest.mark.parametrize("scale", [1e-300, 1e-150, 1e150, 1e300])
def test_extreme_scales_are_never_wrong(scale):
    rng = np.random.default_rng(0)
    problem = gaussian(300, rng, dim=3)
    problem = Problem(problem.X * scale, problem.w, problem.theta * scale)
    learned = learned_from(problem)
    selected = learned.selector(problem.X)
    assert (learned.hypothesis(problem.X) == problem.exact(problem.X))[selected].all()
    assert learned.rejection == pytest.approx(1 - selected.mean())


@pytest.mark.parametrize("family", [every_margin, integer_ties])
def test_the_record_adds_up(family):
    problem, asked = family(1000, np.random.default_rng(0)), []

    def query(rows):
        asked.append(len(rows))
        return problem.exact(rows)

    learned = learn_halfspace(problem.X, problem.exact(problem.X), query, 0)
    left = [1000] + [each.remaining - each.removed for each in learned.rounds]
    assert [each.remaining for each in learned.rounds] == left[:-1]
    assert left[-1] == (~learned.selector(problem.X)).sum() == round(1000 * learned.rejection)
    assert learned.queries == sum(asked) >= sum(each.queries for each in learned.rounds)
    assert learned.rounds[0].queries == bisection_queries(problem.X.shape[1] + 1)


def test_query_counts():
    # 2000 * 10 * 40 * ln(1000), and 180 pi (sqrt(10) + sqrt(2 ln 100))^2, rounded up.
    assert (printed_queries(10, 0.01), provable_queries(10, 0.01)) == (5_526_205, 21_718)
    assert printed_queries(1, np.exp(-1.0001), margin=1) == 2001


def test_the_printed_constants_run_or_are_refused_at_once():
    learned = learned_from(gaussian(50, np.random.default_rng(0), dim=1), margin_learner="printed")
    assert learned.rounds[0].queries > printed_queries(2, 0.05)
    assert learned.epsilon_met
    with pytest.raises(LimitError, match="after 0 so far"):
        learned_from(gaussian(50, np.random.default_rng(0), dim=50), margin_learner="printed")


def test_an_answer_does_not_depend_on_the_batch():
    rng = np.random.default_rng(0)
    problem = gaussian(500, rng)
    learned = learned_from(problem, thorough=True)
    rows = problem.at_margins(np.linspace(1e-15, 2e-14, 500)).X
    assert 0.05 < learned.selector(rows).mean() < 0.95
    for predictor in learned:
        assert predictor(rows).tolist() == [predictor(row[None])[0] for row in rows]


def test_the_result_is_a_pair_that_pickles_without_the_oracle():
    rng = np.random.default_rng(0)
    problem = integer_ties(500, rng)
    learned = learn_halfspace(problem.X, problem.exact(problem.X), lambda X: problem.exact(X), rng)
    copy, rows = pickle.loads(pickle.dumps(learned)), probes(problem, rng)
    hypothesis, selector = copy
    assert copy.rounds == learned.rounds
    assert (hypothesis(rows) == learned.hypothesis(rows)).all()
    assert (selector(rows) == learned.selector(rows)).all()
    assert hypothesis(rows[:0]).shape == selector(rows[:0]).shape == (0,)
    with pytest.raises(InputError, match="must have 6"):
        selector(rows[:, :2])


@pytest.mark.parametrize(
    "positive",
    [
        lambda X: (X**2).sum(axis=1) < 3,
        lambda X: (X**2).sum(axis=1) < 300,
        lambda X: X[:, 0] * X[:, 1] > 0,
        lambda X: (X[:, 0] > 0) & (X[:, 1] > 0),
        lambda X: np.sin(1e3 * X.sum(axis=1)) > 0,
    ],
)
def test_an_oracle_that_is_no_halfspace_is_refused(positive):
    def query(rows):
        return np.where(positive(rows), 1, -1)

    for seed in range(5):
        X = np.random.default_rng(seed).standard_normal((300, 3))
        with pytest.raises(InputError, match="no halfspace"):
            learn_halfspace(X, query(X), query, seed)


def test_any_one_wrong_label_is_noticed():
    problem = gaussian(2000, np.random.default_rng(0))
    distances = np.abs(problem.X @ problem.w - problem.theta)
    for row in (distances.argmax(), distances.argmin()):
        y = problem.exact(problem.X)
        y[row] *= -1
        with pytest.raises(InputError, match="disagrees with y"):
            learn_halfspace(problem.X, y, problem.float64, 0)


def test_labels_that_break_ties_the_other_way_are_noticed():
    problem = integer_ties(500, np.random.default_rng(0))
    y = np.where(problem.X @ problem.w > problem.theta, 1, -1)
    with pytest.raises(InputError, match="disagrees with y"):
        learn_halfspace(problem.X, y, problem.float64, 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": [[0.0], [np.nan]]}, "row 1 of X holds NaN"),
        ({"X": np.empty((0, 1)), "y": []}, "needs at least 1"),
        ({"y": [0, 1]}, r"y must be -1 or \+1, not 0"),
        ({"y": [1]}, "one label a row"),
        ({"query": None}, "query must be a function"),
        ({"query": lambda X: X[:, 0] > 0}, "not 0; map 0/1 labels"),
        ({"query": lambda X: 1}, "the oracle's answer has shape"),
        ({"epsilon": 0}, "epsilon"),
        ({"thorough": True, "fallback": False}, "`thorough` needs"),
        ({"delta": 1}, "delta"),
        ({"precision": "float46"}, "the nearest is 'float64'"),
        ({"margin_learner": "gauss"}, "the nearest is 'gaussian'"),
    ],
)
def test_bad_input_is_named(changes, message):
    given = {"X": [[-1.0], [1.0]], "y": [-1, 1], "query": lambda X: np.where(X[:, 0] > 0, 1, -1)}
    with pytest.raises(InputError, match=message):
        learn_halfspace(**{**given, **changes})


def test_the_pq_form_asks_nothing_once_it_has_the_test_rows():
    problem, closed = gaussian(300, np.random.default_rng(0)), False

    def query(rows):
        assert not closed
        return problem.exact(rows)

    finish, closed = learn_halfspace_pq(problem.X, query(problem.X), query, 0), True
    hypothesis, selector = finish(X_test := problem.X + 5)
    assert selector(X_test).mean() > 0.9
    assert (hypothesis(X_test) == problem.exact(X_test))[selector(X_test)].all()


def test_the_tds_form_rejects_only_what_it_cannot_label():
    problem = gaussian(300, np.random.default_rng(0))

    def tds(X_test):
        return learn_halfspace_tds(problem.X, problem.exact(problem.X), X_test, 0, problem.float64)

    near = problem.at_margins(np.resize([1e-12, -1e-12], 300)).X
    for X_test in (problem.X, problem.X * 1e6 + 3, near):
        assert (tds(X_test)(X_test) == problem.exact(X_test)).all()
    assert tds(problem.at_margins(0).X) is None
    with pytest.raises(InputError, match="no fewer than 72"):
        tds(problem.X[:71])


@pytest.mark.parametrize("test_size", [36, 53, 54])
def test_a_rare_tie_is_no_cause_for_false_alarms(test_size):
    """One tie in 80 rows is about the worst mass. Too few rows to allow for it are refused."""
    problem, alarms = Problem(None, np.array([1.0, 2]), 1.0), []
    for rng in map(np.random.default_rng, range(100)):
        rows = rng.standard_normal((100 + test_size, 2))
        rows[rng.random(len(rows)) < 1 / 80] = [1, 0]
        given = rows[:100], problem.exact(rows[:100]), rows[100:], rng, problem.float64
        if test_size < 54:
            with pytest.raises(InputError, match="could cause a false alarm"):
                learn_halfspace_tds(*given, epsilon=0.1)
            return
        alarms.append(learn_halfspace_tds(*given, epsilon=0.1) is None)
    assert np.mean(alarms) <= 0.05


def test_algorithm_5_alone_leaves_ties_and_says_so():
    learned = learned_from(integer_ties(500, np.random.default_rng(0)), fallback=False)
    assert {each.stage for each in learned.rounds} == {"forster"}
    assert not learned.epsilon_met
