"""arXiv:2302.06285, section by section. `pqverify list` gives the number of each result."""

from pqverify.testing import claim_tests

# Section 2: the toolkit against the definitions
test_definitions = claim_tests(
    "class-distances",
    "growth-and-dimension",
    "least-cover",
    "best-fit",
    "lazy-samples",
    "symbol-laws",
    "reduction-budgets",
    "growth-budgets",
    "witness-rules",
    "construction-sizes",
)

# Section 3: intermediate estimators give PAC learners, but not conversely
test_intermediate_estimation = claim_tests(
    "ide-gives-net",
    "ide-implies-pac",
    "cube-majority-learns",
    "cube-distances-decode",
    "ide-gives-confident",
    "noisy-majority-optimal",
    "confident-success-routes",
    "cube-ide-lower-bound",
    "cube-union-learns",
    "cube-union-sample-size",
    "cube-union-has-no-ide",
    "pac-without-ide",
)

# Section 4: PAC learners give weak estimators, but not conversely
test_weak_estimation = claim_tests(
    "vc-distinguisher",
    "wde-needs-finite-vc",
    "learned-cover-lifts",
    "pac-implies-wde",
    "ternary-exact-wde",
    "ternary-witness-membership",
    "ternary-entropy",
    "ternary-defeats-proper",
    "ternary-bessel",
    "ternary-not-pac",
    "wde-without-pac",
)

# Section 5: density estimation, uniform convergence and metric entropy
test_uniform_estimation = claim_tests(
    "de-gives-covering-map",
    "ue-gives-covering-map",
    "de-implies-ue",
    "ue-implies-de",
    "ue-implies-pac",
    "learnable-is-coverable",
    "empirical-is-de",
    "de-implies-pac",
    "de-without-uc",
    "empirical-distances-lift",
    "near-centre-stays-near",
    "ubme-implies-wde",
)

# Section 1: the main theorems, which join those above
test_main_theorems = claim_tests(
    "distribution-free-equivalence",
    "pac-density-sandwich",
)
