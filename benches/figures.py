"""A measured figure beside its target."""

from dataclasses import dataclass


@dataclass
class Figure:
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    def row(self) -> str:
        """The figure as a row of a Markdown table."""
        target = ""
        is_met = True
        if self.at_most is not None:
            target = f"≤ {self.at_most:g}{self.unit}"
            is_met = self.value <= self.at_most
        elif self.at_least is not None:
            target = f"≥ {self.at_least:g}{self.unit}"
            is_met = self.value >= self.at_least
        verdict = "" if is_met else ", **missed**"
        return f"| {self.name} | {self.value:,.{self._decimals()}f}{self.unit} | {target}{verdict} | {self.detail} |"

    def _decimals(self) -> int:
        if self.value >= 100 or isinstance(self.value, int):
            return 0
        return 1 if self.value >= 10 else 2
