"""A Word file (.docx) as its prose, with its tracked changes accepted.

The file is a zip of XML, in which a paragraph, `p`, has runs of text, `r`. We read that with lxml,
since the libraries for Word drop the results of fields, or keep hidden text.
"""

import io
import re
import zipfile
from typing import NamedTuple

from seqco.app.documents.blocks import Block, Prose, has_sentence, prose_of
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.app.documents.markup import Element
from seqco.app.documents.wrapped import TITLE
from seqco.common.errors import optional
from seqco.common.reading.lines import TextFile

MAX_XML = 50_000_000  # bytes, unpacked
BODY_PART = re.compile(r"word/document\d*\.xml")
# Deleted and moved text, a second copy of a text box for old programs, and a word's pronunciation.
UNSEEN = ("{*}del", "{*}moveFrom", "{*}Fallback", "{*}rt")
HIDING = ("vanish", "strike", "dstrike")
CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
HEADING_STYLE = re.compile(r"heading ?\d|title|subtitle|toc ?heading")
NO_PROSE_STYLE = re.compile(r"toc ?\d|caption|table of figures|bibliography|index ?\d")


class Styles(NamedTuple):
    name_of: dict[str, str]  # by id. Ids are in the writer's language, and names in English
    hiding: set[str]  # ids


def read_word(file: TextFile) -> Prose:
    etree = optional("lxml.etree", f"reading {file}")
    with zipfile.ZipFile(io.BytesIO(bytes_of(file, MAX_BINARY))) as archive:
        [body_name, *_] = [name for name in archive.namelist() if BODY_PART.fullmatch(name)]
        body = read_part(archive, body_name, file)
        styles = styles_of(read_part(archive, "word/styles.xml", file))
    etree.strip_elements(body, *UNSEEN)

    blocks = []
    terms: list[str] = []
    # From the end, so that a text box is read and emptied before the paragraph that holds it.
    for paragraph in reversed(list(body.iter("{*}p"))):
        style = value_of(paragraph, "pPr", "pStyle") or ""
        name = styles.name_of.get(style, style).lower()
        if style not in styles.hiding and not NO_PROSE_STYLE.fullmatch(name):
            runs = [run for run in paragraph.iter("{*}r") if is_seen(run, styles)]
            text = "".join(text_of(run) for run in runs)
            is_cell = next(paragraph.iterancestors("{*}tc"), None) is not None
            blocks.append(Block(text, bool(HEADING_STYLE.fullmatch(name)), is_cell))
            terms += bold_terms(runs)
        paragraph.clear()
    return prose_of(without_title(blocks[::-1]), terms)


def without_title(blocks: list[Block]) -> list[Block]:
    """People often type a title with no style. A model takes it for the subject of a sentence."""
    filled = [block for block in blocks if block.text.strip()]
    for index, block in enumerate(filled):
        if not block.is_heading and not block.is_cell:
            is_title = TITLE.fullmatch(block.text.strip())
            has_more = any(has_sentence(other.text) for other in filled[index + 1 :])
            return filled[:index] + filled[index + 1 :] if is_title and has_more else filled
    return filled


def read_part(archive: zipfile.ZipFile, name: str, file: TextFile) -> Element:
    from lxml import etree

    if name not in archive.namelist():
        return etree.Element("absent")
    check_size(file, archive.getinfo(name).file_size, MAX_XML, "bytes of XML")
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True)
    with archive.open(name) as part:
        return etree.parse(part, parser).getroot()


def styles_of(root: Element) -> Styles:
    styles = Styles({}, set())
    for style in root.iter("{*}style"):
        identifier = attribute(style, "styleId") or ""
        styles.name_of[identifier] = value_of(style, "name") or identifier
        if is_on(style, "vanish"):
            styles.hiding.add(identifier)
    return styles


def is_seen(run: Element, styles: Styles) -> bool:
    if value_of(run, "rPr", "rStyle") in styles.hiding:
        return False
    return not any(is_on(run, name) for name in HIDING)


def text_of(run: Element) -> str:
    pieces = []
    for child in run.iterchildren("{*}*"):
        _, _, name = child.tag.rpartition("}")
        pieces.append((child.text or "") if name == "t" else CHARACTERS.get(name, ""))
    return "".join(pieces)


def bold_terms(runs: list[Element]) -> list[str]:
    """Word may cut one bold phrase into several runs."""
    marked = "".join(text_of(run) if is_on(run, "b") else "\n" for run in runs)
    return [term for term in marked.split("\n") if term.strip()]


def is_on(element: Element, name: str) -> bool:
    """Whether a run or a style has a property such as bold."""
    return value_of(element, "rPr", name) not in (None, "0", "false", "off")


def value_of(element: Element, *path: str) -> str | None:
    """The value of a property: None if it is absent, and "" if it states none."""
    found = element.find("/".join("{*}" + name for name in path))
    if found is None:
        return None
    return attribute(found, "val") or ""


def attribute(element: Element, name: str) -> str | None:
    """It is in the element's own namespace, of which Word has two."""
    namespace, brace, _ = element.tag.rpartition("}")
    return element.get(namespace + brace + name)
