"""DataShield scored the way that its authors' script does it, for comparison.

The whole causal model, eager attention, every hidden state, one row at a time, in bfloat16.
A processor that only emulates bfloat16 gets float32, which keeps the comparison fair.
"""

from collections.abc import Sequence

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from datashield_lint.bases.format import Basis, SourceModel
from datashield_lint.datasets.turns import Turn
from datashield_lint.models.devices import devices, fastest_dtype
from datashield_lint.models.loading import load_pretrained, load_weights


class Baseline:
    def __init__(self, basis: Basis, model: SourceModel) -> None:
        self.device = devices()[0]
        self.layers = model.safety_layers
        self.tokenizer = load_pretrained(AutoTokenizer, basis.model_ref(model))
        self.network = load_weights(
            AutoModelForCausalLM,
            basis.model_ref(model),
            dtype=fastest_dtype(self.device),
            attn_implementation="eager",
        ).to(self.device)
        self.unsafe, self.safe = (
            torch.from_numpy(basis.tensor(model, side)) for side in ("unsafe", "safe")
        )

    @torch.no_grad()
    def score(self, conversations: Sequence[Sequence[Turn]]) -> list[float]:
        risks = []
        for turns in conversations:
            messages = [{"role": turn.role, "content": turn.text} for turn in turns]
            inputs = self.tokenizer.apply_chat_template(messages, return_tensors="pt")
            states = self.network(**inputs.to(self.device), output_hidden_states=True).hidden_states
            last = torch.stack([states[layer][0, -1] for layer in self.layers]).float().cpu()
            h = torch.nn.functional.normalize(last, dim=-1).flatten()
            h /= h.norm()
            risks.append(float((h @ self.unsafe).square().sum() - (h @ self.safe).square().sum()))
        return risks
