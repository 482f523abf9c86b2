"""HTML as blocks of text: what a browser would show of it, less what is no running text."""

import re
from typing import Any

from seqco.app.documents.blocks import Block
from seqco.app.documents.typesetting import DOWN, UP, in_font
from seqco.common.errors import UserError, optional

Element = Any  # lxml's

MAX_DEPTH = 2000  # of elements inside each other. lxml stops reading at 2,048
HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
BLOCKS = HEADINGS.union(
    """p div blockquote pre section article main header footer nav aside address center hr
    details summary figure form fieldset legend dialog noscript ul ol li dl dt dd table tr td th
    """.split()
)
NOT_PROSE = """title script style template svg iframe object audio video button select textarea
    figcaption caption s strike del rt rp annotation annotation-xml""".split()
# What is hidden, a citation's link, a block of code, and a wiki's "For other uses".
LEFT_OUT = """//*[
       @hidden != 'until-found' and not(self::body)
    or self::sup and (.//a or parent::a[normalize-space() = normalize-space(sup)])
    or self::code and parent::pre
    or @role = 'note' and contains(@class, 'hatnote')
]"""
HIDING_STYLE = re.compile(r"(?i)(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)")
RAISING_STYLE = re.compile(r"(?i)vertical-align\s*:\s*super")
FONT = re.compile(r"""(?i)font-family\s*:\s*["']?(\w[\w ]*)""")
BETWEEN_PARTS = {"msup": "^", "mfrac": "/"}  # in MathML
# Tags that only style their text. Old pages leave thousands of them open.
STYLING_TAG = re.compile(r"</?(?:b|i|u|em|strong|font|small|big|tt)\b[^<>]*>", re.IGNORECASE)


def parse(markup: str, name: object) -> Element:
    html = optional("lxml.html", f"reading {name}")
    parser = html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
    )
    for attempt in (markup, STYLING_TAG.sub("", markup)):
        content = f"<html>{attempt}".encode(errors="replace")  # with a root, even if it is empty
        page = html.document_fromstring(content, parser)
        if not any("depth" in error.message for error in parser.error_log):
            return page
    cause = f"{name} is over the limit of {MAX_DEPTH:,} elements inside each other"
    raise UserError(f"{cause}; save it as text")


def as_shown(page: Element) -> None:
    """Empty the elements that are hidden or are no prose, and spell out what only type shows."""
    for element in reversed(page.xpath(LEFT_OUT)):
        element.clear(keep_tail=True)
    for element in reversed(list(page.iterdescendants())):
        style = f"font-family: {element.get('face', '')}; {element.get('style', '')}"
        if element.tag in NOT_PROSE or (HIDING_STYLE.search(style) and element.tag != "body"):
            element.clear(keep_tail=True)
        font = FONT.search(style)
        if font and element.text:
            element.text = in_font(element.text, font[1])
        if element.tag == "sup" or RAISING_STYLE.search(style):
            element.text = UP + (element.text or "")
            element.tail = DOWN + (element.tail or "")
        if element.tag in BETWEEN_PARTS and len(element):
            element[0].tail = BETWEEN_PARTS[element.tag]


def blocks_of(page: Element) -> list[Block]:
    from lxml.etree import iterwalk

    blocks = []
    pieces: list[str] = []  # of the current block
    open_headings = 0
    for event, element in iterwalk(page, events=("start", "end")):
        if element.tag in BLOCKS or element is page:
            # Line breaks stay, as they may part the turns of a dialogue.
            blocks.append(Block(re.sub(r"\n\s*", "\n", "".join(pieces)), open_headings > 0))
            pieces = []
        if element.tag in HEADINGS:
            open_headings += 1 if event == "start" else -1
        if element.tag == "br":
            pieces.append("\n")
        text = element.text if event == "start" else element.tail
        pieces.append(text or "")
    return [block for block in blocks if block.text.strip()]


def bold_terms(page: Element) -> list[str]:
    """The text of each bold element that has no other in it."""
    bold = page.iter("b", "strong")
    return [element.text for element in bold if element.text and len(element) == 0]
