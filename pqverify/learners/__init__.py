"""Reference TDS and PQ learners. The scikit-learn estimators beside them load only on use."""

from pqverify.learners.boxes import (
    box_sizes,
    box_tds,
    interval_sizes,
    interval_tds,
    threshold_sizes,
    threshold_tds,
)
from pqverify.learners.discrepancy import (
    agnostic_finite_sizes,
    agnostic_finite_tds,
    agnostic_threshold_sizes,
    agnostic_threshold_tds,
    moment_sizes,
    moment_tds,
)
from pqverify.learners.finite import finite_sizes, finite_tds, parity_sizes, parity_tds
from pqverify.learners.halfspaces import halfspace_sizes, halfspace_tds
from pqverify.learners.regions import Sizes
from pqverify.learners.rejecting import Unanimity, reject_disputed, rejectron, rejectron_sizes

__all__ = [
    "Sizes",
    "Unanimity",
    "agnostic_finite_sizes",
    "agnostic_finite_tds",
    "agnostic_threshold_sizes",
    "agnostic_threshold_tds",
    "box_sizes",
    "box_tds",
    "finite_sizes",
    "finite_tds",
    "halfspace_sizes",
    "halfspace_tds",
    "interval_sizes",
    "interval_tds",
    "moment_sizes",
    "moment_tds",
    "parity_sizes",
    "parity_tds",
    "reject_disputed",
    "rejectron",
    "rejectron_sizes",
    "threshold_sizes",
    "threshold_tds",
]
