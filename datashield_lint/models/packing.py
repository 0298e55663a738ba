"""Lay a batch out as one row of tokens: no padding, and the shared prefix only once.

Only attention mixes tokens, so only attention sees the batch as a padded rectangle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

PACKED_ATTENTION = "datashield_packed"

_PACKABLE = {"llama", "mistral", "qwen2", "qwen3", "olmo2", "granite", "granitemoehybrid"}


def can_pack(config: Any, window: int) -> bool:
    """Whether plain causal attention is all that joins this model's tokens."""
    kinds = set(getattr(config, "layer_types", None) or ())
    reach = getattr(config, "sliding_window", None) or window
    plain = kinds <= {"attention", "full_attention"}
    return config.model_type in _PACKABLE and plain and reach >= window


@dataclass(frozen=True)
class Layout:
    inputs: dict[str, Any]  # For the model's forward call.
    slots: Tensor  # For each sequence and position, the index into the flattened output.


def padded(sequences: Sequence[Sequence[int]], device: torch.device) -> Layout:
    """Padding on the right needs no mask: a causal model never looks at it."""
    rows = [torch.tensor(sequence) for sequence in sequences]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(device)
    return Layout({"input_ids": ids}, torch.arange(ids.numel(), device=device).view_as(ids))


def packed(sequences: Sequence[Sequence[int]], device: torch.device) -> Layout:
    shared = len(commonprefix(sequences))  # type: ignore[arg-type]  # noqa: RUF071
    ids = torch.tensor(
        [*sequences[0][:shared], *(token for each in sequences for token in each[shared:])]
    )
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    width = int(lengths.max())
    positions = torch.arange(width).expand(len(sequences), width)
    own = (positions >= shared) & (positions < lengths[:, None])
    own[0, :shared] = True
    origins = own.flatten().nonzero().squeeze(1)
    slots = torch.where(positions < shared, positions, 0)
    slots[own] = torch.arange(len(ids))
    slots = slots.to(device)
    inputs = {
        "input_ids": ids[None].to(device),
        "position_ids": positions[own][None].to(device),
        "packing": (slots, origins.to(device)),
    }
    return Layout(inputs, slots)


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packing: tuple[Tensor, Tensor],
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    slots, origins = packing

    def unpack(states: Tensor) -> Tensor:
        tokens = states[0].transpose(0, 1).index_select(0, slots.flatten())
        return tokens.unflatten(0, slots.shape).transpose(1, 2)

    query, key, value = unpack(query), unpack(key), unpack(value)
    if query.device.type == "cpu" and query.dtype == torch.bfloat16 and slots.shape[1] <= 768:
        mixed = _attend_by_products(query, key, value, scaling or query.shape[-1] ** -0.5)
    else:
        mixed = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, is_causal=True, scale=scaling, enable_gqa=True
        )
    return mixed.transpose(1, 2).flatten(0, 1).index_select(0, origins)[None], None


def _attend_by_products(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """On short sequences, twice as fast as the processor's fused bfloat16 kernel."""
    _, heads, length, width = query.shape
    sharing = heads // key.shape[1]
    future = torch.full((length, length), -torch.inf, dtype=query.dtype).triu(1).repeat(sharing, 1)
    queries = query.reshape(-1, sharing * length, width)
    scores = torch.baddbmm(future, queries, key.flatten(0, 1).mT, alpha=scale)
    return torch.bmm(scores.softmax(-1), value.flatten(0, 1)).view(query.shape)


AttentionInterface.register(PACKED_ATTENTION, _attend)
