"""How every benchmark prints its figures and its targets."""

import itertools
from collections.abc import Iterable, Sequence

MET, MISSED = "- met:", "- MISSED:"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(flush=True)


def print_target(target: str, measured: str, met: bool) -> None:
    print(f"{MET if met else MISSED} {target}; measured {measured}", flush=True)
