"""From a claim's searches and proof to its verdict."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pqverify.engine.claims import Arguments, Checker, Claim, Erratum, Proof
from pqverify.engine.exact_search import search_exactly
from pqverify.engine.guarantee import Guarantee
from pqverify.engine.guard import stopwatch
from pqverify.engine.options import BUDGET_EXTENSION
from pqverify.engine.results import (
    COMBINED_METHOD,
    ClaimResult,
    ErratumResult,
    Evidence,
    MutantResult,
    ProofResult,
    Verdict,
    Witness,
)
from pqverify.engine.runner import audit_in_process
from pqverify.engine.seeds import derive_seed
from pqverify.engine.witnesses import plain

if TYPE_CHECKING:
    from pqverify.engine.proofs import CheckedProof

_SHRINK_BUDGET = 100
# With fewer, a claim with ordinary premises would be inconclusive by chance.
_MIN_EXAMPLES = 80
# A probabilistic claim that sizes itself has fewer cases and more trials, since it takes many
# trials to tell a rate from one that is a third higher.
_RANDOM_EXAMPLES_SHARE, _OWN_TRIALS = 0.6, 10_000


@dataclass(frozen=True)
class Effort:
    """How to search. `alpha` is the level of each single search; `scale` multiplies cases.

    Unless it `shrinks`, a search ends at its first witness.
    """

    seed: int
    alpha: float
    scale: float = 1.0
    shrinks: bool = True


def evidence_from(guarantee: Guarantee) -> Evidence:
    """Audit a guarantee in this process, for a claim."""
    guarantee.options.setdefault("shrink_budget", _SHRINK_BUDGET)
    result = audit_in_process(guarantee)
    calls = result.learner_calls.search + result.learner_calls.confirm
    method = f"an anytime-valid test on fresh seeds, after a search of {calls:,} runs"
    if "contract" in result.settings:
        method = f"the auditor, in {calls:,} learner calls. {result.promise}"
    if (finding := result.finding) and (saved := result.counterexample):
        words = f"{result.failure}: {finding.count}, and the limit is {finding.limit:.4g}"
        return Evidence(
            method, result.scenarios, Witness(saved.get("arguments", saved), words, saved)
        )
    faults = (
        f"it misbehaved at {' '.join(each.scenario)}: {each.message}"
        for each in result.misbehaviour
    )
    doubt = next(faults, result.inconclusive)
    if not (worst := result.worst) or worst.limit is None:
        return Evidence(method, result.scenarios, doubt=doubt)
    slack = worst.limit - (worst.failures / worst.runs if worst.mean is None else worst.mean)
    tightest = Witness(
        {"worst": " ".join(map(str.strip, worst.scenario))},
        f"{worst.count}, and the limit is {worst.limit:.4g}",
    )
    return Evidence(method, result.scenarios, None, doubt, slack, tightest)


def _attack(
    checker: Checker, name: str, effort: Effort, hints: Sequence[Sequence[Any]] = ()
) -> tuple[Evidence, list[Arguments]]:
    """The evidence and, from an exact search, the cases that met the premises."""
    examples = max(round(checker.examples * effort.scale), min(checker.examples, _MIN_EXAMPLES))
    checker, seed = dataclasses.replace(checker, examples=examples), derive_seed(effort.seed, name)
    if not (checker.is_audit or "rng" in checker.parameters):
        return search_exactly(checker, seed, hints, shrinks=effort.shrinks)
    if checker.sizes_itself:
        examples = round(examples * _RANDOM_EXAMPLES_SHARE)
        checker = dataclasses.replace(checker, examples=examples, trials=_OWN_TRIALS)
    # Each case gets a run, and the worst ones the claim's `trials`, to compare and to confirm.
    worst = max(4, checker.trials // checker.trials_a_run)
    options = {"seed": seed % 2**32, "alpha": effort.alpha, "budget": examples * 3 // 2 + 2 * worst}
    options["max_budget"] = options["budget"] + BUDGET_EXTENSION * worst
    found = checker.as_guarantee(name, "", None, options)
    if isinstance(found, Evidence):
        return found, []
    if not effort.shrinks:
        found.options["shrink_budget"] = 0
    return evidence_from(found), []


def _checked(proof: Proof, checker: Checker, unasked: bool) -> "CheckedProof":
    from pqverify.engine.proofs import CheckedProof, check_proof  # Most claims never need sympy.

    try:
        with stopwatch:
            code = getattr(checker.body, "__code__", None)
            return check_proof(proof.steps, code, unasked=unasked)
    except (Exception, SystemExit) as error:
        return CheckedProof(gap=f"it raised {error!r}", raised=True)


def _with_proof(evidence: Evidence, proof: Proof, checked: "CheckedProof") -> Evidence:
    methods = " and ".join(dict.fromkeys(step.method for step in checked.steps))
    return dataclasses.replace(
        evidence,
        method=f"{methods} closed {proof.covers}; {evidence.method}",
        proves=evidence.proves or proof.whole,
        proof=ProofResult(proof.covers, proof.whole, checked.steps, checked.direct),
    )


def _with_stated_proof(
    evidence: Evidence, cases: list[Arguments], proof: Proof, checked: "CheckedProof"
) -> Evidence:
    if checked.raised:
        return dataclasses.replace(evidence, doubt=f"its proof did not run: {checked.gap}")
    if checked.false_step:
        doubt = f"a step of its proof is false: {checked.false_step}"
        return dataclasses.replace(evidence, doubt=doubt)
    gap = checked.gap
    if proof.whole and checked.drops_comparisons:
        gap = "its steps leave out a comparison that the claim's function returns"
    if proof.whole and (outside := next((c for c in cases if not checked.covers(c)), None)):
        gap = f"its symbols are not shown to cover the case {plain(outside)}"
    if gap:
        method = f"the prover could not close {proof.covers}; {evidence.method}"
        return dataclasses.replace(evidence, method=method, note=f"its proof did not close: {gap}")
    return _with_proof(evidence, proof, checked)


def _search_and_prove(
    checker: Checker, stated: Proof | None, name: str, effort: Effort
) -> Evidence:
    """The prover goes first, so that the search can try the cases at which it finds a step false.

    With no whole proof stated, one is tried unasked, if the parameters have plain ranges.
    """
    from pqverify.engine.ranges import hints_for, proof_over, ranges_of  # It loads the backend.

    ranges = ranges_of(checker)
    own = proof_over(ranges, checker) if ranges and not (stated and stated.whole) else None
    of_own = _checked(own, checker, unasked=True) if own else None
    of_stated = _checked(stated, checker, unasked=False) if stated else None
    general = of_own or (of_stated if stated and stated.whole else None)
    hints = (
        list(hints_for(ranges, general.false_case)) if ranges and general and general.point else []
    )
    if general and not general.gap:  # The search now only guards against a slip in the proof.
        checker = dataclasses.replace(checker, sizes_itself=False)
    evidence, cases = _attack(checker, name, effort, hints)
    if evidence.witness or evidence.doubt:
        return evidence
    if stated and of_stated:
        cases = [checker.defaults | dict(case) for case in cases]
        with_stated = _with_stated_proof(evidence, cases, stated, of_stated)
        if not of_own or of_own.gap or with_stated.proof is None:
            return with_stated
    if own and of_own and not of_own.gap:
        return _with_proof(evidence, own, of_own)
    if of_own and of_own.false_step:
        note = f"it is false between the values that its strategy draws: {of_own.false_step}"
        return dataclasses.replace(evidence, note=note)
    return evidence


def gather_evidence(target: Claim | Erratum, mutant: int | None, effort: Effort) -> Evidence:
    """Search for a witness against the target, or against its mutant at that position."""
    assert target.checker is not None
    try:
        if isinstance(target, Erratum):
            # Less effort must not make an erratum survive: its search ends at the witness anyway.
            effort = dataclasses.replace(effort, scale=max(1.0, effort.scale))
            return _search_and_prove(target.checker, None, target.id, effort)
        if mutant is not None:
            name, changes = target.mutants[mutant].name, target.mutants[mutant].changes
            checker = target.checker.changed(**changes)
            effort = dataclasses.replace(effort, shrinks=False)  # No report shows its witness.
            return _search_and_prove(checker, None, f"{target.id}/{name}", effort)
        return _search_and_prove(target.checker, target.proof, target.id, effort)
    except (Exception, SystemExit) as error:
        return Evidence("none", 0, doubt=f"its strategy or domain raised {error!r}")


def _result(claim: Claim, subject: str, **findings: Any) -> ClaimResult:
    return ClaimResult(
        id=claim.id,
        subject=subject,
        source=claim.source,
        statement=claim.statement,
        rests_on=claim.rests_on,
        guards=claim.guards,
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
        proof=evidence.proof,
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
        method=f"{COMBINED_METHOD} {', '.join(claim.parts)}",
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
