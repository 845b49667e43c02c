"""A check's result in plain words."""

from collections import Counter

from pqverify.engine.results import CheckResult, ClaimResult, ErratumResult, Verdict, Witness
from pqverify.engine.witnesses import case_in_words
from pqverify.reporting.plain_text import aligned, indented

INDIRECT = "The steps were checked, but not the argument from them to the claim."


def mutant_count(claim: ClaimResult) -> str:
    total = len(claim.mutants)
    return f"{total - len(claim.surviving_mutants)}/{total}" if total else "-"


def slack_text(claim: ClaimResult) -> str:
    return "-" if claim.slack is None else f"{claim.slack:.3g}"


def _summary(result: CheckResult) -> str:
    counts = Counter(claim.verdict for claim in result.claims)
    verdicts = ", ".join(
        f"{counts[each]} {each.value}" for each in reversed(Verdict) if counts[each]
    )
    sentences = [f"Claims: {verdicts}."] if verdicts else []
    if parts := sum(bool(each.proof) and each.verdict == Verdict.HELD for each in result.claims):
        sentences.append(f"Held, and proved in a stated part: {parts}.")
    if mutants := [mutant.refuted for claim in result.claims for mutant in claim.own_mutants]:
        sentences.append(f"Mutants refuted: {sum(mutants)} of {len(mutants)}.")
    if errata := [erratum.refuted for erratum in result.errata]:
        sentences.append(f"Errata refuted as printed: {sum(errata)} of {len(errata)}.")
    if result.interrupted:
        sentences.append("It was interrupted, so some claims were not checked.")
    return " ".join(sentences)


def _table(result: CheckResult) -> str:
    rows = [("claim", "verdict", "cases", "least slack", "mutants", "source")] + [
        (c.id, c.verdict.value, str(c.cases), slack_text(c), mutant_count(c), c.source)
        for c in result.claims
    ]
    return aligned(rows)


def _witnessed(title: str, witness: Witness) -> str:
    return indented(title, [f"witness: {case_in_words(witness.case)}", witness.finding])


def _troubles(claim: ClaimResult) -> list[str]:
    troubles = [
        f"The mutant {mutant.name!r} of {claim.id} SURVIVED. {mutant.reason or ''}".strip()
        for mutant in claim.surviving_mutants
    ]
    if claim.witness:
        troubles.insert(0, _witnessed(f"{claim.id} is REFUTED: {claim.statement}", claim.witness))
    if claim.verdict == Verdict.INCONCLUSIVE:
        troubles.insert(0, f"{claim.id} is INCONCLUSIVE: {claim.reason}")
    elif claim.reason and claim.verdict != Verdict.CITED:
        troubles.insert(0, f"{claim.id} is {claim.verdict.value}, but {claim.reason}.")
    return troubles


def _erratum(erratum: ErratumResult) -> str:
    title = f"Erratum {erratum.id} ({erratum.source})"
    if erratum.witness is None:
        return f"{title} SURVIVED. {erratum.reason or ''}".strip()
    return _witnessed(f"{title} is refuted as printed.", erratum.witness)


def _proofs(result: CheckResult) -> list[str]:
    """What each proof covers, since `proved` says nothing beyond it."""
    lines = [
        f"{each.id} is proved {'for' if each.proof.whole else 'in part'}: {each.proof.covers}."
        + f" {INDIRECT}" * (each.proof.whole and not each.proof.direct)
        for each in result.claims
        if each.proof
    ]
    return ["\n".join(lines)] if lines else []


def check_as_text(result: CheckResult) -> str:
    troubles = [trouble for claim in result.claims for trouble in _troubles(claim)]
    table = [_table(result)] if result.claims else []
    errata = map(_erratum, result.errata)
    return "\n\n".join([*table, *_proofs(result), *errata, *troubles, _summary(result)])
