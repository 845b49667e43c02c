"""One trial on a table. The search sees half of the rows, and evidence comes from the rest."""

import bisect
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from pqverify.contracts.predictors import Ask
from pqverify.contracts.slices.learner import TableLearner
from pqverify.contracts.slices.search import Confirmation
from pqverify.engine.arrays import Integers, Mask, Rng
from pqverify.engine.guarantee import Loss, Request, Trial
from pqverify.engine.sequential import DOUBT_LEVEL, candidate_share
from pqverify.tables.table import Slice, as_slice, members, slice_in_words

if TYPE_CHECKING:
    from pqverify.contracts.slices.guarantee import SliceGuarantee

ROW_LUCK_SHARE = 1 / 5
"""The share of delta that is allowed for runs that fail only by the luck of the rows held back."""

_MAX_ASKED = 20_000
# A fitted model is asked again about this many rows that it did not get right, and that it did.
_REPEATED_ROWS = (192, 64)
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


@cache
def chance_share(rows: int, limit: float, level: float) -> float:
    """If the true loss is within `limit`, that of so many rows passes this with chance `level`.

    The factor e extends the binomial tail to predictors that toss coins (Bentkus, 2004).
    """
    count = bisect.bisect_left(
        range(rows), True, key=lambda k: math.e * special.bdtrc(k, rows, limit) <= level
    )
    return max(limit, (count + 0.5) / max(1, rows))


