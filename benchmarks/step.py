"""The trainer's step by itself, on made-up examples, for the benchmarks that count or time it."""

import random
from collections.abc import Sequence

import torch
from torch import nn

import train_seqco
from seqco.bart import Bart
from seqco.common.reading.examples import Example
from seqco.common.stored.sources import NONE
from seqco.common.training.corpus import Corpus
from seqco.common.training.splits import Data
from seqco.decoding import Decoding
from seqco.settings import Settings
from seqco.summaries.summarizer import Summarizer
from seqco.training.sampling import Sampler
from seqco.training.tensors import Batch, Batcher
from seqco.weights.tokenizer import learn_tokenizer

Lengths = Sequence[tuple[int, int]]  # the tokens of each source and of its summary


def made_up(lengths: Lengths) -> Corpus:
    """Short words of random letters. Each character is a token, as are <s> and </s>."""
    choose = random.Random(0)
    corpus = Corpus()
    for source, target in lengths:
        words = ["".join(choose.choices("abcdefg", k=3)) for _ in range(source + target)]
        text = " ".join(words)
        corpus.append(Example(text[: source - 2], (text[: target - 3] + ".",)))
    return corpus


class Step:
    """Each call trains on the same batch, with new samples, and neither logs nor saves."""

    def __init__(self, bart: Bart, settings: Settings, corpus: Corpus) -> None:
        summarizer = Summarizer(bart, learn_tokenizer([], 0), Decoding(force_bos=True))
        data = Data(corpus, [], [], NONE, 0, [], [])
        limit = bart.config.positions
        self.batcher = Batcher(summarizer, data, settings, limit, settings.precision)
        self.model = train_seqco.build_seqco(bart, settings).to(bart.embedding.device)
        self.trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trained, lr=settings.learning_rate, fused=True)

    def __call__(self) -> float:
        """Returns the gradient's norm."""
        samples = Sampler(self.model, self.batcher, {}).sample(1)
        batch = Batch(self.batcher.examples(1), samples)
        train_seqco.forward_backward(self.model, batch, self.batcher)
        grad_norm = nn.utils.clip_grad_norm_(self.trained, self.batcher.settings.clip_norm).item()
        self.optimizer.step()
        self.model.update_target()
        self.optimizer.zero_grad()
        return grad_norm
