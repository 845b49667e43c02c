"""One trial on a table. The search sees half of the rows, and evidence comes from the rest.

A function, an estimator or a fitted model is made to answer in one way: 0 for an abstention, and
otherwise 1 more than the position of the class.
"""

import bisect
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from pqverify.contracts.classifiers import Contract, Inputs
from pqverify.contracts.learners import NO_SELECTOR, fitted_clone, is_estimator, selector_of
from pqverify.contracts.predictors import nudges, one_a_row, selection_from
from pqverify.engine import guard
from pqverify.engine.arrays import Integers, Rng, signs
from pqverify.engine.errors import InputError
from pqverify.engine.guarantee import Request, Trial
from pqverify.engine.sequential import DOUBT_LEVEL
from pqverify.tables.fitted import (
    best_reading,
    columns_for,
    is_fitted,
    require_same_classes,
    with_labels_of,
)
from pqverify.tables.sheets import label_key, matches
from pqverify.tables.table import Slice, Table, members

if TYPE_CHECKING:
    from pqverify.contracts.slices.guarantee import SliceGuarantee

ROW_LUCK_SHARE = 1 / 5
"""The share of delta that is allowed for runs that fail only by the luck of the rows held back."""

_MAX_ASKED, _REPEATED_ROWS = 20_000, 256
# A slice that does not stand out this much on the search's own rows would never be confirmed.
_SEARCH_LEVEL = 0.01

Answers: TypeAlias = Callable[[Integers, int], Integers]
"""Takes rows of the table, and a nudge as `predictors.nudges` does."""


ABSTAINING = ("confidence_threshold", "abstain_label")
"""The options that make a plain model abstain."""


def _nudged(frame: pd.DataFrame, nudge: int) -> pd.DataFrame:
    if not nudge:
        return frame
    frame, shares = frame.copy(), nudges(nudge, frame.shape)
    for position in np.flatnonzero([dtype.kind in "iuf" for dtype in frame.dtypes]):
        cells = frame.iloc[:, position]
        frame.isetitem(position, cells + shares[:, position] * cells.abs().clip(1e-3))
    return frame


