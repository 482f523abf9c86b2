"""A PDF as lines of text with their places, which pypdfium2 finds, and then as its running text."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

from seqco.app.documents.blocks import Prose
from seqco.app.documents.layout import Line, running_text
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.common.errors import UserError, optional
from seqco.common.reading.lines import MAX_RECORD, TextFile

MAX_PAGES = 2000
SMALLEST_SEEN = 2  # points
# pdfium gives one of these for a glyph with no meaning, and for a hyphen that ends a line.
UNKNOWN = "\ufffe\x02"
PIECE = re.compile(f"[^\r\n{UNKNOWN}]+|.", re.DOTALL)


class Glyph(NamedTuple):
    left: float  # in points, as are the next three
    right: float
    y: float  # of its baseline, from the bottom of the page
    size: float
    angle: int  # in steps of 15 degrees


def read_pdf(file: TextFile) -> Prose:
    pdfium = optional("pypdfium2", f"reading {file}")
    try:
        document = pdfium.PdfDocument(bytes_of(file, MAX_BINARY))
    except pdfium.PdfiumError as error:
        if "password" in str(error):
            raise UserError(f"{file} needs a password; save a copy that has none") from None
        raise
    try:
        check_size(file, len(document), MAX_PAGES, "pages")
        pages: list[list[Line]] = []
        characters = 0
        for page in document:
            text_page = page.get_textpage()
            characters += text_page.count_chars()
            check_size(file, characters, MAX_RECORD, "characters")
            pages.append(lines_of(page, text_page, number=len(pages) + 1))
            page.close()
    finally:
        document.close()
    return Prose(running_text(pages))


def lines_of(page: Any, text_page: Any, number: int) -> list[Line]:
    """In the order of the file, which is nearly always the order of reading."""
    left_edge, bottom_edge, right_edge, top_edge = page.get_bbox()
    lines = []
    angles = []
    for text, start in texts_of(text_page):
        # Three characters stand for the line: its first, its last and one in the middle.
        middle = len(text[: len(text) // 2 + 1].rstrip()) - 1
        first, inner, last = [
            glyph_at(text_page, start + utf16_length(text[:place]))
            for place in (0, middle, len(text) - 1)
        ]
        size = median([first.size, inner.size, last.size])
        is_on_page = left_edge <= inner.left <= right_edge and bottom_edge <= inner.y <= top_edge
        if is_on_page and size >= SMALLEST_SEEN:
            lines.append(Line(text, number, first.left, last.right, top_edge - inner.y, size))
            angles.append(inner.angle)
    return upright(lines, angles)


def texts_of(text_page: Any) -> Iterator[tuple[str, int]]:
    """The text of each line, with its offset on the page, which pdfium counts in UTF-16."""
    whole = text_page.get_text_range(errors="replace")
    offset = 0
    line = ""
    for piece in PIECE.findall(whole + "\n"):
        ends_line = piece in "\r\n"
        if piece in UNKNOWN:
            ends_line = is_hyphen(text_page, offset)
            piece = "-" if ends_line else UNKNOWN[0]
        line += piece
        offset += utf16_length(piece)
        if ends_line:
            if line.strip():
                yield with_ligatures(line.strip()), offset - utf16_length(line.lstrip())
            line = ""


def is_hyphen(text_page: Any, offset: int) -> bool:
    import pypdfium2.raw as raw

    index = raw.FPDFText_GetCharIndexFromTextIndex(text_page, offset)
    return raw.FPDFText_IsHyphen(text_page, index) == 1


def with_ligatures(text: str) -> str:
    """TeX's fonts often come without the meaning of two ligatures, as in "e↵ort" and "di?cult"."""
    text = text.replace("\uf0b7", "•")  # and Word's bullet comes without its own
    text = re.sub(r"(?<=[A-Za-z])↵", "ﬀ", text)
    return re.sub(rf"(?<=[A-Za-z]){UNKNOWN[0]}(?=[a-z])", "ﬃ", text)


def glyph_at(text_page: Any, offset: int) -> Glyph:
    import pypdfium2.raw as raw

    index = max(0, raw.FPDFText_GetCharIndexFromTextIndex(text_page, offset))
    left, _, right, _ = text_page.get_charbox(index)
    x = ctypes.c_double()
    y = ctypes.c_double()
    raw.FPDFText_GetCharOrigin(text_page, index, x, y)
    matrix = raw.FS_MATRIX()  # it scales and turns the font
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    size = abs(raw.FPDFText_GetFontSize(text_page, index)) * math.hypot(matrix.c, matrix.d)
    degrees = math.degrees(math.atan2(matrix.b, matrix.a))
    return Glyph(left, right, y.value, size, angle=round(degrees / 15))


def upright(lines: list[Line], angles: list[int]) -> list[Line]:
    """The lines at the page's usual angle. The others are stamps, watermarks and labels of axes."""
    characters: Counter[int] = Counter()
    for line, angle in zip(lines, angles):
        characters[angle] += len(line.text)
    usual = max(characters, key=lambda angle: characters[angle], default=0)
    return [line for line, angle in zip(lines, angles) if angle == usual]


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
