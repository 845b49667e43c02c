"""The reference learners under their contracts, and the bound that `PQClassifier` reports."""

from pqverify.testing import claim_tests

# The two steps of the proof that the realisable learners share
test_shared_proof = claim_tests(
    "mistake-regions",
    "region-sizes",
)

# What each learner accepts and selects, exactly
test_verdicts = claim_tests(
    "acceptance-rules",
    "boxes-at-scale",
    "extreme-halfspaces",
    "moment-rule",
    "rejectron-loop",
)

# The sizes that each learner states
test_sizes = claim_tests(
    "realisable-sizes",
    "discrepancy-sizes",
    "rejectron-sizes",
)

# Each learner, audited at its stated sizes
test_contracts = claim_tests(
    "threshold-learner",
    "interval-learner",
    "box-learner",
    "halfspace-learner",
    "parity-learner",
    "finite-learner",
    "agnostic-threshold-learner",
    "agnostic-finite-learner",
    "moment-learner",
    "rejectron",
    "finite-rejectron",
)

# The rejection bound of PQClassifier
test_classifier_bound = claim_tests(
    "calibrated-threshold",
    "classifier-bound",
)
