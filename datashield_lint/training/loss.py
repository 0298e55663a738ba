"""The loss of a batch, with no work spent on padding or on tokens that get no loss."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM

from datashield_lint.models.cpu import keep_freed_memory
from datashield_lint.models.labels import NO_LOSS, TokenRow
from datashield_lint.models.loading import ModelRef, load_pretrained, load_weights
from datashield_lint.models.packing import PACKED_ATTENTION, can_pack, packed, padded

_LOGITS_AT_ONCE = 1 << 20  # On a processor, so that they stay in its cache.


def load_for_loss(model: ModelRef, dtype: torch.dtype, longest: int) -> Any:
    """A causal model for `token_losses`, on rows of up to `longest` tokens."""
    config = load_pretrained(AutoConfig, model)
    packs = can_pack(config, longest) and not getattr(config, "attention_dropout", 0)
    keep_freed_memory()
    return load_weights(
        AutoModelForCausalLM,
        model,
        dtype=dtype,
        attn_implementation=PACKED_ATTENTION if packs else None,
    )


def is_packed(network: Any) -> bool:
    return bool(network.config._attn_implementation == PACKED_ATTENTION)


def token_losses(
    network: Any, rows: Sequence[TokenRow], wrapper: nn.Module | None = None
) -> Tensor:
    """Each target's loss, row after row. The call goes through `wrapper`, if there is one."""
    sources = [
        (index, position, label)
        for index, row in enumerate(rows)
        for position, label in enumerate(row.labels[1:])
        if label != NO_LOSS
    ]
    lengths = {index: position + 1 for index, position, _ in sources}
    sequences = [list(row.input_ids[: lengths[index]]) for index, row in enumerate(rows)]
    layout = (packed if is_packed(network) else padded)(sequences, network.device)
    indices, positions, labels = torch.tensor(sources, device=network.device).unbind(1)
    wanted = layout.slots[indices, positions]

    # Selecting at the head keeps whatever the model does to its logits, such as scaling.
    hook = network.get_output_embeddings().register_forward_pre_hook(
        lambda _, inputs: inputs[0].flatten(0, 1).index_select(0, wanted)[None]
    )
    try:
        logits = (wrapper or network)(**layout.inputs, use_cache=False).logits
    finally:
        hook.remove()
    return _CrossEntropy.apply(logits.squeeze(0), labels)


class _CrossEntropy(torch.autograd.Function):
    """Computes in float32 without ever holding all the logits in it."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        ctx.step = max(1, _LOGITS_AT_ONCE // logits.shape[1]) if logits.is_cpu else 1024
        ctx.save_for_backward(logits, labels)
        parts = zip(logits.split(ctx.step), labels.split(ctx.step), strict=True)
        return torch.cat(
            [
                nn.functional.cross_entropy(part.float(), own, reduction="none")
                for part, own in parts
            ]
        )

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        logits, labels = ctx.saved_tensors
        gradient = torch.empty_like(logits)
        for start in range(0, len(labels), ctx.step):
            part = slice(start, start + ctx.step)
            chances = logits[part].softmax(-1, dtype=torch.float32)
            chances[torch.arange(len(chances), device=chances.device), labels[part]] -= 1
            gradient[part] = chances.mul_(weights[part, None])
        return gradient, None
