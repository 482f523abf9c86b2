"""A document as a list of blocks, and which of them are its prose."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from seqco.app.documents.wrapped import plain_prose

ENDS_A_SENTENCE = regex.compile(r"""[\p{Sentence_Terminal}…]["'”’»)\]]*$""")
ENDS_IN_INITIAL = regex.compile(r"\.\p{Lu}\.$")  # as "U.S." does
UNSPACED_SENTENCE = regex.compile(r"\p{Lo}{4}[。！？]")
# The heading of a list that only points elsewhere.
BACK_MATTER = regex.compile(
    r"""(?: (?: \d+ | [IVX]+ ) \.? \s+ )?  # its number
        (?: references? (?: [ ] (?: cited | list | and[ ]notes ) )?
          | (?: select(?:ed)? [ ] )? bibliography
          | (?: works | literature ) [ ] cited
          | notes [ ] and [ ] references
          | further [ ] reading | external [ ] links | see [ ] also
        ) :?
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
CITES = regex.compile(
    r"""  \b (?: 1[6-9] | 20 ) \d\d [a-z]? \b   # a year
        | \b et [ ] al\b | \b pp\. | \b doi\b | \b ISBN\b | \b arXiv\b
        | https?://
    """,
    regex.VERBOSE,
)


class Block(NamedTuple):
    text: str
    is_heading: bool = False
    is_cell: bool = False  # it stands in a table


class Prose(NamedTuple):
    text: str  # with a blank line between paragraphs
    terms: tuple[str, ...] = ()  # what the author set in bold


def prose_of(blocks: Iterable[Block], terms: Sequence[str] = ()) -> Prose:
    """The paragraphs, without headings, a list of references, or cells of figures and labels."""
    paragraphs = []
    is_back_matter = False
    for block in blocks:
        text = plain_prose(block.text)
        if not text:
            continue
        if block.is_heading:
            is_back_matter = bool(BACK_MATTER.fullmatch(text))
            continue
        is_reference = is_back_matter and (CITES.search(text) or not has_sentence(text))
        is_label = block.is_cell and not has_sentence(text)
        if not is_reference and not is_label:
            paragraphs.append(text)
    return Prose("\n\n".join(paragraphs), tuple(" ".join(term.split()) for term in terms))


def has_sentence(text: str) -> bool:
    """Whether a text has a sentence, and not only names, labels or figures."""
    if UNSPACED_SENTENCE.search(text):
        return True
    words = [word for word in text.split() if regex.search(r"\p{L}", word)]
    small_words = sum(not regex.match(r"\W*\p{Lu}", word) for word in words)
    if ENDS_A_SENTENCE.search(text) and not ENDS_IN_INITIAL.search(text):
        is_shouted = text.isupper() and len(words) >= 4
        return is_shouted or (len(words) >= 2 and small_words >= 1)
    # Minutes and slides leave out the full stop, so enough words in lower case will do.
    return small_words >= 5 and small_words > 0.4 * len(text.split())
