import numpy as np
import pytest
import sympy

from pqverify import InputError, strategies
from pqverify.engine.drawing import draw_values


def is_distribution(p):
    return sum(p) == 1 and min(p) >= 0


# Each strategy, what all its values are, and something awkward that it must come to give.
CASES = {
    "probability_vectors": (is_distribution, lambda p: len(p) == 5 and 0 in p),
    "distribution_pairs": (
        lambda pair: len(pair[0]) == len(pair[1]) and all(map(is_distribution, pair)),
        lambda pair: any((pair[0] > 0) & (pair[1] == 0)),
    ),
    "unit_vectors": (lambda v: v @ v == 1, lambda v: len(v) == 3 and max(v) < 0),
    "symmetric_matrices": (lambda a: (a == a.T).all(), lambda a: len(a) == 4 and a.trace() < 0),
    "positive_definite_matrices": (
        lambda a: (a == a.T).all() and sympy.Matrix(a).is_positive_definite,
        lambda a: np.linalg.cond(a.astype(float)) > 1000,
    ),
    "hypothesis_classes": (
        lambda rows: (
            set(rows.ravel()) <= {-1, 1} and len(np.unique(rows, axis=0)) == len(rows) <= 8
        ),
        lambda rows: rows.shape == (4, 2),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_its_values_are_what_it_says_and_some_are_awkward(name):
    values = [each.value for each in draw_values(getattr(strategies, name)(), seed=0, count=100)]
    assert all(map(CASES[name][0], values))
    assert any(map(CASES[name][1], values))


def test_the_options_are_honoured():
    floats = strategies.probability_vectors(min_size=3, max_size=3, positive=True, exact=False)
    values = np.array([each.value for each in draw_values(floats, seed=0, count=50)])
    assert (values.shape, values.dtype, values.min() > 0) == ((50, 3), float, True)
    with pytest.raises(InputError, match="max_dim"):
        strategies.unit_vectors(min_dim=3, max_dim=2)
