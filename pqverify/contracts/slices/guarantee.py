"""The guarantee of a learner on a table, whose cases are slices of the rows."""

import functools
import itertools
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
from pqverify.engine.guarantee import Run, TrialFunction
from pqverify.engine.guard import Fault
from pqverify.engine.loading import Subject
from pqverify.engine.runner import require_enough_budget
from pqverify.engine.seeds import derive_rng
from pqverify.engine.sequential import candidate_share
from pqverify.engine.shrinking import Shrinker
from pqverify.tables.fitted import is_fitted
from pqverify.tables.sheets import label_key, matches
from pqverify.tables.table import (
    MAX_CONDITIONS,
    Condition,
    as_slice,
    members,
    read_table,
    slice_in_words,
)

# The first cases all look for the worst slice, to be quick. Later, one in so many does.
_EAGER_CASES, _PROBING_EVERY, _UNSHIFTED_EVERY = 12, 4, 8
_PROBES, _MAX_WORSENINGS = 2, 3
# A fixed model's runs of a case are all the same, so it gets calls for this many confirmations.
_FIXED_CONFIRMATIONS = 12
_TRAINS = ("all rows", "the other rows")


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
        self.table = self.read_table = table = read_table(options, "classes", with_readings=True)
        del options["data"]
        abstaining = self._abstention_in_words()
        if options.get("dim", len(table.columns)) != len(table.columns):
            raise InputError(
                f"`dim` is {options['dim']}; the table has {len(table.columns)} features"
            )
        self.set_sizes(options.get("train_size", table.default_size), len(table.columns))
        self.allowance += self.delta * ROW_LUCK_SHARE
        self._min_rows = table.min_rows(options["min_slice"])
        # The fewest rows on which the first candidate could be confirmed, were they all wrong.
        limit = float(self.error_limit)
        level = options["alpha"] * (1 - self.alpha_share) * candidate_share(1)
        self._confirmable = 2 * next(
            n for n in itertools.count(1) if chance_share(n, limit, level) < 1
        )
        if len(table) < self._confirmable:
            raise InputError(
                f"the table has {len(table)} rows, and confirming any violation takes "
                f"{self._confirmable}, of which half are held back"
            )
        self.slicer, self._is_fixed = Slicer(table, self._min_rows), False
        scope = (
            f"Test is any slice of at least {self._min_rows:,} of the table's {len(table):,} rows, "
            f"cut by up to {MAX_CONDITIONS} conditions. Train is all rows, or those outside the "
            "slice if they hold half of each class."
            if self.contract.sees_test
            else f"Train is all of the table's {len(table):,} rows, and there is no shift."
        )
        self.promise = (
            f"{scope} With up to {self.sizes_in_words} rows "
            f"drawn from them (a fitted model is used as it is), {self.failures_in_words} The "
            "table's labels count as the truth, so their noise counts as error. Half of the rows "
            "are held back from training and from the search, and only they are evidence."
            f"{abstaining}{table.notes_in_words}"
        )

    def _abstention_in_words(self) -> str:
        threshold, label = map(self.options.get, ABSTAINING)
        for name in (each for each in ABSTAINING if each in self.options):
            if not self.contract.may_abstain:
                raise InputError(f"`{name}` has no meaning under {self.contract.name}")
        if label is not None and matches(label, self.table.classes.tolist(), label_key):
            raise InputError(f"`abstain_label` is {label!r}, which is a label in the table")
        unsure = f" It abstains where its largest probability is under {threshold}."
        marked = f" Predicting {label!r} is abstaining."
        return unsure * (threshold is not None) + marked * (label is not None)

    def prepare(self) -> TrialFunction:
        if not is_fitted(learner := self.subject.loaded()):
            learner = configured(
                self.subject, self.contract.arguments, epsilon=self.epsilon, delta=self.delta
            )
        elif self.subject.params:
            raise InputError(f"{self.subject.name} is already fitted, so it takes no `params`")
        return SliceTrials(self, TableLearner(learner, self.contract, self.table, self.options))

    def _covers(self, case: SliceCase) -> bool:
        """Whether the slice is large enough, and leaves half of each class for training."""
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
            is_probing = sliced and (count < _EAGER_CASES or count % _PROBING_EVERY == 0)
            probes, shifted = _PROBES if is_probing else 0, sliced and count % _UNSHIFTED_EVERY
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
        """The search goes on only from the first of the slices that a run found."""
        for wait, aimed in enumerate(self._aimed(run.hint)):
            if aimed != case:
                yield wait, replace(aimed, probes=0 if wait else max(0, case.probes - 1))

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
        new_table = saved.get("table_hash") != self.table.digest
        case = SliceCase(conditions, bool(_TRAINS.index(saved["train"])), new_table=new_table)
        if not self._covers(case):
            raise ValueError("in this table, the saved slice is not one that the promise covers")
        return case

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
        if not self.contract.sees_test:
            return [*super().unchecked(losses), "Slices. The contracts pq and tds search them."]
        small = (
            f"A slice of under about {self._confirmable:,} rows is too small to confirm anything."
        )
        return [*super().unchecked(losses), *[small] * (self._min_rows < self._confirmable)]
