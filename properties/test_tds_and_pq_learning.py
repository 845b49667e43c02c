"""arXiv:2605.07005, section by section. `pqverify list` gives the number of each result."""

from pqverify.testing import claim_tests

# Section 2: TDS and PQ learning
test_learning_models = claim_tests(
    "tds-contract",
    "pq-contract",
    "pq-to-tds",
    "pq-to-tds-parameters",
)

# Section 3.1: getting a weak distinguisher
test_weak_distinguisher = claim_tests(
    "rejecting",
    "advantage",
    "gap-sample",
    "hybrid-advantage",
    "weak-distinguisher",
    "sampled-distinguisher",
    "node-estimates",
    "bisection",
)

# Section 3.2: boosting it into a PQ learner
test_boosting = claim_tests(
    "balance",
    "tds-boost",
    "martingale-tail",
    "rejection-bound",
    "error-bound",
    "majority-vote",
    "shared-walk",
    "deterministic-program",
    "conditioning",
    "pq-from-tds",
    "paper-constants",
)

# Section 3.2, with the practical constants and real oracles
test_practical_boosting = claim_tests(
    "boosting-parameters",
    "boosting-cost",
    "node-decisions",
    "dilution",
    "group-testing",
    "practical-program",
    "practical-bounds",
    "practical-boost",
    "held-out-bound",
    "certified-rejection",
)

# Section 4: learning halfspaces with queries
test_halfspaces_with_queries = claim_tests(
    "query-contract",
    "hardness",
    "conjunction-margin",
    "respectful",
    "lift",
    "chow-estimate",
    "margin-agreement",
    "query-counts",
    "peeling-progress",
    "peeling-rounds",
    "selector-generalises",
    "never-wrong",
    "halfspace-pq",
)

# Section 4 and Appendix B in floating point, with the stages that we add
test_floating_point = claim_tests(
    "forster-rounding",
    "forster-updates",
    "forster-extremes",
    "forster-refuses",
    "certain-rules",
    "bisection-intervals",
    "query-noise",
    "exact-normal",
    "certain-labels",
    "learner-record",
    "halfspace-fallback",
    "halfspace-tds",
    "contradictions-refused",
)

# Appendix A: facts from probability theory
test_probability = claim_tests(
    "reverse-markov",
    "vc-inequality",
    "vc-sample-size",
)

# Appendix B: halfspaces and the Forster transform
test_forster_transform = claim_tests(
    "margin",
    "radial-isotropy",
    "anti-concentration",
    "forster-dichotomy",
    "forster-subspace",
    "label-transport",
)

# Appendix C: the agnostic setting
test_agnostic_setting = claim_tests(
    "joint-error",
    "agnostic-tds",
    "agnostic-pq",
    "agnostic-bound",
    "agnostic-boost",
    "erm-comparison",
    "agnostic-lower-bound",
)
