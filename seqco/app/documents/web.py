"""A web page as its article. A plain page, which has no menus around its text, is read whole."""

import logging
import re
from itertools import dropwhile

from seqco.app.documents import markup
from seqco.app.documents.blocks import Block, Prose, has_sentence, prose_of
from seqco.app.documents.limits import bytes_of, check_size
from seqco.app.documents.markup import Element
from seqco.common.errors import UserError, optional
from seqco.common.reading.lines import ENCODING_FIX, MAX_RECORD, TextFile

MAX_TAGS = 400_000  # opening and closing ones. A long article in an encyclopedia has about 30,000
FEWEST_MENU_LINKS = 3
# What sites call the parts around an article, in a class or an id.
SITE_PART = re.compile(
    r"\b(?:menu|navbar|sidebar|banner|cookies?|comments?|share|related|promo|newsletter)\b"
)


def read_web_page(file: TextFile) -> Prose:
    page = markup.parse(decode(file), file)
    markup.remove_unseen(page)
    terms = markup.bold_terms(page)
    blocks = markup.blocks_of(page)
    if is_part_of_site(page):
        blocks = article_of(page, file) or blocks
    return prose_of(blocks, terms)


def decode(file: TextFile) -> str:
    """As a browser does: by a byte-order mark, or else by the page's own label."""
    encodings = optional("w3lib.encoding", f"reading {file}")
    content = bytes_of(file, MAX_RECORD)
    check_size(file, content.count(b"<"), MAX_TAGS, "tags")
    _, text = encodings.html_to_unicode(None, content, default_encoding=file.encoding or "utf-8")
    is_garbled = text.count("\ufffd") > content.count("\ufffd".encode())
    if is_garbled and not encodings.html_body_declared_encoding(content):
        raise UserError(f"{file} names no encoding, and is not UTF-8; {ENCODING_FIX}")
    return text


def is_part_of_site(page: Element) -> bool:
    """A site has menus, whose links stand alone and not in a sentence."""
    menu_links = 0
    for element in page.iter():
        if SITE_PART.search(f"{element.get('class', '')} {element.get('id', '')}".lower()):
            return True
        leads_away = element.tag == "a" and not element.get("href", "#").startswith("#")
        if leads_away:
            words_around = f"{element.getparent().text or ''} {element.tail or ''}"
            menu_links += not re.search(r"\w", words_around)
    return menu_links >= FEWEST_MENU_LINKS


def article_of(page: Element, file: TextFile) -> list[Block]:
    """From the article's first sentence on, which leaves out its date and its byline."""
    trafilatura = optional("trafilatura", f"reading {file}")
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
    # trafilatura loses the space beside an inline tag here and there, so it gets none.
    etree = optional("lxml.etree", f"reading {file}")
    etree.strip_tags(page, "b", "strong", "i", "em", "u", "code", "sub", "sup")
    article = trafilatura.extract(page, include_comments=False, output_format="html")
    blocks = markup.blocks_of(markup.parse(article or "", file))
    return list(dropwhile(lambda block: block.is_heading or not has_sentence(block.text), blocks))
