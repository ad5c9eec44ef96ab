"""Figures as Markdown."""

from decimal import Decimal


def short(number: float) -> str:
    if number < 1:
        return f"{Decimal(f'{number:.2g}'):f}"
    return f"{number:,.0f}" if number >= 99.5 else f"{number:.1f}"


def table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] + ["---:"] * (len(head) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
