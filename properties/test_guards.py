"""The report's table of which claims guard each algorithm is true, and leaves none out."""

import contextlib
import dataclasses
import importlib
import pkgutil
import re
import sys

import pytest
from hypothesis import strategies as st

import pqverify
from pqverify.commands.catalogue import Selection
from pqverify.engine.judging import Effort, gather_evidence

CLAIMS = Selection.of([]).open()[0].claims
# These hold results or settings, and compute nothing of their own.
RECORDS = {
    "boosting": {"Constants", "Cost", "Edge", "Kind", "Node"},
    "halfspaces": {"LearnedHalfspace", "Round"},
    "density": {"CubeRule", "Family", "Fit", "Supervised", "UNSURE", "Unsupervised"},
    "learners": {"Sizes"},
}


class AllRan(BaseException):
    """Ends the search early. The engine would catch an `Exception`."""


def not_run_by(claim, names):
    """A class has run once one of its methods has, and a reduction once what it builds has."""
    waiting = {(name.split(".")[0], name.split(".")[-1]): name for name in names}

    def watch(frame, event, argument):
        module = str(frame.f_globals.get("__name__")).split(".")
        if module[0] == "pqverify" and "claims" not in module:
            owner = frame.f_code.co_qualname.split(".")[0].lstrip("_")
            if waiting.pop((*module[1:2], owner), None) and not waiting:
                raise AllRan

    for module in (name for name in sys.modules if ".claims." in name):
        for value in vars(sys.modules[module]).values():
            if type(value).__name__ == "_lru_cache_wrapper":  # An earlier test may have filled it.
                value.cache_clear()
    tracer = sys.gettrace()
    with contextlib.suppress(AllRan), contextlib.ExitStack() as stack:
        stack.callback(sys.settrace, tracer)
        sys.settrace(watch)
        gather_evidence(dataclasses.replace(claim, proof=None), None, Effort(0, 1e-6))
    return sorted(waiting.values())


@pytest.mark.parametrize("id", [id for id, claim in CLAIMS.items() if claim.guards])
def test_a_claim_runs_what_it_guards(id):
    for name in CLAIMS[id].guards:
        assert callable(pkgutil.resolve_name(f"pqverify.{name}"))
    assert not_run_by(CLAIMS[id], CLAIMS[id].guards) == []


def test_a_function_that_the_claim_does_not_run_is_found():
    names = ["boosting.Balance", "boosting.tdsboost"]
    assert not_run_by(CLAIMS["balance"], names) == ["boosting.tdsboost"]


def test_the_report_lists_the_claims_of_each_algorithm_and_marks_a_failure(tmp_path):
    given = {"statement": "n is at most the limit.", "given": {"n": st.integers(0, 9)}}
    true = pqverify.claim("true", guards=["mine.f", "mine.g"], **given)
    false = pqverify.claim("false", guards="mine.f", **given)
    claims = true(lambda n: pqverify.at_most(n, 9)), false(lambda n: pqverify.at_most(n, 4))
    pqverify.report(pqverify.check(*claims, jobs=1), out=tmp_path, formats=["markdown"])
    lines = (tmp_path / "report.md").read_text().splitlines()
    first, second = (line for line in lines if line.startswith("| `mine."))
    assert re.search(r"mine\.f.*\[true\].*\[false\].*refuted", first)
    assert re.findall(r"\[(\w+)\]|refuted", second) == ["true"]


@pytest.mark.parametrize("subject", RECORDS)
def test_every_public_algorithm_has_a_guard(subject):
    public = set(importlib.import_module(f"pqverify.{subject}").__all__) - RECORDS[subject]
    guarded = {name for claim in CLAIMS.values() for name in claim.guards}
    assert sorted(name for name in public if f"{subject}.{name}" not in guarded) == []
