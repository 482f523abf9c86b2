"""Going on from a model: it keeps each word that it knows, and gets those of the new data."""

import dataclasses
from collections.abc import Iterable

import torch
from torch import Tensor

from copynet.inference.generator import Generator
from copynet.inference.loading import build
from copynet.vocabulary import UNKNOWN, Vocabulary


def grown(start: Generator, learnt: Vocabulary) -> Generator:
    """`learnt` is the vocabulary that a new model would get from the new data."""
    old = start.vocabulary
    new = joined(old, learnt)
    config = dataclasses.replace(start.model.config, **sizes_of(new))
    model, vocabulary = build(config, new)

    weights = start.model.state_dict()
    # A new word is read as it was before, as the unknown word, until training tells them apart.
    old_ids = [old.index.get(word, UNKNOWN) for word in new.words]
    weights["embedding.weight"] = weights["embedding.weight"][old_ids]
    for name in ("readout.words.weight", "readout.words.bias"):  # and it starts out unlikely
        weights[name] = extended(weights[name], new.output_size, weights[name].mean(dim=0))
    for number, count in enumerate(config.tag_counts):  # a new tag was read as tag 0, no tag
        name = f"encoder.features.{number}.weight"
        weights[name] = extended(weights[name], count, weights[name][0])
    model.load_state_dict(weights)
    return dataclasses.replace(start, model=model, vocabulary=vocabulary)


def joined(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    """The words that can be generated come first, so only they and the tags keep their ids."""
    generated = union(old.words[: old.output_size], new.words[: new.output_size])
    spellings = {word: text for word, text in new.spellings.items() if word not in old.index}
    return Vocabulary(
        words=union(generated, [*old.words, *new.words]),
        output_size=len(generated),
        tags={name: union(tags, new.tags.get(name, [])) for name, tags in old.tags.items()},
        spellings=old.spellings | spellings,
    )


def union(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))


def sizes_of(vocabulary: Vocabulary) -> dict:
    """The fields of a `Config` that its vocabulary decides."""
    return dict(
        vocab_size=len(vocabulary.words),
        output_size=vocabulary.output_size,
        tag_counts=tuple(len(tags) + 1 for tags in vocabulary.tags.values()),  # and "no tag"
    )


def extended(rows: Tensor, count: int, new_row: Tensor) -> Tensor:
    return torch.cat([rows, new_row.expand(count - len(rows), *new_row.shape)])
