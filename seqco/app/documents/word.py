"""A Word file (.docx) as its prose, with its tracked changes accepted.

The file is a zip of XML, in which a paragraph, `p`, has runs of text, `r`. We read that with lxml,
since the libraries for Word drop the results of fields, or keep hidden text.
"""

import io
import re
import zipfile

from seqco.app.documents.blocks import Block, Prose, prose_of
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.app.documents.markup import Element
from seqco.app.documents.typesetting import in_font, raised
from seqco.common.errors import optional
from seqco.common.reading.lines import TextFile

Look = dict[str, str]  # a run's properties, such as "b" for bold, with their values

MAX_XML = 50_000_000  # bytes, unpacked
BODY_PART = re.compile(r"word/document\d*\.xml")
# Deleted and moved text, a second copy of a text box for old programs, a word's pronunciation,
# and the "Click here to enter text." of a form.
UNSEEN = """//*[self::del or self::moveFrom or self::Fallback or self::rt
    or self::sdt and sdtPr/showingPlcHdr[not(@val = '0' or @val = 'false')]]"""
HIDING = ("vanish", "strike", "dstrike")
CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
HEADING_STYLE = re.compile(r"heading ?\d|title|subtitle|toc ?heading")
NO_PROSE_STYLE = re.compile(r"toc ?\d|caption|table of figures|bibliography|index ?\d")


def read_word(file: TextFile) -> Prose:
    with zipfile.ZipFile(io.BytesIO(bytes_of(file, MAX_BINARY))) as archive:
        [body_name, *_] = filter(BODY_PART.fullmatch, archive.namelist())
        body = read_part(archive, body_name, file)
        sheet = read_part(archive, "word/styles.xml", file)
    styles = {style.get("styleId"): style for style in sheet.iter("style")}
    for element in reversed(body.xpath(UNSEEN)):
        element.clear()

    blocks = []
    bold = []  # with a line break for each run that is not. Word may cut a phrase into several
    # From the end, so that a text box is read and emptied before the paragraph that holds it.
    for paragraph in reversed(list(body.iter("p"))):
        identifier = value_of(paragraph, "pPr/pStyle")
        style = styles.get(identifier, paragraph)
        # A style's id is in the writer's language, and its name is in English.
        name = (value_of(style, "name") or identifier).lower()
        texts = []
        for run in paragraph.iter("r"):
            look = look_of(style, styles.get(value_of(run, "rPr/rStyle"), run), run)
            if look.keys().isdisjoint(HIDING) and not NO_PROSE_STYLE.fullmatch(name):
                texts.append(text_of(run, look))
                bold.append(texts[-1] if "b" in look else "\n")
        blocks.append(Block("".join(texts), bool(HEADING_STYLE.fullmatch(name))))
        bold.append("\n")
        paragraph.clear()
    return prose_of(reversed(blocks), re.findall(r"\S.*", "".join(bold)))


def read_part(archive: zipfile.ZipFile, name: str, file: TextFile) -> Element:
    """Without its namespaces, of which Word has two for each name."""
    etree = optional("lxml.etree", f"reading {file}")
    if name not in archive.namelist():
        return etree.Element("absent")
    check_size(file, archive.getinfo(name).file_size, MAX_XML, "bytes of XML")
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True)
    root = etree.parse(archive.open(name), parser).getroot()
    for element in root.iter("*"):
        element.tag = element.tag.rpartition("}")[2]
        for key, value in element.items():
            element.set(key.rpartition("}")[2], value)
    return root


def look_of(*holders: Element) -> Look:
    """What a paragraph's style, a run's style and the run say. The last to state a value counts."""
    look = {}
    for holder in holders:
        for stated in holder.iterfind("rPr/*"):
            look[stated.tag] = stated.get("val") or stated.get("ascii", "")
    return {name: value for name, value in look.items() if value not in ("0", "false", "off")}


def text_of(run: Element, look: Look) -> str:
    text = ""
    for child in run:
        if child.tag == "t":
            text += in_font(child.text or "", look.get("rFonts", ""))
        elif child.tag == "sym":
            text += in_font(chr(int(child.get("char"), 16)), child.get("font", ""))
        else:
            text += CHARACTERS.get(child.tag, "")
    part = run.getparent()  # in an equation, it may be a denominator or a power
    if part.tag == "den" and part.find("r") is run:
        return "/" + text
    return raised(text) if part.tag == "sup" or look.get("vertAlign") == "superscript" else text


def value_of(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")
