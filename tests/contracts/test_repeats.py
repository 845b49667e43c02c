"""A model is spared its repeats only if it cannot be tossing coins."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pqverify import PQClassifier
from pqverify.contracts.repeats import without_repeats

ROWS = np.random.default_rng(0).normal(size=(300, 2))
GAPPY = np.where(np.arange(300)[:, None] % 7 == [0, 1], np.nan, ROWS)


def rarely_negated(X):
    return X * np.random.default_rng().choice([1, -1], p=[0.999, 0.001])


class RarelyWrong(LogisticRegression):
    def predict(self, X):
        return super().predict(rarely_negated(X))


def calls_for_ten_repeats(model, X):
    model.fit(X, ROWS[:, 0] > 0)
    calls = []

    def ask(positions, nudge):
        calls.append(positions)
        return model.predict(X[:30])[positions]

    remembering = without_repeats(ask, model)
    assert all(len(remembering(np.arange(20), 0)) == 20 for _ in range(10))
    assert len(remembering(np.arange(5), 0)) == 5
    return len(calls) - 1


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (LogisticRegression(), ROWS),
        (PQClassifier(random_state=0), pd.DataFrame(GAPPY, columns=["a", "b"]).assign(kind="x")),
    ],
)
def test_a_model_without_coins_is_asked_twice(model, X):
    assert calls_for_ten_repeats(model, X) == 2


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (RarelyWrong(), ROWS),
        (make_pipeline(FunctionTransformer(rarely_negated), LogisticRegression()), ROWS),
        (make_pipeline(FunctionTransformer(lambda X: X), LogisticRegression()), ROWS),
        (DummyClassifier(strategy="uniform"), ROWS),
        (
            make_pipeline(
                IterativeImputer(sample_posterior=True, max_iter=1, random_state=0),
                LogisticRegression(),
            ),
            GAPPY,
        ),
    ],
    ids=["subclass", "function", "lambda", "global generator", "own generator"],
)
def test_a_model_that_may_toss_coins_is_asked_every_time(model, X):
    assert calls_for_ten_repeats(model, X) == 10
