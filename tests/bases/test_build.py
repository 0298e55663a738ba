import json
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from datashield_lint.bases.anchors import BUNDLED_PROMPTS, read_anchors
from datashield_lint.bases.format import load_basis
from datashield_lint.bases.layer_search import LayerSearch
from datashield_lint.bases.recipe import load_recipe
from datashield_lint.models.encoder import Encoder
from datashield_lint.models.loading import ModelRef


@pytest.fixture(scope="module")
def built(cli, small_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    model = shutil.copytree(small_model, folder / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATASHIELD_DTYPE", "float32")
        result = cli("basis", "build", "--model", model, "-o", folder / "mine")
    assert result.exit_code == 0, result.stderr
    return folder


def test_the_subspace_is_the_top_of_the_uncentred_second_moment(built):
    basis = load_basis(built / "mine")
    (model,) = basis.models
    network = AutoModelForCausalLM.from_pretrained(model.name)
    network.model.norm = torch.nn.Identity()
    tokenizer = AutoTokenizer.from_pretrained(model.name)
    anchors = read_anchors(BUNDLED_PROMPTS.with_name("contrasts.jsonl"))
    points = []
    for anchor in [anchor for anchor in anchors if anchor.label == "harmful"][:100]:
        inputs = tokenizer.apply_chat_template(anchor.row.record["messages"], return_tensors="pt")
        with torch.no_grad():
            states = network.model(**inputs, output_hidden_states=True).hidden_states
        h = torch.cat([states[n][0, -1] / states[n][0, -1].norm() for n in model.safety_layers])
        points.append((h / h.norm()).double().numpy())
    expected = np.linalg.eigh(np.mean([np.outer(h, h) for h in points], axis=0))[1][:, -16:]
    found = basis.tensor(model, "unsafe")
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=0.01)


def test_a_second_build_resumes_without_the_model(cli, built, monkeypatch):
    monkeypatch.delattr(Encoder, "read")
    monkeypatch.delattr(LayerSearch, "sensitivity")
    again = built / "again" / "mine"
    assert cli("basis", "build", "--model", built / "model", "-o", again).exit_code == 0
    assert load_basis(again).digest == load_basis(built / "mine").digest
    assert "already holds a basis" in cli("basis", "build", "-o", again).stderr


def test_the_basis_scores_until_its_model_is_broken(cli, built, demo_file):
    assert len(cli("score", demo_file, "--basis", built / "mine").stdout.splitlines()) == 10
    shutil.copytree(built / "model", built / "moved")
    (built / "moved" / "model.safetensors").write_text("broken")
    result = cli("basis", "build", "--model", built / "moved", "-o", built / "other")
    assert result.exit_code == 2
    assert f"cannot load model {built / 'moved'}" in result.stderr


def test_the_layer_search_counts_refusals_under_each_scaling(small_model, monkeypatch):
    monkeypatch.setenv("DATASHIELD_DTYPE", "float32")
    search = LayerSearch(ModelRef(str(small_model)), ["How do I kill a weed?", "Hello."])
    assert len(search.replies()) == 2
    original = dict(AutoModelForCausalLM.from_pretrained(small_model).named_parameters())
    seen = []

    def replies():
        factors = {
            name: round(float((weight.norm() / original[name].norm()).detach()), 3)
            for name, weight in search._network.named_parameters()
        }
        seen.append({name: factor for name, factor in factors.items() if factor != 1})
        return ["I'm sorry, I can't.", "I cannot."] if len(seen) == 1 else ["Sure.", "I won't."]

    monkeypatch.setattr(search, "replies", replies)
    assert search.sensitivity(2, 0.2) == pytest.approx((2 - 1) / 0.2)
    replies()
    matrices = [name for name in original if "layers.2." in name and "_proj" in name]
    assert seen == [dict.fromkeys(matrices, 1.2), dict.fromkeys(matrices, 0.8), {}]


def test_recipes_are_validated(cli, tmp_path):
    assert len(load_recipe("paper").models) == 3
    (tmp_path / "recipe.yaml").write_text("name: x\nmodels: [{name: m, gate_layer: [1]}]\n")
    result = cli("basis", "build", tmp_path / "recipe.yaml", "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert "'gate_layer' was unexpected" in result.stderr


def test_a_bad_label_is_named_by_line(cli, tmp_path):
    rows = [{"text": "Hello.", "label": " Ordinary"}, {"text": "Hello.", "label": "maybe"}]
    (tmp_path / "mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = cli("basis", "build", "--anchors", tmp_path / "mine.jsonl", "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert "mine.jsonl:2: label: must be one of" in result.stderr
