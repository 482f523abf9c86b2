"""Examples as a SeqCopyNet trains on them."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from copynet.inference.generator import Generator
from copynet.spans import Target, build_target
from copynet.text.sources import checked, has_answer
from copynet.text.treebank import split_words
from copynet.tokens import Source, Word
from copynet.vocabulary import Vocabulary
from seqco.common.cli.errors import UserError, notice
from seqco.common.reading.corpus import Corpus
from seqco.common.reading.examples import Example
from seqco.common.running.batches import chunks
from seqco.common.scoring.printing import word_shares

Pair = tuple[Source, list[Word]]
MEASURED = (
    "max_source_length",
    "max_target_length",
    "max_length",
    "length_penalty",
    "batch_size",
    "steps",
    "valid_every",
    "log_every",
)


def target_words(example: Example, tokenized: bool) -> list[Word]:
    return split_words(example.targets[0], tokenized or bool(example.tags))


def encode_pair(example: Example, generator: Generator) -> Pair:
    return generator.source_of(example), target_words(example, generator.tokenized)


def target_of(pairs: Sequence[Pair], vocabulary: Vocabulary, longest: int, limit: int, device: Any = "cpu") -> Target:
    targets = [[word.token for word in words[:limit]] for _, words in pairs]
    return build_target([source.tokens for source, _ in pairs], targets, vocabulary, longest, device)


def word_counts(target: Target) -> Counter[str]:
    """The poster's chart: how the gold path writes the targets' words."""
    sizes, generated = target.copied[3], target.generated.size(1) - len(target.words)  # without the end symbols
    alone, in_spans = int((sizes == 1).sum()), int(sizes[sizes > 1].sum())
    return Counter({"generated": generated, "copied alone": alone, "copied in spans": in_spans})


def describe(pairs: Sequence[Pair], vocabulary: Vocabulary, longest: int, target_limit: int) -> None:
    notice(f"features: {', '.join(vocabulary.tags) or 'none'}")
    notice(f"{len(vocabulary.words):,} words, of which {vocabulary.output_size:,} can be generated")
    shares = word_shares(word_counts(target_of(part, vocabulary, longest, target_limit)) for part in chunks(pairs, 256))
    notice(f"words of {len(pairs):,} sampled targets: " + ", ".join(f"{n} {share:.1f}%" for n, share in shares.items()))
    for part, cut in (
        ("source", sum(source.was_cut for source, _ in pairs)),
        ("target", sum(len(target) > target_limit for _, target in pairs)),
    ):
        if cut:
            notice(f"{cut / len(pairs):.1%} of {len(pairs):,} sampled {part}s are cut at --max-{part}-length")


def asks_questions(first: Sequence[Example], is_named: bool) -> bool:
    """Whether data is for questions. A column called `answer` beside a summary, or that is not in the text, is not."""

    def has_question(example: Example) -> bool:
        names = {name.strip().casefold() for name in example.record}
        if is_named or not names or "question" in names:
            return has_answer(example)
        with suppress(UserError):
            return not names & {"summary", "highlights", "compressed"} and has_answer(checked(example, True))
        return False

    return 2 * sum(map(has_question, first)) >= len(first) > 0


def measure(corpus: Corpus, questions: bool) -> dict[str, Any]:
    """The settings that `--preset own-data` takes from the data."""
    source, target = (int(np.percentile(words, 99) * 1.25) + 5 for words in (corpus.source_words, corpus.target_words))
    batch_size = 64 if len(corpus) > 5000 else 16
    per_epoch = math.ceil(len(corpus) / batch_size)
    steps = min(max(4 * per_epoch, 600), 30 * per_epoch)
    return dict(
        max_source_length=min(source, 400), max_target_length=min(target, 200), max_length=min(target, 200),
        length_penalty=1.3 if questions else 1.0, batch_size=batch_size, steps=steps,
        valid_every=min(2000, math.ceil(steps / 4)), log_every=min(100, math.ceil(steps / 30)),
    )  # fmt: skip


def sort_keys(corpus: Corpus, began_in_format: int) -> np.ndarray:
    """By target length to within two words, and then by source length, up and down in turn to avoid jumps."""
    source, target = np.asarray(corpus.source_words, dtype=int), np.asarray(corpus.target_words, dtype=int)
    if began_in_format == 1:
        return (10 * np.log(source)).astype(int) * 1000 + target
    return target // 2 * 10**8 + np.where(target // 2 % 2, source, -source)
