"""A conversation, whatever shape its row had."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["system", "user", "assistant", "tool"]

# Code points, end exclusive.
Span = tuple[int, int]


@dataclass(slots=True)
class Turn:
    """One message. Plain text is a single trained assistant turn."""

    role: Role
    text: str
    trained: bool
