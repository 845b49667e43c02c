"""One line to guard a learner in pytest, and one to turn claims into tests."""

from collections.abc import Callable

import pytest

import pqverify
from pqverify.commands.catalogue import Selection, Target
from pqverify.reporting.check_text import check_as_text


def claim_tests(*targets: Target) -> Callable[[str], None]:
    """A parametrised test, one a claim or erratum: `test_claims = claim_tests("lemmas.py")`."""
    catalogue, ids = Selection.of(targets).open()
    checked: dict[str, Target] = {**catalogue.claims, **catalogue.errata}

    @pytest.mark.parametrize("id", [id for id in ids if id in checked])
    def test(id: str) -> None:
        result = pqverify.check(checked[id], mutants=True)
        if result.exit_code:
            pytest.fail(check_as_text(result), pytrace=False)

    return test
