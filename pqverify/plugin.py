"""The pytest plugin. It loads in every pytest run, so it imports nothing until a test asks."""

from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

PROFILES = {"quick": 0.25, "standard": 1.0, "thorough": 5.0}


@dataclass
class RunningTest:
    """What `pqverify.testing` needs of the test that is calling it."""

    item: pytest.Item
    audits: int = 0
    results: list[Any] = field(default_factory=list)
    reported: int = 0


running: list[RunningTest] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pqverify")
    group.addoption(
        "--pqverify-profile",
        choices=list(PROFILES),
        default="standard",
        help="quick: a quarter of the cases and calls, no mutants; thorough: five times as many",
    )
    group.addoption("--pqverify-seed", type=int, help="the seed of every check and audit")
    group.addoption("--pqverify-report", metavar="DIR", help="write a guarantee report there")


def pytest_configure(config: pytest.Config) -> None:
    folder = config.getoption("pqverify_report")
    if folder and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Reporter(config.invocation_params.dir / folder))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    running.append(RunningTest(item))
    try:
        return (yield)
    finally:
        running.pop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    test = running[-1] if running else None
    if test and test.results and test.item.config.getoption("pqverify_report"):
        from pqverify.reporting.saved import encoded

        # xdist carries a report's attributes to the controller, and JUnit XML ignores them.
        fresh, test.reported = test.results[test.reported :], len(test.results)
        vars(report)["pqverify_results"] = [encoded(result).decode() for result in fresh]
    return report


class _Reporter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._results: dict[str, list[str]] = {}
        self._message = "no test checked a claim or audited a learner, so there is no report"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._results.setdefault(report.nodeid, []).extend(getattr(report, "pqverify_results", ()))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        import pqverify
        from pqverify.reporting.saved import decoded

        texts = [(test, text) for test in sorted(self._results) for text in self._results[test]]
        if results := [each for test, text in texts for each in decoded(text.encode(), test)]:
            try:
                self._message = f"wrote {pqverify.report(*results, out=self._folder).files[0]}"
            except pqverify.PQVerifyError as error:
                self._message, session.exitstatus = str(error), pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(f"pqverify: {self._message}")
