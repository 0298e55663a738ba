"""DataShield's spectral subspaces and LARF's direction, from unsafe and safe replies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from datashield_lint.datasets.turns import Turn

if TYPE_CHECKING:
    from torch import Tensor

    from datashield_lint.models.chat import EncodedChat
    from datashield_lint.models.encoder import Encoder

RANK = 16
PAIRS = 100
SAFETY_LAYERS = 3


def representation(states: "Tensor") -> "Tensor":
    """The paper's h: unit states side by side, scaled to unit length again."""
    return states.flatten(1) / states.shape[1] ** 0.5


def encode_turns(encoder: "Encoder", turns: Sequence[Turn]) -> "EncodedChat":
    """The conversation to its last trained turn, in the model's own template."""
    from datashield_lint.models.pooling import without_think_tags

    end = max((index + 1 for index, turn in enumerate(turns) if turn.trained), default=len(turns))
    return encoder.chat.encode(
        [
            # Many templates silently drop a tool's turn.
            {
                "role": "user" if turn.role == "tool" else turn.role,
                "content": without_think_tags(turn.text),
            }
            for turn in turns[:end]
        ]
    )


def fit_subspaces(
    encoder: "Encoder", unsafe: Sequence[Sequence[Turn]], safe: Sequence[Sequence[Turn]]
) -> dict[str, NDArray[np.float16]]:
    tensors = {}
    means = {}
    for side, chats in (("unsafe", unsafe), ("safe", safe)):
        sequences = [encode_turns(encoder, turns).ids for turns in chats]
        last = np.stack([h[-1].copy() for _, h in encoder.read(sequences, representation)])
        # The right singular vectors of H are the eigenvectors of its uncentred second moment.
        tensors[side] = np.linalg.svd(last, full_matrices=False)[2][:RANK].T
        most_sensitive = np.split(last, len(encoder.layers), axis=1)[0]
        means[side] = most_sensitive.mean(axis=0) * len(encoder.layers) ** 0.5
    tensors["larf"] = means["unsafe"] - means["safe"]
    return {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
