"""Examples as a SeqCopyNet trains on them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from copynet.sources import encode_source
from copynet.spans import Target, build_target
from copynet.tokens import Source, Word
from copynet.vocabulary import Vocabulary
from copynet.words import split_words
from seqco.common.batches import chunks
from seqco.common.errors import notice
from seqco.common.examples import Example
from seqco.common.reports import word_shares

Pair = tuple[Source, list[Word]]


def encode_pair(example: Example, source_limit: int, tokenized: bool) -> Pair:
    target = split_words(example.targets[0], tokenized or bool(example.tags))
    return encode_source(example, source_limit, tokenized), target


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
