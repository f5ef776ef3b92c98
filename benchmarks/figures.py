"""One measured number, beside its target."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    unit: str
    limit: float | None = None

    @property
    def misses(self) -> bool:
        return self.limit is not None and self.value > self.limit

    def __str__(self) -> str:
        number = f"{self.value:.0f}" if self.value >= 100 else f"{self.value:.3g}"
        target = "" if self.limit is None else f"  (target: at most {self.limit:g}{', MISSED' if self.misses else ''})"
        return f"{self.label:58}{number:>8} {self.unit}{target}"
