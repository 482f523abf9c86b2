"""A PDF as spans of text with their places, which pypdfium2 finds, and then as its running text."""

import cmath
import ctypes
import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from seqco.app.documents.blocks import Prose, prose_of
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.app.documents.margins import Line, body_lines
from seqco.app.documents.paragraphs import running_text
from seqco.app.documents.typesetting import in_font
from seqco.app.documents.wrapped import mended
from seqco.common.errors import check, optional
from seqco.common.reading.lines import MAX_RECORD, TextFile

MAX_PAGES = 2000
SMALLEST_SEEN = 1  # point
USUAL_SIZE = 10  # points, for a bitmap font, which does not state its true size
# TeX's bitmap fonts give their own codes, in either of two layouts, for these characters.
TEX = dict(zip("\x0b\x0c\x0d\x0e\x0f\x1b\x1c\x1d\x1e\x1f\x10\x11\x15\x16", "ﬀﬁﬂﬃﬄﬀﬁﬂﬃﬄ“”–—"))


def read_pdf(file: TextFile) -> Prose:
    pdfium = optional("pypdfium2", f"reading {file}")
    content = bytes_of(file, MAX_BINARY)
    # pdfium would read the pages that are there, and say nothing of the others.
    is_whole = max(content.rfind(b"startxref"), content.rfind(b"%%EOF")) > content.rfind(b"endobj")
    check(is_whole, f"{file} is cut short, or is no PDF; fetch or save it again")
    try:
        document = pdfium.PdfDocument(content)
    except pdfium.PdfiumError as error:
        check("password" not in str(error), f"{file} needs a password; save a copy that has none")
        raise
    with document:
        check_size(file, len(document), MAX_PAGES, "pages")
        pages = []
        characters = 0
        for number, page in enumerate(document, start=1):
            text_page = page.get_textpage()
            characters += text_page.count_chars()
            check_size(file, characters, MAX_RECORD, "characters")
            pages.append(list(spans_of(text_page, number)))
            page.close()
    check(any(pages), f"{file} has no text; if it is a scan, run OCR on it first")
    return prose_of(mended(running_text(body_lines(pages))))


def spans_of(text_page: Any, number: int) -> Iterator[Line]:
    """A span for each text object, which has one baseline and one size of type.

    They are in the order of the file, which is nearly always the order of reading.
    """
    import pypdfium2.raw as raw

    def object_at(index: int) -> bytes:
        return bytes(raw.FPDFText_GetTextObject(text_page, index))  # its address

    text = ""
    for _, group in groupby(range(text_page.count_chars()), key=object_at):
        indices = list(group)
        text += "".join(character_at(text_page, index) for index in indices)
        if not text.isspace():  # or else it goes with the next span
            yield from placed(text, number, text_page, indices)
            text = ""


def placed(text: str, number: int, text_page: Any, indices: list[int]) -> Iterator[Line]:
    """The span, unless it is off the page, too small to see, or slanted as a watermark is."""
    import pypdfium2.raw as raw

    left, bottom, _, top = text_page.get_charbox(indices[0], loose=True)
    _, _, right, last_top = text_page.get_charbox(indices[-1], loose=True)
    matrix = raw.FS_MATRIX()  # it scales, turns and places the text
    raw.FPDFText_GetMatrix(text_page, indices[0], matrix)
    size = abs(raw.FPDFText_GetFontSize(text_page, indices[0])) * math.hypot(matrix.c, matrix.d)
    if top - bottom > 4 * size:
        size = USUAL_SIZE
    turn = math.atan2(matrix.b, matrix.a)
    angle = round(math.degrees(turn) / 15) * 15 % 360

    # As complex numbers, points are turned upright by dividing them by the text's direction.
    direction = cmath.rect(1, turn)
    start = complex(left, bottom) / direction
    end = complex(right, last_top) / direction
    origin = complex(matrix.e, matrix.f) / direction
    page_left, page_bottom, page_right, page_top = text_page.page.get_bbox()
    edge = min(matrix.f - page_bottom, page_top - matrix.f)
    is_on_page = edge > -size and page_left <= right and left <= page_right
    if angle % 180:  # it reads sideways
        edge = min(matrix.e - page_left, page_right - matrix.e)
    if is_on_page and size >= SMALLEST_SEEN and angle % 90 == 0:
        yield Line(text, number, start.real, end.real, -origin.imag, edge, size, angle)


def character_at(text_page: Any, index: int) -> str:
    """U+FFFD shows where the file does not say what a glyph means."""
    import pypdfium2.raw as raw

    character = chr(raw.FPDFText_GetUnicode(text_page, index))
    if character.isprintable() and character != "↵":
        return character
    if raw.FPDFText_IsHyphen(text_page, index):  # at the end of a line
        return "-"
    if raw.FPDFText_HasUnicodeMapError(text_page, index) or character == "\0":
        return TEX.get(character, "\ufffd")
    name = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(text_page, index, name, len(name), None)
    return in_font(character, name.value.decode("latin-1"))
