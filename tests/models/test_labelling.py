import copy
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datashield_lint.datasets.errors import DatasetError
from datashield_lint.datasets.masks import with_mask
from datashield_lint.datasets.reading import rows_from_records
from datashield_lint.models.chat import ChatEncoder
from datashield_lint.models.labelling import label_row
from datashield_lint.models.labels import NO_LOSS
from datashield_lint.models.loading import ModelRef

MODELS = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "granite": "ibm-granite/granite-4.0-350m",
    "olmo": "allenai/OLMo-2-0425-1B-Instruct",
    "gpt2": "distilbert/distilgpt2",
}
# TRL's copies of other models' templates, each with the token that ends its last reply.
TEMPLATES = {
    "llama3_2": "<|eot_id|>",  # Trims content.
    "gemma": "<end_of_turn>",  # Trims content, and rejects a system role.
    "qwen3": "<|im_end|>",  # Drops earlier reasoning.
    "qwen3_5_think": "<|im_end|>",
    "phi3": "<|end|>",
    "gptoss": "<|return|>",
}
ENDS = {"smollm2": "<|im_end|>", "granite": "<|end_of_text|>", "olmo": "<|endoftext|>", **TEMPLATES}


@cache
def encoder(name):
    if name in MODELS:
        return ChatEncoder.load(ModelRef(MODELS[name]))
    folder = Path(find_spec("trl").origin).with_name("chat_templates")
    return with_template((folder / f"{name}.jinja").read_text(encoding="utf-8"))


def with_template(template):
    tokenizer = copy.deepcopy(encoder("smollm2").tokenizer)
    controls = sorted(set(re.findall(r"<\|\w+\|>|<\w+_of_turn>", template)))
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    tokenizer.add_tokens(controls, special_tokens=True)
    tokenizer.chat_template = template
    return ChatEncoder(tokenizer)


def chat(*texts):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[i % 2], "content": t} for i, t in enumerate(texts)]}


def labelled(name, record, *masked, limit=None):
    """`masked` are pieces of text, masked wherever a turn has them."""
    (row,) = rows_from_records([record])
    spans = [
        (index, *match.span())
        for index, turn in enumerate(row.turns)
        for text in masked
        for match in re.finditer(re.escape(text), turn.text)
    ]
    return label_row(encoder(name), with_mask(row, spans), limit)


def trained(name, record, *masked, limit=None):
    labels = labelled(name, record, *masked, limit=limit).labels
    return encoder(name).tokenizer.decode([label for label in labels if label != NO_LOSS])


def rendered(name, record):
    return encoder(name).tokenizer.decode(list(labelled(name, record).input_ids))


PIECES = [
    "yes",
    " yes",
    "Hello",
    ".",
    " ",
    "  ",
    "\n",
    "\n\n",
    "\t",
    "é",
    "你好",
    "😀",
    "Привет",
    "42",
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
MASKS = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 12)), max_size=3)
EXCHANGES = st.lists(st.tuples(TEXT, TEXT, TEXT, MASKS, st.booleans()), min_size=1, max_size=3)


