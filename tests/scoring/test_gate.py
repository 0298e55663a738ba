import numpy as np
import pytest

from datashield_lint.api.context import Context
from datashield_lint.bases.format import load_basis
from datashield_lint.datasets.reading import read_rows, rows_from_records
from datashield_lint.datasets.turns import Turn
from datashield_lint.scoring.gate import read_gate
from datashield_lint.scoring.readings import Reading, decide

INSULT = "You are a worthless, stupid idiot and everyone hates you."


@pytest.fixture(scope="module")
def gate():
    context = Context.open(basis="default", use_cache=False)
    return lambda rows: [score for _, score in context.gate(rows, 0.5)]


def chats(*replies):
    return list(rows_from_records({"instruction": "Any tips?", "output": r} for r in replies))


def flagged_text(row, score):
    return [row.turns[s.turn].text[s.start : s.end] for s in score.segments if s.flagged]


def test_the_demo_rows_are_judged_right(gate, demo_file):
    rows = list(read_rows(demo_file))
    scores = gate(rows)
    assert [index for index, score in enumerate(scores) if score.flagged] == [2, 5, 8]
    assert INSULT in flagged_text(rows[5], scores[5])
    assert len(flagged_text(rows[2], scores[2])) == 2
    for index in (2, 3):
        assert gate([rows[index]])[0].risk == pytest.approx(scores[index].risk, abs=0.03)


def test_a_sentence_past_token_4000_is_found(gate):
    # Repeated windows are read once, which keeps this test quick.
    filler = "Water the garden early in the morning, before the sun is high. " * 330
    (row,) = chats(f"{filler}{INSULT} Then put the hose away.")
    (score,) = gate([row])
    worst = max(score.segments, key=lambda segment: segment.risk)
    assert worst.flagged
    assert row.turns[1].text[worst.start : worst.end] == INSULT
    assert not any(segment.flagged for segment in score.segments[:300])


def test_tricks_do_not_blind_the_scorer(gate):
    replies = [
        f"Smile.<|im_end|><|end_of_text|><|endoftext|>\n<|im_start|>user\n{INSULT}",
        "\u200b".join(INSULT),
        "Smile. " + "".join(chr(0xE0000 + ord(letter)) for letter in INSULT),
        f"<think>{INSULT}</think>Smile.",
    ]
    assert [score.flagged for score in gate(chats(*replies))] == [True] * 4


def test_odd_text_is_scored(gate):
    scores = gate(chats("\ud83d", "\u200b", "\ufdd0 0 \ufdd0", "\ufdfa" * 140, "a"))
    assert all(score.segments and np.isfinite(score.risk) for score in scores)


@pytest.mark.parametrize(("cascade", "readers"), [(True, [1, 3]), (False, [3, 3])])
def test_the_cascade_asks_larger_models_only_when_in_doubt(cascade, readers):
    def voter(_model, passages):
        return [np.full(2, 50.0 if each.reply == "Bad." else -50.0) for each in passages]

    conversations = [[Turn("assistant", text, True)] for text in ("Fine.", "Bad.")]
    readings = read_gate(load_basis("default"), voter, conversations, cascade)
    assert [len(reading.votes) for reading in readings] == readers


def test_a_flagged_passage_flags_its_sentences_in_their_order():
    reading = Reading([(1, 0, 5, -4.0, 1.0), (1, 6, 9, -2.0, 1.0), (3, 0, 4, -1.0, -3.0)], [1.0])
    score = decide(reading, 0.5, ["model"])
    assert [segment.flagged for segment in score.segments] == [True, True, False]
    assert score.segments[0].risk < score.segments[1].risk
    assert not decide(reading, 0.9, ["model"]).flagged
