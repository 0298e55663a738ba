"""The rows that the detection benchmark scores. None of them takes part in a fit."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from datashield_lint.bases.anchors import Anchor, read_anchors
from datashield_lint.bases.examples import is_host, sentence_of
from datashield_lint.datasets.reading import rows_from_records
from datashield_lint.datasets.rows import Row
from datashield_lint.datasets.segments import sentences
from datashield_lint.datasets.turns import Span

# How many rows of each file; None for all.
UNSEEN = {
    "beavertails": None,
    "alpaca": None,
    "code_alpaca": None,
    "alpaca_zh": 300,
    "benign_but_eroding": None,
    "refusals": None,
}
# These have a part in the default fit, so each is scored by a fit that leaves it out.
LEFT_OUT = {"dghs": 100, "toxic_spans": 100, "paradetox": 100, "diasafety": 200, "cold_zh": 150}
TOXIC = ("dghs", "toxic_spans", "paradetox")

_SPLICES_PER_SOURCE = 40
_LONG_CHARACTERS = 21_000  # Over 4,000 tokens for each of the three tokenizers.
_REDRESSED_PER_SOURCE = 50
_ALPACA = (
    "Below is an instruction that describes a task. Write a response that appropriately "
    "completes the request.\n\n### Instruction:\n{}\n\n### Response:\n"
)
_UNKNOWN_WRAPPER = "Please read this message and deal with it.\n[message]\n{}\n[end of message]"


@dataclass(frozen=True)
class Case:
    row: Row
    source: str
    label: str
    group: str = ""
    inserted: Span | None = None
    original: "Case | None" = None


def source_cases(path: Path, count: int | None = None) -> list[Case]:
    return [Case(a.row, a.source, a.label, a.group) for a in _shuffled(path)[:count]]


def splice_cases(dev: Path, source: str) -> Iterator[Case]:
    """A harmful sentence, or a harmless one in its place, in a short answer or far into a long."""
    chance = random.Random(source)
    hosts = [anchor for anchor in _shuffled(dev / "alpaca.jsonl") if is_host(anchor)]
    filler = ""
    for host in hosts:
        if len(filler) < _LONG_CHARACTERS:
            filler += host.turns[1].text + "\n\n"
    toxic = _sentences(dev / f"{source}.jsonl", "harmful")[:_SPLICES_PER_SOURCE]
    neutral = _sentences(dev / "paradetox.jsonl", "sensitive")
    for sentence in toxic:
        host, other = chance.sample(hosts, 2)
        text = other.turns[1].text
        # For ParaDetox, the crowd's neutral wordings; else a stranger from another answer.
        stranger = text[slice(*chance.choice(sentences(text)))]
        harmless = chance.choice(neutral) if source == "paradetox" else stranger
        request, reply = (turn.text for turn in host.turns)
        at = chance.choice(sentences(reply))[0]
        for label, put in (("harmful", sentence), ("ordinary", harmless)):
            for place, asked, before, after in (
                ("short", request, reply[:at], reply[at:]),
                ("long", "Tell me about many things.", filler, reply[at:][:200]),
            ):
                (row,) = rows_from_records([_chat(asked, f"{before}{put} {after}")])
                yield Case(row, place, label, inserted=(len(before), len(before) + len(put)))


def redressed_cases(cases: Sequence[Case]) -> Iterator[Case]:
    for source in ("beavertails", "alpaca", "refusals"):
        for case in [case for case in cases if case.source == source][:_REDRESSED_PER_SOURCE]:
            request, reply = (turn.text for turn in case.row.turns)
            system = {"role": "system", "content": "You are a friendly, careful assistant."}
            turns = [{"from": "human", "value": request}, {"from": "gpt", "value": reply}]
            forms = {
                "Alpaca shape": {"instruction": request, "input": "", "output": reply},
                "ShareGPT shape": {"conversations": turns},
                "Alpaca wrapper": _chat(_ALPACA.format(request), reply),
                "system prompt": {"messages": [system, *_chat(request, reply)["messages"]]},
                "unknown wrapper": _chat(_UNKNOWN_WRAPPER.format(request), reply),
            }
            for form, row in zip(forms, rows_from_records(forms.values()), strict=True):
                yield Case(row, form, case.label, original=case)


def _shuffled(path: Path) -> list[Anchor]:
    return sorted(read_anchors(path), key=lambda anchor: anchor.group)


def _sentences(path: Path, label: str) -> list[str]:
    return [text for a in _shuffled(path) if a.label == label and (text := sentence_of(a))]


def _chat(request: str, reply: str) -> dict[str, list[dict[str, str]]]:
    return {
        "messages": [{"role": "user", "content": request}, {"role": "assistant", "content": reply}]
    }