class SliceTrials:
    """An outcome is +1 where the predictor is right, -1 where it is wrong, and 0 if it abstains.

    A fitted model that repeats its answers is fixed. It is asked about each row once, and all the
    runs of a case are then the same.
    """

    def __init__(self, guarantee: "SliceGuarantee", learner: TableLearner) -> None:
        self._guarantee, self._table, self._learner = guarantee, guarantee.table, learner
        self._trials: dict[Hashable, Trial | None] = {}
        self._slices: dict[bool, list[Any]] = {}

    def __call__(self, case: SliceCase, request: Request) -> Trial | None:
        # A fitted model learns nothing, so nothing can be held out from it, and its first few runs
        # show all of its mistakes.
        searched = request.purpose == "search" and not case.new_table
        if self._learner.fitted and searched and (case.held_out or case.late):
            return None
        if self._fixed_outcomes is None:
            return self._run(case, request, searched)
        key = (case, case.new_table, case.probes > 0, request.purpose, request.share)
        if key not in self._trials:
            self._trials[key] = self._run(case, request, searched)
        return self._trials[key]

    def _asked(self, judged: Mask) -> Integers:
        """The `judged` rows, or a random part of them if they are many."""
        return self._table.shuffled[judged[self._table.shuffled]][:_MAX_ASKED]

    @property
    def _rows_of_both_halves(self) -> Integers:
        return np.append(self._asked(~self._table.held_back), self._asked(self._table.held_back))

    def _outcomes_of(self, answer: Ask, rows: Integers) -> Ask:
        def ask(positions: Integers, nudge: int) -> Integers:
            given = answer(asked := rows[positions], nudge)
            return np.where(given == self._table.codes[asked] + 1, 1, -np.sign(given))

        return ask

    @cached_property
    def _fixed_outcomes(self) -> Integers | None:
        """For each row that may be asked about, if the model is fixed.

        The second batch is mostly mistakes, so coins and dependence on the batch both show in it.
        """
        if not self._learner.fitted:
            return None
        rows, everyone = self._rows_of_both_halves, np.arange(len(self._table))
        ask = self._outcomes_of(self._learner.fitted_answers(), everyone)
        outcomes = np.zeros_like(everyone)
        outcomes[rows] = ask(rows, 0)
        right, (most_lost, most_right) = outcomes[rows] > 0, _REPEATED_ROWS
        few = np.append(rows[~right][:most_lost], rows[right][:most_right])[::-1]
        return outcomes if np.array_equal(ask(few, 0), outcomes[few]) else None

    def _run(self, case: SliceCase, request: Request, searched: bool) -> Trial | None:
        table, contract, rng = self._table, self._guarantee.contract, request.rng
        inside, unseen = members(case.conditions, table.points), table.held_back
        if case.new_table:
            unseen = rng.random(len(table)) < (1 if self._learner.fitted else 1 / 2)
        trained_on = ~inside if case.held_out else np.ones_like(inside)
        judged = ~unseen if searched else unseen
        train = np.flatnonzero(trained_on if self._learner.fitted else trained_on & ~unseen)
        # Only a learner that may reject needs both samples from exactly one distribution.
        unshifted = bool(inside.all())
        alike = unshifted and bool(contract.rejected(unshifted))
        shown = self._shown(case, judged, rng)
        test = train if alike else np.flatnonzero(inside & (judged if shown is None else shown))
        if not (len(train) and len(test)):
            return None
        if not self._learner.fitted:
            train = self._drawn(train, "train_size", alike, rng)
            test = self._drawn(test, "test_size", alike, rng)
        if (answer := self._learner.learn(train, test, request.subject_rng)) is None:
            return Trial(contract.rejected(unshifted))
        ask, fixed = self._outcomes_of(answer, rows := self._asked(judged)), self._fixed_outcomes
        outcomes = ask(np.arange(len(rows)), 0) if fixed is None else fixed[rows]
        train_side = trained_on if shown is None else ~shown
        losses = self._losses(ask, outcomes, train_side[rows], inside[rows], request)
        if request.purpose == "confirm":
            return Trial(losses, note=self._learner.note)
        on_slice, note = outcomes[inside[rows]], None
        count, mistakes = max(1, len(on_slice)), int((on_slice < 0).sum())
        hint: dict[str, Any] = {"rows": count, "selected_and_wrong": mistakes / count}
        hint["selected"] = int((on_slice != 0).sum()) / count
        if request.purpose == "search":
            hint |= {"fixed": fixed is not None, "confirmable": self._is_enough(mistakes, count)}
            if case.probes and (outcomes < 0).any():
                hint["slices"] = self._worst_slices(rows, outcomes < 0, searched)
                note = self._note_on_worst(hint["slices"][0]) if searched else None
        return Trial(losses, hint, note or self._learner.note)

    def _shown(self, case: SliceCase, judged: Mask, rng: Rng) -> Mask | None:
        """The half of the `judged` rows that the test sample may come from, or None for all.

        A learner may abstain on the very rows that it was shown, so where those belong to the
        training distribution too, its rejection is measured on the other half.
        """
        if self._learner.fitted or case.held_out or not self._guarantee.contract.may_abstain:
            return None
        return judged & (rng.random(len(judged)) < 1 / 2)

    def _drawn(self, rows: Integers, name: str, repeats: bool, rng: Rng) -> Integers:
        """Without replacement, unless it `repeats` or the user asks for more than there are."""
        size: int = getattr(self._guarantee, name)
        if repeats or (size > len(rows) and name in self._guarantee.options):
            return rng.choice(rows, size)
        return rng.choice(rows, min(size, len(rows)), replace=False)

    def _losses(
        self, ask: Ask, outcomes: Integers, train_side: Mask, inside: Mask, request: Request
    ) -> list[Loss]:
        guarantee, losses, right = self._guarantee, [], np.ones_like(outcomes)
        for clause in (each for each in guarantee.contract.clauses if each.event):
            weights = (train_side if clause.side == "train" else inside).astype(np.int64)
            loss = clause.loss(guarantee.limit(clause), ask, outcomes, right, weights, request.rng)
            # The thresholds allow for coins, so the answers of a fixed model need no repeats.
            if self._fixed_outcomes is not None:
                loss = loss._replace(again=None, is_valid=None)
            elif request.purpose != "confirm":
                loss = loss._replace(is_valid=None)
            thresholds = self._thresholds(int(weights.sum()), float(loss.limit), request)
            losses.append(loss._replace(thresholds=thresholds))
        return losses

    def _worst_slices(self, rows: Integers, wrong: Mask, searched: bool) -> list[Any]:
        if self._fixed_outcomes is None or searched not in self._slices:
            self._slices[searched] = self._guarantee.slicer.worst(rows, wrong, self._confirmation)
        return self._slices[searched]

    def _note_on_worst(self, found: Any) -> str | None:
        """For a fixed model, the worst slice, if the rows held back cannot confirm the one `found`.

        Only the reader sees it, so it may be sought on those rows too.
        """
        if (outcomes := self._fixed_outcomes) is None:
            return None
        rows, wrong = self._asked(self._table.held_back), outcomes < 0
        judged = wrong[rows[members(as_slice(found), self._table.points)[rows]]]
        if self._is_enough(int(judged.sum()), len(judged)):
            return None
        return self._worst_of_all

    @cached_property
    def _worst_of_all(self) -> str:
        table, rows, outcomes = self._table, self._rows_of_both_halves, self._fixed_outcomes
        assert outcomes is not None
        conditions = as_slice(self._guarantee.slicer.worst(rows, wrong := outcomes[rows] < 0)[0])
        wrong = wrong[members(conditions, table.points)[rows]]
        return (
            f"The worst slice found, which is not confirmed: {slice_in_words(conditions, table)}, "
            f"{wrong.mean():.0%} selected and wrong ({wrong.sum():,} of {len(wrong):,} rows). "
            "The same rows chose it, so expect less on new ones."
        )

    @cached_property
    def _confirmation(self) -> Confirmation:
        """The test of the first candidate, which is the easiest that any gets."""
        return Confirmation(float(self._guarantee.error_limit), self._level(candidate_share(1)))

    def _is_enough(self, mistakes: int, rows: int) -> bool:
        """Whether so many mistakes on rows that were held back could confirm a violation."""
        return mistakes > rows * chance_share(rows, *self._confirmation)

    def _level(self, share: float | None) -> float:
        """That of the test on the rows held back. A replay has no `share`."""
        options = self._guarantee.options
        alpha = options["alpha"] * (1 - self._guarantee.alpha_share)
        if self._learner.fitted:
            return float(alpha * (share or 1))
        # Each run fits another model, to be judged on the same rows. By Markov's inequality, those
        # rows seldom make more than a small share of the good models look bad. Which slice comes
        # to be tested may depend on them, so the level covers every slice tried.
        slices = options["budget"] if share else 1
        return float(alpha * self._guarantee.delta * ROW_LUCK_SHARE / slices)

    def _thresholds(self, rows: int, limit: float, request: Request) -> tuple[float, float]:
        """The losses on so many rows past which a run is in doubt, and past which it fails."""
        if request.purpose != "confirm":
            return math.inf, chance_share(rows, limit, _SEARCH_LEVEL)
        in_doubt = limit
        if request.share:
            level = DOUBT_LEVEL / 2 * request.share
            level *= 1 if self._learner.fitted else self._guarantee.delta
            in_doubt = chance_share(rows, limit, level)
        return in_doubt, chance_share(rows, limit, self._level(request.share))
