from pqverify.testing import claim_tests

test_claim = claim_tests("density")
