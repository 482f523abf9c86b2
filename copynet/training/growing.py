"""Going on from a model: it keeps each word that it knows, and gets those of the new data."""

import dataclasses
from collections.abc import Iterable

import torch
import torch.nn.functional as F

from copynet.inference.generator import Generator
from copynet.inference.loading import build
from copynet.vocabulary import UNKNOWN, Vocabulary


def grown(start: Generator, learnt: Vocabulary) -> Generator:
    """`learnt` is the vocabulary that a new model would get from the new data."""
    old = start.vocabulary
    new = joined(old, learnt)
    config = dataclasses.replace(start.model.config, **sizes_of(new))
    model, vocabulary = build(config, new)

    # A new word starts near the unknown word, as which it was read, and is written as rarely as
    # an average word. It keeps its random values too, or training would be slow to tell it apart.
    weights = start.model.state_dict()
    drawn = model.state_dict()
    embedding = weights["embedding.weight"][UNKNOWN] + drawn["embedding.weight"]
    embedding[vocabulary.ids_of(old.words)] = weights["embedding.weight"]
    weights["embedding.weight"] = embedding
    for name in ("readout.words.weight", "readout.words.bias"):
        new_rows = weights[name].mean(dim=0) + drawn[name][old.output_size :]
        weights[name] = torch.cat([weights[name], new_rows])
    for number, count in enumerate(config.tag_counts):  # a new tag was read as no tag, as zeros
        name = f"encoder.features.{number}.weight"
        weights[name] = F.pad(weights[name], (0, 0, 0, count - len(weights[name])))
    model.load_state_dict(weights)
    return dataclasses.replace(start, model=model, vocabulary=vocabulary)


def joined(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    """The words that can be generated come first, so only they and the tags keep their ids."""
    generated = union(old.words[: old.output_size], new.words[: new.output_size])
    spellings = {word: text for word, text in new.spellings.items() if word not in old.index}
    tags = {}
    for name, old_tags in old.tags.items():
        tags[name] = union(old_tags, new.tags.get(name, []))
    return Vocabulary(
        words=union(generated, [*old.words, *new.words]),
        output_size=len(generated),
        tags=tags,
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
