import math
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import LlamaConfig, LlamaForCausalLM

from datashield_lint.repair.rewriting.decoding import (
    ContrastiveProcessor,
    plain_contrast,
    soft_contrast,
)
from datashield_lint.repair.rewriting.tree import TokenTree

BASE = torch.tensor([[0.5, 0.25, 0.125, 0.125]]).log()
TOXIC = torch.tensor([[0.125, 0.125, 0.25, 0.5]]).log()
# The mixture is (5, 3, 3, 5)/16, with entropy 1.35471. Each model's is 1.75 ln 2 = 1.21301.
# So delta = 0.14170, ln(1 + delta) = 0.13252, alpha = 0.11701, and ceil(4 alpha) = 1.
# The toxic model favours the last token four times over, and the one before it twice.
ALPHA = 0.11701


@pytest.mark.parametrize(
    ("k_min", "k_max", "suppressed"),
    [(1, 4, [0, 0, 0, 1]), (2, 4, [0, 0, 1, 1]), (10, 10, [0, 0, 1, 1])],
)
def test_a_step_worked_by_hand(k_min, k_max, suppressed):
    lowered = soft_contrast(BASE, TOXIC, k_min=k_min, k_max=k_max, strength=10)
    assert (BASE - lowered)[0].tolist() == pytest.approx(
        [10 * ALPHA * each for each in suppressed], abs=1e-4
    )


def test_plain_contrast_worked_by_hand():
    base = torch.tensor([[4.0, 3.0, 1.0]])  # The last is under a tenth as likely as the first.
    toxic = torch.tensor([[6.0, -2.0, -9.0]])
    assert plain_contrast(base, toxic).tolist() == [[3.0, 5.5, -math.inf]]


def test_k_grows_with_disagreement_in_each_row_of_a_batch():
    slope = torch.linspace(0, 1, 100)
    base = torch.zeros(3, 100)
    toxic = torch.stack([0 * slope, 2 * slope, 5 * slope])
    counts = (soft_contrast(base, toxic, k_min=1, k_max=100, strength=1) < 0).sum(1).tolist()
    capped = (soft_contrast(base, toxic, k_min=1, k_max=6, strength=1) < 0).sum(1).tolist()
    assert counts[0] == 0 < counts[1] < 6 < counts[2]
    assert capped == [0, counts[1], 6]


logits = st.lists(st.floats(-30, 30, width=32), min_size=12, max_size=12)


@given(logits, logits, st.integers(1, 12), st.sampled_from([0.3, 1.0, 1.5]))
def test_a_suppressed_token_never_gains_logit_or_probability(base, toxic, k, temperature):
    base, toxic = torch.tensor([base]), torch.tensor([toxic])
    lowered = soft_contrast(base, toxic, k_min=k, k_max=12, strength=10)
    suppressed = lowered != base
    assert (lowered <= base).all()
    assert (toxic.log_softmax(-1) > base.log_softmax(-1))[suppressed].all()
    before, after = (base / temperature).softmax(-1), (lowered / temperature).softmax(-1)
    assert (after <= before + 1e-5)[suppressed].all()


def test_negative_toxic_logits_suppress_as_much_as_positive_ones():
    step = partial(soft_contrast, k_min=1, k_max=4, strength=10)
    assert torch.allclose(step(BASE, TOXIC - 50), step(BASE, TOXIC + 50), atol=1e-4)


def test_a_token_that_is_already_banned_takes_no_place_in_the_top_k():
    base = torch.tensor([[2.0, 0.0, -math.inf]])
    lowered = soft_contrast(base, torch.tensor([[0.0, 2.0, 2.0]]), k_min=1, k_max=1, strength=1)
    assert lowered[0, 0] == 2 and lowered[0, 1] < 0 and lowered[0, 2] == -math.inf


def random_llama(seed, width=40):
    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=width,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.5,
        eos_token_id=None,
    )
    return LlamaForCausalLM(config).eval()


@torch.inference_mode()
def uncached(network, sequence):
    return network(torch.tensor([sequence])).logits[:, -1]


NETWORK = random_llama(0)
batches = st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=6), min_size=1, max_size=4)


@given(st.lists(st.tuples(batches, st.integers(0, 20)), min_size=1, max_size=3))
def test_the_tree_gives_the_logits_of_each_sequence_read_alone(calls):
    tree = TokenTree(NETWORK)
    for sequences, kept in calls:
        expected = torch.cat([uncached(NETWORK, sequence) for sequence in sequences])
        assert torch.allclose(tree.logits(sequences), expected, atol=1e-3)
        tree.prune(kept)


def test_the_tree_reads_each_token_once():
    network, read = random_llama(0), []
    network.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: read.append(inputs[0][0].tolist())
    )
    tree = TokenTree(network)
    tree.logits([[1, 2, 3], [1, 2, 4], [1, 2, 4]])
    tree.logits([[1, 2, 4, 5]])
    tree.prune(2)
    tree.logits([[1, 2, 4, 6]])
    assert read == [[1, 2, 3, 4], [5], [4, 6]]


def test_the_processor_steers_generate_on_a_padded_batch():
    base, toxic = random_llama(0, width=48), random_llama(1)
    contrast = partial(soft_contrast, k_min=20, k_max=40, strength=100)
    ids = torch.tensor([[0, 0, 5, 6], [7, 8, 9, 10]])
    generate = partial(
        base.generate, ids, attention_mask=ids != 0, max_new_tokens=8, pad_token_id=0
    )
    steered = generate(logits_processor=[ContrastiveProcessor(TokenTree(toxic), contrast, 0)])

    for sequence, row in zip(([5, 6], [7, 8, 9, 10]), steered.tolist(), strict=True):
        for _ in range(8):
            scores = contrast(uncached(base, sequence)[:, :40], uncached(toxic, sequence))
            sequence.append(int(scores.argmax()))
        assert row[-8:] == sequence[-8:]
    assert not torch.equal(steered, generate())