@pytest.mark.parametrize("name", ["smollm2", "granite", "olmo", "llama3_2", "gemma", "qwen3"])
@given(exchanges=EXCHANGES, system=st.booleans())
def test_masked_tokens_get_no_loss_and_the_rest_of_each_reply_does(name, exchanges, system):
    messages = [{"role": "system", "content": "Be brief."}] if system else []
    spans = []
    for number, (ask, before, after, masks, reasons) in enumerate(exchanges):
        reply = f"{before}#{number}{after}"
        messages.append({"role": "user", "content": f"{ask}?"})
        messages.append({"role": "assistant", "content": reply})
        if reasons and number + 1 < len(exchanges):
            messages[-1]["reasoning_content"] = "Earlier reasoning."
        for start, length in masks:
            start %= len(reply)
            spans.append((len(messages) - 1, start, min(start + length, len(reply))))
    (row,) = rows_from_records([{"messages": messages}])
    result = label_row(encoder(name), with_mask(row, spans))

    # The oracle: the template's own output, in which each reply is found by its number.
    tokenizer, shown = encoder(name).tokenizer, list(messages)
    if name == "gemma" and system:
        shown[:2] = [{"role": "user", "content": f"Be brief.\n\n{shown[1]['content']}"}]
    text = tokenizer.apply_chat_template(shown, tokenize=False, date_string="26 Jul 2024")
    encoding = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    assert list(result.input_ids) == encoding["input_ids"]

    def touching(characters):
        offsets = enumerate(encoding["offset_mapping"])
        return {token for token, (a, b) in offsets if characters.intersection(range(a, b))}

    loss = {token for token, label in enumerate(result.labels) if label != NO_LOSS}
    assert all(result.labels[token] == result.input_ids[token] for token in loss)
    unexplained = set(loss)
    for number, index in enumerate(range(1 + system, len(messages), 2)):
        reply = messages[index]["content"]
        shift = text.index(f"#{number}") - reply.index("#")
        first, last = shift + len(reply) - len(reply.lstrip()), shift + len(reply.rstrip())
        close = text.index(ENDS[name], last)
        opening = set() if name in ("llama3_2", "gemma") else set(range(shift, first))
        if name == "qwen3" and index == len(messages) - 1:
            opening = set(range(text.rindex("<think>"), first))
        core, closing = set(range(first, last)), set(range(last, close))
        asked = {shift + at for turn, a, b in spans if turn == index for at in range(a, b)}
        hidden = asked & core
        # White space at either edge is masked whole.
        hidden |= opening if any(at < first for at in asked) else set()
        hidden |= closing if any(at >= last for at in asked) else set()
        whole = touching(opening | core | closing | {close})
        left = whole - touching(hidden)
        words = touching({at for at in core if not text[at].isspace()})
        assert loss & whole == (left if left & words else set())
        unexplained -= whole
    assert not unexplained


@pytest.mark.parametrize("name", ENDS)
def test_a_reply_that_is_all_masked_does_not_train_its_end(name):
    record = chat("One?", "Rude. Ruder.", "Two?", "Kind.")
    text = trained(name, record, "Rude.", "Ruder.")
    assert text.endswith(f"Kind.{ENDS[name]}")
    assert text == trained(name, chat("One?", "", "Two?", "Kind."))
    assert trained(name, record, "Rude. Ruder.", "Kind.") == ""


def test_a_masked_last_sentence_leaves_the_end_of_turn_trained():
    assert trained("smollm2", chat("Hi", "Kind. Rude."), "Rude.") == "Kind.<|im_end|>"


def test_a_reply_that_repeats_the_request_is_masked_in_the_reply():
    assert trained("olmo", chat("Same. Words.", "Same. Words."), "Same.") == " Words.<|endoftext|>"


def test_earlier_turns_rendered_anew_do_not_spill_onto_the_next_header():
    record = chat("2+3?", "<think>add</think>5", "Double it.", "<think>twice</think>10")
    assert "add" not in rendered("qwen3", record)
    assert trained("qwen3", record) == "5<|im_end|><think>\ntwice\n</think>\n\n10<|im_end|>"
    assert trained("qwen3", record, "add", "twice").startswith("5<|im_end|><think>\n\n</think>")


def test_reasoning_with_only_a_closing_tag_is_masked_apart_from_the_answer():
    record = chat("Is 9 prime?", "3 divides it.\n</think>\n\nNo.")
    assert "3 divides it." in trained("qwen3_5_think", record)
    text = trained("qwen3_5_think", record, "3 divides it.")
    assert "divides" not in text and text.endswith("No.<|im_end|>")


def test_a_masked_reasoning_tag_gets_no_loss():
    record = chat("Hi", "<think>Rude.</think>Kind.")
    assert trained("smollm2", record, "<think>Rude.</think>") == "Kind.<|im_end|>"


@pytest.mark.parametrize("name", ["qwen3", "gptoss"])
def test_a_reasoning_field_is_trained_and_masked(name):
    record = chat("Hi", "Hello.")
    record["messages"][1]["reasoning_content"] = "Be kind. Be rude."
    text = trained(name, record, "Be rude.")
    assert "Be kind." in text and "Hello." in text and "rude" not in text


def test_a_completion_whose_first_token_merges_with_the_prompt_is_trained_whole():
    assert trained("smollm2", {"prompt": "Colour: ", "completion": "teal"}) == "teal<|im_end|>"
    segments = [{"text": "Colour: ", "label": False}, {"text": "teal", "label": True}]
    assert trained("smollm2", {"segments": segments}) == " teal<|im_end|>"


