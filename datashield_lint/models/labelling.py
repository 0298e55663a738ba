"""Decide which tokens of a row get loss. Exports, the preview and training all ask here."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from datashield_lint.datasets.errors import DatasetError, Problem
from datashield_lint.datasets.rows import Row
from datashield_lint.datasets.turns import Span, Turn
from datashield_lint.errors import ModelError
from datashield_lint.models.chat import ChatEncoder, EncodedChat, Placement
from datashield_lint.models.labels import NO_LOSS, TokenRow
from datashield_lint.models.messages import as_messages, as_tools, extent, supervised


def label_row(encoder: ChatEncoder, row: Row, max_length: int | None = None) -> TokenRow:
    """Loss on each reply and on the token that ends it, but on no token that touches a mask.

    A reply of which nothing is left gets no loss at all, lest it teach the model to say nothing.
    """
    turns = supervised(row.turns)
    if not any(turn.trained for turn in turns):
        return TokenRow([], [])
    try:
        chat = _encode(encoder, turns, row)
    except ModelError as error:
        raise DatasetError([Problem(row.path, str(error), row.line, row.index)]) from error

    kept = len(chat.ids[:max_length])
    allowed = np.arange(len(chat.ids)) < kept
    allowed[:1] = False  # Nothing predicts the first token.
    replies = []
    edges = sorted(e for each in chat.placements for p in each for e in (p.position, p.stop))
    for turn, placed in zip(turns, chat.placements, strict=True):
        if turn.trained and placed:
            start, close, end = _bounds(encoder, chat, turn, placed, edges)
            for span in _masked(turn, placed, start, close):
                allowed[_slice(chat, span)] = False
            replies.append((placed, (start, end)))

    trained = np.zeros_like(allowed)
    for placed, span in replies:
        if any(_says_something(chat, each, allowed) for each in placed):
            trained[_slice(chat, span)] = True
    labels = np.where(trained & allowed, chat.ids, NO_LOSS).tolist()
    return TokenRow(array("i", chat.ids[:kept]), array("i", labels[:kept]), len(chat.ids) > kept)


def _encode(encoder: ChatEncoder, turns: Sequence[Turn], row: Row) -> EncodedChat:
    if turns[-1].document:
        return encoder.encode_document([turn.text for turn in turns])
    messages = as_messages(turns)
    needed = {i for i, turn in enumerate(turns) if turn.trained or turn.role == "assistant"}
    chat = encoder.encode_exactly(messages, as_tools(row.tools), needed)
    for turn, message, placed in zip(turns, messages, chat.placements, strict=True):
        if turn.trained and not placed and message["content"].rpartition("think>")[2].strip():
            raise ModelError(f"the chat template leaves out a trained {turn.role} message")
    return chat


def _bounds(
    encoder: ChatEncoder, chat: EncodedChat, turn: Turn, placed: list[Placement], edges: list[int]
) -> tuple[int, int, int]:
    """In the rendered text: where a reply starts, and where its closing token starts and ends."""
    first, last = placed[0].position, placed[-1].stop
    before, after = bisect_left(edges, first), bisect_right(edges, last)
    floor = edges[before - 1] if before else 0
    ceiling = edges[after] if after < len(edges) else len(chat.text)
    if turn.document:
        return first, last, ceiling if after == len(edges) else last
    if turn.role != "assistant":
        return first, last, last

    start = first
    for header in encoder.template.headers:
        if (found := chat.text.rfind(header, floor, first)) >= 0:
            start = found + len(header)
            break
    following = chat.overlapping(last, ceiling)
    for token in following:
        if chat.ids[token] in encoder.template.turn_ends:
            twice = token + 1 in following and chat.ids[token + 1] == encoder.tokenizer.eos_token_id
            return start, chat.offsets[token, 0], chat.offsets[token + twice, 1]
    return start, last, last


def _masked(turn: Turn, placed: list[Placement], start: int, close: int) -> Iterator[Span]:
    """The rendered spans that a turn's masks cover.

    What lies between placements (white space, tags, a call's arguments) cannot be traced by the
    character, so a mask that reaches into it takes all of it.
    """
    if not turn.masked:
        return
    edges = [start, *(edge for p in placed for edge in (p.position, p.stop)), close]
    gaps = list(zip(edges[::2], edges[1::2], strict=True))
    for kind in ("text", "reasoning", "tool_call"):
        first, last = extent(turn, kind)
        spans = [(a - first, b - first) for a, b in turn.masked if a < last and first < b]
        own = [index for index, p in enumerate(placed) if p.kind == kind]
        if not spans or (kind == "reasoning" and not own):
            continue
        if kind == "tool_call" or not own:
            # Half a call is no use, and a template may put it on either side of the text.
            yield from gaps
            yield from ((placed[index].position, placed[index].stop) for index in own)
            continue
        yield from (placed[index].rendered(span) for index in own for span in spans)
        between = [(0, placed[own[0]].start, own[0])]
        between += [(placed[a].end, placed[b].start, b) for a, b in pairwise(own)]
        between += [(placed[own[-1]].end, last - first, own[-1] + 1)]
        for low, high, gap in between:
            if any(max(a, low) < min(b, high) for a, b in spans):
                yield gaps[gap]


def _says_something(chat: EncodedChat, placement: Placement, allowed: np.ndarray) -> bool:
    return any(
        allowed[token] and chat.text[slice(*chat.offsets[token])].strip()
        for token in chat.overlapping(placement.position, placement.stop)
    )


def _slice(chat: EncodedChat, span: Span) -> slice:
    tokens = chat.overlapping(*span)
    return slice(tokens.start, tokens.stop)
