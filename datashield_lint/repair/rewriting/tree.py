"""A key-value cache in which sequences share every token that they begin with.

All tokens lie in one row, and the attention mask lets each see only its own ancestors. So the
examples in the prompt are read once, a sentence once for all its samples, and neither padding
nor a finished sample costs anything.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

_ROOT = -1


class TokenTree:
    def __init__(self, network: Any) -> None:
        self._network = network
        self._cache = DynamicCache()
        self._children: dict[tuple[int, int], int] = {}  # A node is its place in the cache.
        self._size = 0

    @torch.inference_mode()
    def logits(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """Each sequence's next-token logits. Only tokens not yet in the tree are computed."""
        known = self._size
        tokens: list[int] = []
        ancestors: list[Tensor] = []
        ends = []
        for sequence in sequences:
            path, added = self._grow(sequence, known)
            ends.append(path[-1] - known)
            nodes = torch.tensor(path)
            for depth in range(len(path) - added, len(path)):
                tokens.append(sequence[depth])
                ancestors.append(nodes[: depth + 1])

        device, dtype = self._network.device, self._network.dtype
        mask = torch.full((len(tokens), self._size), torch.finfo(dtype).min, dtype=dtype)
        for row, visible in zip(mask, ancestors, strict=True):
            row[visible] = 0
        wanted, order = torch.tensor(ends, device=device).unique(return_inverse=True)
        output = self._network(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([[len(each) - 1 for each in ancestors]], device=device),
            attention_mask=mask[None, None].to(device),
            cache=self._cache,
            use_cache=True,
            logits_to_keep=wanted,
        )
        return output.logits[0, order].float()

    def prune(self, size: int) -> None:
        """Forget all but the first `size` tokens that were read."""
        if size < self._size:
            self._cache.crop(size - self._size)
            self._children = {edge: node for edge, node in self._children.items() if node < size}
            self._size = size

    def _grow(self, sequence: Sequence[int], known: int) -> tuple[list[int], int]:
        """The sequence's nodes, and how many of them are new."""
        before = self._size
        path: list[int] = []
        for depth, token in enumerate(sequence, 1):
            edge = (path[-1] if path else _ROOT, token)
            node = self._children.get(edge)
            # Logits are not stored, so a last token from an earlier call is read again.
            if node is None or (node < known and depth == len(sequence)):
                node = self._size
                self._children.setdefault(edge, node)
                self._size += 1
            path.append(node)
        return path, self._size - before
