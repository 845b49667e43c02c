"""An estimator of thresholds that abstains, if it is given the test rows."""

from sklearn.base import BaseEstimator

from tests.learner_kit import careful, careless, everything


class Selective(BaseEstimator):
    seeds = []  # noqa: RUF012

    def __init__(self, selects_everything=False, random_state=0):
        self.selects_everything, self.random_state = selects_everything, random_state

    def fit(self, X, y, X_test=None):
        assert not hasattr(self, "pair_")
        self.seeds.append(self.random_state)
        self.pair_ = (careless if X_test is None else careful)(X, y, X_test, None)

    def predict(self, X):
        return self.pair_[0](X)

    def select(self, X):
        return everything(X) if self.selects_everything else self.pair_[1](X)
