import inspect
import itertools
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import pqverify
from pqverify import InputError, PQClassifier
from pqverify.contracts.catalogue import guarantee_for
from pqverify.contracts.slices.search import Slicer
from pqverify.contracts.slices.trials import SliceCase
from pqverify.engine.runner import audit_in_process
from pqverify.engine.runs import RunSetup, Task
from pqverify.tables import table as tables
from pqverify.tables.table import Condition, Table, members
from tests.table_kit import replay_in_process, use_few_trees

PROMISE = {"label": "ill", "epsilon": 0.2, "delta": 0.05}


def patients(count=800):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "dose": rng.normal(size=count).round(3),
            "age": rng.integers(30, 80, count),
            "pulse": rng.integers(80, 200, count),
        }
    )
    return frame.assign(ill=np.where(frame["dose"] > 0, "yes", "no"))


def with_exception(frame):
    """The rule is reversed for the old with a low pulse."""
    odd = (frame["age"] > 62) & (frame["pulse"] <= 120)
    return frame.assign(ill=np.where(odd != (frame["dose"] > 0), "yes", "no")), odd


def by_dose(X, y, X_test, rng):
    return (lambda Z: np.where(Z[:, 0] > 0, 1, -1)), (lambda Z: np.ones(len(Z), bool))


def audited(learner, data, **settings):
    return audit_in_process(guarantee_for(learner, data=data, **PROMISE | settings))


def one_run(learner, data, case=None, purpose="confirm", **settings):
    guarantee = guarantee_for(learner, data=data, **PROMISE | settings)
    return RunSetup(guarantee)()(Task("0", case or SliceCase(), purpose, 1 / 4))


def test_finds_names_and_replays_the_slice_that_a_fitted_pipeline_gets_wrong(tmp_path):
    clean, (frame, odd) = patients(), with_exception(patients())
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    model.fit(clean[["pulse", "dose"]], clean["ill"])
    frame.to_csv(data := tmp_path / "t.csv", sep=";", decimal=",", index=False)
    case = (result := audited(model, data)).counterexample
    assert (result.exit_code, result.clause) == (1, "accuracy")
    found = frame.eval(case["test"].removeprefix("rows with "))
    assert (found != odd).sum() <= odd.sum() / 10  # The search sees only half of the rows.
    assert case["slice_rows"] == found.sum()
    assert case["selected_and_wrong"] > 0.9
    assert f"of {case['held_back_rows']} rows held back" in result.finding.scenario[0]
    for rows, exit_code in [(frame.iloc[::-1, ::-1], 1), (clean, 0)]:
        guarantee = guarantee_for(model, data=rows, **PROMISE)
        assert replay_in_process(guarantee, case).exit_code == exit_code


class Counting:
    """A fitted model that goes by the dose, and keeps the size of each batch."""

    def __init__(self):
        self.batches = []

    def predict(self, X):
        self.batches.append(len(X))
        return np.where(X["dose"] > 0, "yes", "no")


def with_mistakes(frame, wrong):
    return frame.assign(ill=np.where(wrong != (frame["dose"] > 0), "yes", "no"))


def test_a_wide_slice_is_confirmed_where_the_worst_is_too_small_and_both_are_shown():
    frame, model = patients(4000), Counting()
    wide, worst = frame["age"] >= 55, (frame["age"] >= 55) & (frame["pulse"] < 83)
    chances = np.select([worst, wide], [0.9, 0.5], 0.1)
    data = with_mistakes(frame, np.random.default_rng(1).random(4000) < chances)
    result = audited(model, data, epsilon=0.36, min_slice=0.008)
    assert result.counterexample["slice"][0]["column"] == "age"
    assert result.counterexample["slice_rows"] > 5 * worst.sum()
    (note,) = (each for each in result.unchecked if "not confirmed" in each)
    shown = frame.eval(re.search("rows with (.*?), ", note)[1])
    assert (shown & worst).sum() > worst.sum() / 2
    assert f"({(shown & (data['ill'] != frame['ill'])).sum()} of {shown.sum()} rows)" in note
    assert model.batches == [4000, 256]


def test_a_fitted_model_that_passes_is_not_run_for_the_whole_budget():
    data = with_mistakes(patients(), np.random.default_rng(1).random(800) < 0.05)
    result = audited(Counting(), data)
    assert result.exit_code == 0
    assert result.learner_calls.search + result.learner_calls.confirm < 200
    assert any("not confirmed: rows with" in each for each in result.unchecked)


