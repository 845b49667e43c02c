"""An audit's result in plain words. Every format shows these same sentences."""

import decimal

from pqverify.engine.results import AuditResult, AuditVerdict, Measurement, Misbehaviour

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


def measured(measurement: Measurement) -> str:
    """Bounds are rounded outwards, to four digits."""
    lower, upper = measurement.lower_bound, measurement.upper_bound
    context = decimal.Context(4, decimal.ROUND_CEILING if lower is None else decimal.ROUND_FLOOR)
    bound = float(context.create_decimal(repr(lower if upper is None else upper)))
    subject = "its failure rate" if measurement.mean is None else "its expected loss"
    promised = f" At most {measurement.limit:g} was promised." if measurement.limit else ""
    return (
        f"{measurement.count.capitalize()}, so {subject} is "
        f"{'at most' if lower is None else 'at least'} {bound:g} "
        f"(at level {measurement.level:.2g}).{promised * (measurement.weighted is not None)}"
    )


def severity(result: AuditResult) -> str:
    """How far over its limit the counterexample is, and how bad any case of the search was."""
    if not result.finding or (loss := result.finding.loss) is None:
        return ""
    worst = max(loss, result.losses.get(result.clause or "", 0))
    return f"Its median loss when it failed was {loss:.3g}. The worst loss seen was {worst:.3g}."


def misbehaved(each: Misbehaviour) -> str:
    return f"In {each.runs} run{'s' * (each.runs != 1)} ({each.kind}): {each.message}"


def effort(result: AuditResult) -> str:
    calls = result.learner_calls
    spent = f"{calls.search} to search, {calls.confirm} to confirm, {calls.shrink} to shrink"
    return f"Learner calls: {spent}. Seed {result.seed}. {_ENDINGS.get(result.ending, '')}".strip()


def nearness(result: AuditResult) -> str:
    count = f"Tried {result.scenarios} cases."
    if result.nearest is None:
        return count
    return f"{count} The largest loss in one run was {result.nearest:.3g} times its limit."


def tried(result: AuditResult) -> str:
    runs = "; ".join(f"{name} ({count})" for name, count in result.tried.items())
    return f"{nearness(result)} Runs by adversary: {runs}."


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


def _block(title: str, lines: tuple[str, ...] | list[str], closing: str = "") -> str:
    return "\n".join([title, *(f"  {line}" for line in lines), closing]).strip()


def audit_as_text(result: AuditResult) -> str:
    parts = [headline(result), f"Promise: {result.promise}"]
    if finding := result.finding:
        title = f"Counterexample, on which {result.failure}:"
        parts.append(_block(title, finding.scenario, f"{measured(finding)}\n{severity(result)}"))
    elif result.tried:
        parts.append(tried(result))
    if worst := result.worst:
        parts.append(_block(worst_title(result), worst.scenario, measured(worst)))
    parts += [_block("An unconfirmed candidate:", s.scenario, measured(s)) for s in result.suspects]
    for each in result.misbehaviour:
        title = f"{misbehaved(each)}\nThe smallest input found:"
        parts.append(_block(title, each.scenario, each.traceback))
    if result.sweep:
        parts.append(_block("Sweep:", swept(result)))
    if lines := not_checked(result):
        parts.append(_block("Not checked:", lines))
    return "\n\n".join([*parts, effort(result)])
