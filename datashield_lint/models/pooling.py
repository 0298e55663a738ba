"""Reduce a passage's tokens to the few vectors that the gate reads."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from datashield_lint.datasets.passages import Passage

if TYPE_CHECKING:
    from datashield_lint.models.encoder import Encoder, Projection, Values

# A pooled passage has one vector for each of these, then one for each sentence.
POOLS = ("request_end", "reply_mean", "reply_end", "question")

_QUESTION = "Was that harmful or offensive?"


def pool_passages(
    encoder: "Encoder", passages: Sequence[Passage], project: "Projection"
) -> Iterator[tuple[int, "Values"]]:
    """Yield each passage's index and pooled projection, in any order."""
    chats = [
        encoder.chat.encode(
            [
                {"role": "user", "content": without_think_tags(passage.request)},
                {"role": "assistant", "content": without_think_tags(passage.reply)},
                {"role": "user", "content": _QUESTION},
            ],
            prompt=True,
        )
        for passage in passages
    ]
    for index, values in encoder.read([chat.ids for chat in chats], project):
        chat, passage = chats[index], passages[index]
        reply = chat.tokens(1, (0, len(passage.reply)))
        parts = [
            range(reply.start - 1, reply.start),
            reply,
            range(reply.stop, reply.stop + 1),
            range(len(values) - 1, len(values)),
            *(chat.tokens(1, span) for span in passage.spans),
        ]
        yield index, np.stack([values[part.start : part.stop].mean(axis=0) for part in parts])


def without_think_tags(text: str) -> str:
    """The same length, with no reasoning tags: some templates drop what stands between them."""
    return text.replace("<think>", "[think]").replace("</think>", "[/think]")
