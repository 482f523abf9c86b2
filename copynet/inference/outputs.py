"""A path of actions as a result: tokens to score, and text that looks typed."""

from collections.abc import Sequence
from typing import NamedTuple

from copynet.search import UNKNOWN_WORD, Action
from copynet.text.openers import OPENERS
from copynet.text.sources import capitalized
from copynet.text.treebank import TYPED, join_words
from copynet.tokens import Source, Word
from copynet.vocabulary import Vocabulary
from seqco.common.errors import one_line
from seqco.common.inference.models import Result

STOPS = (".", "?", "!")
BEFORE_A_CAPITAL = (*STOPS, "``", "`", "-lrb-", ":")  # tokens after which any word may have one


class Piece(NamedTuple):
    """What one action wrote."""

    words: list[Word]
    copied: bool


class Output(NamedTuple):
    """The output for one source, or for one part of a long source."""

    pieces: list[Piece]
    remarks: Sequence[str] = ()
    score: float = 0.0
    missing_tags: Sequence[str] = ()


def result_of(outputs: Sequence[Output], show_spans: bool) -> Result:
    pieces = [piece for output in outputs for piece in output.pieces]
    counts = {"generated": 0, "copied alone": 0, "copied in spans": 0}
    tokens = []
    for piece in pieces:
        counts[way_of(piece)] += len(piece.words)
        tokens += [word.token for word in piece.words]
    text = " ".join(text_of(output.pieces, show_spans) for output in outputs if output.pieces)
    remarks = {remark for output in outputs for remark in output.remarks}
    score = sum(output.score for output in outputs)
    row = {"output": text, "score": round(score, 4)}
    missing_tags = outputs[0].missing_tags if outputs else ()
    return Result(text, " ".join(tokens), [row], sorted(remarks), counts, len(pieces), missing_tags)


def way_of(piece: Piece) -> str:
    if not piece.copied:
        return "generated"
    return "copied alone" if len(piece.words) == 1 else "copied in spans"


def text_of(pieces: Sequence[Piece], show_spans: bool = False) -> str:
    words: list[Word] = []
    shown: list[str] = []
    for piece in pieces:
        texts = [word.text for word in piece.words]
        if not shown and texts[0].islower():
            texts[0] = capitalized(texts[0])
        if piece.copied and show_spans:
            texts[0] = "[" + texts[0]
            texts[-1] += "]"
        words += piece.words
        shown += texts
    return one_line(join_words(words, shown))


def whole_sentences(pieces: list[Piece]) -> list[Piece]:
    """Up to the last full stop, if there is one."""
    for index in reversed(range(len(pieces))):
        words, copied = pieces[index]
        stops = [place for place, word in enumerate(words) if word.token in STOPS]
        if stops:
            return [*pieces[:index], Piece(words[: stops[-1] + 1], copied)]
    return pieces


def spell(action: Action, source: Source, vocabulary: Vocabulary) -> list[Word]:
    """An action's words as a person would write them."""
    token = action.words[0]
    if action.copied or token == UNKNOWN_WORD:  # for which the most attended source word stands
        positions = range(action.position, action.position + len(action.words))
        return [inside_a_sentence(source, position, vocabulary) for position in positions]

    # The source knows best how a word is written here, unless it has the word only at its start.
    if token.isalnum() and token in source.tokens[1:]:
        text = inside_a_sentence(source, source.tokens.index(token, 1), vocabulary).text
        if token in OPENERS and token != "i" and text.istitle():
            text = token
        return [Word(token, text)]
    return [Word(token, vocabulary.spellings.get(token) or TYPED.get(token, token))]


def inside_a_sentence(source: Source, position: int, vocabulary: Vocabulary) -> Word:
    """An ordinary word, such as "The", loses a capital that it had only for its place."""
    word = source.words[position]
    is_ordinary = word.token in vocabulary.index and word.token not in vocabulary.spellings
    if not is_ordinary or not word.text.istitle():
        return word
    following = source.words[position + 1 : position + 2]
    is_before_name = any(other.text[0].isupper() for other in following)
    if position == 0:  # "Black Friday" keeps its capital
        loses_capital = word.token in OPENERS or not is_before_name
    elif source.words[position - 1].token in BEFORE_A_CAPITAL:  # so do "The Raven" and "Liberty"
        loses_capital = word.token in OPENERS and not is_before_name
    else:
        loses_capital = False
    return word._replace(text=word.text.lower()) if loses_capital else word
