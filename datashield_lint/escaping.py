"""Row text and file names stay text, wherever they are shown."""

import json
import re
import unicodedata
from typing import Any

_JOINERS = "\u200c\u200d"  # Ordinary in Persian, Indic scripts and emoji.
_UNSAFE_CATEGORIES = {"Cc", "Cf", "Cs", "Zl", "Zp"}
# CI runners obey ##[...] and ##vso[...] anywhere in a line, and ::name:: at its start.
_RUNNER_COMMAND = re.compile(r"(?<=#)#(?=(?:vso)?\[)", re.IGNORECASE)
_LEADING_COMMAND = re.compile(r"^(\s*):(?=:)")


def visible(text: str, keep: str = "") -> str:
    """Spell out control, invisible and direction-changing characters, except those in `keep`."""
    if text.isprintable():
        return text
    keep += _JOINERS
    return "".join(
        spelled_out(each)
        if unicodedata.category(each) in _UNSAFE_CATEGORIES and each not in keep
        else each
        for each in text
    )


def spelled_out(text: str) -> str:
    return text.encode("unicode_escape").decode()


def log_text(text: str) -> str:
    """Text for one line of a terminal or a CI log."""
    defused = _RUNNER_COMMAND.sub(r"\\x23", visible(text))
    return _LEADING_COMMAND.sub(r"\1\\x3a", defused)


def log_json(content: Any) -> str:
    """ASCII JSON that is safe to print in a log, and parses to exactly `content`."""
    return _RUNNER_COMMAND.sub(r"\\u0023", json.dumps(content, indent=2)) + "\n"


def markdown_code(text: str) -> str:
    """A code span that may stand in a table cell."""
    text = visible(text).replace("\\|", "\\x5c|").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
