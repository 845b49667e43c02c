"""Boosting a TDS learner into a PQ learner: arXiv:2605.07005, section 3."""
