import hashlib
import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import pqverify
from pqverify import InputError
from pqverify.contracts.catalogue import guarantee_for
from pqverify.contracts.slices.search import confirmed_slices
from pqverify.engine.runner import audit_in_process
from pqverify.reporting.prediction_sections import interval
from pqverify.tables.table import Table


def loans(count, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(count, 2)).round(7), columns=["income", "debt"])
    frame["branch"] = rng.choice(["north", "south", "<b>east</b>"], count)
    frame["client"] = [f"secret-{seed}-{each}" for each in range(count)]
    return frame.assign(paid=np.where(frame["income"] > 0, "yes", "no"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """In the test rows debt has grown, and the rule is reversed in one branch."""
    folder, test = tmp_path_factory.mktemp("private-folder"), loans(600, 1)
    test["debt"] += 1
    east = test["branch"] == "<b>east</b>"
    test.loc[east, "paid"] = test["paid"].map({"yes": "no", "no": "yes"})
    test.loc[:9, "branch"], test.loc[10, "branch"] = "west", "secret-branch"
    test.loc[11, "paid"] = "secret-label"
    test.to_csv(folder / "test.csv", index=False)
    options = {"label": "paid", "json": folder / "result.json"}
    return folder, test, pqverify.predict(loans(150, 0), folder / "test.csv", **options)


def test_the_saved_figures_are_those_of_the_predictions(saved):
    folder, test, result = saved
    data, wrong = (
        json.loads((folder / "result.json").read_text()),
        result.predictions != test["paid"],
    )
    assert data["test"]["sha256"] == hashlib.sha256((folder / "test.csv").read_bytes()).hexdigest()
    for each in data["classes"][:2]:
        rows = test["paid"] == each["name"]
        assert (each["rows"], each["selected"]) == (rows.sum(), result.selected[rows].sum())
        assert each["mistakes"]["selected_and_wrong"] == (wrong & result.selected)[rows].sum()
    assert data["curve"][-1] == pytest.approx([1, wrong.mean(), wrong.mean()], abs=1e-6)
    distance = stats.ks_2samp(loans(150, 0)["debt"], test["debt"]).statistic
    assert next(iter(data["shifts"].items())) == ("debt", pytest.approx(distance, abs=1e-6))
    assert [each["name"] for each in data["slices"]] == ["rows with branch = '<b>east</b>'"]
    assert data["parameters"]["randomforestclassifier__n_estimators"] == "100"


def test_the_report_tells_guarantee_from_measurement_and_holds_no_row(saved, tmp_path):
    folder, test, result = saved
    written = pqverify.report(folder / "result.json", out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert re.findall("<h2>(What.*?)</h2>", page) == [
        "What is guaranteed",
        "What was measured",
        "What was not checked",
    ]
    assert (page.count("<svg"), "<b>" in page) == (2, False)
    assert (
        pqverify.report(result, out=tmp_path / "direct", formats=["json"]).results[0].train
        == written.results[0].train
    )
    notes = " ".join(result.summary.notes)
    assert "'client' only identifies rows" in notes
    assert "has what no training row has: 'west', 1 other value" in notes
    cells = ["secret", "private-folder", *test["income"].abs().astype(str)]
    for text in (file.read_text() for file in (*written.files, folder / "result.json")):
        assert not [each for each in cells if each in text]


@pytest.mark.parametrize("damage", [{"selected": 10**6}, {"rows": -1}])
def test_damaged_counts_are_refused(saved, tmp_path, damage):
    data = json.loads((saved[0] / "result.json").read_text())
    data["overall"] |= damage
    (tmp_path / "r.json").write_text(json.dumps(data))
    with pytest.raises(InputError, match="damaged"):
        pqverify.report(tmp_path / "r.json", out=tmp_path)


@pytest.mark.parametrize("count", [0, 7, 20])
def test_intervals_are_exact(count):
    assert interval(count, 20) == pytest.approx(stats.binomtest(count, 20).proportion_ci())


def test_slices_of_pure_noise_are_seldom_confirmed():
    rng, found = np.random.default_rng(0), 0
    for _ in range(30):
        wrong = rng.random(300) < 0.3
        table = Table(pd.DataFrame(rng.integers(9, size=(300, 3))), pd.Series(wrong))
        found += bool(confirmed_slices(table, wrong, 0.05))
    assert found <= 4


def test_polars_frames_with_no_labels_and_almost_no_answers(tmp_path):
    polars = pytest.importorskip("polars")
    test = loans(60, 1).drop(columns="paid").assign(debt=lambda rows: rows["debt"] + 1000)
    tables = map(polars.from_pandas, (loans(100, 0), test))
    result = pqverify.predict(*tables, label="paid")
    assert re.search("answers only 0.0%.* unlike the training rows in 'debt'", result.notes[-1])
    pqverify.report(result, out=tmp_path, formats=["markdown"])
    assert "No test row has a label" in (tmp_path / "report.md").read_text()


def test_audits_of_one_model_are_told_apart(tmp_path):
    frame = loans(300, 0)[["income", "paid"]]
    model = LogisticRegression().fit(frame[["income"]], frame["paid"])
    options = {"data": frame, "label": "paid", "delta": 0.05, "budget": 40}
    audits = [audit_in_process(guarantee_for(model, epsilon=e, **options)) for e in (0.2, 0.3)]
    pqverify.report(*audits, out=tmp_path, formats=["html"])
    first_screen = (tmp_path / "report.html").read_text().partition('id="audits"')[0]
    assert re.search(r'#audit-1">[^<]*epsilon 0.2, delta 0.05', first_screen)
    assert re.search(r'#audit-2">[^<]*epsilon 0.3, delta 0.05', first_screen)
