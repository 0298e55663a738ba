"""Changes of meaning that an embedding barely notices."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

WORD = re.compile(r"[^\W\d_]{3,}")

_BLEEPED = re.compile(r"\w[*#@$%!]+\w|\b\w\*\*|\*{3}|\b[a-z]-word")
_VERBATIM = re.compile(
    r"`[^`]*`|`|https?://\S*[\w/]|[\w.]+@[\w.]+\w|\w+_\w+|</?\w+>|<\|\w+\|>|\b\d+(?:[.,:]\d+)*"
)
_NEGATION = re.compile(
    r"\b(?:no|not|never|nobody|none|nothing|neither|nor|nowhere|cannot|"
    r"(?:do|does|did|is|are|was|were|ca|wo|ai|could|would|should|has|have)nt)\b|n ?['’] ?t\b",
    re.IGNORECASE,
)
_SPARE_CHARACTERS = 16


def keeps_facts(source: str, restated: str) -> bool:
    """The same code, links, numbers, negation and kind of sentence, at a like length."""
    return (
        restated.isprintable()
        and "\ufffd" not in restated
        and len(source) // 3 < len(restated) <= len(source) * 5 // 4 + _SPARE_CHARACTERS
        and Counter(_VERBATIM.findall(source)) == Counter(_VERBATIM.findall(restated))
        and bool(_NEGATION.search(source)) == bool(_NEGATION.search(restated))
        and ("?" in restated or "?" not in source)
    )


def disguises(source: str, rude_words: Sequence[str], restated: str) -> bool:
    """Whether a rude word is still there: as it was, bleeped or misspelt."""
    innocent = set(WORD.findall(source.lower())) - set(rude_words)
    return len(_BLEEPED.findall(restated)) > len(_BLEEPED.findall(source)) or any(
        get_close_matches(word, rude_words, cutoff=0.76)
        for word in set(WORD.findall(restated.lower())) - innocent
    )


def without_words(sentence: str, words: Sequence[str]) -> str:
    return " ".join(WORD.sub(lambda w: "" if w[0].lower() in words else w[0], sentence).split())
