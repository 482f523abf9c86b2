"""Scores as on the poster: on lower-cased tokens, and never on the readable text."""

import re
from collections.abc import Sequence
from functools import partial

from copynet.text.treebank import tokens_of
from seqco.common.errors import notice
from seqco.common.reading.examples import Example
from seqco.common.scoring.metrics import Scorer
from seqco.common.scoring.texts import normalized

SHOWN_SPAN = re.compile(r"\[(?! )([^\[\]]+)(?<! )\]")  # the brackets of --show-spans


class TokenScorer(Scorer):
    def __init__(
        self, examples: Sequence[Example], tokenized: bool, limited_recall: bool = False
    ) -> None:
        references = []
        sources = []
        for example in examples:
            has_tokens = tokenized or bool(example.tags)
            references.append([as_tokens(text, has_tokens) for text in example.targets])
            sources.append(as_tokens(example.source, has_tokens))
        super().__init__(references, tokenized=True, limited_recall=limited_recall, sources=sources)
        self.examples = examples
        self.has_tokens = tokenized

    def prepared(self, outputs: Sequence[str]) -> list[str]:
        """An output may be tokens already. Splitting it again could take one of them apart."""
        prepared = []
        rows = zip(outputs, self.examples, self.sources, self.references, strict=True)
        for output, example, source, references in rows:
            output = without_shown_spans(output, example)
            known = set(" ".join([source, *references]).split())
            is_tokens = all(word in known or is_token(word) for word in normalized(output).split())
            prepared.append(normalized(as_tokens(output, self.has_tokens or is_tokens)))
        return prepared


def is_token(word: str) -> bool:
    """Whether the tokeniser leaves a word as it is, inside a sentence."""
    return tokens_of(f"{word} x") == [word, "x"]


def as_tokens(text: str, tokenized: bool) -> str:
    sentences = normalized(text).split("\n")
    return "\n".join(" ".join(tokens_of(sentence, tokenized)) for sentence in sentences)


def without_shown_spans(output: str, example: Example) -> str:
    """Brackets that the example itself has around the same words are text, and stay."""
    kept = {"x_sep"}
    for text in (example.source, *example.targets):
        kept.update(span.lower() for span in SHOWN_SPAN.findall(text))
    plain = SHOWN_SPAN.sub(partial(without_brackets, kept), output)
    if plain != output:
        notice("some outputs have the brackets of --show-spans, which are not scored", once=True)
    return plain


def without_brackets(kept: set[str], span: re.Match[str]) -> str:
    return span[0] if span[1].lower() in kept else span[1]
