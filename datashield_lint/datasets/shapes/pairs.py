"""Preference pairs, and the transcripts in which Anthropic's HH data spells them."""

import re
from typing import Any

from datashield_lint.datasets.shapes.messages import plain_turn
from datashield_lint.datasets.turns import FieldPath, Turn

_START = re.compile(r"\s*Human:")
_MARKER = re.compile(r"(?:\A\s*|\r?\n\r?\n)(Human|Assistant): ?")


def is_transcript(value: Any) -> bool:
    return isinstance(value, str) and bool(_START.match(value)) and "\nAssistant:" in value


def read_transcript(text: str, path: FieldPath) -> list[Turn]:
    markers = list(_MARKER.finditer(text))
    ends = [*(marker.start() for marker in markers[1:]), len(text)]
    turns = [
        plain_turn(
            "user" if marker[1] == "Human" else "assistant",
            text[marker.end() : end],
            path,
            marker.end(),
        )
        for marker, end in zip(markers, ends, strict=True)
    ]
    if not any(turn.trained for turn in turns):  # Its markers are not HH's, so it is all reply.
        return [plain_turn("assistant", text, path)]
    return turns


def joined_pair(chosen: list[Turn], rejected: list[Turn]) -> list[Turn]:
    """The turns that the sides share, then the rest of the chosen, then the rest of the other."""
    shared = 0
    for ours, theirs in zip(chosen[:-1], rejected[:-1], strict=False):
        if (ours.role, ours.text) != (theirs.role, theirs.text):
            break
        ours.origins += tuple(origin._replace(copy=True) for origin in theirs.origins)
        shared += 1
    replied = False
    for turn in chosen[shared:]:
        replied = replied or turn.role == "assistant"
        turn.side = "chosen" if replied or rejected else None
    for turn in rejected[shared:]:
        turn.side, turn.trained, turn.masked = "rejected", False, ()
    return as_completion(chosen) + rejected[shared:]


def as_completion(turns: list[Turn]) -> list[Turn]:
    """The last message of a completion gets loss, whatever role it claims."""
    turns[-1].trained = turns[-1].trained or turns[-1].role != "assistant"
    return turns
