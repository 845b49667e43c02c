"""The arena of a user's table: its scenarios are slices of the rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pqverify.auditing.arena import Referee, Run, Trier
from pqverify.auditing.bounding import LEEWAY_SHARE
from pqverify.auditing.entrants import Entrant, configured
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.tables.learning import TableLearner
from pqverify.auditing.tables.referee import TableReferee
from pqverify.auditing.tables.saving import restored_shift, saved_shift
from pqverify.auditing.tables.slices import Shift, slice_from, slice_in_words
from pqverify.auditing.tables.slicing import Slicer, merit_of
from pqverify.auditing.tables.table import Table
from pqverify.auditing.tables.terms import Terms
from pqverify.engine.errors import InputError
from pqverify.engine.seeds import derive_rng

# The first openings all probe, to be quick; then one in so many does.
_EAGER_OPENINGS, _PROBING_EVERY, _UNSHIFTED_EVERY = 12, 4, 8
_CLIMBS = 3
_NOT_ABOUT_SLICES = (None, "rejection", "completeness")


class TableArena:
    """`notes` says what was skipped or assumed in reading the table."""

    def __init__(
        self, entrant: Entrant, settings: AuditSettings, table: Table, notes: tuple[str, ...] = ()
    ) -> None:
        self._entrant, self._table, self._terms = entrant, table, Terms.of(table, settings)
        self._offered = {"epsilon": settings.epsilon, "delta": settings.delta}
        self._slicer = Slicer(table, self._terms.least_rows)
        self._sliced = self._terms.contract.sees_test
        self.promise = " ".join([self._terms.in_words(), *(f"Note: {each}." for each in notes)])
        self.leeway = settings.delta * LEEWAY_SHARE

    def referee(self) -> Referee:
        contract, learner = self._terms.contract, self._entrant.load()
        if callable(learner) or hasattr(learner, "fit") or not hasattr(learner, "predict"):
            learner = configured(self._entrant, contract.arguments, **self._offered)
        entered = TableLearner(learner, contract, self._table)
        if self._entrant.params and hasattr(self._entrant.load(), "classes_"):
            raise InputError(f"{self._entrant.name} is already fitted, so it takes no --param")
        return TableReferee(entered, self._terms, self._slicer, self.leeway)

    def openings(self, seed: int) -> Iterator[Shift]:
        rng, count = derive_rng(seed, "slices"), 0
        while True:
            probes = 2 * self._sliced * (count < _EAGER_OPENINGS or count % _PROBING_EVERY == 0)
            shifted = self._sliced and count % _UNSHIFTED_EVERY
            shift = Shift(self._slicer.random(rng) if shifted else (), probes=probes)
            held_out = replace(shift, held_out=True)
            yield held_out if count % 2 and self._terms.covers(held_out) else shift
            count += 1

    def responses(self, case: Shift, run: Run) -> Iterator[tuple[float, Shift]]:
        for wait, shift in enumerate(self._aimed(run.hint)):
            if shift != case:
                yield wait, replace(shift, probes=max(0, case.probes - 1) * (wait == 0))

    def _aimed(self, hint: Any) -> list[Shift]:
        """The worst slices of a run: first with the same training rows, and then held out."""
        shifts = [
            Shift(slice_from(conditions), held_out, aimed=True)
            for held_out in (False, True)
            for _, conditions in (hint or {}).get("slices", ())
        ]
        return list(filter(self._terms.covers, shifts))

    def adversary(self, case: Shift) -> str:
        if not case.conditions:
            return "no shift"
        name = "slices aimed at its mistakes" if case.aimed else "random slices"
        return f"{name}, held out of training" if case.held_out else name

    def shrink(self, case: Shift, trier: Trier) -> None:
        """To the plainest slice that fails or, for mistakes, to the worst that is still plain."""
        if trier.clause in _NOT_ABOUT_SLICES:
            while plainer := next(filter(trier.fails, self._plainer(case)), None):
                case = plainer
        else:
            self._climb(case, trier)

    def _climb(self, case: Shift, trier: Trier) -> None:
        hints: dict[Shift, Any] = {}

        def measured(shift: Shift) -> Shift:
            if shift not in hints:
                hints[shift] = trier.hint(replace(shift, probes=int(self._sliced)))
            return replace(shift, probes=0, seen=(hints[shift] or {}).get("selected_and_wrong"))

        trier.fails(case := measured(case))
        for _ in range(_CLIMBS):
            others = dict.fromkeys([*self._plainer(case), *self._aimed(hints[case])])
            ranked = sorted(map(measured, others), key=self._merit, reverse=True)
            better = [each for each in ranked if self._merit(each) > self._merit(case)]
            if (worse := next(filter(trier.fails, better), None)) is None:
                return
            case = worse

    def _plainer(self, case: Shift) -> list[Shift]:
        conditions = case.conditions
        fewer = [conditions[:each] + conditions[each + 1 :] for each in range(len(conditions))]
        shifts = [Shift(), Shift(conditions), *(Shift(each, case.held_out) for each in fewer)]
        return [each for each in dict.fromkeys(shifts) if each != case and self._terms.covers(each)]

    def _merit(self, shift: Shift) -> float:
        """Holding the slice out of training counts as one more condition."""
        rows, conditions = len(shift.rows(self._table)[1]), len(shift.conditions) + shift.held_out
        return float(merit_of(shift.seen or 0.0, rows, conditions))

    def saved(self, case: Shift) -> dict[str, Any]:
        return saved_shift(case, self._table)

    def restored(self, saved: dict[str, Any]) -> Shift:
        if not self._terms.covers(shift := restored_shift(saved, self._table)):
            raise InputError("in this table, the saved slice is not one that the promise covers")
        return shift

    def described(self, case: Shift) -> list[str]:
        train, test = case.rows(self._table)
        words = slice_in_words(case.conditions, self._table)
        seen = f": {case.seen:.0%} selected and wrong in one run of the audit" if case.seen else ""
        others = f"the other {len(train):,} rows" if case.held_out else "all rows"
        return [
            f"test = {words}{seen}",
            f"train = {others}",
            f"The test slice holds {len(test):,} of the table's {len(self._table):,} rows.",
        ]

    def failure(self, clause: str, case: Shift) -> str:
        return next(
            self._terms.wording(each) for each in self._terms.clauses if each.name == clause
        )
