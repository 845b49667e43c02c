"""The claims of the reference learners, and of the bound that `PQClassifier` reports."""
