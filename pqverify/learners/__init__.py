"""Reference TDS and PQ learners, and scikit-learn estimators."""
