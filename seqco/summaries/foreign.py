"""Text that an English BART cannot summarize. It would misspell it, so we quote it instead."""

import regex

from seqco.common.reading.sentences import split_sentences
from seqco.summaries.condensing import condense
from seqco.weights.tokenizer import Tokenizer

WORDS = regex.compile(r"\b(?:\p{Ll}{2,}|\p{Lu}\p{Ll}+|\p{Lo}+)\b")  # and no numbers or acronyms
FINAL_STOP = regex.compile(r"\p{Sentence_Terminal}\W{0,3}$")
SAMPLE = 2000  # characters
SHORTEST_SAMPLE = 200  # bytes
ENGLISH_BYTES = 3.6  # in a token. English has about 5, and French and German about 3


def is_foreign(text: str, tokenizer: Tokenizer) -> bool:
    """An English BPE cuts the words of any other language into small pieces."""
    words = " " + " ".join(WORDS.findall(text[:SAMPLE]))
    size = len(words.encode())
    tokens = len(tokenizer.encode(words))
    return size > SHORTEST_SAMPLE and size / tokens < ENGLISH_BYTES


def quote(text: str, tokenizer: Tokenizer, room: int) -> str:
    """A summary of the text's own sentences, in at most `room` tokens."""
    sentences = [sentence for sentence in split_sentences(text) if FINAL_STOP.search(sentence)]
    return condense([text], ["\n".join(sentences) or text], tokenizer, room)
