"""An example as the encoder takes it: the sentence that holds the answer, in words, with a tag for each feature."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from copynet.text.answers import around_answer, find_answer
from copynet.text.treebank import split_words
from copynet.tokens import Source, Word
from seqco.common.errors import UserError, check
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import BOUNDARIES, sentence_ends
from seqco.common.scoring.scores import UNSPACED_CHARACTER

NQG_FEATURES = ("answer", "case", "pos", "ner")  # in the order of Example.tags
# Ours: how far a word is from the answer; and its last letters, which hint at what an unknown word is.
FEATURES = (*NQG_FEATURES, "distance", "ending")
ANSWER_FEATURES = {"answer", "distance"}
FARTHEST = 15  # words beyond this distance share a tag
DIGIT = re.compile("[0-9]")

cached_sentence_ends = lru_cache(1)(sentence_ends)  # SQuAD asks several questions in a row about one paragraph


def has_answer(example: Example) -> bool:
    return bool(example.answer.strip() or (example.tags and "B" in example.tags[0].split()))


def checked(
    example: Example, needs_answer: bool, boundaries: tuple[str, ...] = tuple(BOUNDARIES), exact: bool = False
) -> Example:
    """Refuse what cannot be encoded. With an answer, keep only the sentence that holds it."""
    for feature, line in zip(NQG_FEATURES, example.tags):
        if line and len(line.split()) != len(re.findall("[^ ]+", example.source)):
            raise UserError(f"{example.place}: the {feature} tags and the tokens differ in number; repair the line")
    if needs_answer and example.source.strip() and not has_answer(example):
        fix = "give it after a tab or in --answer-field, or let `generate --pick-answers N` choose"
        raise UserError(f"{example.place}: the answer is missing; {fix}")
    if not example.answer.strip():
        return example
    cut = around_answer(example, *find_answer(example, exact), cached_sentence_ends(example.source, boundaries))
    return cut._replace(answer=example.answer.strip()) if exact else cut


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


def encode_pair(example: Example, limit: int, tokenized: bool) -> tuple[Source, list[Word]]:
    return encode_source(example, limit, tokenized), split_words(example.targets[0], tokenized or bool(example.tags))


def check_spaced(sources: Sequence[str]) -> None:
    """Where words have no spaces between them, a whole clause would count as one."""
    unspaced = sum(len(UNSPACED_CHARACTER.findall(text)) > 5 * len(text.split()) for text in sources)
    fix = "put spaces between the words, or between the characters, in sources and targets alike"
    check(10 * unspaced < len(sources), f"the data is in a script without spaces, such as Chinese or Japanese; {fix}")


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
