"""A document as a list of blocks, and which of them are its prose."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from seqco.app.documents.transcripts import prose_or_turns
from seqco.app.documents.typesetting import with_powers

# A contract gives its clauses the style of a heading. They are long, or end as a sentence does.
CLAUSE = regex.compile(r"[.;,:] (?: [ ] (?:and|or) )? $ | ^ .{120}", regex.VERBOSE | regex.DOTALL)
# The heading of a list that only points elsewhere.
BACK_MATTER = regex.compile(
    r"""(?: (?: \d+ | [IVX]+ ) \.? \s+ )?  # its number
        (?: references? (?: [ ] (?: cited | list | and[ ]notes ) )?
          | (?: select(?:ed)? [ ] )? bibliography
          | (?: works | literature ) [ ] cited
          | notes [ ] and [ ] references
          | further [ ] reading | external [ ] links
        ) :?
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
CITATION = regex.compile(
    r"""(?(DEFINE) (?P<year> (?: 1[6-9] | 20 ) \d\d [a-z]? ) )
        # It starts with names, and not as a sentence does.
        (?! \p{Lu} \S* \s (?! (?:and|et|v[ao]n|de[rl]?) \b ) \p{Ll} )
        .*? (?: # Then it has "(2019)" or "(May 4, 2019)", with no sentence going on after it,
                \( (?: \w+ [ ] \d+ ,[ ] )? (?&year) (?: , [\w ]+ )? \) (?! ,? \s \p{Ll} )
                # or a year that stands alone, as it does not in "on May 4, 2019.",
              | (?<! \p{L}{3} \s \d\d? ) [.,] \s (?&year) [.,;]
                # or what else only a citation has.
              | \b pp\. | \b doi\b | \b ISBN\b | \b arXiv\b | \b Retrieved\b | https?:// )
    """,
    regex.VERBOSE | regex.DOTALL,
)
LONGEST_GAP = 3  # blocks in a row that cite nothing end a list of references
# These formats never break a word, so a hyphen that ends a line is the word's own.
AFTER_HYPHEN = regex.compile(r"(?<=\w-)\n(?=\p{Ll})(?!and |or |to )")


class Block(NamedTuple):
    text: str
    is_heading: bool = False


class Prose(NamedTuple):
    text: str  # with a blank line between paragraphs
    terms: tuple[str, ...] = ()  # what the author set in bold


def prose_of(blocks: Iterable[Block], terms: Sequence[str] = ()) -> Prose:
    """The paragraphs, without the headings and the entries of a list of references."""
    paragraphs = []
    since_entry = LONGEST_GAP  # blocks since the heading of the references, or their last entry
    for block in blocks:
        text = with_powers(block.text).strip()
        if BACK_MATTER.fullmatch(text) or (since_entry < LONGEST_GAP and CITATION.match(text)):
            since_entry = 0
        elif block.is_heading and not CLAUSE.search(text):
            since_entry = LONGEST_GAP
        elif text:
            since_entry += 1
            paragraphs.append(AFTER_HYPHEN.sub("", text))
    text = prose_or_turns("\n\n".join(paragraphs))
    return Prose(text, tuple(" ".join(term.split()) for term in terms))
