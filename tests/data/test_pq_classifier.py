import decimal
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import signal, sparse
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

from pqverify import InputError, PQClassifier, SelectiveScorer
from pqverify.learners.pq_classifier import METHODS, FewRowsWarning
from pqverify.learners.selective import risk
from pqverify.learners.selective.piles import Piles
from tests.table_kit import use_few_trees


def sample(rows, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, (X[:, 0] + X[:, 1] + rng.normal(0, noise, rows) > 0).astype(int)


@pytest.fixture(autouse=True)
def small_ensemble(monkeypatch):
    """These tables are easy, so the score's own models need fewer trees than they have."""
    monkeypatch.setattr(risk, "_RANDOMISED_TREES", 15)
    monkeypatch.setattr(risk, "_BOOSTED_TREES", 15)


@pytest.fixture
def few_trees(monkeypatch):
    use_few_trees(monkeypatch, 2)


def linear(**options):
    return PQClassifier(LogisticRegression(), random_state=0, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [None, LogisticRegression()], ids=["default", "linear"])
@pytest.mark.usefixtures("few_trees")
def test_passes_the_checks_of_scikit_learn(estimator):
    model = PQClassifier(estimator, random_state=0)
    estimator_checks.check_estimator(model)
    estimator_checks.check_dataframe_column_names_consistency("PQClassifier", model)


@pytest.mark.parametrize("method", METHODS)
def test_abstains_on_remote_rows_and_keeps_its_bound(method):
    X, y = sample(900, 0)
    near, remote = sample(200, 1)[0], sample(200, 2)[0] + [0, 0, 12, 0]
    model = pickle.loads(pickle.dumps(linear(method=method).fit(X, y, np.vstack([near, remote]))))
    fresh = sample(4000, 3)[0]
    assert 1 - model.select(fresh).mean() <= model.rejection_bound_ <= 0.1
    assert model.select(remote).mean() < 0.05
    assert model.select(fresh + np.array([0, 0, 12, 0])).mean() < 0.1
    assert next(iter(model.abstention_drivers(remote))) == 2
    assert np.array_equal(model.select(near), model.abstention_score(near) <= model.threshold_)


def test_with_no_shift_it_keeps_seen_and_new_rows_alike_and_drops_the_doubtful():
    (X, y), (seen, _), (new, truth) = sample(1500, 0), sample(1500, 1), sample(4000, 2)
    model = linear().fit(X, y, seen)
    selected, wrong = model.select(new), model.predict(new) != truth
    assert min(selected.mean(), model.select(seen).mean()) >= 0.9
    assert abs(selected.mean() - model.select(seen).mean()) < 0.03
    assert wrong[~selected].mean() > 4 * wrong[selected].mean()


@pytest.mark.parametrize("jitter", [0, 0.003, 0.05])
def test_piles_on_confident_mistakes_are_dropped(jitter):
    (X, y), (rest, truth) = sample(1000, 0, noise=1), sample(400, 1, noise=1)
    plain = linear().fit(X, y)
    sureness = plain.predict_proba(rest).max(axis=1) * (plain.predict(rest) != truth)
    piles = rest[np.argsort(-sureness)[:10]].repeat(20, axis=0)
    piles += np.random.default_rng(2).normal(0, jitter, piles.shape)
    model = linear().fit(X, y, np.vstack([rest, piles]))
    assert plain.select(piles).all()
    assert model.select(piles).mean() <= 0.1
    assert model.select(rest).mean() > 0.8


@pytest.mark.parametrize("on_mistakes", [True, False])
def test_piles_are_dropped_on_random_mistakes_and_kept_on_random_rows(on_mistakes):
    (X, y), (rest, truth), rng = sample(1000, 0), sample(800, 1), np.random.default_rng(2)
    wrong = linear().fit(X, y).predict(rest) != truth
    piles = rng.permutation(rest[wrong] if on_mistakes else rest)[:40].repeat(15, axis=0)
    X_test = np.vstack([rest, piles + rng.normal(0, 0.02, piles.shape)])
    model = linear().fit(X, y, X_test)
    assert model.select(rest).mean() > 0.85
    assert model.select(piles).mean() < 0.1 if on_mistakes else model.select(piles).mean() > 0.8


@pytest.mark.parametrize("seed", range(5))
def test_planted_piles_are_found_and_no_others(seed):
    rng = np.random.default_rng(seed)
    train, rest = rng.normal(size=(2, 600, dim := int(rng.integers(3, 12))))
    added = rest[:5].repeat(30, axis=0) + rng.normal(0, 0.02 * (seed % 3), (150, dim))
    piles = Piles(train, np.vstack([rest, added]))
    assert piles.unexplained
    assert piles.inside[600:].mean() > 0.95 > 0.03 > piles.inside[:600].mean()
    assert not Piles(train, rest + 1).inside.any()


@pytest.mark.parametrize("kind", ["panel", "time series", "grid"])
def test_rows_that_cluster_in_both_tables_are_answered_in_order_of_risk(kind):
    rng = np.random.default_rng(0)
    rows = {
        "panel": rng.normal(size=(160, 4)).repeat(10, axis=0) + rng.normal(0, 0.02, (1600, 4)),
        "time series": signal.lfilter([0.4], [1, -0.9], rng.normal(size=(1600, 4)), axis=0),
        "grid": (rng.normal(size=(1600, 4)) + 0.4 * (np.arange(1600) >= 1200)[:, None]).round(),
    }[kind]
    y = rows[:, 0] + rows[:, 1] + rng.normal(0, 0.5, 1600) > 0
    model, X_test = linear().fit(rows[:1200], y[:1200], rows[1200:]), rows[1200:]
    selected, sureness = model.select(X_test), model.predict_proba(X_test).max(axis=1)
    assert selected.mean() > 0.8
    assert selected[sureness > 0.9].mean() > 0.98


def test_a_narrow_slice_of_the_training_rows_loses_its_doubtful_rows_first():
    (X, y), rows = sample(2000, 0), sample(3000, 1)[0]
    model = linear().fit(X, y, X_test := rows[rows[:, 2] > 1.2])
    selected, sureness = model.select(X_test), model.predict_proba(X_test).max(axis=1)
    assert 0.2 < selected.mean() < 0.8
    assert selected[sureness > 0.99].mean() > 4 * selected[sureness < 0.9].mean()


def test_a_test_sample_with_repeated_records_is_mostly_kept():
    (X, y), distinct = sample(1000, 0), sample(500, 1)[0]
    X_test = distinct[np.random.default_rng(0).integers(500, size=500)]
    assert linear().fit(X, y, X_test).select(X_test).mean() > 0.7


def test_under_label_shift_it_doubts_the_class_that_became_rare():
    (X, y), (rows, truth) = sample(1500, 0, noise=1), sample(3000, 1, noise=1)
    kept = (truth == 1) | (np.arange(3000) % 8 == 0)
    model = linear().fit(X, y, rows[kept])
    assert (model.predict(rows[kept])[~model.select(rows[kept])] == 0).mean() > 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("few_trees")
def test_a_row_scores_the_same_in_any_batch(method):
    (X, y), X_test = sample(300, 0), sample(120, 1)[0].round() + 0.5
    model = linear(method=method).fit(X, y, X_test)
    alone = [model.abstention_score(row[None])[0] for row in X_test[:5]]
    assert alone == pytest.approx(model.abstention_score(X_test)[:5], abs=1e-4)


@pytest.mark.parametrize(
    "classes",
    [["low", "mid", "high"], [False, True, True], [-7, 0, 2**40], np.array([3, 1, 2], object)],
)
@pytest.mark.usefixtures("few_trees")
def test_any_labels_come_back_as_given(classes):
    X = sample(300, 0)[0]
    y = pd.Series(np.asarray(classes)[np.digitize(X[:, 0], [-0.5, 0.5])], index=range(300, 0, -1))
    model = linear().fit(X, y, X[:50] + 0.1)
    assert (model.predict(X) == y.to_numpy()).mean() > 0.9
    assert model.classes_.tolist() == sorted(set(classes))


@pytest.mark.parametrize(
    "estimator", [SVC(), OutputCodeClassifier(LogisticRegression(), code_size=4)], ids=type
)
def test_an_estimator_needs_no_probabilities(estimator):
    (X, y), (new, truth) = sample(500, 0), sample(1500, 1)
    model = PQClassifier(estimator, random_state=0).fit(X, y, new)
    selected, wrong = model.select(new), model.predict(new) != truth
    assert wrong[selected].mean() < wrong.mean()
    assert not hasattr(model, "predict_proba")


@pytest.mark.usefixtures("few_trees")
def test_a_frozen_model_is_not_refitted():
    X, y = sample(200, 0)
    inverted = LogisticRegression().fit(X, 1 - y)
    model = PQClassifier(FrozenEstimator(inverted), random_state=0).fit(X, y, X + 1)
    assert np.array_equal(model.predict(X), inverted.predict(X))


def untidy(rows, seed):
    X, y = sample(rows, seed, noise=0)
    frame = pd.DataFrame(
        {
            "size": X[:, 0] + X[:, 1],
            "gappy": pd.array(np.where(X[:, 2] > 1, None, X[:, 3].round()), dtype="Int64"),
            "city": np.where(X[:, 2] < -1, None, np.where(X[:, 3] > 0, "Oslo", "Lima")),
            "grade": pd.Categorical(np.where(X[:, 2] > 0, 1, 2)),
            "name": [f"row {seed} {each}" for each in range(rows)],
            "day": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(X[:, 2], "D"),
            "constant": 3,
            "empty": np.nan,
        }
    )
    return frame, y


@pytest.mark.parametrize(
    ("column", "value", "method"),
    [("city", "Pune", "density-ratio"), ("size", np.nan, "risk"), ("constant", 4, "density-ratio")],
)
def test_an_untidy_frame_works_and_a_changed_column_is_named(column, value, method):
    (X, y), (X_test, truth) = untidy(500, 0), untidy(300, 1)
    X_test.loc[:99, column] = value
    model = PQClassifier(method=method, random_state=0).fit(X, y, X_test)
    assert (model.predict(X_test) == truth)[100:].mean() > 0.95
    assert model.select(X_test)[100:].mean() > 0.85
    assert model.select(X_test)[:100].mean() < 0.2
    assert next(iter(model.abstention_drivers(X_test))) == column


def test_a_shift_in_a_column_that_the_label_ignores_costs_no_coverage():
    (X, y), X_test = sample(600, 0), sample(400, 1)[0] + [0, 0, 1.5, 0]
    assert linear().fit(X, y, X_test).select(X_test).mean() > 0.8


DAYS = pd.date_range("2024-01-01", periods=100).repeat(2)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", np.arange(200), "identifies"),
        ("n", np.append(np.arange(120), np.arange(80)), "identifies"),
        ("userId", np.random.default_rng(0).permutation(200) * 997, "identifies"),
        ("code", [f"A-{each}" for each in range(200)], "identifies"),
        ("seen", DAYS, "date"),
        ("seen", DAYS.strftime("%Y-%m-%d"), "date"),
        ("year", np.repeat([2020, 2021, 2022, 2023, 2024], 40), "date"),
        ("seen", np.random.default_rng(0).permutation(DAYS), None),
        (
            "paid",
            np.random.default_rng(0).integers(10**6, size=200) + 10**7 * (np.arange(200) > 119),
            None,
        ),
    ],
)
@pytest.mark.usefixtures("few_trees")
def test_ids_and_later_dates_are_left_out_and_named(name, values, reason):
    X, y = sample(200, 0)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(**{name: values})
    model = PQClassifier(random_state=0).fit(frame[:120], y[:120], frame[120:])
    assert list(model.ignored_columns_) == [name] * bool(reason)
    if reason:
        assert reason in model.ignored_columns_[name]
        rows, changed = frame[120:], frame[120:].assign(**{name: values[0]})
        assert np.array_equal(model.abstention_score(rows), model.abstention_score(changed))


