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
        target, met = "", True
        if self.at_most is not None:
            target, met = f"≤ {self.at_most:g}{self.unit}", self.value <= self.at_most
        elif self.at_least is not None:
            target, met = f"≥ {self.at_least:g}{self.unit}", self.value >= self.at_least
        digits = 0 if self.value >= 100 or isinstance(self.value, int) else 1 if self.value >= 10 else 2
        verdict = "" if met else ", **missed**"
        return f"| {self.name} | {self.value:,.{digits}f}{self.unit} | {target}{verdict} | {self.detail} |"
