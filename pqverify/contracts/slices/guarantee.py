"""The guarantee of a learner on a table, whose cases are slices of the rows."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pqverify.contracts import classifiers
from pqverify.contracts.learners import configured
from pqverify.contracts.options import TableOptions
from pqverify.contracts.slices.learner import ABSTAINING, TableLearner
from pqverify.contracts.slices.search import Slicer, slice_score
from pqverify.contracts.slices.trials import ROW_LUCK_SHARE, SliceCase, SliceTrials, chance_share
from pqverify.engine.errors import InputError
from pqverify.engine.exactness import as_decimal
from pqverify.engine.guarantee import Run, TrialFunction
from pqverify.engine.guard import Fault
from pqverify.engine.loading import Subject
from pqverify.engine.options import required
from pqverify.engine.runner import require_enough_budget
from pqverify.engine.seeds import derive_rng
from pqverify.engine.shrinking import Shrinker
from pqverify.tables.columns import ColumnReader
from pqverify.tables.files import read_sheet
from pqverify.tables.fitted import is_fitted
from pqverify.tables.sheets import label_key, matches
from pqverify.tables.table import (
    MAX_CONDITIONS,
    Condition,
    Table,
    as_slice,
    members,
    slice_in_words,
)

DEFAULT_SIZE = 1000
# The first cases all look for the worst slice, to be quick. Later, one in so many does.
_EAGER_CASES, _PROBING_EVERY, _UNSHIFTED_EVERY = 12, 4, 8
_MAX_WORSENINGS = 3
# A fixed model's runs of a case are all the same, so it gets calls for this many confirmations.
_FIXED_CONFIRMATIONS = 12
_TRAINS = ("all rows", "the other rows")


def _read(data: Any, options: Mapping[str, Any]) -> Table:
    if isinstance(data, Table):
        return data
    sheet = read_sheet(data, [label := required(options, "label")], options.get("encoding"))
    columns = ColumnReader(sheet, options.get("decimal"))
    labels = columns.labels(label)
    features = columns.features([label, *options.get("ignore", ())], options.get("text", ()))
    return Table(features, labels, columns.sheet.other_readings(features), sheet.notes)


class SliceGuarantee(classifiers.LearnerGuarantee):
    """Half of alpha is for the luck of the runs, and half for that of the rows held back."""

    Options = TableOptions
    alpha_share = 1 / 2

    def __init__(self, subject: Subject, given: Mapping[str, Any]) -> None:
        super().__init__(subject, given, classifiers.CONTRACTS)
        options = self.options
        if self.contract.agnostic or "query" in self.contract.arguments:
            raise InputError(
                f"with a table the contract is pq, tds or pac, not {self.contract.name}: its rows "
                "give no oracle for queries, and fit no class that an agnostic limit could refer to"
            )
        self.table = self.read_table = table = _read(options.pop("data"), options)
        abstaining = self._abstention_in_words()
        if options.get("dim", len(table.columns)) != len(table.columns):
            raise InputError(
                f"`dim` is {options['dim']}; the table has {len(table.columns)} features"
            )
        self.set_sizes(
            options.get("train_size", min(len(table) // 2, DEFAULT_SIZE)), len(table.columns)
        )
        self.allowance += self.delta * ROW_LUCK_SHARE
        self._min_rows = math.ceil(as_decimal(options["min_slice"]) * len(table))
        limit, level = float(self.error_limit), options["alpha"] / 8
        self._confirmable = 2 * next(
            n for n in itertools.count(1) if chance_share(n, limit, level) < 1
        )
        if len(table) < self._confirmable:
            raise InputError(
                f"the table has {len(table)} rows, and confirming any violation takes "
                f"{self._confirmable}, of which half are held back"
            )
        self.slicer, self._is_fixed = Slicer(table, self._min_rows), False
        self.promise = (
            f"Test is any slice of at least {self._min_rows:,} of the table's {len(table):,} rows, "
            f"cut by up to {MAX_CONDITIONS} conditions. Train is all rows, or those outside the "
            f"slice if they hold half of each class. With up to {self.sizes_in_words} rows "
            f"drawn from them (a fitted model is used as it is), {self.failures_in_words} The "
            "table's labels count as the truth, so their noise counts as error. Half of the rows "
            "are held back from training and from the search, and only they are evidence."
            f"{abstaining}"
        ) + "".join(f" Note: {each}." for each in table.notes)

    def _abstention_in_words(self) -> str:
        threshold, label = map(self.options.get, ABSTAINING)
        for name in (each for each in ABSTAINING if each in self.options):
            if not self.contract.may_abstain:
                raise InputError(f"`{name}` has no meaning under {self.contract.name}")
        if label is not None and matches(label, self.table.classes.tolist(), label_key):
            raise InputError(f"`abstain_label` is {label!r}, which is a label in the table")
        unsure = f" It abstains where its largest probability is under {threshold}."
        return unsure * (threshold is not None) + f" Predicting {label!r} is abstaining." * (
            label is not None
        )

    def prepare(self) -> TrialFunction:
        if not is_fitted(learner := self.subject.loaded()):
            learner = configured(
                self.subject, self.contract.arguments, epsilon=self.epsilon, delta=self.delta
            )
        elif self.subject.params:
            raise InputError(f"{self.subject.name} is already fitted, so it takes no `params`")
        return SliceTrials(self, TableLearner(learner, self.contract, self.table, self.options))

    def _covers(self, case: SliceCase) -> bool:
        inside, searched = members(case.conditions, self.table.points), ~self.table.held_back
        codes = self.table.codes[searched]
        untrained = np.bincount(codes, inside[searched] & case.held_out)
        allowed = len(case.conditions) <= MAX_CONDITIONS and inside.sum() >= self._min_rows
        return bool(allowed and (2 * untrained <= np.bincount(codes)).all())

    def cases(self, seed: int) -> Iterator[SliceCase]:
        rng, sliced = derive_rng(seed, "slices"), self.contract.sees_test
        for count in itertools.count():
            if self._is_fixed and count >= _EAGER_CASES:  # Its trials would skip the rest.
                return
            probes = 2 * sliced * (count < _EAGER_CASES or count % _PROBING_EVERY == 0)
            shifted = sliced and count % _UNSHIFTED_EVERY
            conditions = self.slicer.random(rng) if shifted else ()
            case = SliceCase(conditions, probes=probes, late=count >= _EAGER_CASES)
            held_out = replace(case, held_out=True)
            yield held_out if count % 2 and self._covers(held_out) else case

    def adapt_to(self, hint: Any) -> int | None:
        """Only a worker loads the model, so it is the first run that shows it to be fixed."""
        if self._is_fixed or not hint.get("fixed"):
            return None
        self._is_fixed = True
        return _FIXED_CONFIRMATIONS * require_enough_budget(self)

    def refined(self, case: SliceCase, run: Run) -> Iterator[tuple[float, SliceCase]]:
        for wait, aimed in enumerate(self._aimed(run.hint)):
            if aimed != case:
                yield wait, replace(aimed, probes=max(0, case.probes - 1) * (wait == 0))

    def _aimed(self, hint: Any) -> list[SliceCase]:
        """The worst slices of a run: first with the same training rows, and then held out."""
        cases = [
            SliceCase(as_slice(conditions), held_out, aimed=True)
            for held_out in (False, True)
            for conditions in hint.get("slices", ())
        ]
        return list(filter(self._covers, cases))

    def adversary(self, case: SliceCase) -> str:
        if not case.conditions:
            return "no shift"
        name = "slices aimed at its mistakes" if case.aimed else "random slices"
        return f"{name}, held out of training" if case.held_out else name

    def shrink(self, case: SliceCase, shrinker: Shrinker) -> None:
        """To the plainest slice that fails or, for mistakes, to the worst that is still plain."""
        clause = next(
            (each for each in self.contract.clauses if each.name == shrinker.clause), None
        )
        if clause and clause.event and clause.side != "train":
            self._worsen(case, shrinker)
            return
        while plainer := next(filter(shrinker.fails, self._plainer(case)), None):
            case = plainer

    def _worsen(self, case: SliceCase, shrinker: Shrinker) -> None:
        hint = functools.cache(lambda each: shrinker.hint(replace(each, probes=1)) or {})

        def score(each: SliceCase) -> float:
            """Holding the slice out of training counts as one more condition."""
            share, rows = hint(each).get("selected_and_wrong", 0), hint(each).get("rows", 1)
            return float(slice_score(share, rows, len(each.conditions) + each.held_out))

        for _ in range(_MAX_WORSENINGS):
            others = list(dict.fromkeys([*self._plainer(case), *self._aimed(hint(case))]))
            if self._is_fixed:
                others = [each for each in others if hint(each).get("confirmable")]
            better = sorted((e for e in others if score(e) > score(case)), key=score, reverse=True)
            if (worse := next(filter(shrinker.fails, better), None)) is None:
                return
            case = worse

    def _plainer(self, case: SliceCase) -> list[SliceCase]:
        conditions = case.conditions
        fewer = [conditions[:each] + conditions[each + 1 :] for each in range(len(conditions))]
        cases = [SliceCase(), SliceCase(conditions), *(SliceCase(e, case.held_out) for e in fewer)]
        return [each for each in dict.fromkeys(cases) if each != case and self._covers(each)]

    def with_exhibit(self, case: SliceCase, exhibit: Any) -> SliceCase:
        if not exhibit:
            return case
        wrong = round(exhibit["selected_and_wrong"] * exhibit["rows"])
        return replace(case, wrong=wrong, judged=exhibit["rows"])

    def saved(self, case: SliceCase) -> dict[str, Any]:
        return {
            "test": slice_in_words(case.conditions, self.table),
            "train": _TRAINS[case.held_out],
            "slice": [each.saved(self.table) for each in case.conditions],
            "slice_rows": int(members(case.conditions, self.table.points).sum()),
            "held_back_rows": case.judged or None,
            "selected_and_wrong": case.wrong / case.judged if case.judged else None,
            "columns": list(map(str, self.table.names)),
            "table_rows": len(self.table),
            "table_hash": None if case.new_table else self.table.digest,
        }

    def restored(self, saved: dict[str, Any]) -> SliceCase:
        conditions = tuple(Condition.restored(each, self.table) for each in saved["slice"])
        if not self._covers(SliceCase(conditions)):
            raise ValueError("in this table, the saved slice is not one that the promise covers")
        new_table = saved.get("table_hash") != self.table.digest
        return SliceCase(conditions, bool(_TRAINS.index(saved["train"])), new_table=new_table)

    def described(self, case: SliceCase) -> list[str]:
        saved, rows = self.saved(case), len(self.table)
        test = f"test = {saved['test']}"
        if case.judged:
            test += f": {saved['selected_and_wrong']:.0%} selected and wrong"
            test += f" ({case.wrong:,} of {case.judged:,} rows held back, in one run)"
        others = f"the other {rows - saved['slice_rows']:,} rows" if case.held_out else "all rows"
        size = f"The test slice holds {saved['slice_rows']:,} of the table's {rows:,} rows."
        return [test, f"train = {others}", size]

    def redacted(self, fault: Fault) -> Fault:
        return self.table.redacted(fault)

    def unchecked(self, losses: Mapping[str, float]) -> list[str]:
        small = (
            f"A slice of under about {self._confirmable:,} rows is too small to confirm anything."
        )
        return [*super().unchecked(losses), *[small] * (self._min_rows < self._confirmable)]
