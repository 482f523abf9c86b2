"""Scores as on the poster: on lower-cased tokens, never on the readable text."""

from collections.abc import Sequence

from copynet.words import tokens_of
from seqco.common.examples import Example
from seqco.common.scores import Scorer


class TokenScorer(Scorer):
    def __init__(self, examples: Sequence[Example], tokenized: bool, limited_recall: bool = False) -> None:
        def as_tokens(text: str, example: Example) -> str:
            return " ".join(tokens_of(text, tokenized or bool(example.tags)))

        references = [[as_tokens(text, one) for text in one.targets] for one in examples]
        super().__init__(references, True, limited_recall, [as_tokens(one.source, one) for one in examples])
        self.has_tokens = tokenized

    def prepared(self, outputs: Sequence[str]) -> list[str]:
        """Outputs may be tokens already. Splitting them again could take apart a token of their source."""
        prepared = []
        for output, source, references in zip(outputs, self.sources, self.references, strict=True):
            known = {token for text in (source, *references) for token in text.split(" ")}
            is_tokens = all(part in known or tokens_of(f"{part} x") == [part, "x"] for part in output.split(" "))
            prepared.append(" ".join(tokens_of(output, self.has_tokens or is_tokens)))
        return prepared
