"""What to ask about: names, dates, numbers and bold terms. Each is taken whole, or not at all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from copynet.quiz import patterns
from copynet.text.openers import OPENERS
from copynet.vocabulary import Vocabulary
from seqco.app.documents.wrapped import TITLE, plain_prose
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import sentences_of

Span = tuple[int, int]  # a start and an end in a sentence

LONGEST_TERM = 6  # words
# Bold text that ends in one of these is a label or an emphasis.
LABELS = set("note warning tip important caution example todo must never always very".split())
REACH = 500  # the characters of an endless sentence that are kept on each side of its answer
SMALL_WORDS = regex.compile(r"( \p{Ll}{1,4}){1,2} ")  # as in "Gone with the Wind"
AFTER_A_WORD = regex.compile(r"[\w,;)%] \(?$")
NO_ANSWER = regex.compile(r"\p{L}|[Oo]ne|AD|BC")


class Candidate(NamedTuple):
    span: Span
    is_name: bool


def picks_in(example: Example, vocabulary: Vocabulary) -> list[list[Example]]:
    """For each paragraph, its sentences with each of their answers."""
    text = example.source
    is_document = example.record.keys() == {"file"}
    if not is_document:  # whose wrapped lines have been joined already
        text = plain_prose(text)
    text = patterns.DISPLAYED_MATHEMATICS.sub("\n", text)
    terms = terms_of(example.terms)
    paragraphs = regex.split(r"\n{2,}", text)
    return [list(picks(paragraph, vocabulary, terms)) for paragraph in paragraphs]


def terms_of(bold: Sequence[str]) -> regex.Pattern:
    terms = {text.rstrip(":") for text in bold if is_term(text.rstrip(":"))}
    return regex.compile(r"(?<!\w)\L<terms>(?!\w)", terms=terms or ["\n"])


def is_term(text: str) -> bool:
    """Whether bold text is a term, and not a sentence, a label or mere emphasis."""
    words = text.lower().split()
    if len(words) > LONGEST_TERM or not regex.search(r"\w", text):
        return False
    if words[-1] in OPENERS or words[-1] in LABELS or text.endswith((".", "!", "?")):
        return False
    return not patterns.REFERENCE.match(text)


def picks(paragraph: str, vocabulary: Vocabulary, terms: regex.Pattern) -> Iterator[Example]:
    """Each answer once, in its sentence."""
    seen = set()
    for sentence in prose_sentences(paragraph):
        for start, end in whole_spans(sentence, vocabulary, terms):
            pick = in_context(sentence, start, end)
            other_words = len(pick.source.split()) - len(pick.answer.split())
            if other_words >= 2 and pick.answer.casefold() not in seen:
                seen.add(pick.answer.casefold())
                yield pick


def prose_sentences(paragraph: str) -> Iterator[str]:
    """The sentences, without headings and without the marks of a list's items."""
    for line in paragraph.split("\n"):
        mark = patterns.ITEM_MARK.match(line)
        if mark:
            line = line[mark.end() :]
        if not line.startswith("#") and not TITLE.fullmatch(line):
            for sentence in sentences_of(" ".join(line.split())):
                yield sentence.strip()


def in_context(sentence: str, start: int, end: int) -> Example:
    """The answer in its sentence. An endless sentence is cut on both sides, between two words."""
    first = 0
    if start > REACH:
        after_space = sentence.find(" ", start - REACH, start) + 1
        first = max(after_space, start - REACH)
    last = len(sentence)
    if end + REACH < len(sentence):
        last = max(end, sentence.rfind(" ", end, end + REACH))
    return Example(sentence[first:last], answer=sentence[start:end], answer_start=start - first)


def whole_spans(sentence: str, vocabulary: Vocabulary, terms: regex.Pattern) -> list[Span]:
    """Nothing is taken out of a quotation, an address or a term. But a name may hold a term."""
    term_spans = {found.span() for found in terms.finditer(sentence)}
    owner: dict[int, Span] = {}  # for each position, the term or the opaque stretch that has it
    for span in term_spans:
        owner.update(dict.fromkeys(range(*span), span))
    for found in patterns.OPAQUE.finditer(sentence):
        owner.update(dict.fromkeys(range(*found.span()), found.span(1)))

    spans = set(term_spans)
    for (start, end), is_name in candidates(sentence, vocabulary, set(owner.values())):
        owners = {owner.get(start), owner.get(end - 1)}
        is_free = owners == {None}
        holds_term = is_name and not term_spans.isdisjoint(owners)
        if is_free or holds_term or (start, end) in owners:
            spans.add((start, end))
    return without_overlaps([span for span in spans if is_whole(sentence, *span)])


def without_overlaps(spans: list[Span]) -> list[Span]:
    """Of two spans that overlap, the earlier stays, or else the longer."""
    kept = []
    previous_end = 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= previous_end:
            kept.append((start, end))
        previous_end = end
    return kept


def candidates(sentence: str, vocabulary: Vocabulary, set_apart: set[Span]) -> Iterator[Candidate]:
    """A capital alone does not make a name of an ordinary word, or of a sentence's first word."""
    position = 0
    title_resumes_at = None  # after "Gone with the", "Wind" is no name of its own
    while found := patterns.PICK.search(sentence, position):
        start, position = found.span()
        if not found["name"]:
            yield Candidate(found.span(), is_name=False)
            continue

        word = regex.split(r"\W", found[0])[0]  # the name's first
        is_first = not AFTER_A_WORD.search(sentence[max(0, start - 3) : start])
        is_known_name = word.lower() in vocabulary.spellings or not word.istitle()
        is_ordinary = not is_known_name and word.lower() in vocabulary.index
        is_initial = found[0].startswith(f"{word}.")

        if is_first and is_opener(word) and not is_initial and found.span() not in set_apart:
            position = start + len(word)  # look again, after that word
        elif found[0] == word and is_first and not is_known_name:
            title_resumes_at = None
        elif found[0] == word and is_ordinary:
            gap = SMALL_WORDS.match(sentence, position)
            title_resumes_at = gap.end() if gap else None
        elif is_first and is_ordinary and word.endswith(("ly", "ing", "ed")):
            continue  # as in "Following Napoleon, we left"
        elif start != title_resumes_at:
            yield Candidate(found.span(), is_name=True)


def is_opener(word: str) -> bool:
    if not word.istitle():  # "WHO" is a name
        return False
    return word.lower() in OPENERS or bool(patterns.ADVERB.fullmatch(word))


def is_whole(sentence: str, start: int, end: int) -> bool:
    text = sentence[start:end]
    if is_opener(text) or NO_ANSWER.fullmatch(text):
        return False
    return not patterns.BEFORE.match(sentence, start) and not patterns.AFTER.match(sentence, end)
