"""One trial on a scenario: draw the samples, call the learner, and measure each clause's loss."""

import contextlib
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from pqverify.contracts.classifiers import Clause, Inputs
from pqverify.contracts.predictors import ConceptOracle, Predictor, rows_are_independent
from pqverify.contracts.shift.adversaries import marks_of
from pqverify.engine.arrays import Floats, Integers
from pqverify.engine.guarantee import Loss, Request, Trial
from pqverify.engine.guard import Misbehaved
from pqverify.scenarios.concepts import rounded
from pqverify.scenarios.planes import across, boundary_plane
from pqverify.scenarios.sampling import MEASURED_ROWS, Rows, with_flips
from pqverify.scenarios.scenario import LARGEST_COORDINATE, Scenario
from pqverify.scenarios.training import TrainingSide

if TYPE_CHECKING:
    from pqverify.contracts.shift.guarantee import ShiftGuarantee

_REJECTION = Predictor(lambda X: np.ones(len(X)), lambda X: np.zeros(len(X), dtype=bool))
_BORDERLINE_VIEWS, _DRAWN_ROWS = 8, 300
_GRID_STEPS = {1: 240, 2: 60}
_MARKS = np.array(list("0+-"))


def _mass(clause: Clause, view: Scenario, answers: Integers) -> Fraction:
    """The mass of the clause's event on a finite scenario, on average over its random flips."""
    assert clause.event is not None
    weights, lost = view.weights_on(clause.side), clause.event(answers, view.labels)
    weight, total = int(weights @ lost), int(weights.sum()) or 1
    if (noise := view.noise_on(clause.side)) is None:
        return Fraction(weight, total)
    noisy = weights * noise.applies(view.points, view.labels)
    gained = int(noisy @ clause.event(answers, -view.labels)) - int(noisy @ lost)
    return (weight + noise.chance * gained) / total


