"""Quick routes to a replay, and to a fitted `PQClassifier`."""

import contextlib
import functools

from sklearn.ensemble import RandomForestClassifier

from pqverify.engine.replaying import run_replay
from pqverify.engine.runs import InlinePool, Runs, RunSetup
from pqverify.learners.selective import models, risk
from pqverify.learners.selective.models import ManyClassForest


def replay_in_process(guarantee, saved):
    """A worker would take a second or more to start."""
    with contextlib.closing(InlinePool(RunSetup(guarantee))) as pool:
        return run_replay(Runs(guarantee, pool), guarantee.loaded(saved), None)


def use_few_trees(monkeypatch, count):
    """The default models with `count` trees each, for tests of anything but their accuracy."""
    for forest in (RandomForestClassifier, ManyClassForest):
        monkeypatch.setattr(models, forest.__name__, functools.partial(forest, count))
    monkeypatch.setattr(risk, "_RANDOMISED_TREES", count)
    monkeypatch.setattr(risk, "_BOOSTED_TREES", count)
