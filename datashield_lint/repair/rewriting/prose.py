"""Tell prose, which may be restated, from code and markup, which may not."""

import re
from itertools import pairwise

from markdown_it import MarkdownIt

from datashield_lint.datasets.turns import Span

_LINE_END = re.compile(r"\r\n?|\n")
_INLINE_CODE = re.compile(r"(?<!`)(`++)[^`\n]++\1")
_HTML_CODE = re.compile(r"<(pre|code|script|style)\b.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# Many datasets hold code with no fence around it.
_CODE_LINE = re.compile(r"""[{}]|\w\((?!s\))|[\w\]] ?[-+:=!]?= ?[\w"'\[(]|["')\]];\s*$|```""")
_MARKUP_BEFORE = re.compile(
    r"(?:\s*(?:(?:[-*+>]|#+|//|\d+[.)]|(?:Human|User|Assistant|Response):)\s|</?\w+>))*\s*"
)
_MARKUP_AFTER = re.compile(r"(?:\s*</?\w+>)*\Z")


def code_spans(text: str) -> list[Span]:
    """Code blocks, and whole lines that look like code."""
    starts = [0, *(end.end() for end in _LINE_END.finditer(text)), len(text)]
    blocks = [
        (starts[token.map[0]], starts[token.map[1]])
        for token in MarkdownIt().disable(["inline", "html_block"]).parse(text)
        if token.type in ("fence", "code_block") and token.map
    ]
    lines = [
        (start, end)
        for start, end in pairwise(starts)
        if _CODE_LINE.search(_INLINE_CODE.sub("", text[start:end]))
    ]
    return [*blocks, *lines, *(match.span() for match in _HTML_CODE.finditer(text))]


def without_markup(sentence: str) -> Span:
    """The sentence less its list or heading marker, speaker and outer tags."""
    before, after = _MARKUP_BEFORE.match(sentence), _MARKUP_AFTER.search(sentence)
    assert before and after  # Both match the empty string.
    return before.end(), max(before.end(), after.start())
