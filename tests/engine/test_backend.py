"""Our backend rests on an experimental interface of Hypothesis. These fail if that changes."""

import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from pqverify.engine.drawing import draw_neighbours, draw_values, redrawn, shrink_drawn

# Each strategy, and something awkward that it must come to give.
STRATEGIES = [
    (st.integers(), lambda n: n < -(2**64)),
    (st.integers(3, 10**9), lambda n: n == 10**9),
    (st.integers(max_value=-5).filter(lambda n: n % 3), lambda n: n == -5),
    (st.floats(), lambda x: x != x),
    (st.floats(0, 1, exclude_min=True), lambda x: x < 1e-6),
    (st.fractions(0, 1), lambda x: x == 1),
    (st.text(min_size=1), lambda text: not text.isascii()),
    (st.binary(max_size=3), lambda data: len(data) == 3),
    (st.lists(st.booleans()), lambda bits: len(bits) > 20),
    (st.sets(st.integers(0, 5), min_size=2), lambda numbers: len(numbers) == 6),
    (st.tuples(st.integers(0, 999), st.integers(0, 999)), lambda pair: 0 < pair[0] == pair[1]),
    (st.recursive(st.none(), st.lists, max_leaves=5), lambda tree: "[[" in str(tree)),
    (arrays.arrays(float, (2, 2), elements=st.floats(-1, 1)), lambda array: array.all()),
]


@pytest.mark.parametrize(("strategy", "is_awkward"), STRATEGIES, ids=lambda each: repr(each)[:20])
def test_it_draws_awkward_values_and_draws_each_again_from_its_choices(strategy, is_awkward):
    drawn = draw_values(strategy, seed=0, count=200)
    assert any(is_awkward(each.value) for each in drawn)
    assert drawn[:20] == draw_values(strategy, seed=0, count=20)
    for each in drawn[::20]:
        assert repr(redrawn(strategy, each.choices).value) == repr(each.value)


def test_neighbours_mostly_differ_in_few_places():
    strategy = st.tuples(*[st.integers(0, 1000)] * 8)
    start = draw_values(strategy, seed=0, count=5)[-1]
    near = draw_neighbours(strategy, start, seed=0, count=40)
    changes = [sum(map(int.__ne__, each.value, start.value)) for each in near]
    assert 1 <= min(changes) <= sorted(changes)[len(changes) // 2] <= 2


def test_hypothesis_shrinks_from_given_choices():
    strategy, failed = st.integers(0, 1000), []
    shrink_drawn(strategy, redrawn(strategy, [900]), lambda n: n.value > 6 and not failed.append(n))
    assert failed[-1].value == 7
