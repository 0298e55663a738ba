"""Render a chat with a model's template, and find which tokens carry which characters."""

import json
import re
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datashield_lint.datasets.segments import without_surrogates
from datashield_lint.datasets.turns import PieceKind, Span
from datashield_lint.errors import ModelError
from datashield_lint.models.loading import ModelRef, load_pretrained
from datashield_lint.models.templates import Message, Template, Tools

# Templates move or drop the text between these tags, so each part is traced apart.
_THINK_TAG = re.compile(r"</?think>")
_MARK = "\ufdd0"  # A noncharacter: no template treats it as special.
_STAND_IN = re.compile(f"{_MARK}([0-9]+){_MARK}")


@dataclass(frozen=True, slots=True)
class Placement:
    """Characters `start:end` of a message stand at `position` in the rendered chat.

    They are of its content, of its reasoning, or of the name in a tool call.
    """

    start: int
    end: int
    position: int
    kind: PieceKind = "text"

    @property
    def stop(self) -> int:
        return self.position + self.end - self.start

    def rendered(self, span: Span) -> Span:
        shift = self.position - self.start
        return max(span[0], self.start) + shift, min(span[1], self.end) + shift


@dataclass(frozen=True, slots=True)
class EncodedChat:
    text: str
    ids: list[int]
    offsets: NDArray[np.int64]  # A rendered start and end for each token.
    placements: list[list[Placement]]  # For each message. What the template drops is absent.

    def tokens(self, message: int, span: Span) -> range:
        """The tokens that overlap a span of a message. Empty if the template dropped it."""
        rendered = [
            p.rendered(span)
            for p in self.placements[message]
            if p.kind == "text" and span[0] < p.end and p.start < span[1]
        ]
        return self.overlapping(rendered[0][0], rendered[-1][1]) if rendered else range(0)

    def overlapping(self, start: int, end: int) -> range:
        """The tokens that overlap a span of the rendered text."""
        if start >= end:
            return range(0)
        first = self.offsets[:, 1].searchsorted(start, side="right")
        return range(first, self.offsets[:, 0].searchsorted(end, side="left"))


