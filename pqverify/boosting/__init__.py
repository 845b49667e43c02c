"""Boosting a TDS learner into a PQ learner: arXiv:2605.07005, section 3."""

from pqverify.boosting.constants import (
    Constants,
    Cost,
    paper_constants,
    paper_cost,
    practical_constants,
)
from pqverify.boosting.oracles import FitOnce
from pqverify.boosting.programs import Balance, Edge, Kind, Node, Program
from pqverify.boosting.reductions import BoostedLearner, pq_to_tds, tdsboost

__all__ = [
    "Balance",
    "BoostedLearner",
    "Constants",
    "Cost",
    "Edge",
    "FitOnce",
    "Kind",
    "Node",
    "Program",
    "paper_constants",
    "paper_cost",
    "pq_to_tds",
    "practical_constants",
    "tdsboost",
]
