"""Scores as on the poster: on lower-cased tokens, never on the readable text."""

from collections import Counter
from collections.abc import Mapping, Sequence

from copynet.words import tokens_of
from seqco.common.examples import Example
from seqco.common.scores import Scorer


def as_tokens(text: str, tokenized: bool) -> str:
    return " ".join(tokens_of(text, tokenized))


def token_scorer(examples: Sequence[Example], tokenized: bool, limited_recall: bool = False) -> Scorer:
    references = [[as_tokens(text, tokenized or bool(one.tags)) for text in one.targets] for one in examples]
    return Scorer(references, tokenized=True, limited_recall=limited_recall)


def word_shares(counts: Sequence[Mapping[str, int]]) -> dict[str, float]:
    """The percentage of words generated, copied alone and copied in spans."""
    totals = Counter[str]()
    for count in counts:
        totals.update(count)
    return {name: 100 * count / max(1, totals.total()) for name, count in totals.items()}
