"""From a claim's searches and proof to its verdict."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pqverify.engine.claims import Body, Claim, Domain, Erratum, Proof, Search
from pqverify.engine.exact_search import search_exactly
from pqverify.engine.exactness import decide
from pqverify.engine.ledger import Ledger
from pqverify.engine.outcomes import comparisons_of
from pqverify.engine.random_search import search_randomly
from pqverify.engine.seeds import derive_seed
from pqverify.engine.verdicts import ClaimResult, ErratumResult, Evidence, MutantResult, Verdict

# With fewer, a claim with ordinary premises would be inconclusive by chance.
_LEAST_EXAMPLES = 80


@dataclass(frozen=True)
class Effort:
    """How to search. `alpha` is the level of each single search; `scale` multiplies cases."""

    seed: int
    alpha: float
    mutants: bool
    scale: float = 1.0


def _own_search(body: Body, seed: int, alpha: float) -> Evidence:
    ledger = Ledger()
    with ledger.attempt({"seed": seed}):
        if isinstance(evidence := body(seed=seed, alpha=alpha), Evidence):
            return evidence
        raise TypeError(f"a claim with no `given` returns Evidence, not {evidence!r}")
    return Evidence("its own search", 0, doubt=ledger.reason())


def _attack(search: Search, changes: Mapping[str, Any], name: str, effort: Effort) -> Evidence:
    body, seed = functools.partial(search.body, **changes), derive_seed(effort.seed, name)
    examples = max(round(search.examples * effort.scale), min(search.examples, _LEAST_EXAMPLES))
    if search.given is None:
        return _own_search(body, seed % 2**32, effort.alpha)
    if "rng" in search.parameters:
        return search_randomly(search, body, seed=seed, examples=examples, alpha=effort.alpha)
    return search_exactly(search, body, seed=seed, examples=examples)


def closes(proof: Proof) -> bool:
    return all(decide(step) for step in comparisons_of(proof.steps()))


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


def _verdict(claim: Claim, search: Search, evidence: Evidence) -> tuple[Verdict, str]:
    if evidence.witness:
        return Verdict.REFUTED, evidence.method
    if evidence.doubt:
        return Verdict.INCONCLUSIVE, evidence.method
    enumerated = isinstance(search.given, Domain) and "rng" not in search.parameters
    verdict = Verdict.PROVED if enumerated else Verdict.HELD
    if claim.proof is None:
        return verdict, evidence.method
    if not closes(claim.proof):
        return verdict, f"sympy could not close {claim.proof.covers}; {evidence.method}"
    method = f"sympy closed {claim.proof.covers}; {evidence.method}"
    return Verdict.PROVED if claim.proof.whole else verdict, method


def judge_claim(claim: Claim, subject: str, effort: Effort) -> ClaimResult:
    if claim.search is None:
        reason = claim.uncheckable_because
        return _result(
            claim, subject, verdict=Verdict.CITED, method="cited", cases=0, reason=reason
        )
    evidence = _attack(claim.search, {}, claim.id, effort)
    verdict, method = _verdict(claim, claim.search, evidence)
    mutants = []
    for mutant in claim.mutants if effort.mutants else ():
        found = _attack(claim.search, mutant.changes, f"{claim.id}/{mutant.name}", effort)
        reason = None if found.witness else found.doubt
        mutants.append(MutantResult(mutant.name, bool(found.witness), found.witness, reason))
    return _result(
        claim,
        subject,
        verdict=verdict,
        method=method,
        cases=evidence.cases,
        slack=None if evidence.witness else evidence.slack,
        tightest=None if evidence.witness else evidence.tightest,
        witness=evidence.witness,
        reason=None if evidence.witness else evidence.doubt,
        mutants=tuple(mutants),
    )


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


def judge_erratum(erratum: Erratum, effort: Effort) -> ErratumResult:
    # Less effort must not make an erratum survive: its search ends at the witness anyway.
    effort = dataclasses.replace(effort, scale=max(1.0, effort.scale))
    evidence = _attack(erratum.search, {}, erratum.remark.id, effort)
    return ErratumResult(
        **dataclasses.asdict(erratum.remark),
        refuted=evidence.witness is not None,
        witness=evidence.witness,
        reason=None if evidence.witness else evidence.doubt,
    )
