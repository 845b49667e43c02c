"""The contracts of estimators, and of learners over a family of distributions."""