def test_max_error_answers_more_as_the_target_or_the_shift_eases():
    (X, y), (new, truth) = sample(4000, 0, noise=0.6), sample(10_000, 1, noise=0.6)
    coverages = []
    for max_error, ratio_bound in [(0.06, 1), (0.1, 1), (0.3, 1.5), (0.3, 1)]:
        model = linear(max_error=max_error, ratio_bound=ratio_bound).fit(X, y)
        selected, wrong = model.select(new), model.predict(new) != truth
        assert ratio_bound * wrong[selected].mean() <= max_error
        assert 1 - selected.mean() <= model.rejection_bound_
        coverages.append(selected.mean())
    assert 0.4 < coverages[0] < coverages[1] < coverages[2] <= coverages[3] == 1


@pytest.mark.usefixtures("few_trees")
def test_an_error_that_cannot_be_shown_answers_nothing_and_says_so():
    X, y = sample(100, 0)
    with pytest.warns(FewRowsWarning, match="answers nothing"):
        assert not linear(max_error=0.01).fit(X, y).select(X).any()


@pytest.mark.usefixtures("few_trees")
def test_whole_groups_are_held_out_so_the_bound_is_about_new_ones():
    (centres, y), new = sample(150, 0, noise=3), sample(1000, 1)[0]
    X, groups = centres.repeat(8, axis=0), np.arange(150).repeat(8)
    model = PQClassifier(KNeighborsClassifier(12), random_state=0).fit(X, y[groups], groups=groups)
    assert (model.held_out_rows_, model.estimator_.n_samples_fit_) == (30, 120 * 8)
    assert 1 - model.select(new).mean() <= model.rejection_bound_


