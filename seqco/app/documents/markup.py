"""HTML as blocks of text: what a browser would show of it, less what is no running text."""

import re
from typing import Any

from seqco.app.documents.blocks import Block
from seqco.common.errors import UserError, optional

Element = Any  # lxml's

MAX_DEPTH = 2000  # of elements inside each other. lxml stops reading at 2,048
HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
BLOCKS = {
    *HEADINGS,
    *"p div blockquote section article main header address details summary center hr".split(),
    *"ul ol li dl dt dd table tr td th".split(),
}
NOT_PROSE = {
    *"title script style noscript template svg math iframe object audio video".split(),
    *"nav aside footer dialog button select textarea".split(),
    *"figcaption caption pre s strike del rt rp".split(),
}
HIDING_STYLE = re.compile(r"(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
# Tags that only style their text. Old pages leave thousands of them open.
STYLING_TAG = re.compile(r"</?(?:b|i|u|em|strong|font|small|big|tt)\b[^<>]*>", re.IGNORECASE)


def parse(markup: str, name: object) -> Element:
    page = parse_if_shallow(markup)
    if page is None:
        page = parse_if_shallow(STYLING_TAG.sub("", markup))
    if page is None:
        cause = f"{name} is over the limit of {MAX_DEPTH:,} elements inside each other"
        raise UserError(f"{cause}; save it as text")
    return page


def parse_if_shallow(markup: str) -> Element | None:
    html = optional("lxml.html", "reading markup")
    parser = html.HTMLParser(
        encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
    )
    content = f"<html>{markup}".encode(errors="replace")  # with a root, even if it is empty
    page = html.document_fromstring(content, parser)
    was_cut = any("depth" in error.message for error in parser.error_log)
    return None if was_cut else page


def remove_unseen(page: Element) -> None:
    """Empty the elements that are hidden, or are no part of the running text."""
    hidden_names = hidden_by_style_sheets(page)
    unseen = []
    for element in page.iterdescendants():
        if element.tag != "body" and (is_no_prose(element) or is_hidden(element, hidden_names)):
            unseen.append(element)
    for element in reversed(unseen):
        element.clear(keep_tail=True)


def is_no_prose(element: Element) -> bool:
    if element.tag == "sup":  # a citation's mark is a link, and a power is not
        return element.find(".//a") is not None or element.getparent().tag == "a"
    if element.get("role") == "note" and "hatnote" in element.get("class", ""):
        return True  # a wiki's "For other uses, see ..."
    return element.tag in NOT_PROSE


def is_hidden(element: Element, hidden_names: set[str]) -> bool:
    if element.get("hidden") not in (None, "until-found"):
        return True
    if HIDING_STYLE.search(element.get("style", "")):
        return True
    names = [f".{name}" for name in element.get("class", "").split()]
    return not hidden_names.isdisjoint([*names, f"#{element.get('id')}"])


def hidden_by_style_sheets(page: Element) -> set[str]:
    """The classes and ids, such as ".notice", that a rule always hides and no rule ever shows."""
    hidden: set[str] = set()
    shown = set()
    for sheet in page.iter("style"):
        depth = 0  # inside an @media rule, a style holds only sometimes
        pieces = re.split("([{}])", sheet.text or "")
        selectors = ""
        for text, brace in zip(pieces[::2], pieces[1::2]):
            if brace == "{":
                selectors = text
                depth += 1
                continue
            depth -= 1
            if HIDING_STYLE.search(text):
                if depth == 0:
                    hidden.update(selector.strip() for selector in selectors.split(","))
            elif "display" in text or "visibility" in text:
                shown.update(re.findall(r"[.#][\w-]+", selectors))
            selectors = ""
    return hidden - shown


def blocks_of(page: Element) -> list[Block]:
    from lxml.etree import iterwalk

    blocks = []
    pieces: list[str] = []  # of the current block
    open_headings = 0
    open_cells = 0
    for event, element in iterwalk(page, events=("start", "end")):
        if element.tag in BLOCKS:
            blocks.append(Block(text_of(pieces), open_headings > 0, open_cells > 0))
            pieces = []
        change = 1 if event == "start" else -1
        if element.tag in HEADINGS:
            open_headings += change
        if element.tag in ("td", "th"):
            open_cells += change
        if element.tag == "br" and event == "start":
            pieces.append("\n")
        text = element.text if event == "start" else element.tail
        pieces.append(text or "")
    blocks.append(Block(text_of(pieces)))
    return [block for block in blocks if block.text]


def text_of(pieces: list[str]) -> str:
    """Line breaks stay, as they may part the turns of a dialogue."""
    lines = [" ".join(line.split()) for line in "".join(pieces).split("\n")]
    return "\n".join(line for line in lines if line)


def bold_terms(page: Element) -> list[str]:
    """The text of each bold element that has no other in it."""
    bold = page.iter("b", "strong")
    return [element.text for element in bold if element.text and len(element) == 0]
