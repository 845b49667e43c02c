"""The promise that the user makes: a contract, its limits, and where it is claimed to hold."""

from dataclasses import dataclass
from fractions import Fraction

from pqverify.auditing.contracts import CONTRACTS, Clause, Contract
from pqverify.auditing.settings import AuditSettings
from pqverify.engine.errors import InputError, LimitError, look_up
from pqverify.engine.exactness import as_decimal
from pqverify.scenarios.classes import concept_class
from pqverify.scenarios.scenario import Scenario
from pqverify.scenarios.setting import MARGINALS, Sampler, Setting, fair_bits

MOST_COORDINATES = 100_000_000


@dataclass(frozen=True)
class Promise:
    contract: Contract
    clauses: tuple[Clause, ...]
    setting: Setting
    rejection_limit: Fraction
    test_size: int

    def limit(self, clause: Clause, scenario: Scenario) -> Fraction:
        if clause.is_rejection:
            return self.rejection_limit
        if not self.contract.agnostic:
            return self.setting.epsilon
        return self.setting.epsilon + self.setting.factor * scenario.joint_error

    def wording(self, clause: Clause) -> str:
        if clause.is_rejection:
            return clause.wording.format(f"{float(self.rejection_limit):g}")
        noise = f"{float(self.setting.factor):g} x lambda + " if self.contract.agnostic else ""
        return clause.wording.format(f"{noise}{float(self.setting.epsilon):g}")


def _sampler(marginal: str | Sampler | None, discrete: bool) -> Sampler | None:
    if marginal == "uniform" and discrete:
        return fair_bits
    return look_up("marginal", marginal, MARGINALS) if isinstance(marginal, str) else marginal


def promise_of(settings: AuditSettings) -> Promise:
    contract = settings.required("contract")
    if not isinstance(contract, Contract):
        contract = look_up("contract", contract, CONTRACTS)
    if settings.factor != AuditSettings.factor and not contract.agnostic:
        raise InputError(f"--factor is for the agnostic contracts, not for {contract.name}")
    if contract.agnostic and settings.marginal is not None:
        raise InputError(
            f"{contract.name} cannot be audited under a stated marginal: no label would be flipped"
        )
    clauses = contract.audited(settings.clause)
    family = concept_class(settings.required("concepts"))
    setting = Setting(
        family,
        family.dim if settings.dim is None and family.dim else settings.required("dim"),
        as_decimal(settings.error_limit or settings.epsilon),
        settings.required("train_size"),
        noisy=contract.agnostic,
        factor=as_decimal(settings.factor) if contract.agnostic else Fraction(0),
        marginal=_sampler(settings.marginal, family.snap is not None),
        margin=settings.margin,
        radius=settings.radius,
        assume=settings.assume,
    )
    test_size = setting.train_size if settings.test_size is None else settings.test_size
    if "X_test" in contract.arguments and not test_size:
        raise InputError(f"the {contract.name} contract needs a test_size of at least 1")
    test_size *= contract.sees_test
    if (coordinates := (setting.train_size + test_size) * setting.dim) > MOST_COORDINATES:
        raise LimitError(
            f"one run would draw {coordinates:,} numbers, past the limit of {MOST_COORDINATES:,}"
        )
    rejection_limit = as_decimal(settings.rejection_limit or settings.epsilon)
    return Promise(contract, clauses, setting, rejection_limit, test_size)


def promise_in_words(promise: Promise, settings: AuditSettings) -> str:
    setting = promise.setting
    sizes = f"{setting.train_size} training" + f" and {promise.test_size} test" * bool(
        promise.test_size
    )
    marginal = settings.marginal if isinstance(settings.marginal, str) else "your own"
    assumptions = {
        f"the training marginal is {marginal}": setting.marginal,
        f"every point is at least {setting.margin} from the boundary": setting.margin,
        f"every point is within {setting.radius} of the origin": setting.radius,
        "every point meets your assumption": setting.assume,
        "the scenario is one of your strategy's": settings.scenarios is not None,
    }
    assumed = " and ".join(words for words, stated in assumptions.items() if stated)
    failures = ", or if ".join(f"{promise.wording(each)} ({each.name})" for each in promise.clauses)
    return (
        f"For {setting.family.name} in dimension {setting.dim}, with {sizes} rows, "
        f"{f'where {assumed}' if assumed else 'on every scenario'}, a run fails with probability "
        f"at most {settings.delta:g}. It fails if {failures}."
    )
