"""One run on a table. The search sees half of the rows, and evidence comes from the other half."""

import bisect
import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from pqverify.auditing.arena import Purpose, Run
from pqverify.auditing.batches import require_independent_rows
from pqverify.auditing.bounding import exceeds, within_reach
from pqverify.auditing.contracts import Clause
from pqverify.auditing.tables.learning import Answers, TableLearner
from pqverify.auditing.tables.slices import Slice, members
from pqverify.auditing.tables.slicing import Slicer
from pqverify.auditing.tables.terms import Terms
from pqverify.engine.arrays import Integers, Mask, Rng
from pqverify.engine.sequential import DOUBT_LEVEL

_MAX_ASKED = 20_000
_CHECKED_ROWS = 64
# A slice that does not stand out this much on the search's own rows would never be confirmed.
_SEARCH_LEVEL = 0.01
# The share of delta that is set aside for runs that fail only by the luck of the rows held back.
ROW_LUCK_SHARE = 1 / 5


@dataclass(frozen=True)
class SliceCase:
    """Test is the slice. Train is all rows or, if `held_out`, those outside the slice.

    `probes` is how many more rounds of search may follow from a run. On a `new_table`, which is
    not the one that was searched, every row can be evidence. `wrong` and `judged` count the rows
    of the slice in one confirming run.
    """

    conditions: Slice = ()
    held_out: bool = False
    probes: int = field(default=0, compare=False)
    aimed: bool = field(default=False, compare=False)
    new_table: bool = field(default=False, compare=False)
    wrong: int = field(default=0, compare=False)
    judged: int = field(default=0, compare=False)


def chance_share(rows: int, limit: float, level: float) -> float:
    """If the true loss is within `limit`, that of so many rows passes this with chance `level`.

    The factor e extends the binomial tail to predictors that toss coins (Bentkus, 2004).
    """
    count = bisect.bisect_left(
        range(rows), True, key=lambda k: math.e * special.bdtrc(k, rows, limit) <= level
    )
    return max(limit, (count + 0.5) / max(1, rows))


class TableReferee:
    def __init__(self, learner: TableLearner, terms: Terms, slicer: Slicer, leeway: float) -> None:
        self._learner, self._terms, self._slicer, self._leeway = learner, terms, slicer, leeway
        self._table = terms.table

    def __call__(self, case: SliceCase, rng: Rng, purpose: Purpose, share: float | None) -> Run:
        if case.held_out and self._learner.fitted and purpose == "search":
            return Run(called=False)  # It learns nothing, so nothing can be held out from it.
        own_rng, table = np.random.default_rng(rng.integers(2**63)), self._table
        inside, unseen = members(case.conditions, table.points), table.held_back
        if case.new_table:
            unseen = rng.random(len(table)) < (1 if self._learner.fitted else 1 / 2)
        sides = {"train": ~inside | (not case.held_out), "test": inside}
        pools = [np.flatnonzero(rows & (~unseen | self._learner.fitted)) for rows in sides.values()]
        if purpose != "search" and not inside.all():
            pools[1] = np.flatnonzero(inside & unseen)
        if not all(map(len, pools)):
            return Run(called=False)
        train, test = map(rng.choice, pools, (self._terms.train_size, self._terms.test_size))
        answers = self._learner.learn(train, test, own_rng)
        if answers is None:
            incomplete = [each.name for each in self._terms.clauses if each.event is None]
            return Run(incomplete[0], 1.0) if incomplete and inside.all() else Run()
        asked = table.shuffled[(unseen != (purpose == "search"))[table.shuffled]][:_MAX_ASKED]
        given, run = answers(asked, 0), Run(note=self._learner.note, losses={})
        for clause in (each for each in self._terms.contract.clauses if each.event):
            within = sides["train" if clause.side == "train" else "test"][asked]
            rows, lost = asked[within], self._lost(clause, asked[within], given[within])
            loss, limit = float(lost.sum() / max(1, len(rows))), float(self._terms.limit(clause))
            run = run._replace(losses={**(run.losses or {}), clause.name: loss})
            if clause not in self._terms.clauses or run.clause:
                continue
            run = run._replace(nearness=max(run.nearness, loss / limit))
            doubtful, sure = self._thresholds(len(rows), limit, purpose, share)
            if within_reach(loss / sure, self._leeway) and (
                purpose != "confirm" or self._surely(clause, answers, rows, lost, sure, rng)
            ):
                run = run._replace(clause=clause.name, undecided=False)
            elif loss > doubtful:
                run = run._replace(undecided=True)
        if purpose == "confirm" or not (case.probes or purpose == "exhibit"):
            return run
        wrong = (given != 0) & (given != table.codes[asked] + 1)
        found = self._slicer.worst(asked, wrong) if purpose == "search" and wrong.any() else []
        judged = max(1, int(inside[asked].sum()))
        hint = {
            "rows": judged,
            "selected_and_wrong": float(wrong[inside[asked]].sum() / judged),
            "selected": float((given[inside[asked]] != 0).sum() / judged),
        }
        return run._replace(hint=hint | {"slices": found} if purpose == "search" else hint)

    def _thresholds(
        self, rows: int, limit: float, purpose: Purpose, share: float | None
    ) -> tuple[float, float]:
        """The losses on so many rows past which a run is in doubt, and past which it fails."""
        if purpose != "confirm":
            return math.inf, chance_share(rows, limit, _SEARCH_LEVEL)
        level, doubt_level = self._terms.alpha / 2 * (share or 1), DOUBT_LEVEL / 2 * (share or 1)
        if not self._learner.fitted:
            # Each run fits another model to be judged on the same rows. By Markov's inequality,
            # those rows seldom make more than a small share of the good models look bad. Which
            # slice comes to be tested may depend on them, so the level covers every slice tried.
            luck = self._terms.delta * ROW_LUCK_SHARE
            level = self._terms.alpha / 2 * luck / (self._terms.max_slices if share else 1)
            doubt_level *= self._terms.delta
        doubtful = chance_share(rows, limit, doubt_level) if share else limit
        return doubtful, chance_share(rows, limit, level)

    def _lost(self, clause: Clause, rows: Integers, given: Integers) -> Mask:
        """The clause's event, which speaks of labels -1 and +1: here every true label is +1."""
        assert clause.event is not None
        signed = np.where(given == self._table.codes[rows] + 1, 1, -1) * (given != 0)
        return clause.event(signed, np.ones_like(signed))

    def _surely(
        self, clause: Clause, answers: Answers, rows: Integers, lost: Mask, sure: float, rng: Rng
    ) -> bool:
        def measure_ratio() -> float:
            return float(self._lost(clause, rows, answers(rows, 0)).mean()) / sure

        checked = np.append(rows[lost][:_CHECKED_ROWS], rng.choice(len(self._table), _CHECKED_ROWS))
        independent = require_independent_rows(
            lambda some, nudge: answers(checked[some], nudge),
            (len(checked), len(self._table.columns)),
            rng,
        )
        return independent and exceeds(measure_ratio, self._leeway)
