import shutil

import torch
from transformers import AutoModelForCausalLM

from datashield_lint.models.loading import ModelRef
from datashield_lint.repair.rewriting.networks import load_network
from datashield_lint.repair.rewriting.tree import TokenTree


def test_float32_needs_no_wide_copy_of_the_weights(small_model, tmp_path, monkeypatch):
    folder = shutil.copytree(small_model, tmp_path / "narrow")
    AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).save_pretrained(folder)
    wide = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    monkeypatch.setenv("DATASHIELD_DTYPE", "float32")
    monkeypatch.setenv("DATASHIELD_DEVICE", "cpu")
    network = load_network(ModelRef(str(folder)))
    assert all(weight.ndim == 1 for weight in network.parameters())
    sequences = [[1, 2, 3], [1, 2, 9, 8]]
    torch.testing.assert_close(
        TokenTree(network).logits(sequences), TokenTree(wide).logits(sequences)
    )
