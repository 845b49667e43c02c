"""What a report says, and in what order. Its first screen stands alone."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pqverify.engine.results import AuditResult, CheckResult, ErratumResult, Verdict
from pqverify.measuring.results import MeasureResult
from pqverify.reporting import audit_text
from pqverify.reporting import document as doc
from pqverify.reporting.audit_sections import audit_section, audit_title, status_of
from pqverify.reporting.claim_sections import (
    Checks,
    claims_section,
    errata_section,
    link_to,
    survived,
)
from pqverify.reporting.measure_sections import measure_section, measure_summary
from pqverify.reporting.pictures.algorithms import illustrations
from pqverify.reporting.plain_text import counted
from pqverify.reporting.prediction_sections import first_screen, prediction_section
from pqverify.reporting.prediction_text import PredictionSummary
from pqverify.reporting.saved import Result, shown_safely

_ERRATA_ON_FIRST_SCREEN = 4


class Part(NamedTuple):
    """The part of a report for one kind of result. `section` takes one, and its number."""

    title: str
    section: Callable[[Any, int], doc.Section]


SECTIONS = {
    "prediction": Part("Predictions", prediction_section),
    "audit": Part("Audits", audit_section),
    "measure": Part("Measurements", measure_section),
}


def _audits(audits: list[AuditResult], *statuses: str) -> Iterator[doc.Line]:
    for number, audit in enumerate(audits, 1):
        if (status := status_of(audit)) in statuses:
            yield [
                doc.Link(audit_title(audit, audits), f"audit-{number}"),
                " ",
                doc.Badge(status),
                f" {audit_text.gist(audit)}",
            ]


def _holding(checks: Checks, audits: list[AuditResult]) -> Iterator[doc.Line]:
    if claims := checks.with_verdict(Verdict.PROVED, Verdict.HELD):
        counts = Counter(claim.verdict for claim in claims)
        mutants = [mutant.refuted for claim in claims for mutant in claim.own_mutants]
        yield [
            doc.Link(counted(len(claims), "claim"), "claims"),
            f": {counts[Verdict.PROVED]} proved, and {counts[Verdict.HELD]} held under attack.",
            f" The searches refuted {sum(mutants)} of {len(mutants)} false variants."
            * bool(mutants),
        ]
    yield from _audits(audits, "no-violation-found")


def _refuted(checks: Checks, audits: list[AuditResult]) -> Iterator[doc.Line]:
    for claim in checks.with_verdict(Verdict.REFUTED):
        yield [link_to(claim), f" is false: {claim.witness.finding}." if claim.witness else ""]
    errata = [s for s in checks.slips.values() if isinstance(s, ErratumResult) and s.refuted]
    substantive = [each for each in errata if each.kind in ("false-statement", "proof-gap")]
    substantive.sort(key=lambda erratum: (not erratum.gist, erratum.kind != "false-statement"))
    for erratum in (shown := substantive[:_ERRATA_ON_FIRST_SCREEN]):
        gist = erratum.gist or f"As printed, {erratum.witness and erratum.witness.finding}."
        link = doc.Link(erratum.source or erratum.id, doc.anchor_for("erratum", erratum.id))
        yield [link, ". ", doc.Maths(gist)]
    if more := len(errata) - len(shown):
        others = doc.Link(f"{more} {'more' if shown else 'refuted'} as printed", "errata")
        yield [others, ", each with a witness and a repair."]
    yield from _audits(audits, "violated", "broken")


def _unchecked(
    checks: Checks, audits: list[AuditResult], results: Sequence[Result]
) -> Iterator[doc.Line]:
    unproven = [claim for claim, _ in checks.claims.values() if claim.surviving_mutants]
    for title, claims in (
        ("Inconclusive: ", checks.with_verdict(Verdict.INCONCLUSIVE)),
        ("A mutant survived, so a pass shows little: ", unproven),
        ("Cited, since no program can check them: ", checks.with_verdict(Verdict.CITED)),
    ):
        if claims:
            yield [title, *doc.joined([link_to(claim) for claim in claims]), "."]
    for slip in filter(survived, checks.slips.values()):
        yield ["No witness was found for ", doc.Link(slip.id, doc.anchor_for("erratum", slip.id))]
    ran = [result for result in results if isinstance(result, CheckResult)]
    if not all(result.settings.get("mutants") for result in ran):
        yield "Mutants were not run, so nothing here shows that the searches could have failed."
    if any(result.interrupted for result in ran):
        yield "A check was interrupted, so some claims are missing."
    yield from _audits(audits, "inconclusive")
    for number, audit in enumerate(audits, 1):
        for line in audit_text.not_checked(audit):
            yield [doc.Link(audit_title(audit, audits), f"audit-{number}"), f": {line}"]


def _provenance(results: Sequence[Result]) -> doc.Section:
    runs = dict.fromkeys(
        (
            result.kind,
            str(result.seed),
            str(result.settings.get("alpha")),
            ", ".join(f"{name} {version}" for name, version in result.versions.items()),
        )
        for result in results
    )
    alpha = (
        "Alpha bounds the chance that a check, an audit or a measurement refutes anything wrongly. "
        "For a prediction, it bounds the chance that an interval misses."
    )
    table = doc.Table(["Run", "Seed", "Alpha", "Versions"], list(runs))
    return doc.Section("Versions and seeds", [table, doc.Paragraph(alpha)], "versions")


def outline(results: Sequence[Result]) -> doc.Section:
    results = [shown_safely(result) for result in results]
    checks = Checks.of([result for result in results if isinstance(result, CheckResult)])
    audits = [result for result in results if isinstance(result, AuditResult)]
    guaranteed, measured, unchecked = first_screen(
        [result for result in results if isinstance(result, PredictionSummary)]
    )
    measures = [result for result in results if isinstance(result, MeasureResult)]
    measured += [measure_summary(each, number) for number, each in enumerate(measures, 1)]
    unchecked += _unchecked(checks, audits, results)
    holding, refuted = list(_holding(checks, audits)), list(_refuted(checks, audits))
    if audits or checks.claims or checks.slips:
        holding = holding or ["No claim or audit in this report passed."]
        refuted = refuted or ["Nothing was refuted."]
        unchecked = unchecked or ["Every claim and audit in this report ran to its end."]
    summary: dict[tuple[str, doc.Tone], list[doc.Line]] = {
        ("What is guaranteed", "good"): guaranteed,
        ("What holds", "good"): holding,
        ("What was refuted", "bad"): refuted,
        ("What was measured", "unknown"): measured,
        ("What was not checked", "unknown"): unchecked,
    }
    blocks: list[doc.Block] = [
        doc.Section(title, [doc.Items(lines)], tone=tone)
        for (title, tone), lines in summary.items()
        if lines
    ]
    for kind, (title, section) in SECTIONS.items():
        if own := [result for result in results if result.kind == kind]:
            sections = [section(result, number) for number, result in enumerate(own, 1)]
            blocks.append(doc.Section(title, sections, title.lower()))
    if checks.slips:
        blocks.append(errata_section(checks))
    if figures := illustrations({id for _, id in checks.claims}):
        blocks.append(doc.Section("The algorithms at work", figures, "algorithms"))
    if checks.claims:
        blocks.append(claims_section(checks))
    return doc.Section("Guarantee report", [*blocks, _provenance(results)])
