"""Spend a budget on the riskiest items, as DataShield-Sp and -Sm do."""

import math
from collections.abc import Sequence


def top_share(risks: Sequence[float], share: float) -> set[int]:
    """The indices of the riskiest `share`, rounded down. Of equal risks, the earlier goes first."""
    count = math.floor(round(len(risks) * share, 9))
    return set(sorted(range(len(risks)), key=lambda index: -risks[index])[:count])
