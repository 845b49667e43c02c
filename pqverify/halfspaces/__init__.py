"""Learning halfspaces with queries: arXiv:2605.07005, section 4."""

from pqverify.halfspaces.bisection import bisection_queries
from pqverify.halfspaces.forms import learn_halfspace_pq, learn_halfspace_tds
from pqverify.halfspaces.forster_transform import ForsterTransform, forster
from pqverify.halfspaces.gaussian import printed_queries, provable_queries
from pqverify.halfspaces.isotropy import isotropy_error
from pqverify.halfspaces.learner import LearnedHalfspace, learn_halfspace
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
