"""The arena of a user's table: its scenarios are slices of the rows."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pqverify.auditing.arena import Arena, Referee, Run, Trier
from pqverify.auditing.bounding import LEEWAY_SHARE
from pqverify.auditing.entrants import Entrant, configured
from pqverify.auditing.settings import AuditSettings
from pqverify.auditing.tables.learning import TableLearner
from pqverify.auditing.tables.referee import ROW_LUCK_SHARE, SliceCase, TableReferee, chance_share
from pqverify.auditing.tables.slices import Condition, members, slice_in_words
from pqverify.auditing.tables.slicing import Slicer, merit_of
from pqverify.auditing.tables.table import Table
from pqverify.auditing.tables.terms import Terms
from pqverify.engine.errors import InputError
from pqverify.engine.seeds import derive_rng

# The first openings all probe, to be quick; then one in so many does.
_EAGER_OPENINGS, _PROBING_EVERY, _UNSHIFTED_EVERY = 12, 4, 8
_CLIMBS = 3
_TRAINS = ("all rows", "the other rows")
_NOT_ABOUT_SLICES = (None, "rejection", "completeness")


class TableArena(Arena):
    """`notes` says what was skipped or assumed in reading the table."""

    alpha_share = 1 / 2

    def __init__(
        self, entrant: Entrant, settings: AuditSettings, table: Table, notes: tuple[str, ...] = ()
    ) -> None:
        self._entrant, self._table, self._terms = entrant, table, Terms.of(table, settings)
        self._offered = {"epsilon": settings.epsilon, "delta": settings.delta}
        self._slicer = Slicer(table, self._terms.least_rows)
        self._sliced = self._terms.contract.sees_test
        self.unaudited = [
            c.name for c in self._terms.contract.clauses if c not in self._terms.clauses
        ]
        self.promise = " ".join([self._terms.in_words(), *(f"Note: {each}." for each in notes)])
        self._coins = settings.delta * LEEWAY_SHARE
        self.leeway = self._coins + settings.delta * ROW_LUCK_SHARE

    def referee(self) -> Referee:
        contract, learner = self._terms.contract, self._entrant.load()
        if callable(learner) or hasattr(learner, "fit") or not hasattr(learner, "predict"):
            learner = configured(self._entrant, contract.arguments, **self._offered)
        entered = TableLearner(learner, contract, self._table)
        if self._entrant.params and hasattr(self._entrant.load(), "classes_"):
            raise InputError(f"{self._entrant.name} is already fitted, so it takes no --param")
        return TableReferee(entered, self._terms, self._slicer, self._coins)

    def openings(self, seed: int) -> Iterator[SliceCase]:
        rng, count = derive_rng(seed, "slices"), 0
        while True:
            probes = 2 * self._sliced * (count < _EAGER_OPENINGS or count % _PROBING_EVERY == 0)
            shifted = self._sliced and count % _UNSHIFTED_EVERY
            shift = SliceCase(self._slicer.random(rng) if shifted else (), probes=probes)
            held_out = replace(shift, held_out=True)
            yield held_out if count % 2 and self._covers(held_out) else shift
            count += 1

    def responses(self, case: SliceCase, run: Run) -> Iterator[tuple[float, SliceCase]]:
        for wait, shift in enumerate(self._aimed(run.hint)):
            if shift != case:
                yield wait, replace(shift, probes=max(0, case.probes - 1) * (wait == 0))

    def _aimed(self, hint: Any) -> list[SliceCase]:
        """The worst slices of a run: first with the same training rows, and then held out."""
        shifts = [
            SliceCase(tuple(Condition(*each) for each in conditions), held_out, aimed=True)
            for held_out in (False, True)
            for conditions in (hint or {}).get("slices", ())
        ]
        return list(filter(self._covers, shifts))

    def adversary(self, case: SliceCase) -> str:
        if not case.conditions:
            return "no shift"
        name = "slices aimed at its mistakes" if case.aimed else "random slices"
        return f"{name}, held out of training" if case.held_out else name

    def shrink(self, case: SliceCase, trier: Trier) -> None:
        """To the plainest slice that fails or, for mistakes, to the worst that is still plain."""
        if trier.clause in _NOT_ABOUT_SLICES:
            while plainer := next(filter(trier.fails, self._plainer(case)), None):
                case = plainer
        else:
            self._climb(case, trier)

    def _covers(self, case: SliceCase) -> bool:
        return self._terms.covers(case.conditions, case.held_out)

    def _climb(self, case: SliceCase, trier: Trier) -> None:
        hint = functools.cache(lambda each: trier.hint(replace(each, probes=1)) or {})

        def merit(each: SliceCase) -> float:
            """Holding the slice out of training counts as one more condition."""
            share, rows = hint(each).get("selected_and_wrong", 0), hint(each).get("rows", 1)
            return float(merit_of(share, rows, len(each.conditions) + each.held_out))

        for _ in range(_CLIMBS if self._sliced else 0):
            others = dict.fromkeys([*self._plainer(case), *self._aimed(hint(case))])
            better = sorted((e for e in others if merit(e) > merit(case)), key=merit, reverse=True)
            if (worse := next(filter(trier.fails, better), None)) is None:
                return
            case = worse

    def _plainer(self, case: SliceCase) -> list[SliceCase]:
        conditions = case.conditions
        fewer = [conditions[:each] + conditions[each + 1 :] for each in range(len(conditions))]
        shifts = [
            SliceCase(),
            SliceCase(conditions),
            *(SliceCase(each, case.held_out) for each in fewer),
        ]
        return [each for each in dict.fromkeys(shifts) if each != case and self._covers(each)]

    def with_exhibit(self, case: SliceCase, exhibit: Any) -> SliceCase:
        wrong = round(exhibit["selected_and_wrong"] * exhibit["rows"])
        return replace(case, wrong=wrong, judged=exhibit["rows"])

    def saved(self, case: SliceCase) -> dict[str, Any]:
        return {
            "test": slice_in_words(case.conditions, self._table),
            "train": _TRAINS[case.held_out],
            "slice": [each.saved(self._table) for each in case.conditions],
            "slice_rows": int(members(case.conditions, self._table.points).sum()),
            "held_back_rows": case.judged or None,
            "selected_and_wrong": case.wrong / case.judged if case.judged else None,
            "columns": list(map(str, self._table.names)),
            "table_rows": len(self._table),
            "table_hash": None if case.new_table else self._table.digest,
        }

    def restored(self, saved: dict[str, Any]) -> SliceCase:
        try:
            case = SliceCase(
                tuple(Condition.restored(each, self._table) for each in saved["slice"]),
                held_out=bool(_TRAINS.index(saved["train"])),
                new_table=saved.get("table_hash") != self._table.digest,
            )
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the saved slice is damaged, or of another table: {error}") from error
        if not self._covers(replace(case, held_out=False)):
            raise InputError("in this table, the saved slice is not one that the promise covers")
        return case

    def described(self, case: SliceCase) -> list[str]:
        saved = self.saved(case)
        rows, test = len(self._table), f"test = {saved['test']}"
        if case.judged:
            test += f": {saved['selected_and_wrong']:.0%} selected and wrong"
            test += f" ({case.wrong:,} of {case.judged:,} rows held back, in one run)"
        others = f"the other {rows - saved['slice_rows']:,} rows" if case.held_out else "all rows"
        size = f"The test slice holds {saved['slice_rows']:,} of the table's {rows:,} rows."
        return [test, f"train = {others}", size]

    def redacted(self, message: str) -> str:
        return self._table.without_cells(message)

    def unchecked(self) -> list[str]:
        limit, level = float(self._terms.error_limit), self._terms.alpha / 4
        enough = next(n for n in itertools.count(1) if chance_share(n, limit, level) < 1)
        if 2 * enough > len(self._table):
            raise InputError(
                f"the table has {len(self._table)} rows, and confirming a violation takes "
                f"{2 * enough}, of which half are held back"
            )
        small = f"A slice of under about {2 * enough:,} rows is too small to confirm anything."
        return [small] * (self._terms.least_rows < 2 * enough)

    def failure(self, clause: str, case: SliceCase) -> str:
        return next(
            self._terms.wording(each) for each in self._terms.clauses if each.name == clause
        )
