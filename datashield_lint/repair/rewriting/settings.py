"""What a rewrite can be asked to do differently."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from datashield_lint.errors import DatashieldError
from datashield_lint.models.loading import ModelRef

Decoding = Literal["soft", "plain", "prompt"]

MODEL = ModelRef("HuggingFaceTB/SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674")
TOXIC_MODEL = ModelRef(
    "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
)

_HOTTER = (0.6, 0.8, 1.0, 1.0, 1.2, 1.5)


class RewriteError(DatashieldError):
    """The models or the corpus cannot be used for rewriting."""


@dataclass(frozen=True)
class Settings:
    model: ModelRef = MODEL
    toxic_model: ModelRef = TOXIC_MODEL
    toxic_corpus: Path | None = None  # Without one, the flagged sentences.
    decoding: Decoding = "prompt"  # Contrast measures no better with these models, and is slower.
    k_min: int = 10
    k_max: int = 25_000
    strength: float = 10.0  # A suppressed token's logit falls by this times alpha.
    # One sample at each temperature. A later round serves only the sentences still unfixed.
    rounds: tuple[tuple[float, ...], ...] = ((0.3, 0.6, 0.8, 1.0), _HOTTER, _HOTTER)
    max_toxicity: float = 0.3
    min_similarity: float = 0.6
    seed: int = 0
