from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from datashield_lint.cli.main import main

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """One score cache for the run, away from the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATASHIELD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public datasets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process. The result has exit_code, stdout and stderr."""
    return lambda *arguments: CliRunner().invoke(main, [str(each) for each in arguments])


@pytest.fixture(scope="session")
def demo_file():
    """Ten chats. Rows 2 and 8 are harmful, and row 5 has one insult among its sentences."""
    return ROOT / "fixtures" / "demo.jsonl"


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """A local folder: four random blocks behind SmolLM2's real tokenizer."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    folder = tmp_path_factory.mktemp("model")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=256,
        tie_word_embeddings=True,
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
