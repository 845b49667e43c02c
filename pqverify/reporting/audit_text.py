"""An audit's result in plain words. Every format shows these same sentences."""

import decimal

from pqverify.engine.results import AuditResult, AuditVerdict, Measurement, Misbehaviour
from pqverify.reporting.plain_text import counted, indented

_MAX_DIGITS = 12
_ENDINGS = {
    "time": "The time limit ended it.",
    "faults": "It stopped early, since the learner kept misbehaving.",
    "interrupted": "It was interrupted; this is what was known by then.",
}


def headline(result: AuditResult) -> str:
    if result.verdict == AuditVerdict.VIOLATED:
        breaks = "still breaks" if result.replayed else "breaks"
        return f"VIOLATED: {result.learner} {breaks} the {result.clause} clause."
    if result.verdict == AuditVerdict.BROKEN:
        kinds = ", ".join(each.kind for each in result.misbehaviour)
        return f"BROKEN: {result.learner} misbehaved ({kinds}), and no violation was found."
    if result.ending == "interrupted":
        return f"INTERRUPTED: the audit of {result.learner} did not finish."
    if result.inconclusive:
        return f"INCONCLUSIVE for {result.learner}: {result.inconclusive}."
    if result.ending == "cleared":
        return f"FIXED: {result.learner} keeps its promise on this case."
    if result.replayed:
        return f"NO VIOLATION FOUND in {result.learner}, but it is not shown to be fixed."
    return f"NO VIOLATION FOUND in {result.learner}. That is not a proof."


def _rounded_bound(measurement: Measurement) -> str:
    """It is rounded outwards, to four digits or as many as tell it from the limit."""
    is_lower = measurement.lower_bound is not None
    exact = repr(measurement.lower_bound if is_lower else measurement.upper_bound)
    rounding = decimal.ROUND_FLOOR if is_lower else decimal.ROUND_CEILING
    for digits in range(4, _MAX_DIGITS):
        bound = float(decimal.Context(digits, rounding).create_decimal(exact))
        if bound != measurement.limit:
            break
    return f"{'at least' if is_lower else 'at most'} {bound:.{digits}g}"


def measured(measurement: Measurement) -> str:
    count, limit = measurement.count.capitalize(), measurement.limit
    if limit == 0 and measurement.failures:
        return f"{count}, and the promise allows no failure."
    subject = "its failure rate" if measurement.mean is None else "its expected loss"
    bound = f"{subject} is {_rounded_bound(measurement)} (at level {measurement.level:.2g})"
    return f"{count}, so {bound}." + (f" At most {limit:g} was promised." if limit else "")


def severity(result: AuditResult) -> str:
    """How far over its limit the counterexample is, and how bad any case of the search was."""
    # Where no failure is allowed, a run is a comparison, and has no loss of its own.
    if not result.finding or (loss := result.finding.loss) is None or result.finding.limit == 0:
        return ""
    worst = max(loss, result.losses.get(result.clause or "", 0))
    return f"Its median loss when it failed was {loss:.3g}. The worst loss seen was {worst:.3g}."


def misbehaved(each: Misbehaviour) -> str:
    return f"In {counted(each.runs, 'run')} ({each.kind}): {each.message}"


def effort(result: AuditResult) -> str:
    calls = result.learner_calls
    spent = f"{calls.search} to search, {calls.confirm} to confirm, {calls.shrink} to shrink"
    return f"Learner calls: {spent}. Seed {result.seed}. {_ENDINGS.get(result.ending, '')}".strip()


def nearness(result: AuditResult) -> str:
    count = f"Tried {counted(result.scenarios, 'case')}."
    if result.nearest is None:
        return count
    return f"{count} The largest loss in one run was {result.nearest:.3g} times its limit."


def _tried(result: AuditResult) -> str:
    runs = [f"{name}: {count:,}" for name, count in result.tried.items()]
    return indented(f"{nearness(result)} Runs on each kind of case:", runs)


def worst_title(result: AuditResult) -> str:
    return "The case:" if result.replayed else "The worst case seen:"


def gist(result: AuditResult) -> str:
    if finding := result.finding:
        return f"On one case {result.failure}: {finding.count}."
    if result.misbehaviour:
        return misbehaved(result.misbehaviour[0])
    calls = result.learner_calls.search + result.learner_calls.confirm
    if result.ending == "interrupted":
        return f"It was interrupted after {calls:,} runs."
    return result.inconclusive or f"{calls:,} runs found no violation, which is not a proof."


def swept(result: AuditResult) -> list[str]:
    return [
        f"train size {point.train_size}: "
        + ("inconclusive" if point.inconclusive else point.verdict.value)
        + (f" ({point.clause})" if point.clause else "")
        for point in result.sweep
    ]


def not_checked(result: AuditResult) -> list[str]:
    others = [f"{name}: {each}" for name, each in result.versions.items() if "worker" in name]
    mismatch = f"That versions which differ from those here change nothing ({'; '.join(others)})."
    return [*result.unchecked, *[mismatch] * bool(others)]


def audit_as_text(result: AuditResult) -> str:
    parts = [headline(result), f"Promise: {result.promise}"]
    if finding := result.finding:
        title = f"Counterexample, on which {result.failure}:"
        parts.append(indented(title, finding.scenario, f"{measured(finding)}\n{severity(result)}"))
    elif result.tried:
        parts.append(_tried(result))
    if worst := result.worst:
        parts.append(indented(worst_title(result), worst.scenario, measured(worst)))
    parts += [
        indented("An unconfirmed candidate:", s.scenario, measured(s)) for s in result.suspects
    ]
    for each in result.misbehaviour:
        title = f"{misbehaved(each)}\nThe smallest input found:"
        parts.append(indented(title, each.scenario, each.traceback))
    if result.sweep:
        parts.append(indented("Sweep:", swept(result)))
    if lines := not_checked(result):
        parts.append(indented("Not checked:", lines))
    return "\n\n".join([*parts, effort(result)])
