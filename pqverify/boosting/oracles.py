"""Calling a TDS learner, as a black box or in two phases, and voting among its hypotheses."""

import functools
import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import cloudpickle
import numpy as np

from pqverify.engine.arrays import Classifier, Floats, Integers, Mask, Rng, signs
from pqverify.engine.errors import InputError

Tester: TypeAlias = Callable[[Floats], Classifier | None]
"""A TDS learner with its training sample and its coins fixed: a function of `X_test` alone."""

T = TypeVar("T", bound=Tester)

TDSLearner: TypeAlias = Callable[..., Classifier | None]


# These catch, nine times in ten, group tests that are wrong about a fifth of the rows.
_SPOT_CHECKS = 12


class HoldsClosures:
    """Pickles through cloudpickle, since oracles and their hypotheses are often closures."""

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.__dict__))

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


class FitOnce(HoldsClosures, Generic[T]):
    """A TDS learner in two phases, which TDSboost runs far faster, with the same output.

    Calling it runs both phases, so it is still an ordinary `tds` learner.

    Parameters
    ----------
    prepare
        `prepare(X, y, rng, **options)` gives a tester: a deterministic function of `X_test` that
        gives a hypothesis, or None to reject. A tester may also have the method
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

    def __init__(self, prepare: Callable[..., T]) -> None:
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
    """The tester of a black box, which runs from scratch on every test sample."""

    learner: TDSLearner
    X: Floats
    y: Integers
    seed: int

    def __call__(self, X_test: Floats) -> Classifier | None:
        return self.learner(self.X.copy(), self.y.copy(), X_test, np.random.default_rng(self.seed))


def tester_of(learner: TDSLearner, X: Floats, y: Integers, seed: int) -> Tester:
    inner, options = learner, {}
    if isinstance(learner, functools.partial) and not learner.args:
        inner, options = learner.func, learner.keywords
    if isinstance(inner, FitOnce):
        tester: Tester = inner.prepare(X, y, np.random.default_rng(seed), **options)
        return tester
    return _Rerun(learner, X, y, seed)


def run_tester(tester: Tester, X_test: Floats) -> Classifier | None:
    """The hypothesis that `tester` gives on a copy of `X_test`, or None if it rejects."""
    hypothesis = tester(X_test.copy())
    if hypothesis is not None and not callable(hypothesis):
        raise InputError(
            f"a TDS learner gives a hypothesis, or None to reject, not {hypothesis!r:.80}"
        )
    return hypothesis


@dataclass(frozen=True, eq=False)
class Distinguisher:
    """Whether `tester` accepts `context` with a given row in `slot`. Training rows tend to pass.

    The `width` slots from `slot` on hold a row that the tester does not object to, so that many
    rows can be tried in one call.
    """

    tester: Tester
    context: Floats
    slot: int
    width: int = 1

    def __call__(self, rows: Floats) -> Mask:
        if at_once := getattr(self.tester, "accepts_with", None):
            verdicts = np.asarray(at_once(self.context.copy(), self.slot, rows))
            if verdicts.shape != (len(rows),):
                raise InputError(f"accepts_with gave shape {verdicts.shape} for {len(rows)} rows")
            return verdicts
        return np.array([self._accepts(row[None]) for row in rows], dtype=bool)

    def in_groups(self, rows: Floats) -> tuple[Mask, int]:
        """The verdicts by group testing, and the number of calls that they took.

        They are exact if no row can cancel the tester's objection to another. If a spot check
        shows otherwise, every row is tried alone.
        """
        if self.width == 1 or hasattr(self.tester, "accepts_with"):
            return self(rows), len(rows)
        verdicts, alone = np.ones(len(rows), dtype=bool), np.zeros(len(rows), dtype=bool)
        # Rows before `start` are decided. One of the next `suspects` rows is known to fail.
        start = failures = calls = suspects = 0
        while start < len(rows):
            # Halve what is left of a failed group, or take one that should pass half the time.
            usual = min(round(0.7 * (start + 1) / (failures + 1)), self.width, len(rows) - start)
            size = max(1, suspects // 2 if suspects else usual)
            passed, calls = self._accepts(rows[start : start + size]), calls + 1
            failures += not (passed or suspects)
            if passed or size == 1:
                verdicts[start], alone[start] = passed, size == 1
                start, suspects = start + size, max(0, suspects - size) * passed
            else:
                suspects = size
        vouched = np.flatnonzero(~alone)
        checked = vouched[:: len(vouched) // _SPOT_CHECKS + 1]
        if not self(rows[checked]).all():
            verdicts[vouched], calls = self(rows[vouched]), calls + len(vouched)
        return verdicts, calls + len(checked)

    def _accepts(self, group: Floats) -> bool:
        sample = self.context.copy()
        sample[self.slot : self.slot + len(group)] = group
        return run_tester(self.tester, sample) is not None


def _labels_of(hypothesis: Classifier, X: Floats) -> Integers:
    labels = np.asarray(hypothesis(X.copy()))
    if labels.shape != (len(X),) or not ((labels == 1) | (labels == -1)).all():
        raise InputError("a TDS learner's hypothesis must give -1 or +1 for each row")
    return labels.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Majority:
    """The label that most `voters` give. A tie gives +1, and so does having no voters."""

    voters: tuple[Classifier, ...] = ()

    def __call__(self, X: Floats) -> Integers:
        votes = sum((_labels_of(voter, X) for voter in self.voters), np.zeros(len(X), dtype=int))
        return signs(votes >= 0)
