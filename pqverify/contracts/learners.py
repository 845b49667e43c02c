"""Whatever the user brings, made a plain function of its contract's arguments."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pqverify.engine.arrays import Rng
from pqverify.engine.errors import InputError
from pqverify.engine.loading import Subject

NO_SELECTOR = "No selector was found in the estimator, so it is taken to answer every row."


def is_estimator(learner: Any) -> bool:
    return hasattr(learner, "fit") and hasattr(learner, "predict")


def configured(subject: Subject, arguments: tuple[str, ...], **offered: float) -> Any:
    """The loaded learner with its `params`, and with each `offered` value that it names.

    A function must then take the positional `arguments`.
    """
    learner = subject.loaded()
    if is_estimator(learner):
        return _configured_estimator(learner, subject, offered)
    return subject.function(arguments, **offered)


def _configured_estimator(estimator: Any, subject: Subject, offered: Mapping[str, Any]) -> Any:
    """An estimator's own `epsilon` often means something else, so only a class is offered it."""
    params = subject.params
    try:
        if isinstance(estimator, type):
            named = inspect.signature(estimator).parameters
            ours = hasattr(estimator, "select")
            given = {name: value for name, value in offered.items() if name in named and ours}
            subject.taken.update(given.keys() - params.keys())
            return estimator(**given | dict(params))
        return fresh_clone(estimator).set_params(**params) if params else estimator
    except (TypeError, ValueError) as error:
        raise InputError(f"the estimator cannot be set up: {error}") from None


def fresh_clone(estimator: Any, rng: Rng | None = None) -> Any:
    """An unfitted copy, with every `random_state` in it drawn from `rng`."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    names = copy.get_params() if hasattr(copy, "get_params") else {}
    seeds = [name for name in names if name.endswith("random_state")]
    if rng is not None and seeds:
        copy.set_params(**{name: int(rng.integers(2**31)) for name in seeds})
    return copy


def _wants_test_rows(model: Any) -> bool:
    if getattr(model, "steps", ()):
        return _wants_test_rows(model[-1])
    return "X_test" in inspect.signature(model.fit).parameters


def _at_last_step(pipeline: Any, X: Any) -> Any:
    return pipeline[:-1].transform(X) if len(pipeline) > 1 else X


def fitted_clone(estimator: Any, X: Any, y: Any, X_test: Any, rng: Rng) -> Any:
    """Whichever part of the estimator takes `X_test` gets it, however it is wrapped."""
    model = fresh_clone(estimator, rng)
    if X_test is None or not _wants_test_rows(model):
        if "xgboost" in sys.modules:  # Most audits need not load pandas.
            from pqverify.tables.fitted import with_any_labels

            model = with_any_labels(model)
        model.fit(X, y)
        best = getattr(model, "best_estimator_", model)
        if X_test is not None and _wants_test_rows(best):
            model.best_estimator_ = fitted_clone(best, X, y, X_test, rng)
    elif getattr(model, "steps", ()):  # A pipeline would pass `X_test` on untransformed.
        front, (name, last) = model[:-1], model.steps[-1]
        X = front.fit_transform(X, y) if len(front) else X
        model.steps = [*front.steps, (name, last)]
        model.steps[-1] = (name, fitted_clone(last, X, y, _at_last_step(model, X_test), rng))
    else:
        model.fit(X, y, X_test=X_test)
    return model


def selector_of(model: Any) -> Callable[..., Any] | None:
    """Its `select`, or scikit-fallback's fallbacks; also inside a pipeline or a grid search."""
    if hasattr(model, "select"):
        return model.select  # type: ignore[no-any-return]
    if (mode := getattr(model, "fallback_mode", None)) == "store":
        return lambda X: ~model.predict(X).get_dense_fallback_mask().astype(bool)
    if mode == "return":
        return lambda X: model.predict(X) != model.fallback_label_
    if getattr(model, "steps", ()):
        last = selector_of(model[-1])
        return last and (lambda X: last(_at_last_step(model, X)))
    return selector_of(model.best_estimator_) if hasattr(model, "best_estimator_") else None


def labels_of(model: Any, X: Any) -> Any:
    """Its predictions, with +1 where scikit-fallback has put the label that marks a fallback."""
    labels = np.asarray(model.predict(X))
    marked = not hasattr(model, "select") and not np.isin(labels, (-1, 1)).all()
    return np.where(select(X), labels, 1) if marked and (select := selector_of(model)) else labels
