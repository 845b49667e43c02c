"""Learning halfspaces with queries: arXiv:2605.07005, section 4."""

from pqverify.halfspaces.forster_transform import ForsterTransform, forster, isotropy_error
from pqverify.halfspaces.learner import (
    LearnedHalfspace,
    learn_halfspace,
    learn_halfspace_pq,
    learn_halfspace_tds,
)
from pqverify.halfspaces.margin_learners import bisection_queries, printed_queries, provable_queries
from pqverify.halfspaces.peeling import Round

__all__ = [
    "ForsterTransform",
    "LearnedHalfspace",
    "Round",
    "bisection_queries",
    "forster",
    "isotropy_error",
    "learn_halfspace",
    "learn_halfspace_pq",
    "learn_halfspace_tds",
    "printed_queries",
    "provable_queries",
]
