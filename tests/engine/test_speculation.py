"""Idle workers run ahead. That must keep them busy, and never change the result."""

import contextlib
import dataclasses

import pytest

from pqverify.contracts.catalogue import guarantee_for
from pqverify.engine.attempts import Attempt, Examiner, Foresight
from pqverify.engine.guarantee import Run
from pqverify.engine.loading import Subject
from pqverify.engine.proposals import CountCondition, Event, Tilted
from pqverify.engine.runner import run_audit
from pqverify.engine.runs import InlinePool, Runs, RunSetup
from pqverify.engine.search import Search
from pqverify.engine.seeds import derive_seed
from pqverify.measuring.plans import MeasurePlan
from tests.learner_kit import PROMISE, careful, careless


class LockstepPool(InlinePool):
    """Workers that all take one round for a call."""

    has_slow_tasks = True

    def __init__(self, setup, workers):
        super().__init__(setup)
        self.workers, self.queue, self.rounds = workers, [], 0

    def has_room(self):
        return len(self.queue) < self.workers

    def submit(self, key, task):
        self.queue.append((key, task))

    def collect(self):
        now, self.queue = self.queue[: self.workers], self.queue[self.workers :]
        done = [(key, self._work(task)) for key, task in now]
        self.rounds += any(run.scores for _, run in done)
        return done


@pytest.mark.parametrize(("delta", "train_size"), [(0.05, 100), (1e-6, 300), (1e-6, 100)])
def test_eight_workers_give_the_result_of_one_in_few_rounds(delta, train_size):
    options = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.1, "budget": 400}
    results, rounds = [], []
    for workers in (1, 8):
        guarantee = guarantee_for(careful, **options, delta=delta, train_size=train_size)
        result = run_audit(Runs(guarantee, pool := LockstepPool(RunSetup(guarantee), workers)))
        results.append(dataclasses.replace(result, speculative=0))
        rounds.append(pool.rounds)
    assert results[0] == results[1]
    assert results[0].tried["unlucky samples"]
    assert results[0].finding or rounds[0] >= 6.5 * rounds[1]  # Shrinking takes turns.


def test_eight_workers_measure_what_one_does_in_few_rounds():
    options = {"contract": "pq", "concepts": "thresholds", "epsilon": 0.1, "delta": 0.05}
    results, rounds = [], []
    for workers in (1, 8):
        pools = []

        def open_runs(guarantee, title, workers=workers, pools=pools):
            pools.append(LockstepPool(RunSetup(guarantee), workers))
            return contextlib.nullcontext(Runs(guarantee, pools[-1]))

        plan = MeasurePlan([Subject.of(careful)], "train_size", options | {"budget": 400})
        results.append(plan.run(open_runs))
        rounds.append(sum(pool.rounds for pool in pools))
    assert results[0] == results[1]
    assert rounds[0] >= 5 * rounds[1]


def test_nothing_is_started_ahead_when_a_confirmation_runs_into_the_last_calls():
    guarantee = guarantee_for(careless, **PROMISE | {"budget": 400})
    search = Search(Runs(guarantee, LockstepPool(RunSetup(guarantee), 2)), min_budget=7)
    while not search.is_sprinting:
        assert search.step()
    search.calls["search"] += search.left - search.last_calls
    assert list(search.likely_next(search.left_to_explore)) == []


def test_an_attempt_whose_runs_depend_on_the_last_is_run_ahead_on_guesses():
    guarantee, case = guarantee_for(careful, **PROMISE), "any case"

    def bisect(examiner):
        """Each tilted run picks the next, and about half of them fail."""
        path = 1
        for _ in range(12):
            event = Event((CountCondition("train", 1, (path,), 0, 1, 0, 1),), 1.0)
            path = 2 * path + bool(examiner._run([Tilted(case, (event,))])[0].clause)
        return path

    def work(task):
        failed = derive_seed(task.seed, repr(task.case.events)) % 2
        return Run(((float(failed), 1),), clause="error" if failed else None)

    paths, rounds = [], []
    for workers in (1, 15):
        runs = Runs(guarantee, pool := LockstepPool(lambda: work, workers))
        (foresight := Foresight(runs)).begin(Attempt("only", bisect))

        def run(tasks, runs=runs, foresight=foresight):
            foresight.note(tasks[0], result := runs.result(tasks[0], foresight.guessed))
            return [result]

        paths.append(bisect(Examiner(guarantee, "only", run, None)))
        rounds.append(pool.rounds)
    assert paths[0] == paths[1]
    assert rounds == [12, 3]  # 15 workers cover every outcome of four runs in a row.
