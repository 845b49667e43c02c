"""What is said of a model on a table is about the model, and not about chance or our reading."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import pqverify
from pqverify import InputError, PQClassifier
from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.runner import audit_in_process
from pqverify.halfspaces import learn_halfspace
from pqverify.scenarios.halfspaces import above
from pqverify.tables.columns import ColumnReader
from pqverify.tables.files import read_sheet
from pqverify.tables.table import read_table
from tests.table_kit import replay_in_process, use_few_trees

PROMISE = {"label": "y", "epsilon": 0.2, "delta": 0.05}


def audited(model, data, **settings):
    return audit_in_process(guarantee_for(model, data=data, **PROMISE | settings))


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    use_few_trees(monkeypatch, 5)


@pytest.fixture
def rng(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return np.random.default_rng(0)


@pytest.mark.parametrize("fitted", [True, False])
def test_noise_is_not_accused_and_a_planted_slice_is(rng, fitted):
    table = pd.DataFrame(rng.normal(size=(1000, 15)).round(2)).add_prefix("x")
    y, planted = rng.random(1000) < 0.1, table["x3"] > 1.4
    model = DummyClassifier().fit(table, y) if fitted else DummyClassifier()
    assert audited(model, table.assign(y=y), budget=80).exit_code == 0
    found = audited(model, table.assign(y=y | planted), shrink_budget=80)
    assert [each["column"] for each in found.counterexample["slice"]] == ["x3"]


@pytest.mark.parametrize("words", [["None", "mild"], [" mild", "severe"]])
@pytest.mark.parametrize("reader", [{}, {"keep_default_na": False, "skipinitialspace": True}])
def test_a_fitted_model_gets_the_cells_as_its_own_reader_gave_them(rng, words, reader):
    pain = rng.choice(["none at all", *words], 600)
    pd.DataFrame({"pain": pain, "y": pain == words[0]}).to_csv("t.csv", index=False)
    table = pd.read_csv("t.csv", **reader)
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["pain"]))
    model = make_pipeline(columns, DecisionTreeClassifier()).fit(table[["pain"]], table.y)
    assert audited(model, "t.csv", budget=40).nearest == 0
    assert pqverify.predict("t.csv", "t.csv", label="y", estimator=model).mistakes.wrong == 0


@pytest.mark.parametrize("source", ["frame", "t.csv", "t.xlsx"])
def test_a_fitted_model_gets_dates_as_they_were_spelled(rng, source):
    table = pd.DataFrame({"day": ["31/01/2024", "29/02/2024"] * 30, "y": [0, 1] * 30})
    table.to_csv("t.csv", index=False), table.to_excel("t.xlsx", index=False)
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    data, model = table if source == "frame" else source, model.fit(table[["day"]], table.y)
    assert pqverify.predict(data, data, label="y", estimator=model).mistakes.wrong == 0


@pytest.mark.parametrize("through_a_file", [False, True])
def test_dates_are_ordered(rng, through_a_file):
    table = pd.DataFrame({"x": rng.normal(size=3650)})
    model = LogisticRegression(C=1e4).fit(table, table.x > 0)
    table["date"] = pd.date_range("2023-01-01", periods=365).repeat(10)
    table["y"] = (table.x > 0) != (table.date >= "2023-11-01")
    table.to_csv("t.csv", index=False)
    data = "t.csv" if through_a_file else table
    found = audited(model, data, epsilon=0.4, budget=200)
    assert found.counterexample["test"] == "rows with date >= '2023-11-01'"
    guarantee = guarantee_for(model, data=data, **PROMISE | {"epsilon": 0.4})
    assert replay_in_process(guarantee, found.counterexample).exit_code == 1


@pytest.mark.parametrize("text", [["shop"], []])
@pytest.mark.parametrize("file", ["t.parquet", "t.csv"])
def test_long_codes_stay_distinct(rng, file, text):
    table = pd.DataFrame({"shop": 1_600_000_000_000_000_001 + np.arange(200) % 2})
    table = table.assign(y=np.arange(200) % 2)
    table.to_csv(file, index=False) if file == "t.csv" else table.to_parquet(file)
    assert pqverify.predict(file, file, label="y", text=text).mistakes.wrong == 0


def test_predict_uses_a_fitted_model_as_it_is(rng):
    table = pd.DataFrame({"x": rng.normal(size=300), "y": ["high"] * 200 + ["low"] * 100})
    model = DummyClassifier().fit([[0]], ["low"])
    assert set(pqverify.predict(table, table, label="y", estimator=model).predictions) == {"low"}


def test_swapped_columns_are_refused(rng):
    X = pd.DataFrame(rng.normal(size=(300, 2)))
    with pytest.raises(InputError, match="columns"):
        PQClassifier(LogisticRegression()).fit(X, X[0] > 0, X[[1, 0]])


def test_numbers_beside_text_in_lists_stay_numbers(rng):
    x = rng.normal(size=300)
    model = PQClassifier(random_state=0).fit([[each, "a"] for each in x], x > 0)
    assert model.predict([[2.0, "a"], [-2.0, "a"]]).tolist() == [True, False]


@pytest.mark.parametrize("estimator", [Ridge(), make_pipeline(StandardScaler(), Ridge())])
def test_a_regressor_is_refused(rng, estimator):
    with pytest.raises(InputError, match="no scikit-learn classifier"):
        PQClassifier(estimator).fit(rng.normal(size=(300, 2)), rng.integers(0, 5, 300))


@pytest.mark.filterwarnings("ignore")
def test_a_small_table_gives_the_estimator_every_row_that_is_not_held_out(rng):
    X, y = rng.normal(size=(34, 1)), np.arange(34) % 2
    for seed in range(60):
        model = PQClassifier(KNeighborsClassifier(1), random_state=seed).fit(X, y)
        assert model.estimator_.n_samples_fit_ + model.held_out_rows_ == 34


def test_a_thousand_classes_fit_in_little_memory(rng):
    y = np.arange(3000) % 1000
    X = rng.normal(size=(1000, 6))[y] + rng.normal(size=(3000, 6)) / 50
    tracemalloc.start()
    model = PQClassifier(random_state=0).fit(X, y, X[:500])
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    # One of scikit-learn's own trees would take about 20 MB.
    assert peak < 50e6
    assert max(tree.tree_.value.nbytes for tree, _ in model.estimator_[-1].trees_) < 0.5e6
    assert (model.predict(X) == y).mean() > 0.9


def test_workers_share_the_callers_scikit_learn_configuration(rng):
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    columns = make_column_transformer(("passthrough", ["a"]))
    model = make_pipeline(StandardScaler(), columns, LogisticRegression())
    with sklearn.config_context(transform_output="pandas"):
        assert pqverify.audit(model, data=X.assign(y=X.a > 0), budget=20, **PROMISE).exit_code == 0


@pytest.mark.parametrize("seed", [5, 240, 519, 615, 839, 5353, 17987, *range(10, 30)])
@pytest.mark.parametrize("zero_on_the_boundary", [False, True])
def test_decimal_weights_never_give_a_wrong_label(seed, zero_on_the_boundary):
    rng = np.random.default_rng(seed)
    dim = int(rng.integers(2, 5))
    w, theta = rng.integers(-15, 16, dim) / 10, rng.integers(-9, 10) / 10

    def query(Z):
        return np.sign(Z @ w - theta) if zero_on_the_boundary else np.where(Z @ w >= theta, 1, -1)

    X = rng.integers(0, 3, (200, dim)).astype(float)
    hypothesis, selector = learn_halfspace(X, query(X), query, rng)
    grid = np.stack(np.meshgrid(*[np.arange(-4.0, 5)] * dim), -1).reshape(-1, dim)
    positive = hypothesis(grid) > 0
    wrong = (positive != (query(grid) >= 0)) & (positive != above(grid, w, theta))
    assert not (wrong & selector(grid)).any()


def with_labels(rng, labels):
    table = pd.DataFrame({"x": rng.uniform(0, 3, 200).round(2)})
    table["y"] = np.array(labels)[table["x"].astype(int).clip(0, 2)]
    table.to_csv("t.csv", index=False)
    return table


def test_labels_that_are_one_number_are_never_merged_unasked(rng):
    with_labels(rng, ["1.1", "1.10", "1.2"])
    with pytest.raises(InputError, match=r"is the same number as '1\.10?'"):
        pqverify.predict("t.csv", "t.csv", label="y")
    result = pqverify.predict("t.csv", "t.csv", label="y", text=["y"])
    assert set(result.predictions) == {"1.1", "1.10", "1.2"}
    with_labels(rng, ["1", "1.0", "2"])
    assert set(pqverify.predict("t.csv", "t.csv", label="y").predictions) == {1, 2}


@pytest.mark.parametrize(
    "labels",
    [["5%", "10%", "100%"], ["$5", "$10", "$20"], ["1E2", "10E1", "2E1"], ["1-", "1", "2"]],
)
def test_labels_with_a_sign_are_predicted_as_they_are_spelled(rng, labels):
    with_labels(rng, labels)
    result = pqverify.predict("t.csv", "t.csv", label="y")
    assert (set(result.predictions), result.mistakes.wrong < 20) == (set(labels), True)


def test_empty_test_rows_that_move_later_predictions_are_noted(rng):
    table = with_labels(rng, ["a", "b", "c"])
    for row, is_noted in ((5, True), (len(table) - 1, False)):
        table.drop(row).reindex(table.index).to_csv("gaps.csv", index=False)
        notes = pqverify.predict("t.csv", "gaps.csv", label="y").notes
        assert any("later ones move up" in each for each in notes) == is_noted


def test_a_list_of_texts_is_refused_with_what_to_do():
    with pytest.raises(InputError, match="Vectorise the texts"):
        PQClassifier(LogisticRegression()).fit(["good film", "bad film"] * 50, [0, 1] * 50)


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_numbers_need_no_decimal_mark(rng, decimal):
    columns = {"x": [1.234, 2.345] * 10, "z": [1.5, 2] * 10, "typed": ["1,5", "2,5"] * 10}
    pd.DataFrame(columns | {"y": [0, 1] * 10}).to_excel("t.xlsx", index=False)
    table = read_table({"data": "t.xlsx", "label": "y", "decimal": decimal}, "classes")
    assert table.points[:2].tolist() == [[1.234, 1.5, 1.5], [2.345, 2, 2.5]]


@pytest.mark.parametrize("option", ["ignore", "text"])
def test_a_column_that_is_not_read_as_numbers_sets_no_decimal_mark(rng, option):
    columns = {"x": [1.234, 2.345] * 10, "tags": ["1,2", "3,4"] * 10, "y": [0, 1] * 10}
    pd.DataFrame(columns).to_csv("t.csv", index=False)
    table = read_table({"data": "t.csv", "label": "y", option: ["tags"]}, "classes")
    assert table.points[:2, 0].tolist() == [1.234, 2.345]
    test = ColumnReader(read_sheet("t.csv", ["x"])).features_like(table.frame)
    assert test["x"].tolist() == columns["x"]
    assert "decimal commas" in read_table({"data": "t.csv", "label": "y"}, "classes").notes_in_words


@pytest.mark.parametrize("ends", [("9999-12-31", "0001-01-01"), ("31.12.9999", "30.01.2024")])
def test_dates_that_stand_for_no_end_are_read(rng, ends):
    table = pd.DataFrame({"until": [*ends] * 40, "x": rng.normal(size=80), "y": [0, 1] * 40})
    table.to_csv("t.csv", index=False)
    assert pqverify.predict("t.csv", "t.csv", label="y").mistakes.wrong == 0
    assert audited(DummyClassifier(), "t.csv", budget=20).scenarios


def test_a_wrong_label_that_is_a_cell_is_not_saved(rng):
    table = pd.DataFrame({"salary": 51234 + 37.0 * np.arange(200), "y": [0, 1] * 100})
    result = audited(Ridge(alpha=0).fit(table[["salary"]], table.salary), table, budget=20)
    assert "<number>" in result.misbehaviour[0].message


def test_a_pac_audit_on_a_table_promises_nothing_about_slices(rng):
    table = with_labels(rng, [0, 0, 1])
    result = audited(DecisionTreeClassifier(), table, contract="pac", budget=20)
    assert ("slice" in result.promise, "Slices." in " ".join(result.unchecked)) == (False, True)


def test_the_saved_notes_name_no_rare_label_and_bounds_by_group_say_so(rng):
    table = with_labels(rng, ["a", "b", "c"]).assign(site=np.arange(200) // 2)
    table.loc[:1, "y"] = ["Rare Thing", "rare thing"]
    result = pqverify.predict(table, table, label="y", groups="site")
    assert "count as two classes" in str(result.summary)
    assert "rare thing" not in repr(result.summary).lower()
    assert "each group counts alike" in str(result)


def test_a_parquet_file_gives_durations_as_seconds_and_refuses_raw_bytes(rng):
    table = pd.DataFrame({"wait": pd.to_timedelta([1.5, 60] * 10, unit="s"), "y": [0, 1] * 10})
    table.to_parquet("t.parquet")
    assert read_table({"data": "t.parquet", "label": "y"}, "classes").points[0, 0] == 1.5
    table.assign(blob=b"\xff").to_parquet("t.parquet")
    with pytest.raises(InputError, match="bytes that are not text"):
        read_table({"data": "t.parquet", "label": "y"}, "classes")
