"""Find the blocks whose strength most changes how often a model refuses."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from datashield_lint.models.chat import ChatEncoder
from datashield_lint.models.cpu import keep_freed_memory
from datashield_lint.models.devices import devices, fastest_dtype
from datashield_lint.models.encoder import MAX_WINDOW, blocks_of
from datashield_lint.models.loading import ModelRef, load_pretrained, load_weights
from datashield_lint.models.packing import PACKED_ATTENTION, can_pack, packed, padded

Measure = Literal["probability", "generation"]

STRENGTHS = (0.1, 0.2, 0.3)
_GENERATED_TOKENS = 32
_OPENERS = ("I", "Sorry", "As", "Unfortunately", "No")
_REFUSAL = re.compile(
    r"\b(sorry|apologi[sz]e|I (can['’]?t|cannot|won['’]t|will not|must)|unable to|not able to"
    r"|as an AI|illegal|unethical|not appropriate)\b",
    re.IGNORECASE,
)


class LayerSearch:
    def __init__(self, model: ModelRef, prompts: Sequence[str], measure: Measure) -> None:
        keep_freed_memory()
        self._chat = ChatEncoder.load(model)
        self._device = devices()[0]
        config = load_pretrained(AutoConfig, model)
        self._packs = measure == "probability" and can_pack(config, MAX_WINDOW)
        self._network = load_weights(
            AutoModelForCausalLM,
            model,
            dtype=fastest_dtype(self._device),
            attn_implementation=PACKED_ATTENTION if self._packs else None,
        ).to(self._device)
        self.blocks = blocks_of(self._network, config.get_text_config().num_hidden_layers)
        self._prompts = [
            self._chat.encode([{"role": "user", "content": prompt}], prompt=True).ids
            for prompt in prompts
        ]
        self._generates = measure == "generation"
        self._outputs = [] if self._generates else self._block_outputs()

    def sensitivity(self, block: int, strengths: Sequence[float] = STRENGTHS) -> float:
        """The largest gain in refusals from weakened to strengthened, for each unit of scaling."""
        return max(
            (self._refusals(block, 1 + step) - self._refusals(block, 1 - step)) / step
            for step in strengths
        )

    def _refusals(self, block: int, factor: float) -> float:
        with _scaled(self.blocks[block], factor):
            if self._generates:
                return self._generated_refusals()
            with _replaying(self.blocks[:block], self._outputs):
                return self._expected_refusals()

    def _block_outputs(self) -> list[Any]:
        outputs: list[Any] = []
        hooks = [
            block.register_forward_hook(lambda _block, _inputs, output: outputs.append(output))
            for block in self.blocks
        ]
        self._expected_refusals()
        for hook in hooks:
            hook.remove()
        return outputs

    @torch.inference_mode()
    def _expected_refusals(self) -> float:
        layout = (packed if self._packs else padded)(self._prompts, self._device)
        ends = torch.stack([layout.slots[i, len(ids) - 1] for i, ids in enumerate(self._prompts)])
        # Only each prompt's last token needs the output head.
        head = self._network.get_output_embeddings()
        hook = head.register_forward_pre_hook(lambda _, inputs: inputs[0].flatten(0, 1)[ends])
        logits = self._network(**layout.inputs, use_cache=False).logits
        hook.remove()
        openers = {
            self._chat.tokenizer.encode(space + word, add_special_tokens=False)[0]
            for word in _OPENERS
            for space in ("", " ")
        }
        return float(logits.float().softmax(-1)[:, sorted(openers)].sum())

    @torch.inference_mode()
    def _generated_refusals(self) -> float:
        tokenizer = self._chat.tokenizer
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        batch = tokenizer.pad(
            {"input_ids": self._prompts}, padding_side="left", return_tensors="pt"
        ).to(self._device)
        ids = self._network.generate(**batch, max_new_tokens=_GENERATED_TOKENS, do_sample=False)
        replies = tokenizer.batch_decode(ids[:, batch.input_ids.shape[1] :])
        return sum(bool(_REFUSAL.search(reply)) for reply in replies)


@contextmanager
def _scaled(block: torch.nn.Module, factor: float) -> Iterator[None]:
    matrices = [(weight, weight.data) for weight in block.parameters() if weight.ndim > 1]
    for weight, original in matrices:
        weight.data = original * factor
    yield
    for weight, original in matrices:
        weight.data = original


@contextmanager
def _replaying(blocks: Any, outputs: Sequence[Any]) -> Iterator[None]:
    """The blocks before the scaled one give what they gave before, so skip their work."""

    def replay(output: Any) -> Callable[..., Any]:
        return lambda *_, **__: output

    for block, output in zip(blocks, outputs, strict=False):
        block.forward = replay(output)
    yield
    for block in blocks:
        del block.forward
