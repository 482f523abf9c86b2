"""A `Generator` from a run folder or a checkpoint."""

import os
from functools import partial
from pathlib import Path

import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.inference.generator import Generator
from copynet.inference.probe import probe
from copynet.selective import OpenVocabulary, SelectiveCopyNet
from copynet.seq2seq import Config
from copynet.vocabulary import Vocabulary
from seqco.common.errors import UserError
from seqco.common.stored.checkpoints import load_checkpoint, unpacking
from seqco.common.stored.config import find_checkpoint
from seqco.common.stored.migration import Stored
from seqco.common.stored.probes import check_probe, with_probe


def build(config: Config, words: Vocabulary) -> tuple[SeqCopyNet, Vocabulary]:
    """A model with random weights, and the kind of vocabulary that it needs."""
    if not config.selective_read:
        return SeqCopyNet(config), words
    vocabulary = OpenVocabulary(words.words, words.output_size, words.tags, words.spellings)
    return SelectiveCopyNet(config), vocabulary


def load_generator(run: str | os.PathLike[str], allow_edits: bool = False) -> Generator:
    path = find_checkpoint(run)
    if path is None:
        fix = "name a run folder that train_copynet.py has saved into"
        raise UserError(f"{run} has no checkpoint; {fix}")
    saved = load_checkpoint(path, "copynet")
    return unpack_generator(saved["model"], path, allow_edits)


def pack_with_probe(generator: Generator) -> Stored:
    """The model of a checkpoint."""
    return with_probe(generator.pack(), probe(generator.model, generator.vocabulary))


def unpack_generator(packed: Stored, path: Path, allow_edits: bool = False) -> Generator:
    """The inverse of `pack_with_probe`."""
    # Building a model draws its weights, which should not move the caller's random numbers.
    with unpacking(path), torch.random.fork_rng(devices=[]):
        model, vocabulary = build(Config(**packed["config"]), Vocabulary(**packed["vocabulary"]))
        model.load_state_dict(packed["weights"])
        if not allow_edits:
            check_probe(packed, partial(probe, model, vocabulary), path, "copynet")
        decoding = Decoding(**packed["decoding"])
        return Generator(model, vocabulary, decoding, packed["asks_questions"])