class TableLearner:
    """Refuses, before any run, a learner that the table or the options cannot be put to."""

    def __init__(self, learner: Any, contract: Contract, table: Table, options: Any) -> None:
        self._learner, self._contract, self._table = learner, contract, table
        self._threshold, self._abstain = map(options.get, ABSTAINING)
        self.fitted, self._frame = is_fitted(learner), table.frame
        self.note: str | None = None
        if self._threshold is not None and not hasattr(learner, "predict_proba"):
            raise InputError("`confidence_threshold` needs a model with predict_proba")
        if self.fitted:
            searched = table.shuffled[len(table) // 2 :]
            readings, labels = [*table.readings, table.frame], table.classes[table.codes]
            self._frame = readings[best_reading(learner, readings, labels, searched)]
            X = self._rows(searched)
            self._learner = with_labels_of(learner, X, labels[searched], table.classes)
            known = getattr(self._learner, "classes_", table.classes)
            require_same_classes([e for e in known if not self._is_abstention(e)], labels)
        elif not is_estimator(learner):
            self._require_numbers()

    def learn(self, train: Integers, test: Integers, rng: Rng) -> Answers | None:
        """From these rows of the table. None is a rejection."""
        if self.fitted:
            return self._answers_of(self._learner)
        points, codes = self._table.points, self._table.codes
        if is_estimator(self._learner):
            X_test = self._rows(test) if self._contract.sees_test else None
            y = self._table.classes[codes[train]]
            return self._answers_of(
                guard.call(fitted_clone, self._learner, self._rows(train), y, X_test, rng)
            )
        count = len(self._table.classes)
        y = signs(codes[train] == 1) if count == 2 else codes[train]
        inputs = Inputs(points[train], y, points[test], None, rng)
        if (predictor := self._contract.learn(self._learner, inputs)) is None:
            return None
        if count == 2:
            return lambda rows, nudge: np.array([0, 2, 1])[predictor.on(points)(rows, nudge)]
        return lambda rows, nudge: self._answers(
            predictor.hypothesis,
            predictor.selector,
            _nudged(pd.DataFrame(points[rows]), nudge).to_numpy(),
            list(range(count)),
        )

    def _rows(self, rows: Integers, nudge: int = 0) -> Any:
        frame = _nudged(self._frame.take(rows).reset_index(drop=True), nudge)
        return columns_for(self._learner, frame) if self.fitted else frame

    def _answers_of(self, model: Any) -> Answers:
        own = selector = selector_of(model) if self._contract.may_abstain else None
        if (threshold := self._threshold) is not None:

            def selector(X: Any) -> Any:
                return (np.max(model.predict_proba(X), axis=1) >= threshold) & (
                    own(X) if own else True
                )

        answers_all = self._contract.may_abstain and not selector and self._abstain is None
        self.note, classes = NO_SELECTOR if answers_all else None, self._table.classes.tolist()
        return lambda rows, nudge: self._answers(
            model.predict, selector, self._rows(rows, nudge), classes
        )

    def _answers(self, predict: Any, selector: Any, X: Any, classes: list[Any]) -> Integers:
        predictions = one_a_row(predict, X, "model")
        selected = selection_from(selector, X) if selector else np.ones(len(X), bool)
        positions, labels = pd.factorize(predictions[selected], use_na_sentinel=False)
        answers = np.zeros(len(X), dtype=np.int64)
        answers[selected] = np.array([self._answer(each, classes) for each in labels])[positions]
        return answers

    def _is_abstention(self, label: Any) -> bool:
        """pandas turns None into NaN, so either stands for both."""
        spellings = ("none", "nan", "<na>") if pd.isna(label) else (label_key(label),)
        return self._abstain is not None and label_key(self._abstain) in spellings

    def _answer(self, label: Any, classes: list[Any]) -> int:
        if self._is_abstention(label):
            return 0
        if found := matches(label, classes, label_key):
            return 1 + found[0]
        if self.fitted and label in list(getattr(self._learner, "classes_", ())):
            return 1 + len(classes)  # The table has no row of this class.
        message = f"predict gave {np.asarray(label).item()!r}, and the table's labels are {classes}"
        raise guard.Misbehaved("labels", message)

    def _require_numbers(self) -> None:
        if self._abstain is not None:
            raise InputError("a function abstains by its selector, so it takes no `abstain_label`")
        for column, cells in zip(self._table.columns, self._table.points.T, strict=True):
            if column.categories is not None or np.isnan(cells).any():
                holds = "text" if column.categories is not None else "empty cells"
                raise InputError(
                    f"a function gets numbers, and column {column.name!r} has {holds}; audit a "
                    "scikit-learn estimator instead"
                )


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


@dataclass(frozen=True)
class SliceTrials:
    guarantee: "SliceGuarantee"
    learner: TableLearner
    _known: dict[Hashable, Any] = field(default_factory=dict)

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
        if not fitted:
            train = self._drawn(train, "train_size", alike, rng)
            test = self._drawn(test, "test_size", alike, rng)
        if (answer := self.learner.learn(train, test, request.subject_rng)) is None:
            return Trial(guarantee.contract.rejected(unshifted))
        rows = table.shuffled[judged[table.shuffled]][:_MAX_ASKED]

        def ask(positions: Integers, nudge: int) -> Integers:
            """+1 where it is right, -1 where it is wrong, and 0 where it abstains."""
            given = answer(asked := rows[positions], nudge)
            return np.where(given == table.codes[asked] + 1, 1, -np.sign(given))

        # A fitted model that tosses no coins is asked each question once.
        half, losses = (searched, case.new_table), []
        if (answers := self._known.get(half)) is None:
            answers, few = ask(np.arange(len(rows)), 0), np.arange(min(len(rows), _REPEATED_ROWS))
            if fitted and np.array_equal(ask(few, 0), answers[few]):
                self._known[half] = answers
        for clause in (each for each in guarantee.contract.clauses if each.event):
            weights = (trained_on if clause.side == "train" else inside)[rows].astype(np.int64)
            loss = clause.loss(
                guarantee.limit(clause), ask, answers, np.ones_like(rows), weights, rng
            )
            thresholds = self._thresholds(int(weights.sum()), float(loss.limit), request)
            is_valid = None
            if request.purpose == "confirm":
                is_valid = partial(self._once, half, (case, clause.name), loss.is_valid)
            # The thresholds allow for coins, so answers that are remembered need no repeats.
            again = None if half in self._known else loss.again
            losses.append(loss._replace(thresholds=thresholds, is_valid=is_valid, again=again))
        if request.purpose == "confirm" or (searching and not case.probes):
            return Trial(losses, note=self.learner.note)
        on_slice = answers[inside[rows]]
        hint: dict[str, Any] = {
            "rows": (count := max(1, len(on_slice))),
            "selected_and_wrong": int((on_slice < 0).sum()) / count,
            "selected": int((on_slice != 0).sum()) / count,
        }
        if searching and (answers < 0).any():
            search = partial(guarantee.slicer.worst, rows, answers < 0)
            hint["slices"] = self._once(half, "slices", search)
        return Trial(losses, hint, self.learner.note)

    def _once(self, half: Hashable, question: Hashable, answer: Any) -> Any:
        """`answer()`, which is remembered if the answers on this half of the rows are."""
        if half not in self._known:
            return answer()
        if (half, question) not in self._known:
            self._known[half, question] = answer()
        return self._known[half, question]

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
            slices = options["budget"] if share else 1
            level = options["alpha"] / 2 * delta * ROW_LUCK_SHARE / slices
            doubt_level *= delta
        in_doubt = chance_share(rows, limit, doubt_level) if share else limit
        return in_doubt, chance_share(rows, limit, level)
