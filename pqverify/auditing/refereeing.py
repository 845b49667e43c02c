"""One run: draw the samples, call the learner, and judge each clause."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from pqverify.auditing.arena import Purpose, Run
from pqverify.auditing.batches import require_independent_rows
from pqverify.auditing.bounding import exceeds, within_reach
from pqverify.auditing.contracts import Clause, Inputs
from pqverify.auditing.exhibits import exhibit
from pqverify.auditing.plans import marks_of
from pqverify.auditing.predictors import Oracle, Predictor
from pqverify.auditing.promises import Promise
from pqverify.engine.arrays import Floats, Integers, Mask, Rng
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.worlds import World

_MARGINAL_ROWS = 512
_CHECKED_ROWS = 64
_REJECTION = Predictor(lambda X: np.ones(len(X)), lambda X: np.zeros(len(X), dtype=bool))
_NOTHING_PROBED = ("", "")


@dataclass
class Match:
    """A learner against one scenario, once. `world` has the probes, if there are any."""

    promise: Promise
    leeway: float
    scenario: Scenario
    world: World | None
    rng: Rng

    def play(self, learner: Any, purpose: Purpose, probing: bool) -> Run:
        query = Oracle(self.scenario.concept, self.promise.setting.dim)
        # The learner gets a stream of its own, so it cannot foresee or steer the judging.
        own_rng = np.random.default_rng(self.rng.integers(2**63))
        inputs = Inputs(*self._samples(), query, own_rng)
        try:
            predictor = self.promise.contract.learn(learner, inputs)
            run = self._rejected() if predictor is None else self._judged(predictor, purpose)
            if purpose == "exhibit":
                return run._replace(
                    hint=exhibit(predictor or _REJECTION, self.scenario, self.promise.setting)
                )
            if predictor and probing:
                return run._replace(hint=self._probed(predictor))
            return run._replace(hint=_NOTHING_PROBED) if run.clause and purpose == "search" else run
        finally:
            if query.misuse:
                raise query.misuse

    def _samples(self) -> tuple[Floats, Integers, Floats]:
        scenario, setting, size = self.scenario, self.promise.setting, self.promise.test_size
        if not setting.marginal:
            return scenario.sample(setting.train_size, size, self.rng)
        drawn = setting.draw_marginal(setting.train_size + size, self.rng)
        X, X_test = drawn[: setting.train_size], drawn[setting.train_size :]
        atoms = scenario.test.total
        on_atom = self.rng.integers(atoms + scenario.marginal_weight, size=size) < atoms
        if on_atom.any():
            X_test[on_atom] = scenario.points[scenario.test.draw(int(on_atom.sum()), self.rng)]
        return X, scenario.concept(X), X_test

    def _finite_view(self) -> Scenario:
        """The scenario itself or, under a marginal, a random one with the same expected masses."""
        scenario = self.scenario
        if not self.promise.setting.marginal:
            return scenario
        drawn = self.promise.setting.draw_marginal(_MARGINAL_ROWS, self.rng)
        ones = np.ones(_MARGINAL_ROWS, dtype=np.int64)
        return Scenario(
            np.vstack([scenario.points, drawn]),
            np.append(scenario.labels, scenario.concept(drawn)),
            np.append(scenario.train_weights, ones),
            np.append(scenario.test_weights * _MARGINAL_ROWS, ones * scenario.marginal_weight),
            scenario.concept,
        )

    def _rejected(self) -> Run:
        for clause in self.promise.clauses:
            if clause.event is None and self.scenario.unshifted:
                return Run(clause.name, 1.0)
        return Run()

    def _judged(self, predictor: Predictor, purpose: Purpose) -> Run:
        view, nearness = self._finite_view(), 0.0
        answers = predictor(view.points)
        losses: dict[str, float] = {}
        for clause in self.promise.contract.clauses:
            if clause.event is None or not (event := clause.event(answers, view.labels)).any():
                continue
            losses[clause.name] = float(clause.loss(view, event))
            if clause not in self.promise.clauses:
                continue
            event &= clause.weighted(view)
            if clause.side == "anywhere":
                ratio = float(broken := bool(event.any()))
            else:
                limit = self.promise.limit(clause, self.scenario)
                ratio = float(clause.loss(view, event) / limit)
                broken = within_reach(ratio, self.leeway) and (
                    purpose != "confirm" or self._surely(clause, predictor, view, event, limit)
                )
            if broken and self._rows_are_independent(predictor, view.points[event], view.points):
                return Run(clause.name, ratio, losses=losses, note=predictor.note)
            nearness = max(nearness, ratio)
        return Run(None, nearness, losses=losses, note=predictor.note)

    def _surely(
        self, clause: Clause, predictor: Predictor, view: Scenario, event: Mask, limit: Fraction
    ) -> bool:
        """Only the rows that lost are asked about again, until one of them changes its answer."""
        rows, labels = view.points[event], view.labels[event]
        steady, ratio = not self.promise.setting.marginal, float(clause.loss(view, event) / limit)

        def measure_ratio() -> float:
            nonlocal steady
            assert clause.event is not None
            if not steady:
                fresh = self._finite_view()
                lost = clause.event(predictor(fresh.points), fresh.labels)
                return float(clause.loss(fresh, lost) / limit)
            again = clause.event(predictor(rows), labels)
            if steady := bool(again.all()):
                return ratio
            lost = np.zeros_like(event)
            lost[event] = again
            return float(clause.loss(view, lost) / limit)

        return exceeds(measure_ratio, self.leeway)

    def _rows_are_independent(self, predictor: Predictor, lost: Floats, rest: Floats) -> bool:
        others = self.world.probes[::4] if self.world else rest[:0]
        rows = np.vstack([lost[:_CHECKED_ROWS], rest[:_CHECKED_ROWS], others])
        return require_independent_rows(predictor.on(rows), rows.shape, self.rng)

    def _probed(self, predictor: Predictor) -> list[str]:
        """The probes at which it is selected and wrong, and those at which it abstains."""
        assert self.world is not None
        answers = predictor(self.world.probes)
        require_independent_rows(
            predictor.on(self.world.probes), self.world.probes.shape, self.rng, answers
        )
        return [marks_of(answers == -self.world.probe_labels), marks_of(answers == 0)]
