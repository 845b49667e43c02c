"""Tiny learners of thresholds for the auditor's tests, each right or wrong in one way."""

import numpy as np

PROMISE = {
    "contract": "pq",
    "concepts": "thresholds",
    "epsilon": 0.1,
    "delta": 0.05,
    "train_size": 100,
}


def signs(mask):
    return np.where(mask, 1, -1)


def everything(Z):
    return np.ones(len(Z), dtype=bool)


def bracket(X, y):
    return X[y < 0].max(initial=-np.inf), X[y > 0].min(initial=np.inf)


def careful(X, y, X_test, rng):
    """Abstains between the classes: never wrong, and correct from 47 training rows on."""
    low, high = bracket(X, y)
    return lambda Z: signs(Z[:, 0] >= high), lambda Z: (Z[:, 0] <= low) | (Z[:, 0] >= high)


def careless(X, y, X_test, rng):
    return careful(X, y, X_test, rng)[0], everything


def abstainer(X, y, X_test, rng):
    return careful(X, y, X_test, rng)[0], lambda Z: ~everything(Z)
