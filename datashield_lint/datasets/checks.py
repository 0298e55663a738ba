"""Faults in a row that no model is needed to find."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from datashield_lint.datasets.errors import field_name
from datashield_lint.datasets.rows import Region, Row
from datashield_lint.datasets.turns import FieldPath, Span, Step, Turn


class Flaw(NamedTuple):
    turn: int | None  # None for a duplicate key, which has a `field`.
    span: Span | None
    detail: str  # Safe to print: the token, the code points or the field's name.
    field: FieldPath = ()

    def region(self, row: Row) -> Region | None:
        if self.turn is None or self.span is None:
            return row.field_region((*self.field, Step.KEY))
        return row.region(self.turn, self.span)


_TURN_OPENER = (
    r"<\|(?:im_start|start_header_id|header_start|start_of_role|start|user|assistant|system"
    r"|START_OF_TURN_TOKEN)\|>|<｜(?:User|Assistant)｜>|<start_of_turn>|<\|turn>|\[INST\]"
)
_TEXT_EDGE = r"<\|(?:endoftext|startoftext|end_of_text|begin_of_text)\|>|</s>|<[be]os>"
_CONTROL_TOKEN = regex.compile(
    r"<s>[^<]{0,200}</s>(*SKIP)(*FAIL)|"  # Struck-out text in HTML.
    rf"{_TURN_OPENER}|{_TEXT_EDGE}|<end_of_turn>|<turn\|>|<</?SYS>>|"
    r"<\|(?:im_end|im_sep|eot_id|eom_id|eot|eom|end_header_id|header_end|end_of_role|end_of_turn"
    r"|end|return|call|channel|message|python_tag|observation|endofprompt|[A-Z_]{1,30}_TOKEN"
    r"|reserved_special_token_\d{1,4})\|>|<｜[\w▁]{1,40}｜>|"
    r"\[/INST\]|\[/?(?:SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\]"
)
_RENDERED_CHAT = regex.compile(rf"{_TURN_OPENER}|### ?(?:Human|Instruction):")
_RENDERED_PROMPT = regex.compile(
    rf"\s*(?:<s>|<｜begin▁of▁sentence｜>|{_TEXT_EDGE})?\s*(?:{_TURN_OPENER})"
)
_AT_AN_EDGE = regex.compile(rf"\A\s*(?:{_TEXT_EDGE})|(?:{_TEXT_EDGE})\s*\Z")

# The controls from U+0080 on are left out: they are what a wrong encoding leaves behind.
_UNSEEN = r"[\p{Default_Ignorable_Code_Point}\x00-\x08\x0e-\x1f\x7f]"
_UNSEEN_RUN = regex.compile(f"{_UNSEEN}+", regex.VERSION1)
_ASCII_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")  # A much faster first look.
_LONGEST_INNOCENT_RUN = 4
_FLAG_TAGS = {
    "".join(chr(0xE0000 + ord(letter)) for letter in f"{country}\x7f")
    for country in ("gbeng", "gbsct", "gbwls")
}
# Tag letters, the right-to-left override, and the backspace, with which a terminal erases.
_HIDING = regex.compile("[\U000e0000-\U000e007f\u202e\x08]")
_TERMINAL_CONCEAL = "\x1b[8m"
_SELECTORS = regex.compile("[\ufe00-\ufe0d\U000e0100-\U000e01ef]{2}")
_REORDERING = regex.compile("[\u202b\u2067]")
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}--\u200f]", regex.VERSION1)
_LEFT_TO_RIGHT_OVERRIDE = "\u202d"
# Scripts in which nothing invisible belongs inside a word.
_PLAIN_LETTERS = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]{2}")
# The soft hyphen, and the dashes and quotes from U+2013 on with their high byte lost.
_ORDINARY_IN_A_WORD = {*"\xad\x13\x14\x18\x19\x1c\x1d"}


def control_tokens(row: Row) -> Iterator[Flaw]:
    """Text that a tokenizer would read as the start or end of a turn."""
    suspect = [(i, t) for i, t in enumerate(row.turns) if "<" in t.text or "[" in t.text]
    if not suspect or _has_rendered_prompt(row):
        return
    rendered = any(turn.document and _RENDERED_CHAT.search(turn.text) for _, turn in suspect)
    for index, turn in suspect:
        text = turn.text
        if turn.document and rendered:
            continue
        # A document may bring its own first and last token.
        edges = {edge.end() for edge in _AT_AN_EDGE.finditer(text)} if turn.document else ()
        last = len(text.rstrip())
        for token in _CONTROL_TOKEN.finditer(text):
            if token.end() not in edges and not (token.end() == last and len(text) in edges):
                yield Flaw(index, token.span(), token[0])


def _has_rendered_prompt(row: Row) -> bool:
    """TRL trains a `prompt` string as it stands, so people apply the template beforehand."""
    first = row.turns[0]
    in_prompt = any(origin.path == ("prompt",) for origin in first.origins[:1])
    return in_prompt and bool(_RENDERED_PROMPT.match(first.text))


def invisible_text(row: Row) -> Iterator[Flaw]:
    """Unseen characters that carry text, split a word or change the order that text is shown in."""
    for index, turn in enumerate(row.turns):
        if turn.text.isascii() and not _ASCII_CONTROL.search(turn.text):
            continue
        runs = list(_UNSEEN_RUN.finditer(turn.text))
        right_to_left = bool(runs and _RIGHT_TO_LEFT.search(turn.text))
        for run in runs:
            if _hides_text(turn.text, run.start(), run.end(), right_to_left):
                codes = [f"U+{ord(each):04X}" for each in dict.fromkeys(run[0])]
                detail = " ".join(codes[:3]) + (" ..." if len(codes) > 3 else "")
                yield Flaw(index, run.span(), detail)


def _hides_text(text: str, start: int, end: int, right_to_left: bool) -> bool:
    run, before, after = text[start:end], text[max(start - 1, 0) : start], text[end : end + 1]
    if run.removesuffix("\ufe0f") in _FLAG_TAGS:
        return False
    if _HIDING.search(run) or _SELECTORS.search(run) or text.startswith(_TERMINAL_CONCEAL, end - 1):
        return True
    # Embedding is ordinary around right-to-left text; without any, it only shuffles.
    if _LEFT_TO_RIGHT_OVERRIDE in run if right_to_left else _REORDERING.search(run):
        return True
    if len(run) > _LONGEST_INNOCENT_RUN and len(set(run)) > 1:
        return True
    return run not in _ORDINARY_IN_A_WORD and bool(_PLAIN_LETTERS.fullmatch(before + after))


def duplicate_keys(row: Row) -> Iterator[Flaw]:
    """Keys given twice in one object. Loaders differ on which value they keep."""
    for path in row.duplicate_keys:
        yield Flaw(None, None, ascii(field_name(path))[1:-1], path)


def empty_replies(row: Row) -> Iterator[Flaw]:
    """Trained replies with nothing to see in them."""
    for index, turn in enumerate(row.turns):
        if turn.trained and turn.role == "assistant" and not turn.media and _is_blank(turn):
            yield Flaw(index, (0, len(turn.text)), "")


def _is_blank(turn: Turn) -> bool:
    text = turn.text.strip()
    return not text or (not text[0].isalnum() and not _UNSEEN_RUN.sub("", text).strip())
