"""An example as the encoder takes it: its answer's sentence, as words with their tags."""

import re
from collections.abc import Sequence
from functools import lru_cache

from copynet.text.answers import around_answer, find_answer
from copynet.text.treebank import split_words
from copynet.tokens import ANSWER_FEATURES, NQG_FEATURES, Source, Word
from seqco.common.errors import UserError
from seqco.common.flags import Values
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import BOUNDARIES, sentence_ends

FARTHEST = 15  # the words that are further than this from the answer share a tag
DIGIT = re.compile("[0-9]")

# SQuAD asks several questions in a row about one paragraph.
cached_sentence_ends = lru_cache(maxsize=1)(sentence_ends)


def has_answer(example: Example) -> bool:
    is_tagged = bool(example.tags) and "B" in example.tags[0].split()
    return is_tagged or bool(example.answer.strip())


def checked(
    example: Example,
    needs_answer: bool,
    boundaries: tuple[str, ...] = tuple(BOUNDARIES),
    exact: bool = False,
) -> Example:
    """Refuse what cannot be encoded. With an answer, keep only the sentence that holds it."""
    for feature, line in zip(NQG_FEATURES, example.tags):
        if line and len(line.split()) != len(re.findall("[^ ]+", example.source)):
            cause = f"the {feature} tags and the tokens differ in number"
            raise UserError(f"{example.place}: {cause}; repair the line")
    if needs_answer and example.source.strip() and not has_answer(example):
        fix = "give it after a tab or in --answer-field, or let `generate --pick-answers N` choose"
        raise UserError(f"{example.place}: the answer is missing; {fix}")
    if not example.answer.strip():
        return example
    start, end = find_answer(example, exact)
    cut = around_answer(example, start, end, cached_sentence_ends(example.source, boundaries))
    return cut._replace(answer=example.answer.strip()) if exact else cut


def as_trained(settings: Values, answers: bool, example: Example) -> Example:
    """`checked`, by the rules that a stored run has in its `settings`."""
    needs_answer = answers and any(name in ANSWER_FEATURES for name in settings["features"])
    exact = settings.get("exact_answers", False)
    return checked(example, needs_answer, tuple(settings["boundaries"]), exact)


def encode_pair(example: Example, limit: int, tokenized: bool) -> tuple[Source, list[Word]]:
    target = split_words(example.targets[0], tokenized or bool(example.tags))
    return encode_source(example, limit, tokenized), target


def encode_source(example: Example, limit: int, tokenized: bool) -> Source:
    """`example` has been `checked`. A source over `limit` words is cut so that its answer stays."""
    words = split_words(example.source, tokenized or bool(example.tags))
    tags = {feature: line.split() for feature, line in zip(NQG_FEATURES, example.tags) if line}
    if "case" in tags:  # the tokens are lower-cased, and these tags give the capitals back
        words = [with_case(word, tag) for word, tag in zip(words, tags["case"])]
    else:
        tags["case"] = ["UP" if word.text[0].isupper() else "LOW" for word in words]
    if example.answer.strip():
        end = example.answer_start + len(example.answer)
        tags["answer"] = answer_tags(words, example.answer_start, end)
    tags["ending"] = [DIGIT.sub("0", word.token[-3:]) for word in words]

    first = 0
    answer = [position for position, tag in enumerate(tags.get("answer", [])) if tag != "O"]
    if answer:
        tags["distance"] = distance_tags(len(words), answer[0], answer[-1])
        centred = (answer[0] + answer[-1] + 1 - limit) // 2
        first = max(0, min(centred, answer[0], len(words) - limit))
    kept = slice(first, first + limit)
    tags = {feature: values[kept] for feature, values in tags.items()}
    return Source(words[kept], tags, was_cut=len(words) > limit)


def answer_tags(words: Sequence[Word], start: int, end: int) -> list[str]:
    """B for the answer's first word, I for its other words, and O for the rest."""
    tags = []
    was_inside = False
    for word in words:
        is_inside = word.start < end and word.start + len(word.text) > start
        if is_inside:
            tags.append("I" if was_inside else "B")
        else:
            tags.append("O")
        was_inside = is_inside
    return tags


def distance_tags(count: int, first: int, last: int) -> list[str]:
    """How far each word is before or after the answer, whose words are `first` to `last`."""
    tags = []
    for position in range(count):
        if position < first:
            distance = max(position - first, -FARTHEST)
        else:
            distance = min(max(position - last, 0), FARTHEST)
        tags.append(str(distance))
    return tags


def with_case(word: Word, tag: str) -> Word:
    return word._replace(text=capitalized(word.text)) if tag == "UP" else word


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
