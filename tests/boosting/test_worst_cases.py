"""The claims' adversary must reach every kind of node, or their bounds would hold idly."""

from fractions import Fraction

from pqverify.boosting import Kind
from pqverify.boosting.claims.exact import BoostAdversary, adversaries, error, grown
from pqverify.engine.drawing import draw_values


def test_the_adversaries_reach_every_kind_of_node_that_the_paper_has():
    drawn = [each.value for each in draw_values(adversaries(noisy=True), seed=0, count=60)]
    kinds = {visit.node.kind for adversary in drawn for visit in grown(adversary)}
    assert kinds >= set(Kind) - {Kind.STUCK, Kind.LAST_LEVEL}


def test_an_accepted_leaf_errs_by_the_whole_four_epsilon():
    adversary = BoostAdversary(train=[1], test=[1], epsilon=Fraction(1, 10), gap=Fraction(3, 4))
    assert error(grown(adversary), adversary) == Fraction(4, 10)
