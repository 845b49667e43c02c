"""What one failing run answered, on the scenario and around it, for a report to draw."""

import contextlib
from typing import Any

import numpy as np

from pqverify.auditing.guard import Misbehaved
from pqverify.auditing.predictors import Predictor
from pqverify.scenarios.scenario import LARGEST_COORDINATE, Scenario
from pqverify.scenarios.setting import Setting

_STEPS = {1: 240, 2: 60}
_MARKS = np.array(list("0+-"))


def exhibit(predictor: Predictor, scenario: Scenario, setting: Setting) -> dict[str, Any]:
    """`answers` has -1, +1 or 0 (abstains) a point. In one or two dimensions `grid` has the
    corners `low` and `high`, and the `answers` and `labels` between as text, x1 varying fastest.
    """
    points = scenario.points
    shown: dict[str, Any] = {"answers": predictor(points).tolist() if len(points) else []}
    if setting.dim not in _STEPS or setting.family.snap:
        return shown
    if setting.marginal:
        points = np.vstack([points, setting.draw_marginal(100, np.random.default_rng(0))])
    widths = np.ptp(points, axis=0)
    padding = np.where(widths > 0, widths, widths.max() or np.abs(points).max() or 1) / 5
    low = np.maximum(points.min(axis=0) - padding, -LARGEST_COORDINATE)
    high = np.minimum(points.max(axis=0) + padding, LARGEST_COORDINATE)
    axes = np.meshgrid(*np.linspace(low, high, _STEPS[setting.dim]).T)
    rows = np.column_stack([axis.ravel() for axis in axes])
    with contextlib.suppress(Misbehaved):  # The grid may leave what the user assumed.
        shown["grid"] = {
            "low": low.tolist(),
            "high": high.tolist(),
            "answers": "".join(_MARKS[predictor(rows)]),
            "labels": "".join(_MARKS[scenario.concept(rows)]),
        }
    return shown
