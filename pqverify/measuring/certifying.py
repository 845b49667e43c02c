"""An upper bound on the failure rate of scenarios that the user has fixed, from all of the runs."""

from pqverify.engine.candidates import Candidate
from pqverify.engine.outcomes import Bound
from pqverify.engine.runs import Runs, Task
from pqverify.engine.sequential import binomial_upper_bound
from pqverify.measuring.results import CurvePoint, Need

_LEVEL = 0.05


def certified_rate(runs: Runs) -> Need | None:
    """The number of runs is fixed beforehand, so Clopper and Pearson's bound applies.

    The largest bound covers the worst case, so the cases need not share its level. A run that
    crashed or was undecided counts as a failure for the upper bound, and as a pass for the lower.
    It is None if the learner takes `delta`, since its rate then depends on the very value to find.
    """
    guarantee, cases = runs.guarantee, runs.guarantee.fixed_cases
    count, faults = max(1, guarantee.options["budget"] // len(cases)), []
    measured: list[tuple[Candidate, float]] = []
    for position, case in enumerate(cases):
        candidate, unsure = Candidate(case, guarantee.bound or Bound(0), guarantee), 0
        for run in runs.repeated(Task(f"certify/{position}", case, "confirm"), count, likely=count):
            if run.took_delta:
                return None
            candidate.record(run, as_evidence=True)
            unsure += bool(run.fault or run.undecided)
            faults += [run.fault.message] if run.fault else []
        failures, trials = round(candidate.evidence.total) + unsure, candidate.evidence.trials
        measured.append((candidate, binomial_upper_bound(failures, trials, _LEVEL)))
    worst = max(measured, key=lambda each: each[0].evidence.mean)[0]
    lower = (
        worst.evidence.lower_bound(guarantee.options["alpha"] / len(cases)) - guarantee.allowance
    )
    is_violated, rate = lower > 0, worst.evidence.mean
    return Need(
        learner=guarantee.subject.name,
        bound=lower if is_violated else None,
        estimate=rate,
        counterexample=guarantee.dumped(worst.case) if is_violated else None,
        scenario=tuple(guarantee.described(worst.case)) * is_violated,
        settings=guarantee.settings | {"delta": lower} if is_violated else {},
        curve=(CurvePoint(rate, "broken" if faults else "passed", count * len(cases)),),
        upper_bound=max(upper for _, upper in measured),
        trouble=f"the learner misbehaved: {faults[0]}" if faults else None,
    )
