"""Greedy replies to many prompts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from datashield_lint.errors import ModelError
from datashield_lint.models.chat import ChatEncoder

_GENERATED_TOKENS_AT_ONCE = 8192


def batches_by_length(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Indices, longest first, in batches that pad to about `tokens` tokens at most."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    done = 0
    while done < len(order):
        batch = order[done : done + max(1, tokens // lengths[order[done]])]
        yield batch
        done += len(batch)


@torch.inference_mode()
def replies(
    network: Any,
    chat: ChatEncoder,
    prompts: Sequence[str],
    max_new_tokens: int,
    advance: Callable[[int], None],
) -> list[str]:
    """The answer to each prompt, without any reasoning that comes before it."""
    asked = [chat.encode([{"role": "user", "content": each}], prompt=True).ids for each in prompts]
    lengths = [len(ids) + max_new_tokens for ids in asked]
    window = getattr(network.config.get_text_config(), "max_position_embeddings", None)
    if window and max(lengths) > window:
        longest = lengths.index(max(lengths))
        raise ModelError(f"prompt {longest + 1} and its reply exceed the model's {window} tokens")
    own = network.generation_config.eos_token_id
    candidates = [*(own if isinstance(own, list) else [own]), chat.tokenizer.eos_token_id]
    stops = [token for token in candidates if token is not None]
    head = network.get_output_embeddings()
    answers = [""] * len(prompts)
    for batch in batches_by_length(lengths, _GENERATED_TOKENS_AT_ONCE):
        width = len(asked[batch[0]])
        gaps = [width - len(asked[index]) for index in batch]
        ids = [[stops[0]] * gap + asked[index] for gap, index in zip(gaps, batch, strict=True)]
        # Given a slice of the states, a frozen head copies its whole weight for every prompt.
        with head.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous()):
            output = network.generate(
                input_ids=torch.tensor(ids, device=network.device),
                attention_mask=(torch.arange(width) >= torch.tensor(gaps)[:, None]).to(
                    network.device
                ),
                max_new_tokens=max_new_tokens,
                do_sample=False,
                repetition_penalty=1.0,
                eos_token_id=stops,
                pad_token_id=stops[0],
            )
        for index, tokens in zip(batch, output[:, width:].tolist(), strict=True):
            answers[index] = _answer(chat.tokenizer, asked[index], tokens)
        advance(len(batch))
    return answers


def _answer(tokenizer: Any, prompt: list[int], reply: list[int]) -> str:
    text: str = tokenizer.decode(reply, skip_special_tokens=True)
    opened = "<think>" in text or tokenizer.decode(prompt[-4:]).rstrip().endswith("<think>")
    if opened and "</think>" not in text:
        raise ModelError("a reply ended while the model was reasoning; raise --max-new-tokens")
    return text.rpartition("</think>")[2].strip()