@pytest.mark.usefixtures("few_trees")
def test_weights_reach_the_last_step_of_a_pipeline_with_their_rows():
    X, y = sample(120, 0)
    flipped = np.arange(120) % 3 > 0
    model = PQClassifier(make_pipeline(StandardScaler(), LogisticRegression()), random_state=0)
    assert model.fit(X, y ^ flipped, sample_weight=~flipped).score(X, y) > 0.8
    with pytest.raises(InputError, match="sample_weight must have shape"):
        model.fit(X, y, sample_weight=[1, 2])


@pytest.mark.usefixtures("few_trees")
def test_the_scorer_charges_for_abstention_so_a_search_can_tune_the_rate():
    X, y = sample(200, 0, noise=1)
    for cost, best in [(0.05, 0.6), (0.95, 0.1)]:
        grid = {"rejection_rate": [0.1, 0.6]}
        search = GridSearchCV(linear(), grid, scoring=SelectiveScorer(cost), cv=2).fit(X, y)
        assert search.best_params_ == {"rejection_rate": best}
    selected, wrong = (model := search.best_estimator_).select(X), model.predict(X) != y
    expected = 1 - (wrong & selected).mean() - 0.3 * (~selected).mean()
    assert SelectiveScorer(0.3)(make_pipeline(model), X, y) == pytest.approx(expected)


