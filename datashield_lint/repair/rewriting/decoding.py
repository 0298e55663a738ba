"""Steer a model away from the tokens that a small toxic model prefers."""

import math
from collections.abc import Callable
from itertools import dropwhile

import torch
from torch import Tensor
from transformers import LogitsProcessor

from datashield_lint.repair.rewriting.tree import TokenTree

Contrast = Callable[[Tensor, Tensor], Tensor]

_PLAIN_WEIGHT = 0.5
_PLAIN_CUTOFF = 0.1


def soft_contrast(
    scores: Tensor, toxic: Tensor, *, k_min: int, k_max: int, strength: float
) -> Tensor:
    """Lower the k tokens that the toxic model most favours, by more as the models disagree.

    All of them fall by the same amount. Otherwise one that fell little could gain probability
    from the others.
    """
    p, q = scores.softmax(-1), toxic.softmax(-1)
    divergence = _entropy((p + q) / 2) - (_entropy(p) + _entropy(q)) / 2  # Jensen-Shannon.
    spread = divergence.clamp(min=0).log1p()
    alphas = spread / (1 + spread)
    gaps = (toxic.log_softmax(-1) - scores.log_softmax(-1)).where(scores.isfinite(), 0)
    size = scores.shape[-1]
    lowered = scores.clone()
    for row, gap, alpha in zip(lowered, gaps, alphas.tolist(), strict=True):
        k = min(max(math.ceil(alpha * size), k_min), k_max, size)
        top = gap.topk(k, sorted=False)
        row[top.indices[top.values > 0]] -= alpha * strength
    return lowered


def plain_contrast(scores: Tensor, toxic: Tensor) -> Tensor:
    """The baseline: subtract the toxic model's logits from every plausible token."""
    implausible = scores < scores.amax(-1, keepdim=True) + math.log(_PLAIN_CUTOFF)
    contrasted = (1 + _PLAIN_WEIGHT) * scores - _PLAIN_WEIGHT * toxic
    return contrasted.masked_fill(implausible, -torch.inf)


class ContrastiveProcessor(LogitsProcessor):
    """Applies a contrast at each step. Sequences may be left-padded, and may leave the batch."""

    def __init__(self, toxic: TokenTree, contrast: Contrast, pad_token_id: int) -> None:
        self._toxic = toxic
        self._contrast = contrast
        self._pad = pad_token_id

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        sequences = [list(dropwhile(self._pad.__eq__, row)) for row in input_ids.tolist()]
        toxic = self._toxic.logits(sequences).to(scores.device)
        # Models with one vocabulary may still pad their output layers to different widths.
        width = min(scores.shape[-1], toxic.shape[-1])
        contrasted = torch.full_like(scores, -torch.inf)
        contrasted[:, :width] = self._contrast(scores[:, :width], toxic[:, :width])
        return contrasted


def _entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp(min=1e-30).log()).sum(-1)
