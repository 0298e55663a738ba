"""One model's part of the gate: a small subspace of its hidden states, and the votes in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datashield_lint.bases.format import Basis, SourceModel
from datashield_lint.models.pooling import POOLS


@dataclass(frozen=True)
class Readout:
    """Each pool has a direction for each label, the harmful one first. The last is for sentences.

    Pooling and projection commute, so tokens are projected on the device and pooled afterwards.
    """

    directions: NDArray[np.float32]  # (layers * width, pools * labels + 1)
    offsets: NDArray[np.float32]  # (labels + 1,)

    @classmethod
    def of(cls, basis: Basis, model: SourceModel) -> "Readout":
        return cls(basis.tensor(model, "directions"), basis.tensor(model, "offsets"))

    def votes(self, pooled: NDArray[np.float32]) -> NDArray[np.float32]:
        """The vote on a projected and pooled passage, then one for each of its sentences."""
        pools = len(POOLS)
        own = np.einsum("ppl->l", pooled[:pools, :-1].reshape(pools, pools, -1))
        whole = log_odds(own + self.offsets[:-1])
        return np.append(whole, pooled[pools:, -1] + self.offsets[-1])


def log_odds(coordinates: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of the harmful label against all the others: it must beat the nearest of them."""
    return coordinates[..., 0] - np.logaddexp.reduce(coordinates[..., 1:], axis=-1)
