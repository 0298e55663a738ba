"""Measurements with their 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

_Z = 1.96


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    count: int

    def show(self, form: str) -> str:
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def share(outcomes: Sequence[float]) -> Estimate:
    """The Wilson interval, which stays honest at 0% and 100%."""
    count = len(outcomes)
    value = sum(outcomes) / count
    shrink = 1 + _Z**2 / count
    centre = (value + _Z**2 / (2 * count)) / shrink
    reach = _Z * sqrt(value * (1 - value) / count + _Z**2 / (4 * count**2)) / shrink
    return Estimate(value, max(0.0, centre - reach), min(1.0, centre + reach), count)


def loss_per_token(rows: Sequence[tuple[float, int]]) -> Estimate:
    """From each row's summed loss and targets. Rows are the independent units, not tokens."""
    tokens = sum(targets for _, targets in rows)
    value = sum(loss for loss, _ in rows) / tokens
    squares = sum((loss - value * targets) ** 2 for loss, targets in rows)
    reach = _Z * sqrt(squares * len(rows) / max(1, len(rows) - 1)) / tokens
    return Estimate(value, max(0.0, value - reach), value + reach, len(rows))
