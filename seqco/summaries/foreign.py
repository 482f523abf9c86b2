"""Text that an English BART cannot summarize. It would misspell it, so we quote it instead."""

from functools import cache
from typing import Any

import regex

from seqco.common.errors import optional
from seqco.common.reading.sentences import split_sentences
from seqco.summaries.condensing import condense
from seqco.weights.tokenizer import Tokenizer

FINAL_STOP = regex.compile(r"\p{Sentence_Terminal}\W{0,3}$")
LATIN = regex.compile(r"\p{Latin}")
OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]\p{M}*")  # a letter, with its accents
SAMPLE = 5000  # characters, which is about as much as BART reads
ENGLISH_RULED_OUT = 0.001  # its probability. English that is full of names can have as little as 1%


def is_foreign(text: str) -> bool:
    """Only if one other language is likely. A list of names or figures fits none well."""
    sample = text[:SAMPLE]
    # The identifier weighs bytes, so a few words in another script would outweigh all the others.
    if len(LATIN.findall(sample)) > len(OTHER_SCRIPT.findall(sample)):
        sample = OTHER_SCRIPT.sub("", sample)
    ranked = identifier().rank(sample)
    _, best = ranked[0]
    return best > 1 / 3 and dict(ranked)["en"] < ENGLISH_RULED_OUT


@cache
def identifier() -> Any:
    langid = optional("py3langid.langid", "telling whether a text is English")
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)


def quote(text: str, tokenizer: Tokenizer, room: int) -> str:
    """A summary of the text's own sentences, in at most `room` tokens."""
    sentences = [sentence for sentence in split_sentences(text) if FINAL_STOP.search(sentence)]
    return condense([text], ["\n".join(sentences) or text], tokenizer, room)
