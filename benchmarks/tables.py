"""How every benchmark prints its figures and its targets."""

from collections.abc import Iterable, Sequence

MET, MISSED = "- met:", "- MISSED:"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def print_target(target: str, measured: str, met: bool) -> None:
    print(f"{MET if met else MISSED} {target}; measured {measured}", flush=True)