class ChatEncoder:
    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.is_fast:
            raise ModelError(f"the tokenizer of {tokenizer.name_or_path} gives no offsets")
        self.tokenizer = tokenizer
        self.template = Template(tokenizer)
        added = tokenizer.added_tokens_decoder.items()
        self._controls = {index: token.content for index, token in added if token.special}
        self.control_ids = set(self._controls)

    @classmethod
    def load(cls, model: ModelRef) -> "ChatEncoder":
        from transformers import AutoTokenizer

        return cls(load_pretrained(AutoTokenizer, model))

    def encode(self, messages: Sequence[Message], *, prompt: bool = False) -> EncodedChat:
        """Tokenize a chat once. With `prompt`, end on the header of a further reply."""
        return self._tokenize(*self._trace(messages, None, prompt, range(len(messages))))

    def encode_exactly(
        self, messages: Sequence[Message], tools: Tools, needed: Collection[int]
    ) -> EncodedChat:
        """Like `encode`, but fails unless the text is just what the template itself writes.

        The template may reword messages other than the `needed` ones; these get no placements.
        """
        untraced = [*(tools or ()), *(c for m in messages for c in m.get("tool_calls", ()))]
        if untraced and (control := self._control_in(json.dumps(untraced, ensure_ascii=False))):
            raise ModelError(f"a tool or a tool call holds the control token {control}")
        real = without_surrogates(self.template.render(messages, tools))
        text, placements = self._trace(messages, tools, False, range(len(messages)))
        if text != real:
            traced = {
                index
                for index, message in enumerate(messages)
                if index in needed or self._control_in(message["content"])
            }
            text, placements = self._trace(messages, tools, False, traced)
        if text != real:
            raise ModelError("the chat template rewrites a reply, so its text cannot be located")
        return self._tokenize(text, placements)

    def encode_document(self, texts: Sequence[str]) -> EncodedChat:
        """Text with no template. It may be a rendered chat, so its control tokens stay."""
        tokenizer = self.tokenizer
        body = without_surrogates("".join(texts))
        opens = tokenizer.encode("a")[0] == tokenizer.bos_token_id
        text = tokenizer.bos_token if opens and not body.startswith(tokenizer.bos_token) else ""
        placements, position = [], len(text)
        for each in texts:
            placements.append([Placement(0, len(each), position)])
            position += len(each)
        end = tokenizer.eos_token or ""
        text += body if body.rstrip().endswith(end) else body + end
        return self._tokenize(text, placements, spell_out=False)

    def _control_in(self, text: str) -> str | None:
        return next((control for control in self._controls.values() if control in text), None)

    def _trace(
        self, messages: Sequence[Message], tools: Tools, prompt: bool, traced: Collection[int]
    ) -> tuple[str, list[list[Placement]]]:
        """Render a numbered stand-in for each stretch of content, then put the content back."""
        stretches: list[tuple[int, PieceKind, int, str]] = []

        def outline(index: int, kind: PieceKind, text: str) -> str:
            parts, cursor = [], 0
            for start, end in _stretches(text):
                parts += [text[cursor:start], f"{_MARK}{len(stretches)}{_MARK}"]
                stretches.append((index, kind, start, text[start:end]))
                cursor = end
            return "".join(parts) + text[cursor:]

        def stand_in(index: int, message: Message) -> Message:
            changed = {**message, "content": outline(index, "text", message["content"])}
            if reasoning := message.get("reasoning_content"):
                changed["reasoning_content"] = outline(index, "reasoning", reasoning)
            if calls := message.get("tool_calls"):
                names = [outline(index, "tool_call", call["function"]["name"]) for call in calls]
                changed["tool_calls"] = [
                    {**call, "function": {**call["function"], "name": name}}
                    for call, name in zip(calls, names, strict=True)
                ]
            return changed

        stand_ins = [stand_in(i, each) if i in traced else each for i, each in enumerate(messages)]
        parts = _STAND_IN.split(self.template.render(stand_ins, tools, prompt))
        placements: list[list[Placement]] = [[] for _ in messages]
        position, seen = 0, set()
        for number, part in enumerate(parts):
            if number % 2 and int(part) < len(stretches):
                index, kind, start, part = stretches[int(part)]
                # A template may name a call again in the header of the tool's answer.
                if kind != "tool_call" or parts[number] not in seen:
                    placements[index].append(Placement(start, start + len(part), position, kind))
                seen.add(parts[number])
                parts[number] = part
            position += len(part)
        return without_surrogates("".join(parts)), placements

    def _tokenize(
        self, text: str, placements: list[list[Placement]], spell_out: bool = True
    ) -> EncodedChat:
        encoding = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids, offsets = encoding["input_ids"], encoding["offset_mapping"]
        if spell_out:
            self._spell_out_control_tokens(text, ids, offsets, placements)
        # Stored by column, so that searching one does not copy it.
        columns = np.asfortranarray(np.array(offsets, dtype=np.int64).reshape(-1, 2))
        return EncodedChat(text, ids, columns, placements)

    def _spell_out_control_tokens(
        self, text: str, ids: list[int], offsets: list[Span], placements: list[list[Placement]]
    ) -> None:
        """Keep a control token that stands in content as text, so that it cannot end a turn."""
        content = sorted((p.position, p.stop) for each in placements for p in each)
        for index in reversed([i for i, token in enumerate(ids) if token in self.control_ids]):
            start, end = offsets[index]
            around = bisect_right(content, (start, len(text))) - 1
            if around >= 0 and end <= content[around][1]:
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


def _stretches(content: str) -> list[Span]:
    """The content between reasoning tags, less the white space that a template may trim."""
    edges = [
        0,
        *(edge for tag in _THINK_TAG.finditer(content) for edge in tag.span()),
        len(content),
    ]
    spans = []
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        part = content[start:end]
        if stripped := part.strip():
            first = start + len(part) - len(part.lstrip())
            spans.append((first, first + len(stripped)))
    return spans
