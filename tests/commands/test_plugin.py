import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.pytest_kit import run_pytest

SUITE = """
from hypothesis import strategies as st
from mine import careful, careless
from pqverify import Domain, at_most, claim
from pqverify.testing import assert_guarantee, claim_tests

PROMISE = dict(contract="pq", concepts="thresholds", epsilon=0.1, delta=0.05, train_size=100)

def test_careful():
    assert_guarantee(lambda *inputs: careful(*inputs), budget=400, **PROMISE)

def test_careless():
    def local(*inputs):
        return careless(*inputs)
    assert_guarantee(local, time_limit=600, **PROMISE)

@claim("small", statement="$n < 5$", given={"n": st.integers(0, 9)})
def small(n):
    return at_most(n, 4)

@claim("digit", statement="$n < 10$", given=Domain("digits", lambda: [{"n": n} for n in range(10)]))
def digit(n):
    return at_most(n, 9)

test_claim = claim_tests(small, digit)
"""


def test_a_suite_under_xdist_with_junit_and_a_report(kit, spawn):
    Path("test_mine.py").write_text(SUITE)
    flags = ["--pqverify-profile=quick", "--pqverify-seed=7", "--pqverify-report=out"]
    output = spawn("pytest", "-n1", "--junitxml=junit.xml", *flags).communicate()[0]
    assert "2 failed, 2 passed" in output
    failures = [each.text for each in ElementTree.parse("junit.xml").iter("failure")]
    assert any("Counterexample, on which P_test[selected and wrong] > 0.1" in f for f in failures)
    assert any("witness: n = 5" in failure for failure in failures)
    results = json.loads(Path("out/report.json").read_text())["results"]
    assert {each["seed"] for each in results} == {7}
    assert [each["settings"]["budget"] for each in results if each["kind"] == "audit"] == [100, 500]
    assert "small" in Path("out/report.html").read_text()


def test_the_last_counterexample_is_tried_first_until_it_is_fixed(kit, capsys):
    Path("test_mine.py").write_text(SUITE)
    flags = ["-k", "careless", "--pqverify-profile=quick"]
    for is_saved in (False, True):
        assert run_pytest(*flags) == 1
        assert ("saved counterexample was tried first" in capsys.readouterr().out) == is_saved
    kit.write_text(kit.read_text() + "\ncareless = careful\n")
    assert run_pytest(*flags) == 0


def test_the_plugin_imports_nothing_of_its_own():
    script = (
        "import sys, pytest; known = set(sys.modules);"
        "import pqverify.plugin; print(*set(sys.modules) - known)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert sorted(imported) == ["lazy_loader", "pqverify", "pqverify.plugin"]


def test_a_saved_counterexample_that_now_crashes_fails_the_test(kit, capsys):
    Path("test_mine.py").write_text(SUITE)
    flags = ["-k", "careless", "--pqverify-profile=quick"]
    assert run_pytest(*flags) == 1
    kit.write_text(kit.read_text() + "\ncareless = lambda X, y, X_test, rng: 1 / 0\n")
    assert run_pytest(*flags) == 1
    assert "tried first.\nBROKEN" in capsys.readouterr().out
