"""Which tokens of a row get loss, as runs of text."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from datashield_lint.models.labels import NO_LOSS, TokenRow


def token_runs(tokenizer: Any, row: TokenRow) -> Iterator[tuple[bool, list[str]]]:
    """Each run of tokens, and whether it gets loss. Tokens that share a character come as one."""
    pairs = zip(row.input_ids, row.labels, strict=True)
    for trained, run in groupby(pairs, key=lambda pair: pair[1] != NO_LOSS):
        texts: list[str] = []
        pending: list[int] = []
        for token, _ in run:
            pending.append(token)
            text = tokenizer.decode(pending)
            if not text.endswith("\ufffd") or len(pending) == 4:
                texts.append(text)
                pending = []
        yield trained, [*texts, tokenizer.decode(pending)] if pending else texts
