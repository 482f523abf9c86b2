"""A Markdown file as its prose."""

from functools import partial

import regex

from seqco.app.documents import markup
from seqco.app.documents.blocks import Prose, prose_of
from seqco.app.documents.limits import text_of
from seqco.common.errors import check, optional
from seqco.common.reading.lines import TextFile

MAX_NESTING = 100  # of lists and quotations inside each other
# What the dialects add to CommonMark, and is no prose. Group 2 is the only text that stays.
EXTRAS = regex.compile(
    r"""
      \A\s* (---|\+\+\+) [ ]*\n             # front matter: its opening fence,
      (?= (?:\#[^\n]*\n)* [\w"' -]+ [:=] )  #   then perhaps comments, then a key,
      .*? \n (?:\1|\.\.\.) [ ]* (?:\n|\Z)   #   up to its closing fence
    | (?<![^\n]) \$\$                       # displayed mathematics, which starts a line,
      (?= [^$]{0,2000} [\\=^] ) [^$]++      #   has a formula's signs,
      \$\$ (?= [ ]* \n )                    #   and ends a line
    | \[\^[\w-]+\]:?                        # a footnote's mark
    | (?<=[-*+][ ]) \[[ xX]\] [ ]           # a check box
    | \[!\w+\]                              # an alert
    | !\[\[ [^][]* \]\]                     # an embedded file
    | \[\[ (?:[^][|]*\|)? ([^][]*) \]\] (?!\()  # a wiki link
    | <https?://[^<>\s]*>                   # a bare address
    """,
    regex.VERBOSE | regex.DOTALL,
)
# CommonMark would take 2*3*4 for emphasis, and a year that starts a line for an item's number.
BEFORE_LITERAL = regex.compile(r"(?m)(?<=\d)(?=\*\d)|(?<=^\d{4})(?=\. )")
OPENING_TAG = regex.compile(r"<([a-zA-Z][\w-]*)[^<>]*(?<!/)>")
CLOSING_TAG = regex.compile(r"</([a-zA-Z][\w-]*)")
NEED_NO_CLOSING = {*"a b i br hr wbr img input source col".split(), *markup.BLOCKS}


def read_markdown(file: TextFile) -> Prose:
    library = optional("markdown_it", f"reading {file}")
    most_levels = 2 * MAX_NESTING + 2  # a list and its item are a level each
    parser = library.MarkdownIt("commonmark", {"maxNesting": most_levels})
    parser.enable(["table", "strikethrough"])
    text = EXTRAS.sub(r"\2", text_of(file))
    tokens = parser.parse(BEFORE_LITERAL.sub(r"\\", text))
    deepest = max((token.level for token in tokens), default=0)
    cause = f"{file} is over the limit of {MAX_NESTING} lists inside each other"
    check(deepest < most_levels - 1, f"{cause}; flatten it")

    html = parser.renderer.render(tokens, parser.options, {})
    closed = {name.lower() for name in CLOSING_TAG.findall(html)}
    page = markup.parse(OPENING_TAG.sub(partial(as_text_if_unclosed, closed), html), file)
    markup.as_shown(page)
    return prose_of(markup.blocks_of(page), markup.bold_terms(page))


def as_text_if_unclosed(closed: set[str], tag: regex.Match) -> str:
    """In "Set the <title> of the page", the writer speaks of a tag, and does not use one."""
    name = tag[1].lower()
    if name in closed or name in NEED_NO_CLOSING:
        return tag[0]
    return tag[0].replace("<", "&lt;")
