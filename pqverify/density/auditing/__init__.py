"""The contracts of estimators, and of learners over a family, for the common auditor."""
