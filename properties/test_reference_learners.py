"""The reference learners under their contracts, and the bound that `PQClassifier` reports."""

from pqverify.testing import claim_tests

# The two steps of the proof that the realisable learners share
test_shared_proof = claim_tests(
    "mistake-regions",
    "region-sizes",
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
