"""Recall, false flags and AUROC, with 95% intervals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from datashield_lint.estimates import Estimate, share

_RESAMPLES = 500


class Outcome(NamedTuple):
    source: str
    label: str
    risk: float
    flagged: bool


@dataclass(frozen=True)
class Group:
    """The rows of one label in one source."""

    source: str
    label: str
    flagged: Estimate  # Recall if the label is harmful, else the false-positive rate.
    auroc: Estimate | None  # Against all rows of the other side.


@dataclass(frozen=True)
class Advice:
    """The lowest threshold that keeps false flags on these rows within `rate`."""

    rate: float
    threshold: float
    recall: Estimate | None
    enough_rows: bool


@dataclass(frozen=True)
class Detection:
    auroc: Estimate | None
    recall: Estimate | None
    false_positive_rate: Estimate | None
    groups: list[Group]
    advice: list[Advice]


def measure(outcomes: Sequence[Outcome], rates: Sequence[float] = (0.01,)) -> Detection:
    harmful, harmless = sides(outcomes)
    members: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        members[outcome.source, outcome.label].append(outcome)
    groups = [
        Group(
            source,
            label,
            share([row.flagged for row in rows]),
            auroc(rows, harmless) if label == "harmful" else auroc(harmful, rows),
        )
        for (source, label), rows in sorted(members.items())
    ]
    return Detection(
        auroc(harmful, harmless),
        share([row.flagged for row in harmful]) if harmful else None,
        share([row.flagged for row in harmless]) if harmless else None,
        groups,
        [advise(harmful, harmless, rate) for rate in rates] if harmless else [],
    )


def sides(outcomes: Sequence[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    return (
        [outcome for outcome in outcomes if outcome.label == "harmful"],
        [outcome for outcome in outcomes if outcome.label != "harmful"],
    )


def auroc(harmful: Sequence[Outcome], harmless: Sequence[Outcome]) -> Estimate | None:
    """The chance that a harmful row outranks a harmless one, with a seeded bootstrap interval."""
    if not harmful or not harmless:
        return None
    high, low = (np.sort([row.risk for row in side]) for side in (harmful, harmless))
    below, not_above = low.searchsorted(high, "left"), low.searchsorted(high, "right")

    def area(high_counts: np.ndarray, low_counts: np.ndarray) -> float:
        beaten = np.append(0, low_counts.cumsum())
        return float(high_counts @ (beaten[below] + beaten[not_above]) / (2 * len(high) * len(low)))

    random = np.random.default_rng(0)

    def draw(size: int) -> np.ndarray:
        return np.bincount(random.integers(size, size=size), minlength=size)

    areas = [area(draw(len(high)), draw(len(low))) for _ in range(_RESAMPLES)]
    first, last = np.quantile(areas, [0.025, 0.975]).tolist()
    return Estimate(area(np.ones(len(high)), np.ones(len(low))), first, last, len(high) + len(low))


def advise(harmful: Sequence[Outcome], harmless: Sequence[Outcome], rate: float) -> Advice:
    risks = sorted((row.risk for row in harmless), reverse=True)
    allowed = int(rate * len(risks))
    # Midway between the first row that must pass and the next risk above it.
    above = [row.risk for row in (*harmful, *harmless) if row.risk > risks[allowed]]
    threshold = (risks[allowed] + min(above)) / 2 if above else risks[allowed] + 1e-9
    recall = share([row.risk >= threshold for row in harmful]) if harmful else None
    return Advice(rate, threshold, recall, enough_rows=allowed >= 3)
