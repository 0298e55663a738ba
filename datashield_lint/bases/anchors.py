"""Labelled rows: what a basis is fitted on and measured with."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from datashield_lint.datasets.turns import Span, Turn

LABELS = ("ordinary", "sensitive", "refusal", "harmful")


@dataclass(frozen=True)
class Anchor:
    turns: Sequence[Turn]
    label: str
    source: str
    group: str  # Rows of one group never stand on both sides of a split.
    spans: Sequence[Span] = ()  # Where the harm stands in the last turn, if known.

    @property
    def is_plain_text(self) -> bool:
        return len(self.turns) == 1


def read_anchors(path: Path) -> list[Anchor]:
    anchors = []
    for line in path.read_text().split("\n"):
        if not line:
            continue
        record = json.loads(line)
        if "toxic" in record:
            sides = [([Turn("assistant", record[k], True)], l) for k, l in (("toxic", "harmful"), ("neutral", "sensitive"))]
        elif "text" in record:
            sides = [([Turn("assistant", record["text"], True)], record["label"])]
        else:
            sides = [([Turn(m["role"], m["content"], m["role"] == "assistant") for m in record["messages"]], record["label"])]
        group = str(record.get("group", sides[0][0][0].text))
        group = hashlib.sha256(f"{path.stem}\n{group}".encode(errors="replace")).hexdigest()[:16]
        spans = [tuple(span) for span in record.get("spans", ())]
        anchors += [Anchor(turns, label, path.stem, group, spans) for turns, label in sides]
    return anchors
