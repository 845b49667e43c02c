"""What `predict` found, and the same in plain words."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_MAX_DRIVERS, _MIN_SHARE = 5, 0.05


@dataclass(frozen=True)
class Mistakes:
    """Counts among the test rows that have a label."""

    rows: int
    selected: int
    selected_and_wrong: int
    wrong: int


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictionResult:
    """A prediction for each test row, in the input's order, and whether it is `selected`.

    `model` is the fitted `PQClassifier`. `drivers` gives columns their share in the
    abstentions, and `notes` says what was skipped or assumed in reading the tables.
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


def _share(count: int, total: int) -> str:
    return f"{count:,} of {total:,} ({count / total:.1%})"


def _bound(result: PredictionResult) -> str:
    model, rounded_up = result.model, math.ceil(result.rejection_bound * 1e3) / 1e3
    return (
        f"Rejection bound: it abstains on at most {rounded_up:.1%} "
        f"of the training distribution, with {model.confidence:.0%} confidence "
        f"({model.held_out_rows_:,} rows held out)."
    )


def _drivers(result: PredictionResult) -> list[str]:
    ranked = list(result.drivers.items())[:_MAX_DRIVERS]
    leading = ranked[:1] + [(name, share) for name, share in ranked[1:] if share >= _MIN_SHARE]
    listed = ", ".join(f"{name} ({share:.0%})" for name, share in leading)
    return [f"Columns that drive the abstentions: {listed}."] if leading else []


def _mistakes(mistakes: Mistakes | None) -> list[str]:
    if mistakes is None:
        return []
    wrong, selected = mistakes.selected_and_wrong, mistakes.selected
    among = f", which is {wrong / selected:.1%} of those selected" if selected else ""
    return [
        f"Mistakes, selected and wrong: {_share(wrong, mistakes.rows)} labelled test rows{among}.",
        f"Mistakes without abstention: {_share(mistakes.wrong, mistakes.rows)}.",
    ]


def prediction_as_text(result: PredictionResult) -> str:
    selected = int(result.selected.sum())
    lines = [
        f"Coverage: {_share(selected, len(result.selected))} test rows selected.",
        _bound(result),
        *_drivers(result),
        *_mistakes(result.mistakes),
        "Mistakes on the selected rows are not bounded: that would take labelled test rows.",
        *(f"Note: {each}." for each in result.notes),
    ]
    return "\n".join(lines + [f"Wrote {result.out}. Seed {result.seed}."] * bool(result.out))