def test_a_fitted_model_that_depends_on_its_batch_is_broken():
    class Centring(Counting):
        def predict(self, X):
            return np.where(X["age"] > X["age"].mean(), "yes", "no")

    data = patients().assign(ill=lambda rows: np.where(rows["age"] > 72, "yes", "no"))
    assert "rest of the batch" in one_run(Centring(), data).fault.message


def test_mistakes_in_a_slice_under_the_least_size_are_no_violation():
    frame, odd = with_exception(patients())
    least = round(odd.mean() / 0.2 + 0.01, 2)
    result = audited(by_dose, frame, min_slice=least, budget=300)
    assert result.exit_code == 0
    assert result.nearest > 0.6


def test_a_learner_that_errs_only_where_it_was_not_trained_is_caught_there():
    frame, _ = with_exception(patients(3000))
    result = audited(DecisionTreeClassifier(), frame, shrink_budget=0)
    assert result.counterexample["train"] == "the other rows"


@pytest.mark.parametrize(("train_size", "size"), [(None, 400), (5000, 5000)])
def test_rows_repeat_only_if_more_are_asked_for_than_there_are(train_size, size):
    samples = []

    def learner(X, y, X_test, rng):
        samples.append(X)
        return by_dose(X, y, X_test, rng)

    one_run(learner, patients(), train_size=train_size)
    assert (len(samples[0]), len(np.unique(samples[0], axis=0))) == (size, 400)


def test_abstaining_everywhere_breaks_the_rejection_clause_with_no_shift():
    def timid(X, y, X_test, rng):
        return by_dose(X, y, X_test, rng)[0], lambda Z: Z[:, 1] > 60

    result = audited(timid, patients())
    assert (result.clause, result.counterexample["test"]) == ("rejection", "all rows")


def test_abstaining_on_the_rows_of_the_test_sample_is_not_counted_as_rejection():
    """A fresh row is never one of those, and they are an eighth of this table."""

    def memorising(X, y, X_test, rng):
        return by_dose(X, y, X_test, rng)[0], lambda Z: ~np.isin(Z[:, 0], X_test[:, 0])

    frame = patients(4000).assign(dose=lambda rows: rows["dose"] * (1 + rows.index * 1e-9))
    run = one_run(memorising, frame, epsilon=0.15, test_size=500)
    assert run.losses["rejection"] < 0.005


@pytest.mark.parametrize(("share", "clause"), [(0.2, None), (0.5, "accuracy")])
def test_a_loss_of_epsilon_is_no_failure(share, clause):
    frame = patients()
    frame.loc[: int(share * 800) - 1, "dose"] *= -1
    assert one_run(by_dose, frame).clause == clause


def test_a_predictor_that_tosses_coins_is_judged_by_its_mean():
    def noisy(X, y, X_test, rng):
        hypothesis, selector = by_dose(X, y, X_test, rng)
        return lambda Z: hypothesis(Z) * rng.choice([1, -1], len(Z), p=[0.81, 0.19]), selector

    work = RunSetup(guarantee_for(noisy, data=patients(), **PROMISE))()
    runs = [work(Task(str(seed), SliceCase(), "confirm", 1 / 4)) for seed in range(25)]
    assert any(run.losses["accuracy"] > 0.2 for run in runs)
    assert not any(run.clause for run in runs)


def test_dependence_on_the_batch_is_a_fault():
    def centring(X, y, X_test, rng):
        return lambda Z: np.where(Z[:, 1] > Z[:, 1].mean(), 1, -1), lambda Z: Z[:, 0] < 99

    assert "rest of the batch" in one_run(centring, patients()).fault.message


def test_a_tds_learner_must_accept_only_where_nothing_has_shifted():
    def refusing(X, y, X_test, rng):
        return None

    assert one_run(refusing, patients(), contract="tds").clause == "completeness"
    old = SliceCase((Condition(1, ">", 60),))
    assert one_run(refusing, patients(), old, contract="tds").clause is None


def test_a_pipeline_that_ends_in_a_selector_gets_the_test_rows_and_abstains(monkeypatch):
    use_few_trees(monkeypatch, 5)
    frame, _ = with_exception(patients(3000))
    shift = SliceCase((Condition(1, ">", 62), Condition(2, "<=", 120)), held_out=True)
    plain = make_pipeline(StandardScaler(), LogisticRegression())
    selective = make_pipeline(StandardScaler(), PQClassifier(LogisticRegression()))
    assert one_run(plain, frame, shift).clause == "accuracy"
    assert one_run(selective, frame, shift).clause is None


