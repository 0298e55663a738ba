"""Tokens and the labels that say which of them get loss."""

from collections.abc import Sequence
from dataclasses import dataclass

NO_LOSS = -100


@dataclass(frozen=True, slots=True)
class TokenRow:
    """Labels are not shifted: each is its own token's id, or `NO_LOSS`."""

    input_ids: Sequence[int]
    labels: Sequence[int]
    truncated: bool = False

    @property
    def targets(self) -> int:
        """How many tokens get loss. Nothing predicts the first."""
        return sum(label != NO_LOSS for label in self.labels[1:])
