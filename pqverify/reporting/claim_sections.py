"""The report's sections on claims and errata."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pqverify.engine.results import (
    CheckResult,
    ClaimResult,
    ErratumResult,
    ProofResult,
    Remark,
    SlipKind,
    Verdict,
    Witness,
)
from pqverify.engine.witnesses import case_in_words
from pqverify.reporting import document as doc
from pqverify.reporting.check_text import INDIRECT, mutant_count, slack_text
from pqverify.reporting.pictures.dependencies import dependency_graph

_LEGEND = (
    "Proved: sympy, z3 or an argument from the signs of derivatives closed the general statement, "
    "or a stated finite domain was enumerated. A proof of a part leaves the verdict as it was. "
    "Held: a search steered towards the tightest case found no counterexample, which is no proof. "
    "Cited: no program can check it. A mutant is a false variant that the same search must "
    "refute, to show that it could have failed. Slack is how far an inequality is from breaking. "
    "For random trials it is measured, and may dip below 0 by chance."
)
_REASONS = {Verdict.CITED: "Why not checked", Verdict.INCONCLUSIVE: "Why inconclusive"}
_MAX_STEPS = 8
_SLIPS: dict[SlipKind, tuple[str, str]] = {
    "false-statement": ("False as printed", "Each has a witness, and a repair that is checked."),
    "proof-gap": ("Gaps in proofs", "A step fails, though the result may stand."),
    "edge-case": ("Edge cases", "They fail only on a tie or a degenerate input."),
    "unstated-assumption": ("Unstated assumptions", "The result is right once these are added."),
    "typo": ("Typos", "The context shows what was meant."),
}


@dataclass(frozen=True)
class Checks:
    """Several checks as one. Where a claim was checked twice, the worse outcome stands."""

    claims: dict[tuple[str, str], tuple[ClaimResult, CheckResult]]
    slips: dict[str, Remark]

    @classmethod
    def of(cls, results: Sequence[CheckResult]) -> "Checks":
        checks = cls({}, {})
        for result in results:
            for claim in result.claims:
                known = checks.claims.get(key := (claim.subject, claim.id))
                if known is None or _standing(claim) < _standing(known[0]):
                    checks.claims[key] = (claim, result)
            for slip in (*result.errata, *result.remarks):
                if slip.id not in checks.slips or survived(slip):
                    checks.slips[slip.id] = slip
        return checks

    def with_verdict(self, *verdicts: Verdict) -> list[ClaimResult]:
        return [claim for claim, _ in self.claims.values() if claim.verdict in verdicts]

    def link(self, id: str) -> doc.Span:
        return next((link_to(c) for c, _ in self.claims.values() if c.id == id), id)


def _standing(claim: ClaimResult) -> tuple[int, int]:
    return list(Verdict).index(claim.verdict), -len(claim.surviving_mutants)


def survived(slip: Remark) -> bool:
    return isinstance(slip, ErratumResult) and not slip.refuted


def link_to(claim: ClaimResult) -> doc.Link:
    return doc.Link(claim.id, doc.anchor_for("claim", f"{claim.subject}-{claim.id}"))


def _witness(witness: Witness | None) -> doc.Line | None:
    return (
        ["At ", doc.Mono(case_in_words(witness.case)), f": {witness.finding}."] if witness else None
    )


def _command(claim: ClaimResult, result: CheckResult) -> doc.Line:
    if claim.subject == "yours":
        return doc.Mono(f"pqverify.check({claim.id.replace('-', '_')}, seed={result.seed})")
    files, effort = result.settings.get("files"), result.settings.get("effort", 1)
    target = files.get(claim.subject, claim.id) if isinstance(files, dict) else claim.id
    words = ["pqverify", "check", target, *["--mutants"] * bool(claim.mutants)]
    words += ["--seed", result.seed, *["--effort", effort] * (effort != 1)]
    return doc.Mono(shlex.join(map(str, words)))


def _proof_facts(proof: ProofResult | None) -> Iterator[tuple[str, doc.Line | None]]:
    if proof is None:
        return
    yield "Proved" if proof.whole else "Proved in part", doc.prose(proof.covers)
    if proof.whole and not proof.direct:
        yield "Not checked", [INDIRECT]
    for number, step in enumerate(proof.steps[:_MAX_STEPS], 1):
        line: list[doc.Span] = [doc.Mono(step.statement)]
        line += [" if ", doc.Mono(", ".join(step.premises))] if step.premises else []
        line += [f", by {step.method}" + (": " if step.argument else ".")]
        line += [doc.Mono("; ".join(step.argument))] if step.argument else []
        yield f"Step {number}", line
    if (more := len(proof.steps) - _MAX_STEPS) > 0:
        yield "Further steps", f"{more:,} more are in the JSON."


def _claim_card(claim: ClaimResult, result: CheckResult, checks: Checks) -> doc.Section:
    searched = claim.verdict != Verdict.CITED
    mutants = "; ".join(
        f"{each.name} ({'refuted' if each.refuted else 'SURVIVED'})" for each in claim.mutants
    )
    tightest = _witness(claim.tightest)
    facts: list[tuple[str, doc.Line | None]] = [
        ("Source", claim.source),
        ("Witness", _witness(claim.witness)),
        (_REASONS.get(claim.verdict, "Note"), claim.reason and doc.prose(claim.reason)),
        ("Method", claim.method if searched else None),
        *_proof_facts(claim.proof),
        ("Cases", f"{claim.cases:,}" if searched else None),
        ("Tightest", tightest and [f"Slack {slack_text(claim)}. ", *doc.spans_of(tightest)]),
        ("Mutants", mutants),
        ("Rests on", doc.joined([checks.link(id) for id in claim.rests_on])),
        ("Guards", doc.joined([doc.Mono(name) for name in claim.guards])),
        ("Caveat", claim.caveat and doc.prose(claim.caveat)),
        ("Reproduce", _command(claim, result) if searched else None),
    ]
    return doc.Section(
        [claim.id, " ", doc.Badge(claim.verdict)],
        [doc.Paragraph(doc.prose(claim.statement)), doc.Facts(facts)],
        link_to(claim).anchor,
        "bad" if claim.surviving_mutants else doc.STATUSES[claim.verdict][1],
    )


def _guards_section(claims: list[ClaimResult]) -> Iterator[doc.Section]:
    """Each function that some claim names, with those claims. A claim that failed is marked."""

    def marked(claim: ClaimResult) -> list[doc.Span]:
        passed = claim.verdict in (Verdict.PROVED, Verdict.HELD)
        return [link_to(claim)] if passed else [link_to(claim), " ", doc.Badge(claim.verdict)]

    rows: list[list[doc.Line]] = []
    for name in sorted({name for claim in claims for name in claim.guards}, key=str.casefold):
        spans = [span for c in claims if name in c.guards for span in (", ", *marked(c))]
        rows.append([doc.Mono(name), spans[1:]])
    if rows:
        table = doc.Table(["Algorithm", "Claims"], rows)
        yield doc.Section("Which claims guard each algorithm", [table], "guards")


def claims_section(checks: Checks) -> doc.Section:
    claims = [claim for claim, _ in checks.claims.values()]
    blocks: list[doc.Block] = [doc.Paragraph(_LEGEND), *_guards_section(claims)]
    for number, subject in enumerate(dict.fromkeys(claim.subject for claim in claims), 1):
        own = [each for each in checks.claims.values() if each[0].subject == subject]
        rows: list[list[doc.Line]] = [
            [link_to(c), doc.Badge(c.verdict), f"{c.cases:,}", slack_text(c), mutant_count(c)]
            for c, _ in own
        ]
        table = doc.Table(["Claim", "Verdict", "Cases", "Least slack", "Mutants refuted"], rows)
        graph = dependency_graph(f"claims-{number}", [claim for claim, _ in own], claims)
        cards = [_claim_card(claim, result, checks) for claim, result in own]
        blocks.append(doc.Section(f"Subject: {subject}", [table, *graph, *cards]))
    return doc.Section("Claims", blocks, "claims")


def _slip_cards(slips: list[Remark], checks: Checks) -> Iterator[doc.Section]:
    for slip in slips:
        run = slip if isinstance(slip, ErratumResult) else None
        badge: list[doc.Span] = (
            [" ", doc.Badge("refuted" if run.refuted else "survived")] if run else []
        )
        facts: list[tuple[str, doc.Line | None]] = [
            ("In short", slip.gist and doc.prose(slip.gist)),
            ("As printed", doc.prose(slip.printed)),
            ("Witness", (_witness(run.witness) or f"None. {run.reason or ''}") if run else None),
            ("Repair", doc.prose(slip.repair)),
            ("Consequence", doc.prose(slip.consequence)),
            ("Checked by", checks.link(slip.of)),
        ]
        anchor = doc.anchor_for("erratum", slip.id)
        tone: doc.Tone = "bad" if run else "unknown"
        yield doc.Section([slip.source or slip.id, *badge], [doc.Facts(facts)], anchor, tone)


def errata_section(checks: Checks) -> doc.Section:
    blocks: list[doc.Block] = [
        doc.Paragraph(
            "These statements or steps are not right as they are printed. Each entry gives a "
            "repair, and says whether the results that use it still stand."
        )
    ]
    for kind, (title, meaning) in _SLIPS.items():
        if slips := [slip for slip in checks.slips.values() if slip.kind == kind]:
            blocks.append(doc.Section(title, [doc.Paragraph(meaning), *_slip_cards(slips, checks)]))
    return doc.Section("Errata", blocks, "errata")
