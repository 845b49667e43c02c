"""One run on a table: draw the samples, call the learner, and judge each clause."""

from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.auditing.arena import Purpose, Run
from pqverify.auditing.batches import require_independent_rows
from pqverify.auditing.bounding import exceeds, within_reach
from pqverify.auditing.contracts import Clause, abstentions
from pqverify.auditing.tables.learning import Answers, TableLearner
from pqverify.auditing.tables.slices import Shift
from pqverify.auditing.tables.slicing import Slicer
from pqverify.auditing.tables.terms import Terms
from pqverify.engine.arrays import Integers, Mask, Rng

# In a larger table, each measurement is of a random part, which `exceeds` allows for.
_MOST_ASKED = 20_000
_CHECKED_ROWS = 64


def _part(rows: Integers, rng: Rng) -> Integers:
    return rows if len(rows) <= _MOST_ASKED else np.sort(rng.choice(rows, _MOST_ASKED))


class TableReferee:
    def __init__(self, learner: TableLearner, terms: Terms, slicer: Slicer, leeway: float) -> None:
        self._learner, self._terms, self._slicer, self._leeway = learner, terms, slicer, leeway
        self._table = terms.table

    def __call__(self, shift: Shift, rng: Rng, purpose: Purpose) -> Run:
        if shift.held_out and self._learner.fitted and purpose == "search":
            return Run(called=False)  # It learns nothing, so nothing can be held out from it.
        train, test = shift.rows(self._table)
        samples = rng.choice(train, self._terms.train_size), rng.choice(test, self._terms.test_size)
        # The learner gets a stream of its own, so it cannot foresee or steer the judging.
        answers = self._learner.learn(*samples, np.random.default_rng(rng.integers(2**63)))
        if answers is None:
            incomplete = [each.name for each in self._terms.clauses if each.event is None]
            unshifted = len(test) == len(self._table)
            return Run(incomplete[0], 1.0) if incomplete and unshifted else Run()
        asked = _part(np.arange(len(self._table)), rng)
        given = answers(self._table.points[asked])
        run = Run()
        for clause in (each for each in self._terms.clauses if each.event):
            rows = train if clause.side == "train" else test
            inside = np.isin(asked, rows)
            lost = self._lost(clause, asked[inside], given[inside])
            ratio = self._ratio(clause, lost)
            if within_reach(ratio, self._leeway) and (
                purpose != "confirm"
                or self._surely(clause, answers, rows, asked[inside][lost], rng)
            ):
                run = Run(clause.name, ratio)
                break
            run = Run(None, max(run.nearness, ratio))
        wanted = purpose == "exhibit" or (purpose == "search" and shift.probes)
        return run._replace(hint=self._hint(shift, asked, given, test)) if wanted else run

    def _lost(self, clause: Clause | None, rows: Integers, given: Integers) -> Mask:
        """Where it abstains, for that clause; and otherwise where it is selected and wrong."""
        if clause and clause.event is abstentions:
            return np.asarray(given == 0)
        return np.asarray((given != 0) & (given != self._table.codes[rows] + 1))

    def _ratio(self, clause: Clause, lost: Mask) -> float:
        return float(Fraction(int(lost.sum()), max(1, len(lost))) / self._terms.limit(clause))

    def _surely(
        self, clause: Clause, answers: Answers, rows: Integers, lost_rows: Integers, rng: Rng
    ) -> bool:
        def measure_ratio() -> float:
            part = _part(rows, rng)
            return self._ratio(clause, self._lost(clause, part, answers(self._table.points[part])))

        checked = np.append(lost_rows[:_CHECKED_ROWS], rng.choice(len(self._table), _CHECKED_ROWS))
        points = self._table.points[checked]
        independent = require_independent_rows(answers, points, answers(points), rng, parts=4)
        return independent and exceeds(measure_ratio, self._leeway)

    def _hint(self, shift: Shift, asked: Integers, given: Integers, test: Integers) -> Any:
        wrong, inside = self._lost(None, asked, given), np.isin(asked, test)
        found = self._slicer.worst(asked, wrong) if shift.probes and wrong.any() else []
        return {
            "selected_and_wrong": float(wrong[inside].sum() / max(1, inside.sum())),
            "selected": float((given[inside] != 0).sum() / max(1, inside.sum())),
            "slices": [[each.share, list(map(list, each.conditions))] for each in found],
        }
