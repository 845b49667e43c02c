"""Populations made of the rows of the user's table, and the slices where a learner falls short."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pqverify.contracts.coverage.answers import UNSELECTED, WRONG, Answers
from pqverify.contracts.coverage.populations import (
    Population,
    PopulationSetting,
    PopulationSource,
)
from pqverify.contracts.slices.search import Slicer
from pqverify.engine.arrays import Integers, Rng
from pqverify.engine.errors import InputError, require_count
from pqverify.engine.guard import Fault
from pqverify.engine.sequential import binomial_lower_bound
from pqverify.tables.table import Condition, Slice, as_slice, members, read_table, slice_in_words

_MIN_ROWS = 20
# Every run asks about every row of its population, so a large table is sampled first.
_POPULATION_ROWS, _SURVEY_ROWS = 2000, 20_000
_MAX_SLICES = 3


@dataclass(frozen=True)
class SliceDesign:
    """Train and test are both the slice. If `shifted`, train is all rows and test leans to it."""

    conditions: Slice = ()
    shifted: bool = False


class TableSource(PopulationSource):
    """A promise for every distribution holds for that of the rows, so each loss here is exact."""

    def __init__(self, options: Mapping[str, Any], setting: PopulationSetting) -> None:
        self.table = table = read_table(options, setting.labels)
        require_count("the number of rows in the table", len(table), least=_MIN_ROWS)
        self.names = table.classes if setting.labels == "classes" else None
        found = {"dim": len(table.columns)}
        if self.names is not None:
            require_count("the number of classes in the table", len(self.names), least=2)
            found["classes"] = len(self.names)
        for name, count in found.items():
            if options.get(name, count) != count:
                raise InputError(f"`{name}` is {options[name]}, and the table has {count}")
        size = options.get("train_size", table.default_size)
        self.setting = replace(setting, train_size=size, **found)  # type: ignore[arg-type]
        texts = any(each.categories is not None for each in table.columns)
        self.framed = texts or bool(np.isnan(table.points).any())
        if self.framed and (setting.labels == "none" or setting.shift == "known"):
            raise InputError(
                "this contract needs a number in every cell; leave out the other columns with "
                "`ignore`"
            )
        self._min_rows = table.min_rows(options["min_slice"])
        self._slicer = Slicer(table, self._min_rows)
        self._most = max(_POPULATION_ROWS, 4 * size)
        self.notes = table.notes_in_words
        self.scope = (
            f"the table's {len(table):,} rows, and each slice of at least {self._min_rows:,} of "
            f"them, as the distribution (on a sample of {self._most:,} rows, if there are more)"
        )

    def designs(self, rng: Rng) -> Iterator[SliceDesign]:
        for count in itertools.count():
            # Every fourth case has no shift. If none may, every other case is all the rows.
            shifted = self.setting.shift != "none" and count % 4 != 3
            sliced = shifted or count % 2
            yield SliceDesign(self._slicer.random(rng) if sliced else (), shifted)

    def _of_rows(self, rows: Integers) -> Population:
        table, weights = self.table, np.ones(len(rows), dtype=np.int64)
        codes, frame = table.codes[rows], table.frame.take(rows) if self.framed else None
        labels = table.classes[codes] if self.names is None else codes
        return Population(table.points[rows], labels, weights, weights, frame=frame)

    @property
    def _surveyed(self) -> Integers:
        """The rows that are held back come first in `shuffled`, and the others last."""
        half = min(len(self.table), _SURVEY_ROWS) // 2
        return np.append(self.table.shuffled[:half], self.table.shuffled[-half:])

    def population(self, design: SliceDesign | str) -> Population:
        if not isinstance(design, SliceDesign):
            return self._of_rows(self._surveyed)
        rows = self.table.shuffled
        inside = members(design.conditions, self.table.points)[rows]
        if not design.shifted or not inside[: self._most].any():
            return self._of_rows(rows[inside][: self._most])
        population, inside = self._of_rows(rows[: self._most]), inside[: self._most]
        if self.setting.shift == "known":
            return replace(population, test=inside.astype(np.int64))
        return population.shifted_to(np.argsort(~inside, kind="stable"), self.setting.ratio_bound)

    def survey(self, learn: Callable[[Integers], Answers], limit: float, level: float) -> str:
        """Fit once, look for slices on other rows, and measure those on the rows held back.

        Rows are drawn without replacement, since a repeated row would flatter the calibration.
        """
        rows, table = self._surveyed, self.table
        half = len(rows) // 2
        size = min(self.setting.train_size, 2 * half // 3)
        answers = learn(np.arange(half, half + size))
        wrong, answered = answers.outcomes == WRONG, answers.outcomes != UNSELECTED
        searched, findings = answered & (np.arange(len(rows)) >= half + size), []
        for _ in range(_MAX_SLICES):
            if not (searched & wrong).any():
                break
            conditions = as_slice(self._slicer.worst(rows[searched], wrong[searched])[0])
            inside = members(conditions, table.points[rows])
            judged = wrong[:half][(inside & answered)[:half]]
            count, total = int(judged.sum()), len(judged)
            low = binomial_lower_bound(count, total, level / _MAX_SLICES)
            if low > limit:
                findings.append(
                    f"on {slice_in_words(conditions, table)}, {count} of {total}, so the rate is "
                    f"at least {math.floor(100 * low)}%"
                )
            searched &= ~inside
        opening = f"Single slices, which the promise does not cover. One model, fitted to {size:,}"
        if not findings:
            return f"{opening} rows, was not shown to be over {limit:g} on any slice."
        return (
            f"{opening} rows, FALLS SHORT on some. Of the rows held back, it got wrong: "
            f"{'; '.join(findings)} (at level {level:.2g})."
        )

    def adversary(self, design: SliceDesign | str) -> str:
        if not isinstance(design, SliceDesign):
            return "the survey of slices"
        if not design.conditions:
            return "all rows"
        return "a shift to a slice" if design.shifted else "a slice alone"

    def shrink(self, design: SliceDesign | str, fails: Callable[[SliceDesign], bool]) -> None:
        while isinstance(design, SliceDesign) and design.conditions:
            fewer = itertools.combinations(design.conditions, len(design.conditions) - 1)
            plainer = [
                SliceDesign(),
                *(SliceDesign(each, design.shifted) for each in fewer if each),
            ]
            if (failing := next(filter(fails, plainer), None)) is None:
                return
            design = failing

    def saved(self, design: SliceDesign | str) -> dict[str, Any]:
        design = design if isinstance(design, SliceDesign) else SliceDesign()
        conditions = [each.saved(self.table) for each in design.conditions]
        return {"slice": conditions, "shifted": design.shifted}

    def restored(self, saved: dict[str, Any]) -> SliceDesign:
        conditions = tuple(Condition.restored(each, self.table) for each in saved["slice"])
        small = members(conditions, self.table.points).sum() < self._min_rows
        if small or (saved["shifted"] and self.setting.shift == "none"):
            raise ValueError("in this table, the saved slice is not one that the promise covers")
        return SliceDesign(conditions, bool(saved["shifted"]))

    def described(self, design: SliceDesign | str) -> list[str]:
        design = design if isinstance(design, SliceDesign) else SliceDesign()
        words = slice_in_words(design.conditions, self.table)
        if not design.shifted:
            return [f"train = test = {words}"]
        bounded = ", as far as the ratio bound allows" * (self.setting.shift == "bounded")
        return ["train = all rows", f"test = {words}{bounded}"]

    def redacted(self, fault: Fault) -> Fault:
        return self.table.redacted(fault)
