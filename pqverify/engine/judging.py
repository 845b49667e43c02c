"""From a claim's searches and proof to its verdict."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pqverify.engine.claims import Body, Case, Claim, Erratum, Proof, Search
from pqverify.engine.exact_search import search_exactly
from pqverify.engine.ledger import Ledger
from pqverify.engine.random_search import search_randomly
from pqverify.engine.seeds import derive_seed
from pqverify.engine.stopwatch import stopwatch
from pqverify.engine.verdicts import ClaimResult, ErratumResult, Evidence, MutantResult, Verdict
from pqverify.engine.witnesses import plain

# With fewer, a claim with ordinary premises would be inconclusive by chance.
_LEAST_EXAMPLES = 80


@dataclass(frozen=True)
class Effort:
    """How to search. `alpha` is the level of each single search; `scale` multiplies cases."""

    seed: int
    alpha: float
    scale: float = 1.0


def _own_search(body: Body, seed: int, alpha: float) -> Evidence:
    ledger = Ledger()
    with ledger.attempt({"seed": seed}):
        if isinstance(evidence := body(seed=seed, alpha=alpha), Evidence):
            return evidence
        raise TypeError(f"a claim with no `given` returns Evidence, not {evidence!r}")
    return Evidence("its own search", 0, doubt=ledger.reason())


def _attack(
    search: Search, changes: Mapping[str, Any], name: str, effort: Effort
) -> tuple[Evidence, list[Case]]:
    body, seed = functools.partial(search.body, **changes), derive_seed(effort.seed, name)
    examples = max(round(search.examples * effort.scale), min(search.examples, _LEAST_EXAMPLES))
    if search.given is None:
        return _own_search(body, seed % 2**32, effort.alpha), []
    if "rng" in search.parameters:
        return search_randomly(search, body, seed=seed, examples=examples, alpha=effort.alpha), []
    return search_exactly(search, body, seed=seed, examples=examples)


def _with_proof(evidence: Evidence, cases: list[Case], proof: Proof, body: Body) -> Evidence:
    from pqverify.engine.proofs import check_proof  # It loads sympy, which most claims never need.

    with stopwatch:
        checked = check_proof(proof, getattr(body, "__code__", None))
    if checked.false_step:
        doubt = f"a step of its proof is false: {checked.false_step}"
        return dataclasses.replace(evidence, doubt=doubt)
    gap = checked.gap
    if proof.whole and (outside := next((c for c in cases if not checked.covers(c)), None)):
        gap = f"its symbols do not cover the case {plain(outside)}"
    if gap:
        method = f"sympy could not close {proof.covers}; {evidence.method}"
        return dataclasses.replace(evidence, method=method, note=f"its proof did not close: {gap}")
    method = f"sympy closed {proof.covers}; {evidence.method}"
    return dataclasses.replace(evidence, method=method, proves=evidence.proves or proof.whole)


def gather_evidence(target: Claim | Erratum, mutant: int | None, effort: Effort) -> Evidence:
    """Search for a witness against the target, or against its mutant at that position."""
    assert target.search is not None
    try:
        if isinstance(target, Erratum):
            # Less effort must not make an erratum survive: its search ends at the witness anyway.
            effort = dataclasses.replace(effort, scale=max(1.0, effort.scale))
            return _attack(target.search, {}, target.remark.id, effort)[0]
        if mutant is not None:
            name, changes = target.mutants[mutant].name, target.mutants[mutant].changes
            return _attack(target.search, changes, f"{target.id}/{name}", effort)[0]
        evidence, cases = _attack(target.search, {}, target.id, effort)
        if evidence.witness or evidence.doubt or not target.proof:
            return evidence
        return _with_proof(evidence, cases, target.proof, target.search.body)
    except (Exception, SystemExit) as error:
        return Evidence("none", 0, doubt=f"its strategy, domain or proof raised {error!r}")


def _result(claim: Claim, subject: str, **findings: Any) -> ClaimResult:
    return ClaimResult(
        id=claim.id,
        subject=subject,
        source=claim.source,
        statement=claim.statement,
        rests_on=claim.rests_on,
        caveat=claim.caveat,
        **findings,
    )


def judge_claim(
    claim: Claim, subject: str, evidence: Evidence | None, mutants: Sequence[Evidence]
) -> ClaimResult:
    if evidence is None:
        reason = claim.uncheckable_because
        return _result(
            claim, subject, verdict=Verdict.CITED, method="cited", cases=0, reason=reason
        )
    verdict = Verdict.PROVED if evidence.proves else Verdict.HELD
    verdict = Verdict.INCONCLUSIVE if evidence.doubt else verdict
    return _result(
        claim,
        subject,
        verdict=Verdict.REFUTED if evidence.witness else verdict,
        method=evidence.method,
        cases=evidence.cases,
        slack=None if evidence.witness else evidence.slack,
        tightest=None if evidence.witness else evidence.tightest,
        witness=evidence.witness,
        reason=None if evidence.witness else evidence.doubt or evidence.note,
        mutants=tuple(
            MutantResult(mutant.name, **_findings(found))
            for mutant, found in zip(claim.mutants, mutants, strict=False)
        ),
    )


def _findings(evidence: Evidence) -> dict[str, Any]:
    reason = None if evidence.witness else evidence.doubt
    return {"refuted": bool(evidence.witness), "witness": evidence.witness, "reason": reason}


def judge_combined(claim: Claim, subject: str, parts: Sequence[ClaimResult]) -> ClaimResult:
    weakest = min(parts, key=lambda part: list(Verdict).index(part.verdict))
    return _result(
        claim,
        subject,
        verdict=weakest.verdict,
        method=f"the weakest verdict of {', '.join(claim.parts)}",
        cases=sum(part.cases for part in parts),
        witness=weakest.witness,
        reason=weakest.reason,
        mutants=tuple(
            dataclasses.replace(mutant, name=f"{part.id}: {mutant.name}")
            for part in parts
            for mutant in part.mutants
        ),
    )


def judge_erratum(erratum: Erratum, evidence: Evidence) -> ErratumResult:
    return ErratumResult(**dataclasses.asdict(erratum.remark), **_findings(evidence))
