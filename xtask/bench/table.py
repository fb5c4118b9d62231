"""Markdown tables."""

import statistics
from collections.abc import Sequence


def print_heading(columns: list[str], first: str = "Model") -> None:
    print_row([first, *columns])
    print_row(["---", *["---:"] * len(columns)])


def print_row(row: list[str]) -> None:
    print("|", " | ".join(row), "|", flush=True)


def medians(turns: Sequence[Sequence[object]], field: str, scale: float, form: str) -> str:
    """A cell with each engine's median over the turns, each of which has a result for every engine."""
    values = (
        statistics.median(getattr(result, field) for result in engine) for engine in zip(*turns, strict=True)
    )
    return " / ".join(format(scale * value, form) for value in values)