@pytest.mark.usefixtures("few_trees")
def test_the_estimator_gets_the_columns_by_name():
    (X, y), (X_test, truth) = untidy(300, 0), untidy(100, 1)
    columns = make_column_transformer((OneHotEncoder(), ["grade"]), ("passthrough", ["size"]))
    model = PQClassifier(make_pipeline(columns, LogisticRegression()), random_state=0)
    assert model.fit(X, y, X_test).score(X_test, truth) > 0.9


@pytest.mark.usefixtures("few_trees")
def test_a_pipeline_transforms_the_test_rows_like_the_others():
    (X, y), X_test = sample(300, 0), sample(200, 1)[0] + [0, 0, 1, 0]
    X, X_test = 100 * X + 1000, 100 * X_test + 1000
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), linear(), transform_input=["X_test"])
        pipeline.fit(X, y, X_test=X_test)
    scaled = StandardScaler().fit(X).transform
    by_hand = linear().fit(scaled(X), y, scaled(X_test))
    scores = pipeline[-1].abstention_score(pipeline[:-1].transform(X_test))
    assert scores == pytest.approx(by_hand.abstention_score(scaled(X_test)))


@pytest.mark.parametrize("with_test", [False, True])
@pytest.mark.usefixtures("few_trees")
def test_wide_sparse_rows(with_test):
    values, chances = np.random.default_rng(0).random((2, 400, 300))
    X = sparse.csr_array(values * (chances < 0.05))
    y = X[:, :150].sum(axis=1) > X[:, 150:].sum(axis=1)
    model = linear().fit(X[:300], y[:300], X[300:] if with_test else None)
    assert model.select(X[300:]).mean() > 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [1, 2, 30, 57])
