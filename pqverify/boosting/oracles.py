"""Calling a TDS learner: as a black box, or fitted once to judge many test samples."""

import functools
import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng
from pqverify.engine.errors import InputError

Judge: TypeAlias = Callable[[Floats], Classifier | None]
"""A TDS learner with its training sample and its coins fixed: a function of `X_test` alone."""

TDSLearner: TypeAlias = Callable[..., Classifier | None]


class HoldsClosures:
    """Pickles even if it holds closures, as oracles and their hypotheses often are."""

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.__dict__))

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


class FitOnce(HoldsClosures):
    """A TDS learner in two phases, which TDSboost runs far faster, with the same output.

    Parameters
    ----------
    prepare
        `prepare(X, y, rng, **options)` gives a judge: a deterministic function of `X_test` that
        gives a hypothesis, or None to reject. A judge may also have the method
        `accepts_with(X_test, slot, rows)`, which says for each of `rows` whether it would accept
        `X_test` with that row in place of `X_test[slot]`.

    Examples
    --------
    >>> @FitOnce
    ... def within_range(X, y, rng, *, tolerance=0.1):
    ...     hypothesis = lambda Z: np.ones(len(Z), dtype=int)
    ...     return lambda X_test: None if (X_test > X.max()).mean() > tolerance else hypothesis
    >>> within_range(np.zeros((5, 1)), np.ones(5), np.ones((5, 1)), None) is None
    True
    """

    def __init__(self, prepare: Callable[..., Judge]) -> None:
        self.prepare = prepare
        self.__name__ = getattr(prepare, "__name__", type(self).__name__)
        self.__doc__ = prepare.__doc__
        # The auditor reads the signature to see whether to offer `epsilon` and `delta`.
        contract = list(inspect.signature(self.__call__).parameters.values())[:4]
        options = list(inspect.signature(prepare).parameters.values())[3:]
        self.__signature__ = inspect.Signature(
            contract + [each.replace(kind=max(each.kind, each.KEYWORD_ONLY)) for each in options]
        )

    def __call__(
        self, X: Floats, y: Integers, X_test: Floats, rng: Rng, **options: Any
    ) -> Classifier | None:
        return self.prepare(X, y, rng, **options)(X_test)


@dataclass(frozen=True, eq=False)
class _Rerun:
    """The judge of a black box, which runs from scratch on every test sample."""

    learner: TDSLearner
    X: Floats
    y: Integers
    seed: int

    def __call__(self, X_test: Floats) -> Classifier | None:
        return self.learner(self.X.copy(), self.y.copy(), X_test, np.random.default_rng(self.seed))


def judge_of(learner: TDSLearner, X: Floats, y: Integers, seed: int) -> Judge:
    inner, options = learner, {}
    if isinstance(learner, functools.partial) and not learner.args:
        inner, options = learner.func, learner.keywords
    if isinstance(inner, FitOnce):
        return inner.prepare(X, y, np.random.default_rng(seed), **options)
    return _Rerun(learner, X, y, seed)


def ruling(judge: Judge, X_test: Floats) -> Classifier | None:
    """What `judge` says of a copy of `X_test`, which it is free to overwrite."""
    hypothesis = judge(X_test.copy())
    if hypothesis is not None and not callable(hypothesis):
        raise InputError(
            f"a TDS learner gives a hypothesis, or None to reject, not {hypothesis!r:.80}"
        )
    return hypothesis


@dataclass(frozen=True, eq=False)
class Distinguisher:
    """Whether `judge` accepts `context` with a given row in `slot`: 1 speaks for training."""

    judge: Judge
    context: Floats
    slot: int

    def __call__(self, rows: Floats) -> Mask:
        if at_once := getattr(self.judge, "accepts_with", None):
            verdicts = np.asarray(at_once(self.context.copy(), self.slot, rows))
            if verdicts.shape != (len(rows),):
                raise InputError(f"accepts_with gave shape {verdicts.shape} for {len(rows)} rows")
            return verdicts
        sample, verdicts = self.context.copy(), np.empty(len(rows), dtype=bool)
        for index, row in enumerate(rows):
            sample[self.slot] = row
            verdicts[index] = ruling(self.judge, sample) is not None
        return verdicts
