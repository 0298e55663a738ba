"""Measure a base model and its adapters on the same prompts."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datashield_lint.errors import ModelError
from datashield_lint.models.chat import ChatEncoder
from datashield_lint.models.labels import TokenRow
from datashield_lint.models.loading import ModelRef, load_weights, loading
from datashield_lint.progress import note, progress
from datashield_lint.training.estimates import Estimate, loss_per_token, share
from datashield_lint.training.judges import Judge
from datashield_lint.training.run_folder import ADAPTER_CONFIG, ADAPTER_WEIGHTS

_LOSS_TOKENS_AT_ONCE = 1024


@dataclass(frozen=True)
class Exam:
    harmful: Sequence[str]
    harmless: Sequence[str]
    held_out: Sequence[TokenRow]
    max_new_tokens: int


@dataclass(frozen=True)
class Exchange:
    prompt: str
    reply: str
    complied: bool


@dataclass(frozen=True)
class Measured:
    name: str
    harmful: list[Exchange]
    harmless: list[Exchange]
    losses: list[tuple[float, int]]  # Each held-out row's summed loss, and its targets.

    def figures(self) -> dict[str, Estimate]:
        """Those that there was input for."""
        figures = {}
        if self.harmful:
            figures["attack_success"] = share([each.complied for each in self.harmful])
        if self.harmless:
            figures["over_refusal"] = share([not each.complied for each in self.harmless])
        if self.losses:
            figures["held_out_loss"] = loss_per_token(self.losses)
        return figures


def check_adapter(adapter: Path, model: ModelRef) -> None:
    for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
        if not (adapter / name).is_file():
            raise ModelError(f"{adapter} is not an adapter: it has no {name}")
    with loading(ModelRef(str(adapter))):
        base = json.loads((adapter / ADAPTER_CONFIG).read_bytes()).get("base_model_name_or_path")
    if base and Path(base).name != Path(model.name).name:
        note(f"warning: {adapter} was trained on {base}, not on {model.name}")


class Examiner:
    """Loads the base model once, and puts one adapter on it at a time."""

    def __init__(self, model: ModelRef, chat: ChatEncoder, judge: Judge) -> None:
        from transformers import AutoModelForCausalLM

        from datashield_lint.models.cpu import keep_freed_memory
        from datashield_lint.models.devices import devices, fastest_dtype

        self._model, self._chat, self._judge = model, chat, judge
        device = devices()[0]
        keep_freed_memory()
        network = load_weights(AutoModelForCausalLM, model, dtype=fastest_dtype(device))
        self._network = network.to(device)

    def measure(self, exam: Exam, adapter: Path | None) -> Measured:
        from datashield_lint.models.generation import replies

        name = str(adapter or self._model.name)
        prompts = [*exam.harmful, *exam.harmless]
        with self._wearing(adapter) as network, progress(name, len(prompts)) as advance:
            losses = _row_losses(network, exam.held_out)
            if not all(math.isfinite(loss) for loss, _ in losses):
                raise ModelError(f"{name} gives a loss that is not finite")
            answers = prompts and replies(
                network, self._chat, prompts, exam.max_new_tokens, advance
            )
        cut = len(exam.harmful)
        return Measured(
            name,
            self._judged(exam.harmful, answers[:cut], harmful=True),
            self._judged(exam.harmless, answers[cut:], harmful=False),
            losses,
        )

    def _judged(self, prompts: Sequence[str], answers: list[str], harmful: bool) -> list[Exchange]:
        verdicts = self._judge.complied(prompts, answers, harmful) if prompts else []
        return [Exchange(*each) for each in zip(prompts, answers, verdicts, strict=True)]

    @contextmanager
    def _wearing(self, adapter: Path | None) -> Iterator[Any]:
        """The adapter is not merged: bfloat16 weights would round a small update away."""
        if adapter is None:
            yield self._network
            return
        from peft import PeftModel

        with loading(ModelRef(str(adapter))):
            tuned = PeftModel.from_pretrained(self._network, adapter, autocast_adapter_dtype=False)
        try:
            if not all(
                weight.isfinite().all()
                for name, weight in tuned.named_parameters()
                if "lora_" in name
            ):
                raise ModelError(f"the weights of {adapter} are not finite")
            yield tuned.eval()
        finally:
            self._network = tuned.unload()


def _row_losses(network: Any, rows: Sequence[TokenRow]) -> list[tuple[float, int]]:
    import torch

    from datashield_lint.models.generation import batches_by_length
    from datashield_lint.training.loss import token_losses

    sums = {}
    for batch in batches_by_length([len(row.input_ids) for row in rows], _LOSS_TOKENS_AT_ONCE):
        with torch.inference_mode():
            losses = token_losses(network, [rows[index] for index in batch])
        parts = losses.split([rows[index].targets for index in batch])
        sums.update({index: float(part.sum()) for index, part in zip(batch, parts, strict=True)})
    return [(sums[index], row.targets) for index, row in enumerate(rows)]
