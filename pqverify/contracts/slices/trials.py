"""One trial on a table. The search sees half of the rows, and evidence comes from the rest."""

import bisect
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from pqverify.contracts.slices.learners import TableLearner
from pqverify.engine.arrays import Integers, Rng
from pqverify.engine.guarantee import Request, Trial
from pqverify.engine.sequential import DOUBT_LEVEL
from pqverify.tables.slices import Slice, members

if TYPE_CHECKING:
    from pqverify.contracts.slices.guarantee import SliceGuarantee

ROW_LUCK_SHARE = 1 / 5
"""The share of delta that is allowed for runs that fail only by the luck of the rows held back."""

_MAX_ASKED = 20_000
# A slice that does not stand out this much on the search's own rows would never be confirmed.
_SEARCH_LEVEL = 0.01


@dataclass(frozen=True)
class SliceCase:
    """Test is the slice. Train is all rows or, if `held_out`, those outside the slice.

    `probes` is how many more rounds of search may follow from a run, and `late` is whether the
    first cases are past. On a `new_table`, which is not the one that was searched, every row can be
    evidence. In one failing run, `wrong` of the slice's `judged` rows were selected and wrong.
    """

    conditions: Slice = ()
    held_out: bool = False
    probes: int = field(default=0, compare=False)
    aimed: bool = field(default=False, compare=False)
    late: bool = field(default=False, compare=False)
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


@dataclass(frozen=True)
class SliceTrials:
    guarantee: "SliceGuarantee"
    learner: TableLearner

    def __call__(self, case: SliceCase, request: Request) -> Trial | None:
        guarantee, table, rng = self.guarantee, self.guarantee.table, request.rng
        searching, fitted = request.purpose == "search", self.learner.fitted
        # A fitted model learns nothing, so nothing can be held out from it, and its first few runs
        # show all of its mistakes.
        if fitted and searching and not case.new_table and (case.held_out or case.late):
            return None
        inside, unseen = members(case.conditions, table.points), table.held_back
        if case.new_table:
            unseen = rng.random(len(table)) < (1 if fitted else 1 / 2)
        trained_on = ~inside | (not case.held_out)
        searched, unshifted = searching and not case.new_table, bool(inside.all())
        judged = unseen != searched
        train = np.flatnonzero(trained_on & (~unseen | fitted))
        # Only a learner that may reject needs both samples from exactly one distribution.
        alike = unshifted and bool(guarantee.contract.rejected(unshifted))
        test = train if alike else np.flatnonzero(inside & judged)
        if not (len(train) and len(test)):
            return None
        train, test = (
            self._drawn(*each, alike, rng) for each in ((train, "train_size"), (test, "test_size"))
        )
        if (answer := self.learner.learn(train, test, request.subject_rng)) is None:
            return Trial(guarantee.contract.rejected(unshifted))
        rows = table.shuffled[judged[table.shuffled]][:_MAX_ASKED]

        def ask(positions: Integers, nudge: int) -> Integers:
            """+1 where it is right, -1 where it is wrong, and 0 where it abstains."""
            given = answer(asked := rows[positions], nudge)
            return np.where(given == table.codes[asked] + 1, 1, -np.sign(given))

        answers, losses = ask(np.arange(len(rows)), 0), []
        for clause in (each for each in guarantee.contract.clauses if each.event):
            weights = (trained_on if clause.side == "train" else inside)[rows].astype(np.int64)
            loss = clause.loss(
                guarantee.limit(clause), ask, answers, np.ones_like(rows), weights, rng
            )
            thresholds = self._thresholds(int(weights.sum()), float(loss.limit), request)
            is_valid = loss.is_valid if request.purpose == "confirm" else None
            losses.append(loss._replace(thresholds=thresholds, is_valid=is_valid))
        if request.purpose == "confirm" or (searching and not case.probes):
            return Trial(losses, note=self.learner.note)
        on_slice = answers[inside[rows]]
        hint = {
            "rows": (count := max(1, len(on_slice))),
            "selected_and_wrong": int((on_slice < 0).sum()) / count,
            "selected": int((on_slice != 0).sum()) / count,
        }
        found = (
            {"slices": guarantee.slicer.worst(rows, answers < 0)}
            if searching and (answers < 0).any()
            else {}
        )
        return Trial(losses, hint | found, self.learner.note)

    def _drawn(self, rows: Integers, name: str, repeats: bool, rng: Rng) -> Integers:
        """Fresh rows never repeat, so these do only where the user asks for more than there are."""
        size: int = getattr(self.guarantee, name)
        if repeats or (size > len(rows) and name in self.guarantee.options):
            return rng.choice(rows, size)
        return rng.choice(rows, min(size, len(rows)), replace=False)

    def _thresholds(self, rows: int, limit: float, request: Request) -> tuple[float, float]:
        """The losses on so many rows past which a run is in doubt, and past which it fails."""
        if request.purpose != "confirm":
            return math.inf, chance_share(rows, limit, _SEARCH_LEVEL)
        options, share, delta = self.guarantee.options, request.share, self.guarantee.delta
        level, doubt_level = options["alpha"] / 2 * (share or 1), DOUBT_LEVEL / 2 * (share or 1)
        if not self.learner.fitted:
            # Each run fits another model, to be judged on the same rows. By Markov's inequality,
            # those rows seldom make more than a small share of the good models look bad. Which
            # slice comes to be tested may depend on them, so the level covers every slice tried.
            level = (
                options["alpha"] / 2 * delta * ROW_LUCK_SHARE / (options["budget"] if share else 1)
            )
            doubt_level *= delta
        return chance_share(rows, limit, doubt_level) if share else limit, chance_share(
            rows, limit, level
        )
