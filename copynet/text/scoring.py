"""Scores as on the poster: on lower-cased tokens, never on the readable text."""

import re
from collections.abc import Sequence

from copynet.text.treebank import tokens_of
from seqco.common.errors import notice
from seqco.common.reading.examples import Example
from seqco.common.scoring.scores import Scorer, normalized

SHOWN_SPAN = re.compile(r"\[(?! )([^\[\]]+)(?<! )\]")


class TokenScorer(Scorer):
    def __init__(self, examples: Sequence[Example], tokenized: bool, limited_recall: bool = False) -> None:
        references = [[as_tokens(text, tokenized or bool(one.tags)) for text in one.targets] for one in examples]
        sources = [as_tokens(one.source, tokenized or bool(one.tags)) for one in examples]
        super().__init__(references, True, limited_recall, sources)
        self.examples, self.has_tokens = examples, tokenized

    def prepared(self, outputs: Sequence[str]) -> list[str]:
        """Outputs may be tokens already. Splitting them again could take apart a token of their source."""
        prepared = []
        for output, example, source, references in zip(
            outputs, self.examples, self.sources, self.references, strict=True
        ):
            output, known = without_shown_spans(output, example), set(" ".join([source, *references]).split())
            is_tokens = all(
                part in known or tokens_of(f"{part} x") == [part, "x"] for part in normalized(output).split()
            )
            prepared.append(normalized(as_tokens(output, self.has_tokens or is_tokens)))
        return prepared


def as_tokens(text: str, tokenized: bool) -> str:
    return "\n".join(" ".join(tokens_of(sentence, tokenized)) for sentence in normalized(text).split("\n"))


def without_shown_spans(output: str, example: Example) -> str:
    """Brackets that the example itself has around the same words are text, and stay."""
    own = {span.lower() for text in (example.source, *example.targets) for span in SHOWN_SPAN.findall(text)}
    plain = SHOWN_SPAN.sub(lambda span: span[0] if span[1].lower() in {*own, "x_sep"} else span[1], output)
    if plain != output:
        notice("some outputs have the brackets of --show-spans, which are not scored", once=True)
    return plain
