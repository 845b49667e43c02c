"""pqverify replaces only its own files, and writes nothing private into them."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import pqverify
from pqverify import InputError
from tests.learner_kit import PROMISE

RELEASED = Path(__file__).parents[1] / "released/format-1"
TABLE = {"data": "t.csv", "label": "y", "epsilon": 0.2, "delta": 0.05}


@pytest.fixture
def patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=400)
    table = pd.DataFrame({"name": [f"patient-{i}" for i in range(400)], "x": x, "y": x > 0})
    table.to_csv("t.csv", index=False)
    return table


@pytest.mark.parametrize("output", ["json", "regression_test"])
@pytest.mark.parametrize("content", ["def test_mine():\n    assert 1\n", '{"mine": 1}', "notes"])
def test_an_audit_replaces_no_file_of_the_users(kit, output, content):
    Path("theirs.py").write_text(content)
    with pytest.raises(InputError, match="Choose another name"):
        pqverify.audit("mine.py:careless", **PROMISE, **{output: "theirs.py"})
    assert Path("theirs.py").read_text() == content


def test_its_own_files_are_replaced_until_they_are_edited(kit):
    for _ in range(2):
        pqverify.audit("mine.py:careless", **PROMISE, json="a.json", regression_test="test_a.py")
        pqverify.report("a.json", out="report")
    Path("test_a.py").write_text(Path("test_a.py").read_text() + "def test_more(): pass\n")
    with pytest.raises(InputError, match="Choose another name"):
        pqverify.audit("mine.py:careless", **PROMISE, regression_test="test_a.py")
    for name in ("report.md", "report.html", "report.json", "figures/audit-1.svg"):
        (file := Path("report") / name).write_text("# Guarantee report\nMine.")
        with pytest.raises(InputError, match="Choose another name"):
            pqverify.report("a.json", out="report")
        file.unlink()


@pytest.mark.parametrize("out", ["p.csv", "p.tsv", "p.parquet"])
def test_predictions_replace_only_predictions(patients, out):
    options = {"label": "y", "ignore": ["name"], "estimator": LogisticRegression(), "out": out}
    for _ in range(2):
        pqverify.predict(patients, patients, **options)
    shutil.copy("t.csv", out)
    with pytest.raises(InputError, match="Choose another name"):
        pqverify.predict(patients, patients, **options)


def test_an_interrupted_audit_keeps_the_earlier_result(cli, kit, promise, spawn, callers):
    cli("audit", "mine.py:careless", *promise, "--json", "a.json")
    before = Path("a.json").read_text()
    process = spawn("pqverify", "audit", "mine.py:slow", *promise, "--json", "a.json")
    callers(20)
    process.send_signal(signal.SIGINT)
    assert "INTERRUPTED" in process.communicate()[0]
    assert Path("a.json").read_text() == before


def test_no_result_holds_an_absolute_path(kit, tmp_path):
    kit.write_text(kit.read_text() + "\ndef raises(*inputs): np.load(__file__ + '.npy')\n")
    pqverify.audit(f"{kit}:raises", **PROMISE, json="a.json", regression_test="test_a.py")
    assert 'File \\"mine.py\\"' in Path("a.json").read_text()
    for file in ("a.json", "test_a.py"):
        assert str(tmp_path) not in Path(file).read_text()
        assert "site-packages" not in Path(file).read_text()


@pytest.mark.parametrize("model", [DummyClassifier, LogisticRegression])
def test_no_file_holds_a_cell_of_the_table(patients, model):
    Path("m.py").write_text(f"from {model.__module__} import *\nmodel = {model.__name__}()\n")
    result = pqverify.audit("m.py:model", **TABLE, json="a.json", regression_test="test_a.py")
    pqverify.report("a.json", out="report")
    assert result.exit_code == (1 if model is DummyClassifier else 3)
    for file in (Path("a.json"), Path("test_a.py"), *Path("report").glob("report.*")):
        assert "patient-" not in file.read_text()
        assert not any(str(x) in file.read_text() for x in patients["x"])


@pytest.mark.parametrize(
    ("name", "learner", "options", "code"),
    [
        ("violated", "never_abstains", {}, 1),
        ("violated", "abstains_in_the_gap", {}, 0),
        ("report", "never_abstains", {}, 1),
        ("broken", "raises", {}, 3),
        ("marginal", "never_rejects", {}, 1),
        ("density", "assumes_uniform", {"family": "learners.py:family"}, 1),
        ("table", "model", {"data": "table.csv"}, 1),
    ],
)
def test_results_of_format_1_replay(monkeypatch, name, learner, options, code):
    monkeypatch.chdir(RELEASED)
    assert pqverify.replay(f"{name}.json", f"learners.py:{learner}", **options).exit_code == code


def test_results_of_format_1_report_whole(tmp_path):
    files = sorted(set(RELEASED.glob("*.json")) - {RELEASED / "report.json"})
    pqverify.report(*files, RELEASED / "report.json", out=tmp_path)
    reported = json.loads((tmp_path / "report.json").read_text())["results"]

    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], each) for key, each in old.items())
        return all(map(holds, new, old)) if isinstance(old, list) else new == old

    for file, new in zip(files, reported, strict=False):
        assert holds(new, json.loads(file.read_text()))


def test_a_regression_test_of_format_1_still_fails_for_its_learner(spawn):
    output = spawn("pytest", RELEASED / "test_case.py", "-pno:cacheprovider").communicate()[0]
    assert "still breaks the accuracy clause" in output
