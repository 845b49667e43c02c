"""The claims' adversary must reach every kind of node, or their bounds would hold idly."""

from fractions import Fraction

import pytest

from pqverify.boosting import Balance, Kind
from pqverify.boosting.claims.exact import Adversary, adversaries, error, grown
from pqverify.boosting.claims.programs import printed_balance_separates
from pqverify.engine.drawing import draw_values


def test_the_adversaries_reach_every_kind_of_node_that_the_paper_has():
    drawn = [each.value for each in draw_values(adversaries(noisy=True), seed=0, count=60)]
    kinds = {visit.node.kind for adversary in drawn for visit in grown(adversary)}
    assert kinds >= set(Kind) - {Kind.STUCK, Kind.LAST_LEVEL}


def test_an_accepted_leaf_errs_by_the_whole_four_epsilon():
    adversary = Adversary(train=[1], test=[1], epsilon=Fraction(1, 10), gap=Fraction(3, 4))
    assert error(grown(adversary), adversary) == Fraction(4, 10)


@pytest.mark.parametrize("depth_factor", [1, 2])
def test_the_steering_that_breaks_the_printed_balance_leaves_the_repair_whole(depth_factor):
    assert printed_balance_separates.checker.body(depth_factor).slack < 0
    assert printed_balance_separates.checker.body(depth_factor, Balance.for_rate).slack > 0
