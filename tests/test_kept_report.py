import re
import textwrap
from pathlib import Path

import pqverify
from pqverify.commands.catalogue import Selection

ROOT = Path(__file__).parents[1]
REPORT = (ROOT / "reports/report.md").read_text()


def test_it_has_exactly_the_claims_and_errata_of_today():
    """If this fails, run `make reports`."""
    catalogue, _ = Selection.of([]).open()
    claims = re.findall(r'<a id="claim-[a-z]+-(.*)">', REPORT)
    assert sorted(claims) == sorted(claim.id for claim in pqverify.list_claims())
    slips = re.findall(r'<a id="erratum-(.*)">', REPORT)
    assert sorted(slips) == sorted([*catalogue.errata, *catalogue.remarks])


def test_the_readme_shows_the_counterexample_that_its_picture_does():
    scenario = re.search(r"```text\n(Concept:.*?)```", REPORT, flags=re.DOTALL)[1]
    assert textwrap.indent(scenario, "  ") in (ROOT / "README.md").read_text()


def test_every_claim_that_can_be_checked_has_a_mutant_and_rests_on_real_claims():
    catalogue, _ = Selection.of([]).open()
    for claim in catalogue.claims.values():
        assert claim.mutants or not claim.checker, claim.id
        assert set(claim.rests_on) <= catalogue.claims.keys(), claim.id
    for slip in [*(each.remark for each in catalogue.errata.values()), *catalogue.remarks.values()]:
        assert slip.of in catalogue.claims, slip.id


def test_the_property_suites_list_every_claim():
    listed = "".join(file.read_text() for file in (ROOT / "properties").glob("test_*.py"))
    assert [each.id for each in pqverify.list_claims() if f'"{each.id}"' not in listed] == []
