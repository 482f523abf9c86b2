"""A Word file (.docx) as its prose, with its tracked changes accepted.

The file is a zip of XML, in which a paragraph, `p`, has runs of text, `r`. We read that with lxml,
since the libraries for Word drop the results of fields, or keep hidden text.
"""

import io
import re
import zipfile

from seqco.app.documents.blocks import Prose, prose_of
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.app.documents.markup import Element
from seqco.app.documents.typesetting import in_font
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
NO_PROSE_STYLE = re.compile(r"title|toc ?\d|caption|table of figures|index ?\d")
SHIFTS = {"superscript": "⸌{}⸍", "subscript": "⸜{}⸝"}
# The signs that Word draws before and after each part of an equation.
SIGNS = {
    "//sup": "⸌{}⸍",
    "//sub": "⸜{}⸝",
    "//num": "⸂{}⸃/",
    "//den": "⸂{}⸃",
    "//e[parent::rad]": "√⸂{}⸃",
    "//deg[r]": "(root {})",
    "//d": "({})",
    "//nary": "∫{}",
    "//e[position() > 1 or parent::mr or parent::func]": " {}",  # in a list, a matrix or "sin x"
}


def read_word(file: TextFile) -> Prose:
    with zipfile.ZipFile(io.BytesIO(bytes_of(file, MAX_BINARY))) as archive:
        [body_name, *_] = filter(BODY_PART.fullmatch, archive.namelist())
        body = read_part(archive, body_name, file)
        sheet = read_part(archive, "word/styles.xml", file)
    styles = {style.get("styleId"): style for style in sheet.iter("style")}
    for element in reversed(body.xpath(UNSEEN)):
        element.clear()
    spell_equations(body)

    blocks = []
    bold = []  # with a line break for each run that is not. Word may cut a phrase into several
    # From the end, so that a text box is read and emptied before the paragraph that holds it.
    for paragraph in reversed(body.findall(".//p")):
        identifier = value_of(paragraph, "pPr/pStyle")
        style = styles.get(identifier, body)  # the root, which states no look
        # A style's id is in the writer's language, and its name is in English.
        name = (value_of(style, "name") or identifier).lower()
        texts = []
        for run in paragraph.iter("r"):
            look = look_of(style, styles.get(value_of(run, "rPr/rStyle"), run), run)
            if look.keys().isdisjoint(HIDING) and not NO_PROSE_STYLE.fullmatch(name):
                texts.append(text_of(run, look))
                bold.append(texts[-1] if "b" in look else "\n")
        blocks.append("".join(texts))
        bold.append("\n")
        paragraph.clear()
    return prose_of("\n\n".join(reversed(blocks)), re.findall(r"\S.*", "".join(bold)))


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


def spell_equations(body: Element) -> None:
    """Give each part a run for each of its signs. Brackets and sums may name their own."""
    for path, signs in SIGNS.items():
        before, after = signs.split("{}")
        for part in body.xpath(path):
            first = value_of(part, "dPr/begChr") or value_of(part, "naryPr/chr") or before
            last = value_of(part, "dPr/endChr") or after
            part.insert(0, part.makeelement("r", sign=first))
            part.append(part.makeelement("r", sign=last))


def look_of(*holders: Element) -> Look:
    """What a paragraph's style, a run's style and the run say. The last to state a value counts."""
    look = {}
    for holder in holders:
        for stated in holder.iterfind("rPr/*"):
            look[stated.tag] = stated.get("val") or stated.get("ascii", "")
    return {name: value for name, value in look.items() if value not in ("0", "false", "off")}


def text_of(run: Element, look: Look) -> str:
    text = run.get("sign", "")
    for child in run:
        if child.tag == "t":
            text += in_font(child.text or "", look.get("rFonts", ""))
        elif child.tag == "sym":
            text += in_font(chr(int(child.get("char"), 16)), child.get("font", ""))
        else:
            text += CHARACTERS.get(child.tag, "")
    return SHIFTS.get(look.get("vertAlign", ""), "{}").format(text)


def value_of(element: Element, path: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get("val", "")
