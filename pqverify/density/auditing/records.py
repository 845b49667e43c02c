"""A case as JSON data, and in plain words."""

from typing import Any

import numpy as np

from pqverify.auditing.wording import mass_in_words
from pqverify.density.auditing.cases import Case
from pqverify.density.families import Family, make_family
from pqverify.density.matrices import as_indices
from pqverify.engine.errors import InputError

_MOST_LISTED, _WIDEST_ROW = 8, 64


def case_as_data(case: Case, family: Family) -> dict[str, Any]:
    """`weights` has a whole number a point, and follows from `corners` and `shares`."""
    data: dict[str, Any] = {
        "weights": case.weights(family).tolist(),
        "corners": list(case.corners),
        "shares": list(case.shares),
        "target": case.target,
        "focus": list(case.focus),
    }
    if case.drawn is not None:
        data["family"] = {
            "hypotheses": family.hypotheses.astype(int).tolist(),
            "distributions": None if family.weights is None else family.weights.tolist(),
            "hull": family.hull,
            "points": family.points.tolist(),
            "name": family.name,
        }
    return data


def case_from_data(data: dict[str, Any], fixed: Family | None) -> Case:
    family = fixed or make_family(**data["family"])
    corners = as_indices("corners", data["corners"], family.corners, least=1).tolist()
    shares = as_indices("shares", data["shares"], 2**62).tolist()
    target, *focus = as_indices(
        "hypotheses", [data["target"], *data["focus"]], family.size
    ).tolist()
    if not len(set(corners)) == len(corners) == len(shares) or (family.is_list and shares[1:]):
        raise InputError("its mixture is not one of the family's distributions")
    case = Case(None if fixed else family, tuple(corners), tuple(shares), target, tuple(focus))
    weights, saved = case.weights(family), np.array(data["weights"], dtype=float)
    if saved.shape != weights.shape or not np.allclose(
        saved, weights * (saved.sum() / weights.sum())
    ):
        raise InputError("its distribution is not the one that this family gives")
    return case


def _masses(noun: str, names: list[int], weights: list[int]) -> list[str]:
    total = sum(weights)
    heaviest = sorted(zip(weights, names, strict=True), key=lambda each: -each[0])
    if len(heaviest) > _MOST_LISTED and len(set(weights)) == 1:
        return [f"  1/{len(names)} on each of {len(names)} {noun}s from {names[0]} to {names[-1]}"]
    parts = [(weight, f"{noun} {name}") for weight, name in heaviest[:_MOST_LISTED]]
    if rest := heaviest[_MOST_LISTED:]:
        parts.append((sum(weight for weight, _ in rest), f"{len(rest)} more"))
    return [f"  {mass_in_words(weight, total)} on {place}" for weight, place in parts]


def case_in_words(case: Case, family: Family, supervised: bool) -> list[str]:
    lines = [f"Family: {family}"]
    small = family.size <= _MOST_LISTED
    if len(family.points) <= _WIDEST_ROW:
        for row in (
            range(family.size) if small else sorted({*case.focus, *[case.target] * supervised})
        ):
            labels = "".join("01"[label] for label in family.hypotheses[row].tolist())
            lines.append(f"  hypothesis {row}: {labels}")
    if family.weights is not None:
        lines += ["Chosen:", *_masses("listed distribution", [*case.corners], [*case.shares])]
    weights = case.weights(family)
    support = np.flatnonzero(weights)
    lines += ["Distribution:", *_masses("point", support.tolist(), weights[support].tolist())]
    return lines + [f"Target: hypothesis {case.target}"] * supervised