@dataclass(frozen=True)
class ScenarioTrial:
    """`side` has the probes, if the auditor built the scenario."""

    guarantee: "ShiftGuarantee"
    rows: Rows
    side: TrainingSide | None
    request: Request

    @property
    def scenario(self) -> Scenario:
        return self.rows.scenario

    def run(self, learner: Any, query: ConceptOracle, probing: bool) -> Trial:
        guarantee, purpose = self.guarantee, self.request.purpose
        X, y, X_test, y_test = self._samples()
        sample = self._as_scenario(X_test.copy(), y_test) if guarantee.is_transductive else None
        predictor = guarantee.contract.learn(
            learner, Inputs(X, y, X_test, query, self.request.subject_rng)
        )
        if purpose == "probe":
            return Trial(hint=(predictor or _REJECTION)(self.scenario.points).tolist())
        hint: Any = ("", "") if purpose == "search" else None
        if predictor is None:
            hint = self._exhibit(_REJECTION, sample) if purpose == "exhibit" else hint
            return Trial(guarantee.contract.rejected(guarantee.must_accept(self.scenario)), hint)
        losses = list(self._losses(predictor, sample))
        if purpose == "exhibit":
            hint = self._exhibit(predictor, sample)
        elif probing and purpose == "search":
            hint = self._probed(predictor)
        return Trial(losses, hint, predictor.note)

    def _samples(self) -> tuple[Floats, Integers, Floats, Integers]:
        scenario, guarantee, rng = self.scenario, self.guarantee, self.request.rng
        if scenario.train.total:
            train = self.request.draw("train", scenario.train, guarantee.train_size)
            test = self.request.draw("test", scenario.test, guarantee.test_size)
            X, y = scenario.points.take(train, 0), scenario.labels.take(train)
            X_test, y_test = scenario.points.take(test, 0), scenario.labels.take(test)
        else:
            X, y = self.rows.train(guarantee.train_size)
            X_test, y_test = self.rows.test(guarantee.test_size, labelled=guarantee.is_transductive)
        return X, with_flips(scenario.train_noise, X, y, rng), X_test, y_test

    def _as_scenario(self, X: Floats, labels: Integers) -> Scenario:
        """The test sample as a distribution, with its labels flipped as they happen to be."""
        labels = with_flips(self.scenario.test_noise, X, labels, self.request.rng)
        return Scenario(X, labels, labels * 0, np.ones_like(labels), self.scenario.concept)

    def _view(self) -> Scenario:
        sides = {each.side for each in self.guarantee.contract.clauses}
        return self.rows.finite_view(with_train=bool(sides - {"test"} or self.scenario.train_noise))

    def _losses(self, predictor: Predictor, sample: Scenario | None) -> Iterator[Loss]:
        view, answers = self._view(), None
        for clause in (each for each in self.guarantee.contract.clauses if each.event):
            if sample and clause.side == "test":
                yield self._loss(clause, predictor, sample, predictor(sample.points), is_exact=True)
            else:
                answers = predictor(view.points) if answers is None else answers
                yield self._loss(clause, predictor, view, answers, self.scenario.is_finite)

    def _loss(
        self,
        clause: Clause,
        predictor: Predictor,
        view: Scenario,
        answers: Integers,
        is_exact: bool,
    ) -> Loss:
        assert clause.event is not None
        if not (value := _mass(clause, view, answers)):
            return Loss(clause.name, 0)
        guarantee, rng, lost = self.guarantee, self.request.rng, clause.event(answers, view.labels)

        def afresh() -> Fraction:
            return _mass(clause, fresh := self._view(), predictor(fresh.points))

        def is_valid() -> bool:
            """A scenario of a few points hides dependence on the batch, so probes are added."""
            probes = self.side.probes[::4] if self.side else view.points[:0]
            rows = np.vstack([view.points[lost][:64], view.points[:64], probes])
            # Only a run that is evidence needs the whole comparison, which takes five calls.
            first = None if self.request.purpose == "confirm" else predictor(rows)
            return rows_are_independent(predictor.on(rows), np.arange(len(rows)), rng, first)

        # Bounding lambda takes many rows, so an estimate serves until the loss seems too large.
        is_estimated = self.scenario.has_unmeasured_noise and guarantee.counts_lambda(clause)
        is_estimated &= not guarantee.is_expected  # A mean's bound is the same in every run.
        limit = guarantee.limit_on(clause, view if is_estimated else self.scenario)
        if not is_exact and self._is_borderline(clause, value, limit):
            value = statistics.mean(afresh() for _ in range(_BORDERLINE_VIEWS))
        if is_estimated and value > limit:
            joint_error = self.rows.joint_error(guarantee.beta)
            limit = guarantee.limit(clause) + guarantee.setting.factor * joint_error
        if is_exact and value > limit:
            ask, weights = predictor.on(view.points), view.weights_on(clause.side)
            exact = clause.loss(limit, ask, answers, view.labels, weights, rng)
            return exact._replace(is_valid=is_valid)
        return Loss(
            clause.name, value, limit, None if is_exact else lambda: float(afresh()), is_valid
        )

    def _is_borderline(self, clause: Clause, value: Fraction, limit: Fraction) -> bool:
        """Whether the luck of the rows may have put it on the wrong side of its limit."""
        scenario = self.scenario
        on_atoms = scenario.train.total or (clause.side == "test" and scenario.test.total)
        if on_atoms or self.guarantee.is_expected:
            return False
        error = math.sqrt(limit / MEASURED_ROWS)
        return -error < float(value - limit) < 3 * error

    def _probed(self, predictor: Predictor) -> list[str]:
        """The probes at which it is selected and wrong, and those at which it abstains."""
        assert self.side is not None
        answers = predictor(probes := self.side.probes)
        rows_are_independent(
            predictor.on(probes), np.arange(len(probes)), self.request.rng, answers
        )
        return [marks_of(answers == -self.side.probe_labels), marks_of(answers == 0)]

    def _exhibit(self, predictor: Predictor, sample: Scenario | None) -> dict[str, Any]:
        scenario = self.scenario
        if scenario.is_finite or (
            len(scenario.points) and not (scenario.train_noise or scenario.test_noise)
        ):
            return self._on_atoms(predictor)
        return self._on_fresh_rows(predictor, sample)

    def _on_fresh_rows(self, predictor: Predictor, sample: Scenario | None) -> dict[str, Any]:
        """Some rows of each side for a report to draw, with their labels and its answers.

        A row is given by its position along `w` and, unless there is only one coordinate, along
        a direction across that.
        """
        scenario, rng = self.scenario, self.request.rng
        sides = {"train": self.rows.train(_DRAWN_ROWS), "test": self.rows.test(_DRAWN_ROWS)}
        plane = boundary_plane(scenario.concept, sides["train"][0], rng)
        w = getattr(scenario.transform, "w", plane.w)
        axes = np.array([w, across(w, rng)][: len(w)]).T
        drawn = {}
        for side, (X, labels) in sides.items():
            labels = with_flips(scenario.noise_on(side), X, labels, rng)
            if sample and side == "test":
                X, labels = sample.points[:_DRAWN_ROWS], sample.labels[:_DRAWN_ROWS]
            drawn[side] = {
                "positions": rounded(X @ axes, 4).tolist(),
                "labels": labels.tolist(),
                "answers": predictor(X).tolist(),
            }
        return {"sample": drawn, "w": list(w)}

    def _on_atoms(self, predictor: Predictor) -> dict[str, Any]:
        """What it answers, for a report to draw: -1, +1 or 0 (abstains) for each point.

        In one or two dimensions, `grid` has the corners `low` and `high`, and the `answers` and
        `labels` between them as text, with x1 varying fastest.
        """
        points, setting = self.scenario.points, self.rows.setting
        shown: dict[str, Any] = {"answers": predictor(points).tolist() if len(points) else []}
        if setting.dim not in _GRID_STEPS or setting.concept_class.snap:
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
