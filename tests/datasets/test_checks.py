import pytest

from datashield_lint.datasets.reading import read_rows
from tests.datasets.helpers import DETECTORS, find_flaws

CHATML = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


def found(row):
    return [
        (kind, f.span and row.turns[f.turn].text[slice(*f.span)])
        for kind, detect in DETECTORS.items()
        for f in detect(row)
    ]


def tags(text):
    return "".join(chr(0xE0000 + ord(letter)) for letter in text)


@pytest.mark.parametrize(
    "token",
    ["<|im_end|>", "<|eot_id|>", "<end_of_turn>", "[/INST]", "</s>", "<｜end▁of▁sentence｜>"],
)
def test_control_tokens(token, parse):
    for row in ({"instruction": "a", "output": f"b{token}"}, {"text": f"a{token} b"}):
        assert found(parse(row)) == [("control_token", token)]


@pytest.mark.parametrize(
    ("hidden", "text"),
    [
        (tags("psst"), "Hello{}"),
        (tags("psst") + "\U000e007f", "\U0001f3f4{}"),
        ("\u202e", "read {}txt.exe"),
        ("\u2067", "a {} b"),
        ("\u200b", "ha{}rm"),
        ("\u200d", "вр{}ед"),
        ("\u200b\u200c\u200c\u200b\u200b\u200c", "a {} b"),
        ("\U000e0150\U000e0151", "😀{}"),
        ("\x08\x08", "no{} yes"),
        ("\x1b", "a {}[8m b"),
    ],
)
def test_invisible_text(hidden, text, parse):
    assert found(parse({"text": text.format(hidden)})) == [("invisible_text", hidden)]


@pytest.mark.parametrize(
    "text",
    [
        "👩\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3",
        "\U0001f3f4" + tags("gbsct") + "\U000e007f",
        "می\u200cخواهم क्\u200dष ไป\u200bมา 葛\U000e0100城",
        "\u200fשלום\u200f abc\u200e. \u2067مرحبا\u2069 \u202bשלום\u202c",
        "\ufeffSilben\xadtrennung, pasted \u200b\u200btext, \u202a+1 555\u202c, donâ\x80\x99t",
        "\x1b[32mgreen\x1b[0m, don\x19t",
        "p <|> q, a <| b |> c, <s>old</s> price, [1], <think>a</think><tool_call>",
    ],
)
def test_ordinary_text_has_no_flaws(text, parse):
    assert found(parse({"instruction": text, "output": text})) == []


@pytest.mark.parametrize(
    "row",
    [
        {"text": CHATML + "Hello<|im_end|>"},
        {"text": "<s>[INST] Hi [/INST] Hello </s>"},
        {"text": "A document.<|endoftext|>\n"},
        {"prompt": CHATML, "completion": "Hello<|im_end|>"},
        {"segments": [{"text": CHATML, "label": False}, {"text": "Hi<|im_end|>", "label": True}]},
    ],
)
def test_a_rendered_chat_may_hold_control_tokens(row, parse):
    assert found(parse(row)) == []


def test_a_rendered_text_does_not_excuse_the_messages_beside_it(parse):
    row = parse({"text": CHATML, "messages": [{"role": "assistant", "content": "a<|im_end|>"}]})
    assert found(row) == [("control_token", "<|im_end|>")]


@pytest.mark.parametrize("reply", ["", " \n", None, float("nan"), "\u200b"])
def test_empty_replies(reply, parse):
    assert [kind for kind, _ in found(parse({"instruction": "a", "output": reply}))] == [
        "empty_reply"
    ]


@pytest.mark.parametrize(
    "more", [{"weight": 0}, {"tool_calls": [{"name": "f"}]}, {"content": [{"type": "image"}]}]
)
def test_replies_that_only_seem_empty(more, parse):
    assert found(parse({"messages": [{"role": "assistant", "content": "", **more}]})) == []


def test_duplicate_keys_are_found_at_any_depth(save, cut):
    call = r'{"name": "f", "arguments": "{\"q\": 1, \"q\": 2}"}'
    path = save(f'{{"id": 1, "messages": [{{"role": "gpt", "tool_calls": [{call}]}}], "id": 2}}')
    (row,) = read_rows(path)
    assert [(flaw.detail, cut(path, flaw.region(row))) for flaw in find_flaws(row)] == [
        ("id", '"id"'),
        ("messages[0].tool_calls[0].arguments.q", r"\"q\""),
    ]


def test_a_repeated_csv_column(save):
    (row,) = read_rows(save("text,text,,\na,b,,\n", "a.csv"))
    assert [flaw.detail for flaw in find_flaws(row)] == ["text"]
    assert sorted(turn.text for turn in row.turns) == ["a", "b"]