def test_text_gaps_and_three_classes_are_sliced_in_the_users_terms():
    frame = patients().assign(ward=np.resize(["north", "south", "east", None], 800))
    frame.loc[frame["ward"] == "east", "ill"] = "unsure"
    columns = make_column_transformer((OneHotEncoder(), ["ward"]), ("passthrough", ["dose"]))
    model = make_pipeline(columns, DecisionTreeClassifier()).fit(
        frame.drop(columns="ill"), frame["ill"]
    )
    assert one_run(model, frame, purpose="search").nearness == 0
    for odd, words in [("south", "ward = 'south'"), (None, "ward is empty")]:
        changed = frame.assign(
            ill=frame["ill"].mask(frame["ward"].fillna("") == (odd or ""), "unsure")
        )
        guarantee = guarantee_for(model, data=changed, **PROMISE)
        run = one_run(model, changed, case := SliceCase(probes=1), "search")
        saved = json.loads(
            json.dumps(guarantee.saved(aimed := next(guarantee.refined(case, run))[1]))
        )
        assert saved["test"] == f"rows with {words}"
        assert guarantee.restored(saved) == aimed


@pytest.mark.parametrize("seed", range(4))
def test_the_search_does_as_well_as_trying_every_pair_of_cuts(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(8, size=(500, 4))
    wrong = rng.random(500) < 0.1 + 0.5 * ((points[:, 0] > 4) & (points[:, 2] < 3))
    cuts = [side for x in points.T for cut in range(7) for side in (x <= cut, x > cut)]
    pairs = (first & second for first, second in itertools.product(cuts, cuts))
    best = max(wrong[inside].mean() for inside in pairs if inside.sum() >= 40)
    table = Table(pd.DataFrame(points), pd.Series(wrong))
    found = Slicer(table, 40).worst(np.arange(500), wrong)[-1]
    inside = members([Condition(*each) for each in found], table.points)
    assert inside.sum() >= 40
    assert wrong[inside].mean() >= best


def test_a_threshold_or_a_label_makes_a_plain_model_abstain():
    frame = patients().assign(ill=lambda rows: rows["ill"].mask(rows["dose"].abs() < 0.5, "yes"))
    model = LogisticRegression().fit(frame[["dose"]], frame["ill"])
    unseen = frame[guarantee_for(model, data=frame, **PROMISE).table.held_back]
    sure = model.predict_proba(unseen[["dose"]]).max(axis=1) >= 0.9
    run = one_run(model, frame, confidence_threshold=0.9)
    assert 0 < run.losses["rejection"] == pytest.approx(1 - sure.mean())
    marked = DecisionTreeClassifier().fit(frame[["age"]], frame["ill"].mask(frame["age"] > 60, "?"))
    run = one_run(marked, frame, abstain_label="?")
    assert run.losses["rejection"] == pytest.approx((unseen["age"] > 60).mean())


@pytest.mark.parametrize(("side", "clause"), [(1, None), (-1, "accuracy")])
def test_a_function_learns_many_classes_numbered_from_zero(side, clause):
    def learner(X, y, X_test, rng):
        assert set(y) == {0, 1, 2}
        return lambda Z: np.digitize(side * Z[:, 0], [-0.5, 0.5]), lambda Z: np.ones(len(Z), bool)

    frame = patients().assign(ill=lambda rows: 10 * np.digitize(rows["dose"], [-0.5, 0.5]) + 5)
    run = one_run(learner, frame)
    assert (run.clause, run.fault) == (clause, None)


def test_xgboost_gets_its_labels_from_zero_fitted_or_not(monkeypatch):
    use_few_trees(monkeypatch, 5)
    model, frame = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5), patients()
    for learner in (model, make_pipeline(StandardScaler(), model)):
        assert one_run(learner, frame).losses["accuracy"] < 0.05
    selective = PQClassifier(model, random_state=0).fit(frame[["dose"]][:100], frame["ill"][:100])
    assert selective.score(frame[["dose"]], frame["ill"]) > 0.95
    model.fit(frame[["dose"]], frame["ill"] == "yes")
    assert one_run(model, frame).losses["accuracy"] < 0.05
    assert (
        pqverify.predict(frame[:100], frame[:90], label="ill", estimator=model).mistakes.wrong < 5
    )
    with pytest.raises(InputError, match="model's classes"):
        one_run(model.fit(frame[["dose"]], frame["ill"] == "no"), frame)


def test_a_model_and_a_table_may_each_have_a_rare_class_that_the_other_lacks():
    frame = patients()
    old, new = (frame["ill"].mask(frame.index < 3, each) for each in ("gone", "novel"))
    model = DecisionTreeClassifier().fit(frame[["dose"]], old)
    assert one_run(model, frame.assign(ill=new)).losses["accuracy"] < 0.01


