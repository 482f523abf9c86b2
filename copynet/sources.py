"""An example as the encoder takes it: the sentence that holds the answer, in words, with a tag for each feature."""

import re
from bisect import bisect_left, bisect_right
from functools import lru_cache

from copynet.tokens import Source
from copynet.words import split_words
from seqco.common.errors import UserError
from seqco.common.examples import Example
from seqco.common.sentences import sentence_ends

NQG_FEATURES = ("answer", "case", "pos", "ner")  # in the order of Example.tags
# Ours: how far a word is from the answer; and its last letters, which hint at what an unknown word is.
FEATURES = (*NQG_FEATURES, "distance", "ending")
ANSWER_FEATURES = {"answer", "distance"}
FARTHEST = 15  # words beyond this distance share a tag
DIGIT = re.compile("[0-9]")

cached_sentence_ends = lru_cache(1)(sentence_ends)  # SQuAD asks several questions in a row about one paragraph


def has_answer(example: Example) -> bool:
    return bool(example.answer.strip() or (example.tags and "B" in example.tags[0].split()))


def checked(example: Example, needs_answer: bool) -> Example:
    """Refuse what cannot be encoded. With an answer, keep only the sentence that holds it."""
    for feature, line in zip(NQG_FEATURES, example.tags):
        if line and len(line.split()) != len(re.findall("[^ ]+", example.source)):
            raise UserError(f"{example.place}: the {feature} tags and the tokens differ in number; repair the line")
    if needs_answer and example.source.strip() and not has_answer(example):
        raise UserError(f"{example.place}: the answer is missing; give it after a tab, or in --answer-field")
    if not example.answer.strip():
        return example
    start, answer = find_answer(example), example.answer.strip()
    if example.tags:
        return example._replace(answer=answer, answer_start=start)
    ends = [0, *cached_sentence_ends(example.source)]
    first, last = ends[bisect_right(ends, start) - 1], ends[bisect_left(ends, start + len(answer))]
    sentence = example.source[first:last].lstrip()
    return example._replace(source=sentence, answer=answer, answer_start=start - (last - len(sentence)))


def find_answer(example: Example) -> int:
    source, answer, start = example.source, example.answer, example.answer_start
    if start >= 0:
        if not source.startswith(answer, start):
            raise UserError(f"{example.place}: the answer is not at its answer_start; correct the offset")
        return start + len(answer) - len(answer.lstrip())
    # As whole words if possible, so that "art" is not found in "party"; in its own case if possible.
    literal = re.escape(answer.strip())
    for pattern in (rf"(?<!\w){literal}(?!\w)", rf"(?i)(?<!\w){literal}(?!\w)", f"(?i){literal}"):
        if found := re.search(pattern, source):
            return found.start()
    raise UserError(f"{example.place}: the answer is not in its sentence; copy it from there exactly")


def encode_source(example: Example, limit: int, tokenized: bool) -> Source:
    """`example` has been `checked`. A source over `limit` words is cut so that its answer stays."""
    words = split_words(example.source, tokenized or bool(example.tags))
    tags = {feature: line.split() for feature, line in zip(NQG_FEATURES, example.tags) if line}
    if "case" in tags:  # lower-cased tokens, whose tags can give the capitals back
        words = [
            word._replace(text=capitalized(word.text)) if tag == "UP" else word
            for word, tag in zip(words, tags["case"])
        ]
    else:
        tags["case"] = ["UP" if word.text[0].isupper() else "LOW" for word in words]
    if example.answer.strip():
        start, end = example.answer_start, example.answer_start + len(example.answer)
        inside = [word.start < end and word.start + len(word.text) > start for word in words]
        tags["answer"] = ["O" if not now else "I" if before else "B" for before, now in zip([False, *inside], inside)]
    tags["ending"] = [DIGIT.sub("0", word.token[-3:]) for word in words]
    answer = [n for n, tag in enumerate(tags.get("answer", [])) if tag != "O"]
    if answer:
        offsets = (min(n - answer[0], 0) + max(n - answer[-1], 0) for n in range(len(words)))
        tags["distance"] = [str(max(-FARTHEST, min(offset, FARTHEST))) for offset in offsets]
    centred = min(answer[0], (answer[0] + answer[-1] + 1 - limit) // 2) if answer else 0
    first = max(0, min(centred, len(words) - limit))
    kept = slice(first, first + limit)
    return Source(words[kept], {feature: values[kept] for feature, values in tags.items()}, len(words) > limit)


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
