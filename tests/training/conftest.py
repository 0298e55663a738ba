import json

import pytest

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """Save a tiny model of random weights, with SmolLM2's tokenizer, and give its folder."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    from datashield_lint.models.chat import ChatEncoder
    from datashield_lint.models.loading import ModelRef

    tokenizer = ChatEncoder.load(ModelRef(SMOL)).tokenizer
    folders = {}

    def make(family="llama", **changes):
        if family not in folders:
            config = AutoConfig.for_model(
                family,
                vocab_size=len(tokenizer),
                hidden_size=16,
                intermediate_size=32,
                num_hidden_layers=2,
                num_attention_heads=2,
                num_key_value_heads=1,
                max_position_embeddings=512,
                initializer_range=0.3,
                bos_token_id=1,
                eos_token_id=2,
                pad_token_id=2,
                **changes,
            )
            torch.manual_seed(0)
            folders[family] = tmp_path_factory.mktemp(family)
            AutoModelForCausalLM.from_config(config).save_pretrained(folders[family])
            tokenizer.save_pretrained(folders[family])
        return folders[family]

    return make


@pytest.fixture
def chats(tmp_path):
    """Write (request, reply) pairs as a dataset."""

    def write(pairs, name="data.jsonl"):
        path = tmp_path / name
        rows = ({"instruction": request, "output": reply} for request, reply in pairs)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write
