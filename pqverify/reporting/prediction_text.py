"""What `predict` found, exactly as it is saved, and the same in plain words."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta

from pqverify.engine.results import RESULT_FORMAT, Displayed

ALPHA = 0.05
"""The chance that one interval misses, and that any slice is confirmed by luck."""

Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**53)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]

_MAX_DRIVERS, _MIN_SHARE = 5, 0.05


@dataclass(frozen=True)
class Mistakes:
    """Counts among the test rows that have a label."""

    rows: Count
    selected: Count
    selected_and_wrong: Count
    wrong: Count

    def __post_init__(self) -> None:
        if not all(self.selected_and_wrong <= n <= self.rows for n in (self.selected, self.wrong)):
            raise ValueError("its counts of mistakes do not fit")


@dataclass(frozen=True)
class Counts:
    """The test rows of a class or a slice, and their mistakes if any has a label."""

    name: str
    rows: Count
    selected: Count
    mistakes: Mistakes | None

    def __post_init__(self) -> None:
        if self.selected > self.rows:
            raise ValueError("more rows are selected than there are")


@dataclass(frozen=True)
class TableRecord:
    """`sha256` is that of the file, or of a DataFrame's cells."""

    name: str
    rows: Count
    sha256: str


@dataclass(frozen=True, kw_only=True)
class PredictionSummary(Displayed):
    """What one `pqverify predict` guarantees and measured. It holds counts, and no rows.

    Attributes
    ----------
    model, parameters, already_fitted
        The classifier's name and parameters, and whether it was used without being fitted again.
    train, test
        The `name`, `rows` and `sha256` of each table.
    rejection_bound, confidence, held_out_rows
        The bound on abstention under the training distribution, the probability with which it
        holds, and the rows or groups that it rests on.
    max_error, ratio_bound
        The bound on the error among the answers, or None unless it was asked for and shown; and
        the density ratio that it allows.
    overall, classes
        Counts of the test rows: of all, and by label. If no test row has a label, by prediction.
    curve
        Triples of a coverage of the labelled rows, the error among the rows with the lowest
        abstention scores, and the error among as many on which the model is most confident.
    shifts
        For each column, the largest difference between the two tables in the share of rows below
        a cut, or in a set of categories.
    drivers
        For each column, its share in explaining the abstentions.
    slices
        Slices on which the answers are worse, counted on rows that their search did not see. None
        if there were too few rows to search.
    notes
        What was skipped, left out or assumed.
    """

    format: int = RESULT_FORMAT
    kind: Literal["prediction"] = "prediction"
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    model: str
    parameters: dict[str, str]
    already_fitted: bool
    train: TableRecord
    test: TableRecord
    confidence: Share
    held_out_rows: Count
    rejection_bound: Share
    max_error: Share | None
    ratio_bound: float
    overall: Counts
    classes: tuple[Counts, ...]
    curve: tuple[tuple[Share, Share, Share], ...]
    shifts: dict[str, Share]
    drivers: dict[str, float]
    slices: tuple[Counts, ...] | None
    notes: tuple[str, ...]

    @property
    def exit_code(self) -> int:
        return 0


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictionResult:
    """What `predict` returns.

    Attributes
    ----------
    predictions, selected
        For each test row, in the input's order, the predicted label and whether it stands.
    coverage
        The share of the test rows that are selected.
    rejection_bound
        With 95% confidence, at most this share of the training distribution is not selected.
    drivers
        For each column, its share in explaining the abstentions.
    mistakes
        The counts `rows`, `selected`, `selected_and_wrong` and `wrong` among the test rows that
        have a label, or None if none has.
    notes
        What was skipped, left out or assumed. Unlike those of `summary`, they may quote a cell.
    seed, out
        As they were given.
    model
        The fitted `PQClassifier`.
    summary
        The `PredictionSummary`, which is the part that is saved and reported.
    """

    predictions: Any
    selected: Any
    coverage: float
    rejection_bound: float
    drivers: dict[Any, float]
    mistakes: Mistakes | None
    notes: tuple[str, ...]
    seed: int
    out: Path | None
    model: Any = field(repr=False)
    summary: PredictionSummary = field(repr=False)

    def __str__(self) -> str:
        return str(replace(self.summary, notes=self.notes))

    def _repr_html_(self) -> Any:
        return self.summary._repr_html_()


_BY_GROUP = (
    "A bound here is about one random row of a new group, so each group counts alike. If the "
    "groups differ in size, the share of all rows can be higher."
)


def _share(count: int, total: int) -> str:
    return f"{count:,} of {total:,} ({count / max(total, 1):.1%})"


def guarantees(summary: PredictionSummary) -> list[str]:
    rounded_up = math.ceil(summary.rejection_bound * 1e3) / 1e3
    sure = f"{summary.confidence * 100:g}%"
    unit = "groups" if summary.settings.get("groups") else "rows"
    rejection = (
        f"Rejection bound: it abstains on at most {rounded_up:.1%} of the training distribution, "
        f"with {sure} confidence ({summary.held_out_rows:,} {unit} held out)."
    )
    by_group = [_BY_GROUP] * (unit == "groups")
    if summary.max_error is None:
        return [rejection, *by_group]
    error = f"at most {summary.max_error * 100:g}% of its answers are wrong, with {sure} confidence"
    return [f"Error bound: {error}, if {assumed_shift(summary)}.", rejection, *by_group]


def assumed_shift(summary: PredictionSummary) -> str:
    if summary.ratio_bound == 1:
        return "the test rows come from the training distribution"
    return f"no kind of labelled row is over {summary.ratio_bound:g} times as common as in training"


def leading(shares: dict[str, float]) -> list[tuple[str, float]]:
    """The largest share, and the next few that are worth a mention."""
    ranked = sorted(shares.items(), key=lambda each: -each[1])[:_MAX_DRIVERS]
    return ranked[:1] + [(name, share) for name, share in ranked[1:] if share >= _MIN_SHARE]


def _mistakes(mistakes: Mistakes | None) -> list[str]:
    if mistakes is None:
        return []
    wrong, selected = mistakes.selected_and_wrong, mistakes.selected
    among = f", which is {wrong / selected:.1%} of those selected" if selected else ""
    return [
        f"Mistakes, selected and wrong: {_share(wrong, mistakes.rows)} labelled test rows{among}.",
        f"Mistakes without abstention: {_share(mistakes.wrong, mistakes.rows)}.",
    ]


def worst_slice(summary: PredictionSummary) -> list[str]:
    return [
        f"Worst slice: on {each.name}, {_share(each.mistakes.wrong, each.rows)} answers were "
        "wrong, among rows that the search did not see."
        for each in (summary.slices or ())[:1]
        if each.mistakes
    ]


def prediction_as_text(summary: PredictionSummary) -> str:
    drivers = ", ".join(f"{name} ({share:.0%})" for name, share in leading(summary.drivers))
    unbounded = "Mistakes are not bounded: labels may have changed on rows that look the same."
    lines = [
        f"Coverage: {_share(summary.overall.selected, summary.overall.rows)} test rows selected.",
        *guarantees(summary),
        *[f"Columns that drive the abstentions: {drivers}."] * bool(drivers),
        *_mistakes(summary.overall.mistakes),
        *worst_slice(summary),
        *[unbounded] * (summary.max_error is None),
        *(f"Note: {each}." for each in summary.notes),
    ]
    return "\n".join(lines)
