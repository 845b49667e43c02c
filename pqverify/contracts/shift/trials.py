"""One trial on a scenario: draw the samples, call the learner, and measure each clause's loss."""

import contextlib
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from pqverify.contracts.classifiers import Clause, Inputs
from pqverify.contracts.predictors import Oracle, Predictor, rows_are_independent
from pqverify.contracts.shift.adversaries import marks_of
from pqverify.engine.arrays import Floats, Integers
from pqverify.engine.guarantee import Loss, Request, Trial
from pqverify.engine.guard import Misbehaved
from pqverify.scenarios.scenario import LARGEST_COORDINATE, Scenario
from pqverify.scenarios.training import TrainingSide

if TYPE_CHECKING:
    from pqverify.contracts.shift.guarantee import ShiftGuarantee

_MARGINAL_ROWS = 512
_REJECTION = Predictor(lambda X: np.ones(len(X)), lambda X: np.zeros(len(X), dtype=bool))
_GRID_STEPS = {1: 240, 2: 60}
_MARKS = np.array(list("0+-"))


@dataclass(frozen=True)
class ScenarioTrial:
    """`side` has the probes, if the auditor built the scenario."""

    guarantee: "ShiftGuarantee"
    scenario: Scenario
    side: TrainingSide | None
    request: Request

    def run(self, learner: Any, query: Oracle, probing: bool) -> Trial:
        contract, purpose = self.guarantee.contract, self.request.purpose
        predictor = contract.learn(
            learner, Inputs(*self._samples(), query, self.request.subject_rng)
        )
        hint: Any = ("", "") if purpose == "search" else None
        if predictor is None:
            hint = self._exhibit(_REJECTION) if purpose == "exhibit" else hint
            return Trial(contract.rejected(self.scenario.unshifted), hint)
        view = self._finite_view()
        answers = predictor(view.points)
        losses = [
            self._loss(each, predictor, view, answers) for each in contract.clauses if each.event
        ]
        if purpose == "exhibit" or (probing and purpose == "search"):
            hint = self._exhibit(predictor) if purpose == "exhibit" else self._probed(predictor)
        return Trial(losses, hint, predictor.note)

    def _samples(self) -> tuple[Floats, Integers, Floats]:
        scenario, setting, rng = self.scenario, self.guarantee.setting, self.request.rng
        size = self.guarantee.test_size
        if not setting.marginal:
            train = self.request.draw("train", scenario.train, setting.train_size)
            test = self.request.draw("test", scenario.test, size)
            points = scenario.points
            return points.take(train, 0), scenario.labels.take(train), points.take(test, 0)
        X, X_test = np.split(
            setting.draw_marginal(setting.train_size + size, rng), [setting.train_size]
        )
        atoms = scenario.test.total
        on_atom = rng.integers(atoms + scenario.marginal_weight, size=size) < atoms
        if on_atom.any():
            X_test[on_atom] = scenario.points[scenario.test.draw(int(on_atom.sum()), rng)]
        return X, scenario.concept(X), X_test

    def _finite_view(self) -> Scenario:
        """The scenario itself or, under a marginal, a random one with the same expected masses."""
        scenario, setting = self.scenario, self.guarantee.setting
        if not setting.marginal:
            return scenario
        drawn = setting.draw_marginal(_MARGINAL_ROWS, self.request.rng)
        ones = np.ones(_MARGINAL_ROWS, dtype=np.int64)
        return Scenario(
            np.vstack([scenario.points, drawn]),
            np.append(scenario.labels, scenario.concept(drawn)),
            np.append(scenario.train_weights, ones),
            np.append(scenario.test_weights * _MARGINAL_ROWS, ones * scenario.marginal_weight),
            scenario.concept,
        )

    def _loss(
        self, clause: Clause, predictor: Predictor, view: Scenario, answers: Integers
    ) -> Loss:
        assert clause.event is not None
        if not (lost := clause.event(answers, view.labels)).any():
            return Loss(clause.name, 0)
        guarantee, rng = self.guarantee, self.request.rng

        def measured(view: Scenario, answers: Integers, limit: Fraction) -> Loss:
            ask = predictor.on(view.points)
            return clause.loss(limit, ask, answers, view.labels, view.weights_on(clause.side), rng)

        def afresh() -> float:
            return float(
                measured(fresh := self._finite_view(), predictor(fresh.points), limit).value
            )

        def is_valid() -> bool:
            """A scenario of a few points hides dependence on the batch, so probes are added."""
            probes = self.side.probes[::4] if self.side else view.points[:0]
            rows = np.vstack([view.points[lost][:64], view.points[:64], probes])
            return rows_are_independent(predictor.on(rows), np.arange(len(rows)), rng)

        limit = guarantee.limit_on(clause, self.scenario)
        loss = measured(view, answers, limit)._replace(is_valid=is_valid)
        return loss._replace(again=afresh) if guarantee.setting.marginal else loss

    def _probed(self, predictor: Predictor) -> list[str]:
        """The probes at which it is selected and wrong, and those at which it abstains."""
        assert self.side is not None
        answers = predictor(probes := self.side.probes)
        rows_are_independent(
            predictor.on(probes), np.arange(len(probes)), self.request.rng, answers
        )
        return [marks_of(answers == -self.side.probe_labels), marks_of(answers == 0)]

    def _exhibit(self, predictor: Predictor) -> dict[str, Any]:
        """What it answers, for a report to draw: -1, +1 or 0 (abstains) for each point.

        In one or two dimensions, `grid` has the corners `low` and `high`, and the `answers` and
        `labels` between them as text, with x1 varying fastest.
        """
        points, setting = self.scenario.points, self.guarantee.setting
        shown: dict[str, Any] = {"answers": predictor(points).tolist() if len(points) else []}
        if setting.dim not in _GRID_STEPS or setting.family.snap:
            return shown
        if setting.marginal:
            points = np.vstack([points, setting.draw_marginal(100, np.random.default_rng(0))])
        widths = np.ptp(points, axis=0)
        padding = np.where(widths > 0, widths, widths.max() or np.abs(points).max() or 1) / 5
        low = np.maximum(points.min(axis=0) - padding, -LARGEST_COORDINATE)
        high = np.minimum(points.max(axis=0) + padding, LARGEST_COORDINATE)
        axes = np.meshgrid(*np.linspace(low, high, _GRID_STEPS[setting.dim]).T)
        rows = np.column_stack([axis.ravel() for axis in axes])
        with contextlib.suppress(Misbehaved):  # The grid may leave what the user assumed.
            shown["grid"] = {
                "low": low.tolist(),
                "high": high.tolist(),
                "answers": "".join(_MARKS[predictor(rows)]),
                "labels": "".join(_MARKS[self.scenario.concept(rows)]),
            }
        return shown
