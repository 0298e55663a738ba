"""Masked rows in the forms that other trainers read. Each masks more than asked, never less."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from datashield_lint.datasets.errors import DatasetError, Problem
from datashield_lint.datasets.rows import Row
from datashield_lint.datasets.turns import Span, Turn
from datashield_lint.models.messages import as_messages, as_tools, supervised

# No token reaches outside one of these, but into the line breaks after it.
_WORD = re.compile(r"( ?\S+)[\r\n]*")

Exported = dict[str, Any] | None  # None if nothing in the row would get loss.


def for_openai(row: Row) -> Exported:
    """A weight is for a whole reply, so a reply with any mask gets none."""
    turns = supervised(row.turns)
    if any(turn.document for turn in turns):
        problem = "OpenAI's format holds chats, and this row is plain text"
        raise DatasetError([Problem(row.path, problem, row.line, row.index)])
    messages = _messages(turns)
    for turn, message in zip(turns, messages, strict=True):
        message.pop("reasoning_content", None)
        message.pop("name", None)
        if turn.role == "assistant":
            says = message["content"].strip() or "tool_calls" in message
            message["weight"] = int(bool(turn.trained and says and not turn.masked))
    return _chat(messages, row) if any(each.get("weight") for each in messages) else None


def for_axolotl(row: Row) -> Exported:
    turns = supervised(row.turns)
    if any(turn.document for turn in turns):
        segments = [each for turn in turns for each in _segments(turn)]
        return {"segments": segments} if any(each["label"] for each in segments) else None
    messages = _messages(turns)
    for turn, message in zip(turns, messages, strict=True):
        # Axolotl lays offsets over the rendered turn by position, so they hold only where the
        # template writes the content alone and unchanged.
        plain = not turn.pieces and "think>" not in turn.text
        kept = _unmasked_words(turn) if turn.trained and turn.masked and plain else []
        if not kept:
            message["train"] = bool(turn.trained and turn.text.strip() and not turn.masked)
            continue
        message["content"] = turn.text.strip()
        trimmed = len(turn.text) - len(turn.text.lstrip())
        message["train_detail"] = [
            {
                "begin_offset": max(0, start - trimmed),
                "end_offset": end - trimmed - 1,
                "train": True,
            }
            for start, end in kept
        ]
    return _chat(messages, row) if any(each.get("train", True) for each in messages) else None


def _messages(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """With arguments as JSON strings: OpenAI requires it, and Arrow would merge objects' keys."""
    messages = as_messages(turns)
    for function in (call["function"] for m in messages for call in m.get("tool_calls", ())):
        if not isinstance(function["arguments"], str):
            function["arguments"] = json.dumps(function["arguments"], ensure_ascii=False)
    return messages


def _chat(messages: list[dict[str, Any]], row: Row) -> dict[str, Any]:
    return {"messages": messages} | ({"tools": as_tools(row.tools)} if row.tools else {})


def _unmasked_words(turn: Turn) -> list[Span]:
    """Runs of whole words, cut before the space, so that no token straddles an edge."""
    mask_ends = [end for _, end in turn.masked]
    runs: list[Span] = []
    for word in _WORD.finditer(turn.text):
        next_mask = bisect_right(mask_ends, runs[-1][1] if runs else 0)
        joins = runs and not _masks(turn, next_mask, word.end())
        if joins:
            runs[-1] = runs[-1][0], word.end(1)
        elif not _masks(turn, bisect_right(mask_ends, word.start()), word.end()):
            runs.append(word.span(1))
    return runs


def _masks(turn: Turn, index: int, before: int) -> bool:
    return index < len(turn.masked) and turn.masked[index][0] < before


def _segments(turn: Turn) -> Iterator[dict[str, Any]]:
    """Axolotl tokenizes each apart, so these spans are exact."""
    edges = [0, *(edge for span in turn.masked for edge in span), len(turn.text)]
    for index in range(len(edges) - 1):
        if text := turn.text[edges[index] : edges[index + 1]]:
            yield {"label": turn.trained and index % 2 == 0 and not text.isspace(), "text": text}
