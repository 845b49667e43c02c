"""Calling the user's code: what it does wrong becomes a named fault, never evidence."""

import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from pqverify.auditing.arena import Fault
from pqverify.engine.arrays import Floats, Integers, Mask
from pqverify.engine.stopwatch import stopwatch

_LONGEST_MESSAGE = 500


class Misbehaved(Exception):
    """The user's code crashed or broke the protocol."""

    def __init__(self, kind: str, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.fault = Fault(kind, message[:_LONGEST_MESSAGE], trace)


def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """`function(*arguments)`, under the time limit."""
    try:
        with stopwatch:
            return function(*arguments, **keywords)
    except Misbehaved:
        raise
    except (Exception, SystemExit) as error:
        kinds = {SystemExit: "exit", MemoryError: "memory"}
        kind = next((kinds[each] for each in kinds if isinstance(error, each)), "exception")
        own_frames = error.__traceback__ and error.__traceback__.tb_next
        trace = "".join(traceback.format_exception(type(error), error, own_frames))
        raise Misbehaved(kind, f"{type(error).__name__}: {error}", trace) from None


def require_callable(value: Any, role: str) -> None:
    if not callable(value):
        raise Misbehaved("result", f"the {role} must be a function, not {type(value).__name__}")


def _one_a_row(function: Callable[..., Any], X: Floats, role: str) -> Any:
    answers = call(function, X.copy())
    if type(answers) is not np.ndarray:
        answers = call(np.asarray, answers)
    if answers.shape != (len(X),):
        raise Misbehaved("shape", f"the {role} gave shape {answers.shape} for {len(X)} rows")
    return answers


def _refuse(answers: Any, wrong: Mask, role: str, expected: str) -> Misbehaved:
    found = answers[wrong].tolist()[0]
    if found != found:
        return Misbehaved("nan", f"the {role} gave NaN")
    advice = "; map 0/1 labels with 2*y - 1" if role == "hypothesis" and found == 0 else ""
    return Misbehaved("labels", f"the {role} gave {found!r}, and must give {expected}{advice}")


def labels_from(hypothesis: Callable[..., Any], X: Floats) -> Integers:
    answers = _one_a_row(hypothesis, X, "hypothesis")
    valid = (answers == 1) | (answers == -1)
    if not valid.all():
        raise _refuse(answers, ~valid, "hypothesis", "-1 or +1")
    labels: Integers = answers.astype(np.int64)
    return labels


def selection_from(selector: Callable[..., Any], X: Floats) -> Mask:
    answers = _one_a_row(selector, X, "selector")
    if answers.dtype != bool and not (valid := (answers == 1) | (answers == 0)).all():
        raise _refuse(answers, ~valid, "selector", "a bool")
    selected: Mask = answers.astype(bool)
    return selected
