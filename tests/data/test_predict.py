from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import pqverify

COMMAND = ("predict", "train.csv", "test.csv", "--label", "label")


def rows(count, seed):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 3)).round(2))
    frame.columns = ["size", "weight", "heat"]
    return frame.assign(label=np.where(frame["size"] > 0, 1, -1))


@pytest.fixture
def tables(tmp_path, monkeypatch):
    """The first 40 test rows are far hotter than any in training, and their rule is reversed."""
    monkeypatch.chdir(tmp_path)
    train, test = rows(300, 0), rows(120, 1)
    test.loc[:39, "heat"] += 15
    test.loc[:39, "label"] *= -1
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    return train, test


def test_writes_each_row_in_order_and_reports_what_it_wrote(cli, tables):
    done, (_, test) = cli(*COMMAND, "--out", "out.csv"), tables
    written = pd.read_csv("out.csv")
    wrong, selected = written["prediction"] != test["label"], written["selected"]
    assert (done.returncode, list(written)) == (0, ["prediction", "selected"])
    assert wrong[:40].mean() > 0.9 > 0.1 > wrong[40:].mean()
    assert selected[40:].mean() > 0.8 > 0.1 > selected[:40].mean()
    assert f"Coverage: {selected.sum()} of 120" in done.stdout
    assert f"selected and wrong: {(wrong & selected).sum()} of 120" in done.stdout
    assert f"without abstention: {wrong.sum()} of 120" in done.stdout
    assert "abstentions: heat" in done.stdout


def test_test_labels_column_order_and_format_change_nothing(tables):
    train, test = tables
    clean = pqverify.predict("train.csv", "test.csv", label="label", out="clean.csv")
    train.iloc[:, ::-1].rename(columns=str.upper).to_csv("a.csv", sep=";", decimal=",", index=False)
    test[["heat", "size", "weight"]].assign(extra="x").to_parquet("b.parquet")
    other = pqverify.predict("a.csv", "b.parquet", label="label", out="other.csv")
    assert Path("other.csv").read_bytes() == Path("clean.csv").read_bytes()
    assert (other.mistakes, other.model.threshold_) == (None, clean.model.threshold_)


def test_mistakes_count_only_labelled_rows_and_an_unknown_label_is_one(tables):
    train, test = tables
    test = test[40:44].assign(size=3.0, label=["1.0", "-1", None, "7"])
    test.to_csv("test.csv", index=False)
    result = pqverify.predict(train, "test.csv", label="label", estimator=LogisticRegression())
    assert (result.mistakes.rows, result.mistakes.wrong) == (3, 2)
    assert "row 5, column 'label': '7' is no label" in result.notes[0]


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "out.parquet"])
def test_text_stays_text_in_a_spreadsheet(tables, out):
    train, test = tables
    train["label"] = train["label"].map({1: "=1+1", -1: "a, b"})
    pqverify.predict(train, test, label="label", out=out, estimator=LogisticRegression)
    if out.endswith("parquet"):
        assert set(pd.read_parquet(out)["prediction"]) == {"=1+1", "a, b"}
    else:
        written = pd.read_csv(out, sep="\t" if out.endswith("tsv") else ",")
        assert set(written["prediction"]) == {"'=1+1", "a, b"}


def test_one_class_and_abstaining_everywhere_give_defined_figures(cli, tables):
    train, test = tables
    train.assign(label=1).to_csv("train.csv", index=False)
    test.assign(heat=test["heat"] + 500).to_csv("test.csv", index=False)
    done = cli(*COMMAND, "--out", "out.csv")
    assert "Coverage: 0 of 120 (0.0%)" in done.stdout
    assert "selected and wrong: 0 of 120 (0.0%)" in done.stdout
    assert "nan" not in done.stdout.lower()


def test_few_rows_are_noted(tables):
    result = pqverify.predict(tables[0][:30], tables[1], label="label")
    assert any("takes 58 training rows" in note for note in result.notes)


def test_an_ignored_column_plays_no_part(tables):
    result = pqverify.predict(*tables, label="label", ignore="HEAT")
    assert result.model.feature_names_in_.tolist() == ["size", "weight"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "test.csv"], "one of the inputs"),
        (["--out", "mine.py", "--estimator", "mine.py:broken"], "one of the inputs"),
        (["--out", "no/out.csv"], "cannot write"),
        (["--out", "out.xlsx"], "the formats are"),
        (["--out", "old.csv", "--rejection-rate", "5"], "strictly between"),
        (["--out", "old.csv", "--ignore", "wieght"], "nearest is 'weight'"),
        (["--out", "old.csv", "--estimator", "mine.py:broken"], "your estimator raised"),
        (["--out", "old.csv", "--estimator", "mine.py:number"], "no scikit-learn classifier"),
        (["--out", "old.csv", "--estimator", "mine.py:SVR"], "no scikit-learn classifier"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(cli, tables, options, message):
    Path("old.csv").write_text("prediction,selected\nearlier,True\n")
    Path("mine.py").write_text("from sklearn.svm import SVC, SVR\nbroken, number = SVC(C=-1), 3\n")
    before = {each: each.read_bytes() for each in Path().iterdir()}
    done = cli(*COMMAND, *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert {each: each.read_bytes() for each in Path().iterdir()} == before


def test_a_column_missing_from_the_test_file_is_named(cli, tables):
    tables[1].drop(columns="heat").to_csv("test.csv", index=False)
    done = cli(*COMMAND, "--out", "out.csv")
    assert done.returncode == 2
    assert "test.csv, header in row 1: unknown column 'heat'" in done.stderr
