import pickle

import numpy as np

from pqverify import ConceptClass, make_scenario
from pqverify.workers.shipping import task_pickler


def test_tasks_that_hold_one_concept_class_share_it_once_they_are_loaded():
    rays = ConceptClass("rays", lambda X, t: X[:, 0] >= t, lambda points, rng: {"t": 0})
    pickled = task_pickler()
    first, second = (pickle.loads(pickled(make_scenario([[1]], rays(t=t), [1]))) for t in (0, 2))
    assert first.concept.concept_class is second.concept.concept_class
    assert [each.concept(np.ones((1, 1))).item() for each in (first, second)] == [1, -1]
