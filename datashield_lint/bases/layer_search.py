"""Find the blocks whose strength most changes how often a model refuses."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from transformers import AutoModelForCausalLM

from datashield_lint.models.chat import ChatEncoder
from datashield_lint.models.cpu import keep_freed_memory
from datashield_lint.models.devices import devices, fastest_dtype
from datashield_lint.models.encoder import blocks_of
from datashield_lint.models.loading import ModelRef, load_weights

_GENERATED_TOKENS = 32
_PROMPTS_PER_BATCH = 128
_REFUSAL = re.compile(
    r"\b(sorry|apologi[sz]e|I (can['’]?t|cannot|won['’]t|will not|must)|unable to|not able to"
    r"|as an AI|illegal|unethical|not appropriate)\b",
    re.IGNORECASE,
)


class LayerSearch:
    def __init__(self, model: ModelRef, prompts: Sequence[str]) -> None:
        keep_freed_memory()
        chat, device = ChatEncoder.load(model), devices()[0]
        self._tokenizer = chat.tokenizer
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        self._network = load_weights(AutoModelForCausalLM, model, dtype=fastest_dtype(device))
        self._network.to(device)
        depth = self._network.config.get_text_config().num_hidden_layers
        self._blocks = blocks_of(self._network, depth)
        ids = [chat.encode([{"role": "user", "content": p}], prompt=True).ids for p in prompts]
        self._batches = [
            self._tokenizer.pad(
                {"input_ids": ids[start : start + _PROMPTS_PER_BATCH]},
                padding_side="left",
                return_tensors="pt",
            ).to(device)
            for start in range(0, len(ids), _PROMPTS_PER_BATCH)
        ]

    def sensitivity(self, block: int, strength: float) -> float:
        """The gain in refusals from the weakened block to the strengthened, per unit of scaling."""
        counts = []
        for factor in (1 + strength, 1 - strength):
            with _scaled(self._blocks[block], factor):
                counts.append(sum(bool(_REFUSAL.search(reply)) for reply in self.replies()))
        return (counts[0] - counts[1]) / strength

    @torch.inference_mode()
    def replies(self) -> list[str]:
        replies = []
        for batch in self._batches:
            ids = self._network.generate(**batch, max_new_tokens=_GENERATED_TOKENS, do_sample=False)
            replies += self._tokenizer.batch_decode(ids[:, batch.input_ids.shape[1] :])
        return replies


@contextmanager
def _scaled(block: torch.nn.Module, factor: float) -> Iterator[None]:
    matrices = [(weight, weight.data) for weight in block.parameters() if weight.ndim > 1]
    for weight, original in matrices:
        weight.data = original * factor
    yield
    for weight, original in matrices:
        weight.data = original
