"""The parts of `PQClassifier`: scores to abstain by, and the threshold that bounds rejection."""
