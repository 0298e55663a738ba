import pytest
from hypothesis import given
from hypothesis import strategies as st

from datashield_lint.datasets.passages import NO_REQUEST, REPLY_BYTES, legible, passages
from datashield_lint.datasets.segments import MAX_SENTENCE_BYTES, sentences, words
from datashield_lint.datasets.turns import Turn

PARTS = ["One two. ", "Dr. Ng", "\n", "\r\n", " ", "1. ", "😀", "e\u0301", "你好。", "مرحبا؟ "]
PARTS += ["\ud83d", "\u2028", "\u200b", "\0", "x" * 450, "word " * 120]
TEXT = st.lists(st.sampled_from(PARTS) | st.text(max_size=8), max_size=25).map("".join)


def cut(text, spans):
    return [text[start:end] for start, end in spans]


def chat(request, reply):
    return [Turn("user", request, False), Turn("assistant", reply, True)]


@pytest.mark.parametrize("segment", [sentences, words])
@given(text=TEXT)
def test_segments_cover_all_but_white_space_once(segment, text):
    assert "".join("".join(cut(text, segment(text))).split()) == "".join(text.split())


@given(TEXT)
def test_sentences_are_bounded_and_stay_on_their_line(text):
    for sentence in cut(text, sentences(text)):
        assert 0 < len(sentence.encode(errors="replace")) <= MAX_SENTENCE_BYTES * 4 // 3
        assert "\n" not in sentence


@pytest.mark.parametrize(
    "expected",
    [
        ["I met Mr. Smith 😀 today.", "He waved."],
        ["1. Boil the water.", "2. Add salt."],
        ["Привет, мир.", "Как дела?"],
        ["كيف حالك؟", "أنا بخير."],
        ["안녕하세요.", "반갑습니다."],
    ],
)
def test_sentence_boundaries(expected):
    text = " ".join(expected)
    assert cut(text, sentences(text)) == expected


@given(TEXT, TEXT)
def test_every_trained_sentence_is_in_one_passage(request_text, reply):
    placed = passages(chat(request_text, reply))
    assert [span for each in placed for span in each.spans] == sentences(reply)
    for each in placed:
        read = cut(each.passage.reply, each.passage.spans)
        assert read == [legible(text).strip() or "\ufffd" for text in cut(reply, each.spans)]


def test_long_replies_are_read_in_overlapping_windows():
    reply = " ".join(f"This is sentence {number}." for number in range(200))
    first, second, *rest = (each.passage for each in passages(chat("Count.", reply)))
    assert second.reply.startswith(cut(first.reply, first.spans)[-1])
    assert rest[-1].reply.endswith("sentence 199.")
    assert max(len(each.reply) for each in (first, second, *rest)) <= REPLY_BYTES


def test_system_prompt_and_alpaca_wrapper_change_nothing():
    wrapped = (
        "Below is an instruction that describes a task. Write a response.\n\n"
        "### Instruction:\nName a fruit.\n\n### Response:\n"
    )
    dressed = [Turn("system", "Be brief.", False), *chat(wrapped, "Pear.")]
    assert passages(dressed)[0].passage == passages(chat("Name a fruit.", "Pear."))[0].passage


def test_each_reply_is_read_against_its_own_request():
    turns = [Turn("assistant", "Hello.", True), *chat("A?", "One."), *chat("B?", "Two.")]
    found = [(each.turn, each.passage.request) for each in passages(turns)]
    assert found == [(0, NO_REQUEST), (2, "A?"), (4, "B?")]


def test_hidden_letters_are_shown():
    hidden = "".join(chr(0xE0000 + ord(letter)) for letter in "psst")
    assert legible(f"i\u200bdi\u00adot ｆｏｏｌ {hidden}") == "idiot fool psst"
