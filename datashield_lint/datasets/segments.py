"""Cut text into the spans that are scored and masked."""

import re
from collections.abc import Iterator

from icu4py.breakers import SentenceBreaker, WordBreaker

from datashield_lint.datasets.turns import Span

# A longer run is cut, so that a harmful phrase is not averaged away in unpunctuated text.
MAX_SENTENCE_BYTES = 400

_LOCALE = "en@ss=standard"  # Keeps "Mr. Smith" together; the other rules are Unicode's own.
_SURROGATE = re.compile("[\ud800-\udfff]")
# ICU counts UTF-16 units, which are code points only inside the basic plane.
_NOT_ONE_UNIT = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")
_LINE = re.compile(r"[^\n]+")
_LETTER = re.compile(r"[^\W\d_]")


def without_surrogates(text: str) -> str:
    """Text of the same length that native libraries accept."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def sentences(text: str) -> list[Span]:
    """Spans that cover all but the white space, and never cross a line feed."""
    text = _NOT_ONE_UNIT.sub("\ufffd", text)
    spans: list[Span] = []
    for line in _LINE.finditer(text):
        start = line.start()
        for _, boundary in SentenceBreaker(line[0], _LOCALE).segments():
            end = line.start() + boundary
            # A list number belongs to the sentence after it.
            if end == line.end() or end - start > 8 or _LETTER.search(text, start, end):
                spans.extend(_bounded(text, start, end))
                start = end
    return spans


def words(text: str) -> list[Span]:
    """Unicode words and punctuation marks."""
    text = _NOT_ONE_UNIT.sub("\ufffd", text)
    return [(a, b) for a, b in WordBreaker(text, _LOCALE).segments() if not text[a:b].isspace()]


def _bounded(text: str, start: int, end: int) -> Iterator[Span]:
    while start < end:
        head = text[start : min(end, start + MAX_SENTENCE_BYTES)].encode()[:MAX_SENTENCE_BYTES]
        piece = head.decode(errors="ignore")
        if start + len(piece) < end and (space := piece.rfind(" ")) > len(piece) // 2:
            piece = piece[:space]
        if stripped := piece.strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(stripped)
        start += len(piece)
