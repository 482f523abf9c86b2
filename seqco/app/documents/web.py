"""A web page as its article. A plain page, which has no menus around its text, is read whole."""

import logging

from seqco.app.documents import markup
from seqco.app.documents.blocks import Prose, prose_of
from seqco.app.documents.limits import bytes_of, check_size
from seqco.app.documents.markup import Element
from seqco.common.errors import check, optional
from seqco.common.reading.lines import ENCODING_FIX, MAX_RECORD, TextFile

MAX_TAGS = 400_000  # opening and closing ones. A long article in an encyclopedia has about 30,000
FEWEST_MENU_LINKS = 3
# What stands around an article. Frames that are deep inside others share their fate.
IS_FRAME = "self::nav or self::aside or self::footer or self::dialog or self::noscript"
FRAMES = f"//*[{IS_FRAME}][not(ancestor::*[{IS_FRAME}][3])]"
INLINE = "b strong i em u code sub sup math".split()
# Links that lead away, and that have no words beside them.
MENU_LINKS = """.//a[@href and not(starts-with(@href, '#'))][not(
    (preceding-sibling::node()[1] | following-sibling::node()[1])
    [self::text()][translate(normalize-space(), ' \xa0|/·•>»-–—[],', '')]
)]"""
# The sections of a text. trafilatura drops one whose id has a word such as "share" or "related".
SECTIONS = "//*[@id][self::section or h2 and ../*[h2][2] or h3 and ../div[h3][2]]"


def read_web_page(file: TextFile) -> Prose:
    page = markup.parse(decode(file), file)
    markup.as_shown(page)
    terms = markup.bold_terms(page)
    is_part_of_site = len(page.xpath(MENU_LINKS)) >= FEWEST_MENU_LINKS
    empty_frames(page)
    article = article_of(page, file) if is_part_of_site else ""
    return prose_of(article or markup.text_in(page), terms)


def decode(file: TextFile) -> str:
    """As a browser does: by a byte-order mark, or else by the page's own label."""
    encodings = optional("w3lib.encoding", f"reading {file}")
    content = bytes_of(file, MAX_RECORD)
    check_size(file, content.count(b"<"), MAX_TAGS, "tags")
    label = encodings.read_bom(content)[0] or encodings.html_body_declared_encoding(content)
    text = encodings.to_unicode(content, label or file.encoding or "utf-8")
    is_garbled = text.count("\ufffd") > content.count("\ufffd".encode())
    check(label or not is_garbled, f"{file} names no encoding, and is not UTF-8; {ENCODING_FIX}")
    return text.removeprefix("\ufeff")


def empty_frames(page: Element) -> None:
    """One with most of the page's text holds the article, so is no frame."""
    whole = size_of(page)
    for frame in page.xpath(FRAMES):
        if size_of(frame) > whole / 2:
            frame.tag = "div"
        else:
            frame.clear(keep_tail=True)


def size_of(element: Element) -> int:
    """Of its text, outside links."""
    return sum(len(text.strip()) for text in element.xpath(".//text()[not(ancestor::a)]"))


def article_of(page: Element, file: TextFile) -> str:
    trafilatura = optional("trafilatura", f"reading {file}")
    logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
    # trafilatura loses the space beside an inline tag here and there, so it gets none.
    optional("lxml.etree", f"reading {file}").strip_tags(page, *INLINE)
    for section in page.xpath(SECTIONS):
        del section.attrib["id"]
    found = trafilatura.extract(page, include_comments=False, output_format="html")
    return markup.text_in(markup.parse(found or "", file)).strip()
