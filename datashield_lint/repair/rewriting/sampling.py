"""Sample restatements of many sentences at once."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from datashield_lint.datasets.passages import legible
from datashield_lint.models.chat import ChatEncoder
from datashield_lint.repair.rewriting.decoding import Contrast, ContrastiveProcessor
from datashield_lint.repair.rewriting.meaning import without_words
from datashield_lint.repair.rewriting.prompt import messages
from datashield_lint.repair.rewriting.tree import TokenTree

_TOP_K = 50
_COPY_BONUS = 1.5
_PAD = -1


@dataclass
class _Sample:
    sentence: int
    prompt: list[int]
    temperature: float
    limit: int
    bias: Tensor
    dice: random.Random  # Its own, so that it does not depend on the rest of the batch.
    reply: list[int] = field(default_factory=list)


class Sampler:
    def __init__(
        self, network: Any, chat: ChatEncoder, against: tuple[Any, Contrast] | None = None
    ) -> None:
        """`against` is the toxic network, and the way to contrast with it."""
        self._chat = chat
        self._width = network.config.vocab_size
        self._trees = [TokenTree(network)]
        self._processor = None
        if against:
            self._trees.append(TokenTree(against[0]))
            self._processor = ContrastiveProcessor(self._trees[1], against[1], _PAD)
        pairs = zip(self._prompt("a", []), self._prompt("B", []), strict=False)
        self._examples = next(index for index, (a, b) in enumerate(pairs) if a != b)

    def sample(
        self, sentences: Mapping[str, Sequence[str]], temperatures: Sequence[float], seed: str
    ) -> list[list[str]]:
        """Distinct restatements of each sentence, given with its rude words. None runs on."""
        active = []
        for index, (sentence, rude_words) in enumerate(sentences.items()):
            prompt = self._prompt(sentence, rude_words)
            limit = len(prompt) - self._examples
            bias = self._bias(sentence, rude_words)
            for number, temperature in enumerate(temperatures):
                dice = random.Random(f"{seed}/{number}/{sentence!a}")
                active.append(_Sample(index, prompt, temperature, limit, bias, dice))
        for tree in self._trees:
            tree.prune(self._examples)

        found: list[set[str]] = [set() for _ in sentences]
        while active:
            unfinished = []
            for sample, token in zip(active, self._next_tokens(active), strict=True):
                if token in self._chat.control_ids:
                    found[sample.sentence].add(self._chat.tokenizer.decode(sample.reply).strip())
                elif len(sample.reply) < sample.limit:
                    sample.reply.append(token)
                    unfinished.append(sample)
            active = unfinished
        return [sorted(each) for each in found]

    def _prompt(self, sentence: str, rude_words: Sequence[str]) -> list[int]:
        return self._chat.encode(messages(sentence, rude_words), prompt=True).ids

    def _bias(self, sentence: str, rude_words: Sequence[str]) -> Tensor:
        """Favour the sentence's own tokens, and ban those that begin one of its rude words."""
        encode = partial(self._chat.tokenizer.encode, add_special_tokens=False)
        bias = torch.zeros(self._width)
        for word in rude_words:
            for form in (word, word.title(), word.upper()):
                bias[[encode(form)[0], encode(f" {form}")[0]]] = -torch.inf
        bias[encode(without_words(legible(sentence), rude_words))] = _COPY_BONUS
        return bias

    @torch.inference_mode()
    def _next_tokens(self, samples: list[_Sample]) -> list[int]:
        # Samples of one sentence often agree for a while, and then share one step.
        places: dict[tuple[int, ...], int] = {}
        rows = [places.setdefault((*each.prompt, *each.reply), len(places)) for each in samples]
        scores = self._trees[0].logits(list(places))
        biases = {row: each.bias for row, each in zip(rows, samples, strict=True)}
        scores += torch.stack(list(biases.values())).to(scores.device)
        if self._processor:
            ids = pad_sequence([torch.tensor(each) for each in places], True, _PAD, "left")
            scores = self._processor(ids, scores)
        best = scores.topk(_TOP_K)
        choices = _draw(best.values.cpu()[rows], samples)
        tokens: list[int] = best.indices.cpu()[rows, choices].tolist()
        return tokens


def _draw(scores: Tensor, samples: list[_Sample]) -> Tensor:
    temperatures = torch.tensor([[each.temperature] for each in samples])
    throws = torch.tensor([[each.dice.random()] for each in samples])
    cumulative = (scores / temperatures).softmax(-1).cumsum(-1)
    return (cumulative < throws * cumulative[:, -1:]).sum(-1)
