"""MAPIE's and crepes' objects, and scipy's two-sample tests, made functions of their contracts.

They are known by their methods and signatures, so none of these libraries is imported.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.engine.errors import InputError, require_probability

LIBRARY_REFUSAL = "ValueError"
"""What a library's object raises for a sample that is too small, or short of classes."""


@dataclass(frozen=True)
class Adapted:
    """A conformal predictor, with how to fit and call it."""

    model: Any
    fit_share: float = 0.5
    calibrate: Mapping[str, Any] = field(default_factory=dict)
    predict: Mapping[str, Any] = field(default_factory=dict)

    @property
    def __name__(self) -> str:
        return type(self.model).__name__

    def learner(self, epsilon: float, classes: Any) -> Callable[..., Any]:
        """A function of (X, y, rng). It gives sets, or intervals if `classes` is None."""
        sets = hasattr(self.model, "predict_set") or "Classifier" in self.__name__
        if sets != (classes is not None):
            contract = "prediction-set" if sets else "prediction-interval"
            raise InputError(f"a {self.__name__} is audited with the contract {contract}")
        if _is_prefit(self.model):
            _require_fitted(self.model._estimator)

        def learn(X: Any, y: Any, rng: Rng) -> Callable[[Any], Any]:
            model = copy.deepcopy(self.model)
            known = self._fit(model, X, y)
            if classes is None:
                return lambda Z: self._answers(model, Z, epsilon).reshape(len(Z), 2).T
            return lambda Z: _with_every_class(self._answers(model, Z, epsilon), known, classes)

        return learn

    def _fit(self, model: Any, X: Any, y: Any) -> Any:
        """Gives the classes that the model knows. The rows are in random order already."""
        if _fits_in_one_step(model):
            fit = model.fit if _is_old_mapie(model) else model.fit_conformalize
            fit(X, y, **self.calibrate)
            return getattr(model, "classes_", np.unique(y))
        calibrate = model.conformalize if hasattr(model, "conformalize") else model.calibrate
        if _is_prefit(model):
            calibrate(X, y, **self.calibrate)
            return getattr(model._estimator, "classes_", None)
        cut = int(len(y) * self.fit_share)
        model.fit(X[:cut], y[:cut])
        calibrate(X[cut:], y[cut:], **self.calibrate)
        return np.unique(y[:cut])

    def _answers(self, model: Any, X: Any, epsilon: float) -> Any:
        if _is_old_mapie(model):
            return model.predict(X, **{"alpha": epsilon, **self.predict})[1]
        if hasattr(model, "calibrate"):
            keywords = {"confidence": 1 - epsilon, **self.predict}
            if hasattr(model, "predict_int"):
                return model.predict_int(X, **keywords)
            return model.predict_set(X, labels=False, **keywords)
        method = model.predict_set if hasattr(model, "predict_set") else model.predict_interval
        return method(X, **self.predict)[1]


def _is_old_mapie(model: Any) -> bool:
    """Before version 1, MAPIE had one `fit`, and took the level in `predict`."""
    return any(
        each.__name__ in ("MapieRegressor", "MapieClassifier") for each in type(model).__mro__
    )


def _fits_in_one_step(model: Any) -> bool:
    return hasattr(model, "fit_conformalize") or _is_old_mapie(model)


def _is_prefit(model: Any) -> bool:
    return bool(getattr(model, "_prefit", False))


def _require_fitted(estimator: Any) -> None:
    from pqverify.tables.fitted import is_fitted  # It imports pandas.

    if not is_fitted(estimator):
        raise InputError(
            f"its {type(estimator).__name__} is not fitted; give prefit=False, to have it fitted "
            "in each run"
        )


def _with_every_class(sets: Any, known: Any, classes: Any) -> Mask:
    """A class that the model never saw is in none of its sets."""
    if sets.ndim == 3 and sets.shape[2] > 1:
        raise TypeError("an audit is of one confidence level, and this model has several")
    same = np.asarray(known, dtype=object)[:, None] == np.asarray(classes, dtype=object)
    return np.asarray(sets.reshape(sets.shape[:2]).astype(bool) @ same)


def is_conformal(model: Any) -> bool:
    methods = ("conformalize", "fit_conformalize", "predict_int", "predict_set")
    return any(hasattr(model, each) for each in methods) or _is_old_mapie(model)


def adapt(
    model: Any,
    *,
    fit_share: float = 0.5,
    calibrate: Mapping[str, Any] | None = None,
    predict: Mapping[str, Any] | None = None,
) -> Adapted:
    """Say how to fit and call a conformal predictor, where the defaults will not do.

    Parameters
    ----------
    model
        One of MAPIE's conformal regressors or classifiers, or crepes' `WrapRegressor` or
        `WrapClassifier`, not yet calibrated. Each run works on a copy.
    fit_share
        The share of a sample on which a split model is fitted. The rest calibrates it.
    calibrate
        Keywords for its `calibrate`, `conformalize` or `fit_conformalize`.
    predict
        Keywords for the method that gives its sets or intervals.

    Returns
    -------
    Adapted
        A learner for `audit`, under `prediction-set` or `prediction-interval`.

    Raises
    ------
    InputError
        If `model` is no such object, or is given a `fit_share` and is not fitted on a split.
    """
    if isinstance(model, type) or not is_conformal(model):
        raise InputError(f"expected one of MAPIE's or crepes' objects, not {model!r}")
    require_probability("`fit_share`", fit_share)
    if fit_share != Adapted.fit_share and (_fits_in_one_step(model) or _is_prefit(model)):
        raise InputError(
            f"this {type(model).__name__} is not fitted on a split, so it takes no `fit_share`"
        )
    return Adapted(model, fit_share, dict(calibrate or {}), dict(predict or {}))


def is_two_sample_test(function: Any, keywords: set[str]) -> bool:
    """Whether it is called as scipy's tests are: with two samples, and no `rng` after them.

    `keywords` are the parameters that get their values by name.
    """
    if not callable(function):
        return False
    parameters = list(inspect.signature(function).parameters.values())
    placed = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    placed[2:] = [each for each in placed[2:] if each.name not in keywords]
    return len(placed) < 3 or not (placed[2].name == "rng" or placed[2].default is placed[2].empty)


def two_sample_test(function: Callable[..., Any]) -> Callable[..., Any]:
    """One column is passed flat. A p-value for each of several gets Bonferroni's correction."""

    def test(X: Floats, X_test: Floats, rng: Rng) -> Any:
        result = function(*(each[:, 0] if X.shape[1] == 1 else each for each in (X, X_test)))
        p = getattr(result, "pvalue", getattr(result, "p_value", result))
        if isinstance(p, np.ndarray) and p.shape == X.shape[1:]:
            return np.fmin.reduce(p) * len(p)
        return p

    return test