def test_a_model_is_audited_on_a_parquet_file_with_a_named_index(tmp_path):
    frame = patients().set_axis(np.arange(800) ** 2).rename_axis("visit")
    frame.to_parquet(tmp_path / "t.parquet")
    model = DecisionTreeClassifier().fit(frame[["dose"]], frame["ill"])
    assert one_run(model, tmp_path / "t.parquet").losses["accuracy"] == 0


@pytest.mark.parametrize("contract", ["pq", "selective-risk"])
def test_the_promise_says_what_was_left_out_of_the_file_but_not_where_it_is(tmp_path, contract):
    (path := tmp_path / "t.csv").write_text("Patients\n" + patients().to_csv(index=False))
    promise = guarantee_for(by_dose, data=path, contract=contract, **PROMISE).promise
    assert promise.endswith(" Note: t.csv: the header is in row 2; the text above it was skipped.")


def test_an_error_is_shown_without_the_cells_that_it_quotes():
    table = Table(pd.DataFrame({"name": ["Ada", "", " "]}), pd.Series([0, 1, 0]))
    assert table.without_cells("unknown: ['Ada', 71.5]") == "unknown: ['<cell>', <number>]"


def test_a_sweep_reads_its_table_once(monkeypatch):
    reads, read = [], tables.read_sheet
    monkeypatch.setattr(tables, "read_sheet", lambda *given: reads.append(given) or read(*given))
    result = pqverify.audit(
        by_dose, data=patients(), train_size=50, sweep=np.array([50, 80]), budget=20, **PROMISE
    )
    assert (len(reads), len(result.sweep), result.settings["data"]) == (1, 2, "python:DataFrame")


def test_every_case_is_covered_by_the_promise():
    frame = patients()
    guarantee = guarantee_for(by_dose, data=frame, min_slice=0.3, **PROMISE)
    saved = [guarantee.saved(case) for case in itertools.islice(guarantee.cases(0), 60)]
    assert 240 <= min(each["slice_rows"] for each in saved) < 300


@pytest.mark.parametrize(
    ("learner", "data", "settings", "message"),
    [
        (by_dose, patients(), {"label": None}, "needs `label`"),
        (by_dose, patients(), {"contract": "rpu"}, "pq, tds or pac"),
        (by_dose, patients(), {"concepts": "boxes"}, "has no meaning"),
        (by_dose, patients().assign(ward="a"), {}, "column 'ward' has text"),
        (by_dose, patients(), {"confidence_threshold": 0.9}, "needs a model with predict_proba"),
        (by_dose, patients(), {"abstain_label": "?"}, "abstains by its selector"),
        (LogisticRegression(), patients(), {"abstain_label": "no"}, "is a label in the table"),
        (LogisticRegression(), patients(), {"abstain_label": "?", "contract": "tds"}, "no meaning"),
        (DecisionTreeClassifier().fit(np.eye(3), [0, 1, 1]), patients(), {}, "model's classes"),
        (DecisionTreeClassifier().fit(np.eye(2), ["yes", "no"]), patients(), {}, "2 unnamed"),
    ],
)
def test_a_mix_up_is_refused_and_never_an_accusation(learner, data, settings, message):
    with pytest.raises(InputError, match=message):
        one_run(learner, data, **settings)


@pytest.mark.parametrize(
    "damage",
    [
        {"slice": 3},
        {"train": "x"},
        {"slice": [{"column": "age", "test": ">", "value": 78}]},
        {"slice": [{"column": "dose", "test": ">", "value": 0}], "train": "the other rows"},
    ],
)
def test_a_slice_that_is_damaged_or_outside_the_promise_is_not_replayed(damage):
    guarantee = guarantee_for(by_dose, data=patients(), **PROMISE)
    with pytest.raises(InputError, match="cannot be used"):
        guarantee.loaded(guarantee.saved(SliceCase()) | damage)


def test_the_command_takes_the_reading_options_and_says_how_to_replay(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, odd = with_exception(patients())
    frame.assign(leak=odd * 1).to_csv("rows.csv", sep=";", decimal=",", index=False)
    (tmp_path / "mine.py").write_text(f"import numpy as np\n{inspect.getsource(by_dose)}")
    flags = ["--data", "rows.csv", "--label", "ill", "--epsilon", 0.2, "--delta", 0.05]
    done = cli("audit", "mine.py:by_dose", *flags, "--ignore", "leak", "--json", "found.json")
    assert (
        "leak" not in json.loads((tmp_path / "found.json").read_text())["counterexample"]["columns"]
    )
    assert cli(*done.stdout.split("Try a fix with: pqverify")[1].split()).returncode == 1
