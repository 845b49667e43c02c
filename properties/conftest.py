import re
from pathlib import Path

import pytest

from pqverify import plugin

REPORT = Path(__file__).parents[1] / "reports/report.md"


@pytest.fixture(autouse=True)
def the_report_has_the_same_verdicts():
    """Checked here, since a test of its own would have to run every claim a second time."""
    yield
    report = REPORT.read_text()
    for result in plugin.running[-1].results:
        for claim in result.claims if result.settings["mutants"] else ():
            shown = re.findall(rf"(?:# |\[){claim.id}(?: |\]\S+ \| )\*\*\S+ (\w+)\*\*", report)
            assert shown == [claim.verdict] * 2, f"{claim.id} is stale in {REPORT}: `make reports`"