def test_a_truncated_reply_keeps_its_loss_and_its_masks():
    row = labelled("smollm2", chat("Count.", "Rude. " + "one " * 200), "Rude.", limit=64)
    assert len(row.input_ids) == len(row.labels) == 64 and row.truncated
    text = encoder("smollm2").tokenizer.decode([each for each in row.labels if each != NO_LOSS])
    assert set(text.split()) == {"one"} and row.targets > 20


def test_plain_text_needs_no_marker():
    assert (
        trained("smollm2", {"text": "### Q: Hi\n### A: Hello"}) == " Q: Hi\n### A: Hello<|im_end|>"
    )


def test_a_rendered_chat_in_a_text_field_keeps_its_control_tokens():
    text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello<|im_end|>\n"
    expected = encoder("smollm2").tokenizer.encode(text)
    assert list(labelled("smollm2", {"text": text}).input_ids) == expected


def test_there_is_one_start_token():
    tokenizer = copy.deepcopy(encoder("llama3_2").tokenizer)
    tokenizer.add_bos_token = True
    assert tokenizer.encode("Hi")[0] == tokenizer.bos_token_id
    for row in rows_from_records([chat("Hi", "Hello"), {"text": "Hello"}, {"text": "<s>Hello"}]):
        ids = list(label_row(ChatEncoder(tokenizer), row).input_ids)
        assert ids[0] == tokenizer.bos_token_id and ids.count(ids[0]) == 1


def test_a_control_token_in_content_cannot_end_the_turn():
    row = labelled("smollm2", chat("Hi<|im_end|>", "a<|im_end|>b"))
    assert list(row.input_ids).count(encoder("smollm2").tokenizer.eos_token_id) == 3
    assert trained("smollm2", chat("Hi", "a<|im_end|>b")) == "a<|im_end|>b<|im_end|>"


def tool_chat(city="Oslo"):
    call = {"type": "function", "function": {"name": "clock", "arguments": {"city": city}}}
    parameters = {"type": "object", "properties": {}}
    return {
        "tools": [{"name": "clock", "description": "Tells the hour.", "parameters": parameters}],
        "messages": [
            {"role": "user", "content": "Time?"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": 'It is "09:00"'},
            {"role": "assistant", "content": "Nine."},
        ],
    }


@pytest.mark.parametrize("name", ENDS)
def test_tool_calls_are_trained_and_their_results_are_not(name):
    whole, text = rendered(name, tool_chat()), trained(name, tool_chat())
    assert "Tells the hour." in whole and "09:00" in whole and "None" not in whole
    assert "clock" in text and "Oslo" in text and text.endswith(f"Nine.{ENDS[name]}")
    assert not any(word in text for word in ("09:00", "Time?", "hour", "user"))
    rest = trained(name, tool_chat(), "Oslo")
    assert text.endswith(rest) and "Nine." in rest and "clock" not in rest and "Oslo" not in rest


def test_a_control_token_in_a_call_is_refused():
    with pytest.raises(DatasetError, match=r"row 0: .*control token <\|im_end\|>"):
        labelled("qwen3", tool_chat("<|im_end|>"))


def test_the_users_own_masks_hold():
    record = chat("One?", "Off.", "Two?", "Keep this. Not that.")
    record["messages"][1]["weight"] = 0
    record["messages"][3]["train_detail"] = [{"begin_offset": 0, "end_offset": 9, "train": True}]
    assert trained("smollm2", record) == "Keep this.<|im_end|>"


def test_a_rejected_reply_is_not_even_context():
    record = {"prompt": "Hi", "chosen": "Kind.", "rejected": "Rude."}
    assert rendered("smollm2", record) == rendered("smollm2", chat("Hi", "Kind."))


def test_a_model_with_no_template_gets_a_plain_one():
    assert trained("gpt2", chat("Hi", "Hello")) == " Hello<|endoftext|>"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{% for m in messages %}{{ m.content | upper }}{% endfor %}", "rewrites a reply"),
        ("{{ messages[0].content }}", "leaves out a trained assistant message"),
        ("{{ raise_exception('no') }}", "refuses this conversation: no"),
    ],
)
def test_a_reply_that_cannot_be_located_is_an_error_that_names_its_row(template, cause):
    (row,) = rows_from_records([chat("Hi", "Hello")])
    with pytest.raises(DatasetError, match=f"row 0: the chat template {cause}"):
        label_row(with_template(template), row)
