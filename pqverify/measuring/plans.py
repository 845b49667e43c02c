"""One `measure` of learners: a search for each learner, at each point of the grid."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.errors import InputError, blaming, look_up
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.loading import Subject, resolved
from pqverify.engine.options import RunOptions, checked, declared
from pqverify.engine.results import AuditResult, versions
from pqverify.engine.runner import run_audit
from pqverify.engine.runs import OpenRuns
from pqverify.engine.seeds import derive_seed
from pqverify.engine.witnesses import plain
from pqverify.measuring.certifying import certified_rate
from pqverify.measuring.needs import MAX_AUDITS, SCALES, NeedSearch
from pqverify.measuring.results import MeasureResult, Need

GridPoint: TypeAlias = dict[str, float]

DEFAULT_BUDGET = 20_000


class MeasurePlan:
    """Alpha is split evenly among all the audits that there can be."""

    def __init__(
        self,
        subjects: Sequence[Subject],
        find: str,
        given: Mapping[str, Any],
        theory: Any = None,
        grid: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.subjects, self.find, self._given, self._theory = (
            subjects,
            find,
            given,
            resolved(theory),
        )
        self._scale = look_up("value of `find`", find, SCALES)
        grid = {name.replace("-", "_"): plain(values) for name, values in (grid or {}).items()}
        if len(grid) > 1 or find in grid or not all(type(v) is list and v for v in grid.values()):
            raise InputError("`grid` takes one option, other than the one to find, and its values")
        for name, values in grid.items():
            if not all(isinstance(each, int | float) for each in values):
                raise InputError(f"the values of `{name}` in `grid` must be numbers, not {values}")
        for name in given.keys() & {find, *grid}:
            raise InputError(f"`{name}` is being varied, so leave it out")
        self.points = [{name: each} for name, values in grid.items() for each in values] or [{}]
        runs = {name: given[name] for name in given.keys() & declared(RunOptions)}
        self._options = checked({"budget": DEFAULT_BUDGET, **runs}, declared(RunOptions))
        self._alpha = self._options["alpha"] / (len(subjects) * len(self.points))
        self._audits = itertools.count()
        # A search gives its need when asked, so that an interruption keeps what it has so far.
        self._found: list[tuple[GridPoint, Need | NeedSearch]] = []
        first: dict[str, Any] = {**given, **self.points[0], find: self._scale.first}
        self.first = guarantee_for(subjects[0], **first)
        if find == "test_size" and not getattr(self.first, "test_size", True):
            raise InputError("this contract draws no test rows, so `test_size` cannot be measured")
        self._theories = list(map(self._theory_at, self.points))

    def _guarantee(
        self, subject: Subject, point: GridPoint, value: float, **more: Any
    ) -> Guarantee:
        """A table is read only for the first, and is saved under the name that it had there."""
        options = {**self._given, **point, self.find: value, "data": self.first.read_table, **more}
        guarantee = guarantee_for(subject, **options)
        guarantee.settings |= {k: v for k, v in self.first.settings.items() if k == "data"}
        return guarantee

    def _audit(
        self,
        open_runs: OpenRuns,
        subject: Subject,
        point: GridPoint,
        value: float,
        budgets: dict[str, int],
        cases: list[dict[str, Any]],
    ) -> AuditResult:
        shrinking = min(self._options.get("shrink_budget", math.inf), budgets["shrink_budget"])
        guarantee = self._guarantee(
            subject,
            point,
            value,
            alpha=self._alpha / MAX_AUDITS,
            seed=derive_seed(self._options["seed"], next(self._audits)) % 2**63,
            **budgets | {"shrink_budget": shrinking},
        )
        for saved in cases:
            with contextlib.suppress(InputError):  # This promise does not cover that case.
                guarantee.first_cases = [*guarantee.first_cases, guarantee.loaded(saved)]
        with open_runs(guarantee, f"{subject.name} at {self.find} {value:g}") as runs:
            return run_audit(runs)

    def _certify(self, open_runs: OpenRuns, point: GridPoint, subject: Subject) -> Need | None:
        """On fixed scenarios the question is how high delta can be, and every run answers that."""
        first = self.first
        if self.find != "delta" or not first.fixed_cases or (first.bound and first.bound.within):
            return None
        limits = {"budget": self._options["budget"], "alpha": self._alpha}
        guarantee = self._guarantee(subject, point, self._scale.first, **limits)
        with open_runs(guarantee, subject.name) as runs:
            return certified_rate(runs)

    def _search(self, open_runs: OpenRuns, point: GridPoint, cases: list[dict[str, Any]]) -> None:
        searches = []
        for subject in self.subjects:
            if need := self._certify(open_runs, point, subject):
                self._found.append((point, need))
                continue
            audit = functools.partial(self._audit, open_runs, subject, point)
            search = NeedSearch(subject.name, self._scale, audit, self._options["budget"], cases)
            searches.append(search)
            self._found.append((point, search))
        # The earlier learners then meet the cases on which the later ones failed.
        for search in searches + searches[:-1]:
            search.run()
        for search in searches if self._options.get("shrink_budget") != 0 else ():
            search.shrink()

    def _theory_at(self, point: GridPoint) -> float | None:
        """It also checks the point's options, so that a bad one is refused before any run."""
        guarantee = self._guarantee(self.subjects[0], point, self._scale.first)
        if self._theory is None:
            return None
        dim = getattr(getattr(guarantee, "setting", None), "dim", None)
        known = ({"dim": dim} if dim else {}) | {**self._given, **point}
        with blaming("your theory"):
            named = inspect.signature(self._theory).parameters.keys() & known.keys()
            found = self._theory(**{name: known[name] for name in named})
            value = float(getattr(found, self.find, found))
        return value if math.isfinite(value) else None

    def run(self, open_runs: OpenRuns) -> MeasureResult:
        interrupted = False
        cases: list[dict[str, Any]] = []
        try:
            for point in self.points:
                self._search(open_runs, point, cases)
        except KeyboardInterrupt:
            interrupted = True
        needs = [
            dataclasses.replace(
                found if isinstance(found, Need) else found.need(),
                at=point,
                theory=self._theories[self.points.index(point)],
            )
            for point, found in self._found
        ]
        varied = {self.find, *self.points[0], "max_budget"}
        settings = {name: each for name, each in self.first.settings.items() if name not in varied}
        stated = [
            f"{name} {each}"
            for name, each in settings.items()
            if name not in declared(RunOptions) and (name in self._given or name == "params")
        ]
        return MeasureResult(
            seed=self._options["seed"],
            settings=settings | {"budget": self._options["budget"]},
            versions=versions(),
            find=self.find,
            promise=f"The least {self.find} that keeps the promise, with {', '.join(stated)}.",
            measurements=tuple(needs),
            exponents=dict(_exponents(needs)),
            interrupted=interrupted,
        )


def _exponents(needs: list[Need]) -> Iterator[tuple[str, float]]:
    """The slope of each line on logarithmic axes."""
    lines: dict[str, dict[float, float]] = {}
    for need, at in [(each, at) for each in needs for at in each.at.values() if at > 0]:
        for name, value in ((need.learner, need.estimate), ("the theory", need.theory)):
            if value and value > 0:
                lines.setdefault(name, {})[math.log(at)] = math.log(value)
    for name, line in lines.items():
        if len(line) > 1:
            yield name, statistics.linear_regression(list(line), list(line.values())).slope
