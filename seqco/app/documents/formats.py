"""Any document as the text that a model gets."""

import re
import unicodedata
import warnings
from pathlib import Path

from seqco.app.documents.blocks import Prose
from seqco.app.documents.limits import check_size, text_of
from seqco.app.documents.markdown import read_markdown
from seqco.app.documents.pdf import read_pdf
from seqco.app.documents.rtf import read_rtf
from seqco.app.documents.subtitles import read_subtitles
from seqco.app.documents.web import read_web_page
from seqco.app.documents.word import read_word
from seqco.app.documents.wrapped import plain_prose
from seqco.common.errors import UserError, check, explain, notice
from seqco.common.reading.examples import Example
from seqco.common.reading.kinds import kind_of, suffix_of
from seqco.common.reading.lines import MAX_RECORD, TextFile

READERS = {
    ".md": read_markdown,
    ".markdown": read_markdown,
    ".html": read_web_page,
    ".htm": read_web_page,
    ".xhtml": read_web_page,
    ".docx": read_word,
    ".pdf": read_pdf,
    ".rtf": read_rtf,
    ".srt": read_subtitles,
    ".vtt": read_subtitles,
}
# BART has hardly seen these. It read "four out of the ﬁve" as "six".
LIGATURES = {ord(ligature): unicodedata.normalize("NFKC", ligature) for ligature in "ﬀﬁﬂﬃﬄﬅﬆĲĳ"}
# Of a font that we do not know. Inside a line it is no bullet, and dropping it could change a unit.
UNKNOWN_SYMBOL = re.compile(r"(?<=.)[\uf020-\uf0ff]")
UNSEEN = re.compile(
    r"""  \x1b \[ [0-9;]* m                 # a terminal's colours, as in a saved log
        | [\x00-\x08\x0b-\x1f\x7f-\x9f]   # control characters, but for tabs and line breaks
        | [\xad\u200b\u2060\ufeff]        # soft hyphens, and spaces with no width
        | [\ue000-\uf8ff]                 # icons, which mean something only in their own font
        | [\ud800-\udfff\ufffe\uffff]     # what is no character
    """,
    re.VERBOSE,
)
MARKUP = re.compile(
    r"""\s* (?: <!doctype[ ]html | <html
              | \{\\rtf
              | %PDF-
              | (?-i: WEBVTT )
              | \d+ \s+ \d+:\d\d:\d\d,\d+ [ ] --> )  # SRT
    """,
    re.VERBOSE | re.IGNORECASE,
)


def read_document(path: Path, encoding: str | None = None) -> Prose:
    file = TextFile(path, encoding)
    suffix = suffix_of(path)
    unreadable = f"{file} is a {suffix} file, which we cannot read; save it as .docx, .pdf or .txt"
    check(kind_of(path) != "other document", unreadable)
    try:
        with warnings.catch_warnings(action="ignore"):  # those of libraries mean nothing to a user
            text, terms = READERS.get(suffix, read_plain)(file)
    except (UserError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # each library has its own. A panic in Rust is no Exception
        if isinstance(error, OSError) and error.filename:
            raise
        cause = f"{file} is damaged, or is no {suffix} file"
        raise UserError(f"{cause} ({error!r:.200}); save it again") from None

    check_size(file, len(text), MAX_RECORD, "characters")
    text = cleaned(text)
    check(text.strip(), f"{file} has no running text; fill it, or leave it out")
    return Prose(text, tuple(map(cleaned, terms)))


def read_plain(file: TextFile) -> Prose:
    text = text_of(file)
    check_no_markup(text, str(file))
    return Prose(plain_prose(text))


def cleaned(text: str) -> str:
    # RTF and PDF give a character such as an emoji as the two halves of a UTF-16 pair.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text = UNKNOWN_SYMBOL.sub("\ufffd", text)
    text = UNSEEN.sub("", text.translate(LIGATURES))
    return unicodedata.normalize("NFC", text)


def check_no_markup(text: str, place: str) -> None:
    fix = "save it under a name that ends in .html, .rtf, .pdf, .srt or .vtt"
    check(not MARKUP.match(text), f"{place} is not plain text; {fix}")


def loaded(example: Example, encoding: str | None, is_alone: bool = False) -> Example:
    """The example with its document's text.

    Among other documents, one that cannot be read is told of, and stays `unread`.
    """
    if example.unread is None:
        return example
    try:
        source, terms = read_document(example.unread, encoding)
    except (UserError, OSError) as error:
        if is_alone:
            raise
        message = f"error: {explain(error)}"
        if "--encoding" in message:
            message += (
                ". With --out, add --resume to that: it then applies only to the files that failed"
            )
        notice(message)
        return example
    return example._replace(source=source, terms=terms, unread=None)
