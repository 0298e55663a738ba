"""A row's turns as the messages that chat templates and trainers take."""

from collections.abc import Sequence
from typing import Any

from datashield_lint.datasets.turns import PieceKind, Span, Turn


def supervised(turns: Sequence[Turn]) -> list[Turn]:
    """The one conversation that fine-tuning reads: the row's first, less any rejected side."""
    return [turn for turn in turns if turn.conversation == 0 and turn.side != "rejected"]


def extent(turn: Turn, kind: PieceKind) -> Span:
    """Where the pieces of one kind lie in a turn's text. Empty if it has none."""
    pieces = [piece for piece in turn.all_pieces if piece.kind == kind]
    return (pieces[0].start, pieces[-1].end) if pieces else (0, 0)


def as_messages(turns: Sequence[Turn]) -> list[dict[str, Any]]:
    """One message a turn, with string content. Every tool call and answer gets an id."""
    messages = []
    unanswered: dict[str, str] = {}
    calls = 0
    for turn in turns:
        message: dict[str, Any] = {"role": turn.role}
        message["content"] = turn.text[slice(*extent(turn, "text"))]
        if reasoning := turn.text[slice(*extent(turn, "reasoning"))]:
            message["reasoning_content"] = reasoning
        if turn.role == "assistant":
            unanswered = {}
        for piece in turn.pieces:
            if piece.kind == "tool_call":
                call_id = piece.call_id or f"call{calls:05}"  # Mistral wants nine characters.
                calls += 1
                unanswered[call_id] = name = piece.name or ""
                arguments = {} if piece.arguments is None else piece.arguments
                function = {"name": name, "arguments": arguments}
                call = {"id": call_id, "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(call)
        if turn.role == "tool":
            message["tool_call_id"] = turn.call_id or next(iter(unanswered), "call_none")
            if name := unanswered.pop(message["tool_call_id"], turn.name or ""):
                message["name"] = name
        messages.append(message)
    return messages


def as_tools(tools: Sequence[Any] | None) -> list[Any] | None:
    """Definitions in OpenAI's wrapper, which templates expect."""
    if not tools:
        return None
    return [
        {"type": "function", "function": tool}
        if isinstance(tool, dict) and "function" not in tool
        else tool
        for tool in tools
    ]
