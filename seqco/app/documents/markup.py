"""HTML as text: what a browser would show of it, less what is no running text."""

import re
from typing import Any

from seqco.app.documents.typesetting import in_font
from seqco.common.errors import check, optional

Element = Any  # lxml's

MAX_DEPTH = 2000  # of elements inside each other. lxml stops reading at 2,048
BLOCKS = """h1 h2 h3 h4 h5 h6 p div blockquote pre section article main header footer nav aside
    address center hr details summary figure form fieldset legend dialog noscript
    ul ol li dl dt dd table tr td th""".split()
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
SHIFTING_STYLE = re.compile(r"(?i:vertical-align)\s*:\s*(sup|sub)")
FONT = re.compile(r"""(?i)font-family\s*:\s*["']?(\w[\w ]*)""")
# What a browser shows by an element's place or shape. Each {} is a part of the element, and
# typesetting.py has the meaning of the marks.
SHAPES = {
    "sup": "⸌{}⸍",
    "sub": "⸜{}⸝",
    "br": "{}\n",
    "q": "“{}”",
    "msup": "{}⸌{}⸍",
    "msub": "{}⸜{}⸝",
    "msubsup": "{}⸜{}⸝⸌{}⸍",
    "munder": "{}⸜{}⸝",
    "mover": "{}⸌{}⸍",
    "munderover": "{}⸜{}⸝⸌{}⸍",
    "mfrac": "⸂{}⸃/⸂{}⸃",
    "msqrt": "√⸂{}⸃",
    "mroot": "⸂{}⸃^(1/⸂{}⸃)",
    "mfenced": "({}, {})",
    "mtd": "{} ",
}
# lxml would stop at the end of a page, where a browser reads on. Nor can it store a form feed.
PAGE_END = re.compile(r"(?i)</(?:body|html)\b[^<>]*>|[\v\f]|&#0*1[12];|&#x0*[bc];")
UNSTORABLE = re.compile(
    r"""  < (b|i|u|em|strong|font|small|big|tt) \b [^<>]*+ >  # Old pages leave thousands of these
          (?! (?: [^<]*+ < ){1,50}? / \1 \b )                 #   open, which is too deep.
        | \x1b \[ [0-9;]* m                                   # A terminal's colours.
        | [\x01-\x08\x0e-\x1f\ufffe\uffff]                    # A control character,
        | &\#0* (?: [1-8] | 1[4-9] | 2\d | 3[01] ) ;          #   or its number.
        | &\#x0* (?: [1-8ef] | 1[\da-f] | fff[ef] ) ;
    """,
    re.VERBOSE | re.IGNORECASE,
)


def parse(markup: str, name: object) -> Element:
    html = optional("lxml.html", f"reading {name}")
    parser = html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
    )
    markup = UNSTORABLE.sub("", PAGE_END.sub("<hr>", markup))
    content = f"<html>{markup}".encode(errors="replace")  # with a root, even if it is empty
    page = html.document_fromstring(content, parser)
    is_too_deep = any("depth" in error.message for error in parser.error_log)
    cause = f"{name} is over the limit of {MAX_DEPTH:,} elements inside each other"
    check(not is_too_deep, f"{cause}; save it as text")
    return page


def as_shown(page: Element) -> None:
    """Empty the elements that are hidden or are no prose, and spell out what only type shows."""
    for element in reversed(page.xpath(LEFT_OUT)):
        element.clear(keep_tail=True)
    for element in reversed(page.xpath(".//*")):
        style = f"font-family: {element.get('face', '')}; {element.get('style', '')}"
        if element.tag in NOT_PROSE or (HIDING_STYLE.search(style) and element.tag != "body"):
            element.clear(keep_tail=True)
        font = FONT.search(style)
        if font and element.text:
            element.text = in_font(element.text, font[1])
        shift = SHIFTING_STYLE.search(style)
        shape = SHAPES.get(shift[1] if shift else element.tag)
        if shape:
            spell_shape(element, shape)


def spell_shape(element: Element, shape: str) -> None:
    before, *between, after = shape.split("{}")
    element.text = before + (element.text or "")
    for part, sign in zip(element[:-1], between):
        part.tail = (part.tail or "").strip() + sign
    element.tail = after + (element.tail or "")


def text_in(page: Element) -> str:
    """Each block is a paragraph. Line breaks stay, as they may part the turns of a dialogue."""
    for element in page.iter(*BLOCKS):
        spell_shape(element, "\u2029{}\u2029")  # Unicode's end of a paragraph
    text = re.sub(r"\n[^\S\u2029]*", "\n", page.text_content())
    return text.replace("\u2029", "\n\n")


def bold_terms(page: Element) -> list[str]:
    """The text of each bold element that has no other in it."""
    bold = page.iter("b", "strong")
    return [element.text for element in bold if element.text and len(element) == 0]
