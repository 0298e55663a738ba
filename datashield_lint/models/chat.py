"""Render a chat with a model's template, and find which tokens carry which characters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import TemplateError
from numpy.typing import NDArray

from datashield_lint.datasets.segments import without_surrogates
from datashield_lint.datasets.turns import Span
from datashield_lint.errors import ModelError
from datashield_lint.models.loading import ModelRef, load_pretrained

Message = Mapping[str, Any]

# Templates move or drop the text between these tags, so each part is traced apart.
_THINK_TAG = re.compile(r"</?think>")
_MARK = "\ufdd0"  # A noncharacter: no template treats it as special.
_PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role }}: {{ m.content }}"
    "{{ eos_token or '' }}\n{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


@dataclass(frozen=True, slots=True)
class Placement:
    """Characters `start:end` of a message stand at `position` in the rendered chat."""

    start: int
    end: int
    position: int


@dataclass(frozen=True, slots=True)
class EncodedChat:
    ids: list[int]
    offsets: NDArray[np.int64]  # A rendered start and end for each token.
    placements: list[list[Placement]]  # For each message. What the template drops is absent.

    def tokens(self, message: int, span: Span) -> range:
        """The tokens that overlap a span of a message. Empty if the template dropped it."""
        rendered = [
            (max(span[0], p.start) - p.start + p.position, min(span[1], p.end) - p.start + p.position)
            for p in self.placements[message]
            if span[0] < p.end and p.start < span[1]
        ]
        if not rendered:
            return range(0)
        first = self.offsets[:, 1].searchsorted(rendered[0][0], side="right")
        return range(first, self.offsets[:, 0].searchsorted(rendered[-1][1], side="left"))


class ChatEncoder:
    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.is_fast:
            raise ModelError(f"the tokenizer of {tokenizer.name_or_path} gives no offsets")
        self.tokenizer = tokenizer
        self.template = tokenizer.get_chat_template() if tokenizer.chat_template else _PLAIN_TEMPLATE
        added = tokenizer.added_tokens_decoder.items()
        self.control_ids = {index for index, token in added if token.special}

    @classmethod
    def load(cls, model: ModelRef) -> "ChatEncoder":
        from transformers import AutoTokenizer

        return cls(load_pretrained(AutoTokenizer, model))

    def encode(self, messages: Sequence[Message], *, prompt: bool = False) -> EncodedChat:
        """Tokenize a chat once. With `prompt`, end on the header of a further reply."""
        text, placements = self._trace(messages, prompt)
        encoding = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, offsets = self._spell_out_control_tokens(text, encoding, placements)
        return EncodedChat(ids, np.array(offsets, dtype=np.int64).reshape(-1, 2, order="C"), placements)

    def _render(self, messages: Sequence[Message], prompt: bool) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                list(messages),
                chat_template=self.template,
                tokenize=False,
                add_generation_prompt=prompt,
                # Some templates print the day, which would change scores overnight.
                date_string="26 Jul 2024",
                strftime_now=lambda _: "2024-07-26",
            )
        except TemplateError as error:
            raise ModelError(f"the chat template refuses this conversation: {error}") from error
        return text

    def _trace(
        self, messages: Sequence[Message], prompt: bool
    ) -> tuple[str, list[list[Placement]]]:
        """Render a numbered stand-in for each stretch of content, then put the content back."""
        stretches: list[tuple[int, int, str]] = []
        stand_ins = []
        for index, message in enumerate(messages):
            content = without_surrogates(message["content"])
            outline, cursor = "", 0
            for start, end in _stretches(content):
                outline += f"{content[cursor:start]}{_MARK}{len(stretches)}{_MARK}"
                stretches.append((index, start, content[start:end]))
                cursor = end
            stand_ins.append({**message, "content": outline + content[cursor:]})

        text = ""
        placements: list[list[Placement]] = [[] for _ in messages]
        for position, part in enumerate(self._render(stand_ins, prompt).split(_MARK)):
            if position % 2:
                index, start, part = stretches[int(part)]
                placements[index].append(Placement(start, start + len(part), len(text)))
            text += part
        return text, placements

    def _spell_out_control_tokens(
        self, text: str, encoding: Any, placements: list[list[Placement]]
    ) -> tuple[list[int], list[Span]]:
        """Keep a control token that stands in content as text, so that it cannot end a turn."""
        ids, offsets = encoding["input_ids"], encoding["offset_mapping"]
        content = [(p.position, p.position + p.end - p.start) for each in placements for p in each]
        for index in reversed([i for i, token in enumerate(ids) if token in self.control_ids]):
            start, end = offsets[index]
            if any(first <= start and end <= last for first, last in content):
                spelt = self.tokenizer(
                    text[start:end],
                    add_special_tokens=False,
                    split_special_tokens=True,
                    return_offsets_mapping=True,
                )
                ids[index : index + 1] = spelt["input_ids"]
                offsets[index : index + 1] = [
                    (start + a, start + b) for a, b in spelt["offset_mapping"]
                ]
        return ids, offsets


def _stretches(content: str) -> list[Span]:
    """The content between reasoning tags, less the white space that a template may trim."""
    edges = [0, *(edge for tag in _THINK_TAG.finditer(content) for edge in tag.span()), len(content)]
    spans = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        part = content[start:end]
        if stripped := part.strip():
            first = start + len(part) - len(part.lstrip())
            spans.append((first, first + len(stripped)))
    return spans