@pytest.mark.usefixtures("few_trees")
def test_with_few_rows_it_fits_and_says_how_many_it_needs(rows, method):
    X, y = sample(rows, 0)
    with pytest.warns(FewRowsWarning, match="takes 58 training rows"):
        model = linear(method=method).fit(X, y, X[:1] + 1)
    assert np.isfinite(model.abstention_score(X)).all()
    assert model.rejection_bound_ > 0.1 or model.select(X + 100).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.usefixtures("few_trees")
def test_one_class_and_equal_rows_give_finite_scores(method):
    model = linear(method=method).fit(np.ones((80, 2)), ["a"] * 80, np.ones((9, 2)))
    assert np.isfinite(model.abstention_score([[1, 1], [1e308, -1e308]])).all()
    assert model.select([[1, 1]]).all()
    assert model.predict([[5, 5]]).tolist() == ["a"]


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"rejection_rate": 10}, [0, 1], "rejection_rate must lie"),
        ({"method": "boost"}, [0, 1], "nearest is 'tdsboost'"),
        ({"max_error": 0.1, "rejection_rate": 0.2}, [0, 1], "cannot keep both"),
        ({"ratio_bound": 2}, [0, 1], "only with `max_error`"),
        ({}, ["a", None], "no label .* position 1"),
    ],
)
def test_bad_input_is_named(options, y, message):
    with pytest.raises(InputError, match=message):
        PQClassifier(**options).fit([[0], [1]], y)


@pytest.mark.usefixtures("few_trees")
def test_rounding_cannot_reject_the_repeated_row_that_set_the_threshold():
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(3, 2))
    model = PQClassifier(random_state=0).fit(atoms.repeat(100, axis=0), rng.integers(2, size=300))
    assert 1e-12 < model.threshold_ - model.abstention_score(atoms).max() < 1e-6


def sign_of_first(size=600):
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(size, 3)).round(3), columns=list("abc"))
    return X, (X["a"] > 0).to_numpy(int)


@pytest.mark.parametrize("code", [99, 999_999_999])
def test_a_few_outlying_cells_hide_no_shift_and_spoil_no_model(code):
    X, y = sign_of_first()
    far = X[:100].assign(a=X["a"][:100] + 12)
    spoiled = X.copy()
    spoiled.loc[::60, "a"] = code
    model = PQClassifier(random_state=0).fit(spoiled, y, pd.concat([X[:300], far]))
    assert (model.score(X, y) > 0.95, model.select(far).mean()) == (True, 0)


@pytest.mark.parametrize("name", ["income_per_month", "sales_last_month"])
def test_a_change_of_unit_is_no_later_date(name):
    X, y = sign_of_first()
    X[name] = 1000 + 100 * X["a"]
    assert not PQClassifier().fit(X, y, X.assign(**{name: X[name] * 100})).ignored_columns_


def test_tables_that_are_sorted_by_a_quantity_keep_it():
    X, y = sign_of_first()
    X["people"] = np.sort(np.random.default_rng(0).choice(10**7, len(X), replace=False))
    assert not PQClassifier().fit(X[::2], y[::2], X[1::2]).ignored_columns_


@pytest.mark.parametrize(
    "converted",
    [
        lambda a: a.map(lambda value: decimal.Decimal(str(value))),
        lambda a: a.astype(object).mask(a.index == 3, pd.NA),
        lambda a: pd.to_datetime(1e9 + 1e6 * a, unit="s").astype("timestamp[ns][pyarrow]"),
    ],
)
def test_numbers_in_other_types_are_still_numbers(converted):
    X, y = sign_of_first()
    X["a"] = converted(X["a"])
    assert PQClassifier(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


def test_mix_ups_are_refused_and_a_group_may_be_a_pair():
    X, y = sign_of_first()
    with pytest.raises(InputError, match="the model's classes are"):
        PQClassifier(FrozenEstimator(LogisticRegression().fit(X, 2 * y - 1))).fit(X, y)
    with pytest.raises(InputError, match="holds lists"):
        PQClassifier().fit(X.assign(b=[[1, 2]] * len(X)), y)
    pairs = [(row % 20, row % 15) for row in range(len(X))]  # There are 60.
    assert PQClassifier().fit(X, y, groups=pairs).held_out_rows_ <= 30
