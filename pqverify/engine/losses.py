"""Whether a run failed. This is decided here for every guarantee, and nowhere else."""

import math
from collections import Counter
from collections.abc import Callable

from pqverify.engine.guarantee import Guarantee, Loss, Purpose, Run, Trial
from pqverify.engine.outcomes import Trials

BETA_SHARE = 1 / 50
"""Beta, the chance of wrongly finding a random loss over its limit, as a share of delta."""

_MAX_REPEATS, _STEADY_REPEATS = 12_000, 30
_STAKES, _FIRST_WEALTH = (1.0, 0.4, 0.1), (0.6, 0.2, 0.2)
_HOPELESS, _MAX_BETA = 0.01, 0.05


def exceeds(measure: Callable[[], float], limit: float, beta: float) -> bool:
    """True with probability at most `beta` if each measurement has a mean of at most `limit`.

    No number of agreeing repeats proves that a predictor tosses no coins, so we bet on the
    measurements. Wealth is then a supermartingale, and Ville's inequality applies.
    """
    wealth: tuple[float, ...] = _FIRST_WEALTH
    for _ in range(_MAX_REPEATS):
        gain = measure() / limit - 1
        wealth = tuple([w * (1 + stake * gain) for w, stake in zip(wealth, _STAKES, strict=True)])
        if not _HOPELESS < sum(wealth) < 1 / beta:
            break
    return sum(wealth) >= 1 / beta


def _is_broken(loss: Loss, purpose: Purpose, beta: float) -> bool | None:
    """None if the loss is over its limit, but by too little to be sure."""
    doubtful, sure = loss.thresholds or (loss.limit, loss.limit)
    if loss.value <= sure:
        return None if loss.value > doubtful else False
    if loss.is_valid and not loss.is_valid():
        return False
    if loss.again is None or not sure:
        return True
    if _MAX_REPEATS * math.log(loss.value / sure) <= -math.log(beta * _FIRST_WEALTH[0]):
        repeats = range(_STEADY_REPEATS * (purpose == "confirm"))
        return None if all(loss.again() == float(loss.value) for _ in repeats) else False
    return purpose != "confirm" or exceeds(loss.again, float(sure), beta)


def judge(
    trial: Trial | None, guarantee: Guarantee, purpose: Purpose, ratio: float | None = None
) -> Run:
    """`ratio` is the likelihood ratio of its samples, if they were tilted."""
    if trial is None:
        # A premise may depend on the sample. Dropping such runs would inflate the others' weight.
        return Run(scores=()) if ratio is None else Run()
    if ratio is None:
        return _judged(trial, guarantee, purpose, guarantee.beta)
    # A wrong verdict adds only `ratio` to the score, so it may be that much likelier.
    run = _judged(trial, guarantee, purpose, min(guarantee.beta / ratio, _MAX_BETA))
    # Trials that share one tilted run are not independent, so they count as one.
    mean = math.fsum(score * n for score, n in run.scores) / sum(n for _, n in run.scores)
    return run._replace(scores=((ratio * mean, 1),), ratio=ratio)


def _judged(trial: Trial, guarantee: Guarantee, purpose: Purpose, beta: float) -> Run:
    if trial.losses is None:
        return Run(note=trial.note)
    run = Run(bound=trial.bound or guarantee.bound, hint=trial.hint, note=trial.note)
    if isinstance(outcome := trial.losses, Trials):
        bound, clause = outcome.bound, outcome.name or guarantee.audited[0]
        mean = math.fsum(outcome.scores) / len(outcome.scores)
        return run._replace(
            scores=tuple(Counter(outcome.scores).items()),
            bound=bound,
            clause=clause if mean > bound.allowed else None,
            nearness=mean / bound.allowed if bound.allowed else float(mean > 0),
            losses={clause: bound.loss_of(mean)},
        )
    nearness, broken, undecided = 0.0, None, False
    for loss in (each for each in outcome if each.value and each.clause in guarantee.audited):
        nearness = max(nearness, float(loss.value / loss.limit) if loss.limit else 1.0)
        if not broken:
            verdict = _is_broken(loss, purpose, beta)
            broken, undecided = loss.clause if verdict else None, undecided or verdict is None
    losses = {each.clause: float(each.value) for each in outcome}
    return run._replace(
        scores=((float(bool(broken)), 1),),
        clause=broken,
        nearness=nearness,
        undecided=undecided and not broken,
        losses=losses,
        failing_loss=losses[broken] if broken else None,
    )
