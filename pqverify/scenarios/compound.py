"""Classes whose concepts have several parts: intersections, decision trees and DNF formulas."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from pqverify.engine.arrays import Floats, Mask, Rng
from pqverify.engine.errors import InputError
from pqverify.scenarios.concepts import Concept, ConceptClass, Parameters

Tree: TypeAlias = Any
"""A label, or [coordinate, the tree where it is 0, the tree where it is 1]."""


def _require_size(count: int, most: int, parts: str) -> None:
    if not 1 <= count <= most:
        raise InputError(f"a concept of this class has from 1 to {most} {parts}, not {count}")


def _some_size(least: int, most: int, rng: Rng) -> int:
    return most if rng.random() < 0.5 else int(rng.integers(least, most + 1))


def _simpler_lists(concepts: ConceptClass, parts: list[Parameters]) -> Iterator[list[Parameters]]:
    """With one part fewer, or with one part simpler."""
    for i, part in enumerate(parts):
        yield from [parts[:i] + parts[i + 1 :]] * (len(parts) > 1)
        for each in concepts.simpler(**part) if concepts.simpler else ():
            yield [*parts[:i], each, *parts[i + 1 :]]


def _joined(concepts: ConceptClass, word: str, parts: list[Parameters]) -> str:
    assert concepts.wording is not None
    return f" {word} ".join(f"({concepts.wording(**each)})" for each in parts)


def intersections(halfspace: ConceptClass, size: int) -> ConceptClass:
    def positive(X: Floats, halfspaces: list[Parameters]) -> Mask:
        _require_size(len(halfspaces), size, "halfspaces")
        return np.asarray(np.all([halfspace.positive(X, **each) for each in halfspaces], axis=0))

    def draw(points: Floats, rng: Rng) -> Parameters:
        """Each halfspace cuts off so little that together they keep a fair share."""
        count, parts = _some_size(1, size, rng), []
        for _ in range(count):
            heights = np.sort(points[:128] @ (w := halfspace.draw(points, rng)["w"]))
            lost = 1 - rng.uniform(0.2, 0.6) ** (1 / count)
            parts.append({"w": w, "theta": float(heights[int(lost * len(heights))])})
        return {"halfspaces": parts}

    def heights(X: Floats, halfspaces: list[Parameters]) -> Floats:
        normals = np.array([each["w"] for each in halfspaces])
        offsets = [each["theta"] for each in halfspaces]
        return np.asarray((X @ normals.T - offsets) / np.linalg.norm(normals, axis=1))

    def edge(X: Floats, rng: Rng, halfspaces: list[Parameters]) -> tuple[Floats, Floats]:
        edges = np.array([halfspace(**each).edge(X, rng) for each in halfspaces])
        nearest = edges[heights(X, halfspaces).argmin(axis=1), :, np.arange(len(X))]
        return nearest[:, 0], nearest[:, 1]

    return ConceptClass(
        f"intersections of {size} halfspaces",
        positive,
        draw,
        edge,
        # Outside a corner this is less than the distance, so a margin is kept all the more.
        distance=lambda X, halfspaces: np.abs(heights(X, halfspaces).min(axis=1)),
        simpler=lambda halfspaces: [
            {"halfspaces": each} for each in _simpler_lists(halfspace, halfspaces)
        ],
        wording=lambda halfspaces: _joined(halfspace, "and", halfspaces),
    )


def dnf(conjunction: ConceptClass, size: int) -> ConceptClass:
    def positive(X: Floats, terms: list[Parameters]) -> Mask:
        _require_size(len(terms), size, "terms")
        return np.asarray(np.any([conjunction.positive(X, **each) for each in terms], axis=0))

    def draw(points: Floats, rng: Rng) -> Parameters:
        anchors = rng.integers(len(points), size=_some_size(1, size, rng))
        return {"terms": [conjunction.draw(points[each:], rng) for each in anchors]}

    def edge(X: Floats, rng: Rng, terms: list[Parameters]) -> tuple[Floats, Floats]:
        """Any term's, since a long term may hold no row."""
        edges = np.array([Concept(conjunction, each).edge(X, rng) for each in terms])
        chosen = edges[rng.integers(len(terms), size=len(X)), :, np.arange(len(X))]
        return chosen[:, 0], chosen[:, 1]

    return ConceptClass(
        f"DNF formulas of {size} terms",
        positive,
        draw,
        edge,
        simpler=lambda terms: [{"terms": each} for each in _simpler_lists(conjunction, terms)],
        wording=lambda terms: _joined(conjunction, "or", terms),
        on_cube=True,
    )


def _paths(tree: Tree, path: tuple[tuple[int, int], ...] = ()) -> list[tuple[Any, int]]:
    """Each leaf's (coordinate, bit) pairs, and its label."""
    if isinstance(tree, int):
        return [(path, tree)]
    coordinate, zero, one = tree
    return _paths(zero, (*path, (coordinate, 0))) + _paths(one, (*path, (coordinate, 1)))


def _reaches_positive(X: Floats, tree: Tree) -> Mask:
    if isinstance(tree, int):
        return np.full(len(X), tree > 0)
    coordinate, zero, one = tree
    return np.where(X[:, coordinate] >= 0.5, _reaches_positive(X, one), _reaches_positive(X, zero))


def _grown(leaves: int, free: list[int], label: int, rng: Rng) -> Tree:
    """Often one side of a split is a leaf, which gives the long paths that samples miss."""
    if leaves == 1 or not free:
        return label
    coordinate, left = int(rng.choice(free)), leaves - _some_size(1, leaves - 1, rng)
    rest = [each for each in free if each != coordinate]
    sides = [_grown(left, rest, label, rng), _grown(leaves - left, rest, -label, rng)]
    return [coordinate, *sides[:: rng.choice([1, -1])]]


def _pruned(tree: Tree) -> Iterator[Tree]:
    if not isinstance(tree, int):
        coordinate, zero, one = tree
        yield from (zero, one)
        yield from ([coordinate, each, one] for each in _pruned(zero))
        yield from ([coordinate, zero, each] for each in _pruned(one))


def _tree_wording(tree: Tree) -> str:
    positive = (path for path, label in _paths(tree) if label > 0)
    terms = (" and ".join(f"x{i + 1} = {bit}" for i, bit in path) or "true" for path in positive)
    return " or ".join(f"({each})" for each in terms) or "false"


def decision_trees(size: int) -> ConceptClass:
    def positive(X: Floats, tree: Tree) -> Mask:
        _require_size(len(_paths(tree)), size, "leaves")
        return _reaches_positive(X, tree)

    def draw(points: Floats, rng: Rng) -> Parameters:
        leaves = _some_size(2, size, rng)
        return {"tree": _grown(leaves, list(range(points.shape[1])), int(rng.choice([1, -1])), rng)}

    return ConceptClass(
        f"decision trees of {size} leaves",
        positive,
        draw,
        simpler=lambda tree: [{"tree": each} for each in _pruned(tree)],
        wording=_tree_wording,
        on_cube=True,
    )
