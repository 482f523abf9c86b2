"""A document as its prose: a paragraph on each line, without markup. Each format is read by one library call."""

import io
import logging
import zipfile
from collections.abc import Callable
from pathlib import Path

import regex

from seqco.common.errors import UserError, check, optional
from seqco.common.reading.lines import MAX_RECORD, TextFile, suffix_of

Prose = tuple[str, tuple[str, ...]]  # the text, and what its author set in bold

MAX_BINARY = 100_000_000  # bytes of a PDF or a Word file, most of which are pictures
UNREADABLE = ".doc .odt .pages .epub .ppt .pptx .odp .eml .msg .mht .tex .xml .zip".split()

# What is no part of the running text.
NOT_PROSE = """title, script, style, noscript, template, svg, math, nav, aside, footer, button, select, figcaption,
    h1, h2, h3, h4, h5, h6, pre, s, del, sup a, [hidden]"""
BLOCKS = "p div li ul ol dt dd td tr blockquote section article header h1 h2 h3 h4 h5 h6".split()
# Front matter, displayed mathematics, footnote marks, check boxes, alerts, wiki brackets and bare addresses.
MARKDOWN_EXTRAS = regex.compile(
    r"""(?sx) \A\s*(---|\+\+\+)\ *\n (?=(?:\#[^\n]*\n)*[\w"' -]+[:=]) .*? \n(?:\1|\.\.\.)\ *(?:\n|\Z)
    | \$\$ (?:(?!\n\n).){1,2000}? \$\$ | \[\^[\w-]+\]:? | (?<=[-*+]\ )\[[ xX]\]\  | \[!\w+\]
    | !\[\[[^][]*\]\] | \[\[(?:[^][|]*\|)?([^][]*)\]\] | <https?://[^<>\s]*>"""
)
QUOTE = regex.compile(r"^(?:\s*>(?![\d=]))+")
# A heading or its underlining, an item of a list, a row of a table, or a blank line.
STARTS_BLOCK = regex.compile(r"#|[-*+•|]\s|\d{1,3}[.)]\s|[-=_*]*$")
# A line of a dialogue: perhaps a time, and then a speaker.
TURN = regex.compile(
    r"(?:\[?\d[\d:./, ]{2,20}(?:[AP]M)?\]?[ -]{0,3})?[\p{L}#<@][\w.'’#>-]*(?: [\p{Lu}\d(][\w.'’():-]*){0,3}:\s"
)
TITLE = regex.compile(r"(?:[\d.]+ )?(?:\p{Lu}[\w'’-]* (?:(?:\p{Ll}{1,3}|&) ){0,2}){0,7}\p{Lu}[\w'’-]*(?<!-)")


def read_document(path: Path, encoding: str | None = None) -> Prose:
    file, suffix = TextFile(path, encoding), suffix_of(path)
    check(suffix not in UNREADABLE, f"{file} is a {suffix} file, which we cannot read; save it as .docx, .pdf or .txt")
    if suffix not in READERS:
        return plain_prose(text_of(file)), ()
    try:
        text, terms = READERS[suffix](file)
    except (UserError, OSError):
        raise
    except Exception as error:  # each library has errors of its own
        raise UserError(f"{file} is damaged, locked or no {suffix} file ({error}); save it again") from None
    check(text or not path.stat().st_size, f"{file} has no running text; if it is a scan, run OCR on it first")
    check_size(file, len(text))
    return text, terms


def check_size(file: TextFile, size: int, limit: int = MAX_RECORD) -> None:
    check(size <= limit, f"{file} is over the limit of {limit:,} characters or bytes; split it")


def text_of(file: TextFile) -> str:
    text = io.StringIO()
    for line in file.lines():
        text.write(line + "\n")
        check_size(file, text.tell())
    return text.getvalue()


def bytes_of(file: TextFile, limit: int = MAX_RECORD) -> bytes:
    check_size(file, file.path.stat().st_size, limit)
    return file.path.read_bytes()


def markdown(file: TextFile) -> Prose:
    parser = optional("markdown_it", f"reading {file}", "markdown-it-py beautifulsoup4").MarkdownIt()
    return html_prose(parser.enable(["table", "strikethrough"]).render(MARKDOWN_EXTRAS.sub(r"\2", text_of(file))))


def html(file: TextFile) -> Prose:
    """A page that is not UTF-8 names its own encoding."""
    decode = optional("bs4", f"reading {file}", "beautifulsoup4").UnicodeDammit
    return html_prose(decode(bytes_of(file), user_encodings=["utf-8", file.encoding], is_html=True).unicode_markup)


def word(file: TextFile) -> Prose:
    mammoth = optional("mammoth", f"reading {file}", "mammoth beautifulsoup4")
    content = io.BytesIO(bytes_of(file, MAX_BINARY))
    parts = zipfile.ZipFile(content).infolist()
    check_size(file, sum(part.file_size for part in parts if part.filename.endswith((".xml", ".rels"))))
    check_size(file, sum(part.file_size for part in parts), MAX_BINARY)
    styles = "p.Title => h1\np.Subtitle => h2\np.Caption => figcaption"
    return html_prose(mammoth.convert_to_html(content, style_map=styles, convert_image=lambda _: []).value)


def pdf(file: TextFile) -> Prose:
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    pages = optional("pypdf", f"reading {file}").PdfReader(io.BytesIO(bytes_of(file, MAX_BINARY))).pages
    return plain_prose("\n".join(page.extract_text().strip() for page in pages)), ()


def rtf(file: TextFile) -> Prose:
    text = optional("striprtf.striprtf", f"reading {file}").rtf_to_text(bytes_of(file).decode("latin-1"))
    return plain_prose(text.replace("\n", "\n\n")), ()  # each of its lines is a paragraph


def subtitles(file: TextFile) -> Prose:
    """In SRT and WebVTT alike, what is said stands between a line of times and the next blank line."""
    return html_prose("".join(regex.findall(r"-->.*\n((?:.+\n)*)", text_of(file))))


READERS: dict[str, Callable[[TextFile], Prose]] = {
    ".md": markdown, ".markdown": markdown, ".html": html, ".htm": html, ".xhtml": html,
    ".docx": word, ".pdf": pdf, ".rtf": rtf, ".srt": subtitles, ".vtt": subtitles,
}  # fmt: skip


def html_prose(markup: str) -> Prose:
    page = optional("bs4", "reading markup", "beautifulsoup4").BeautifulSoup(markup, "lxml")
    tables = (cell.find_parent("table") for cell in page.find_all("th"))  # one without a header is mostly layout
    for tag in [*page.select(NOT_PROSE), *filter(None, tables)]:
        tag.clear()
    for tag in page.find_all("br"):
        tag.append("\n")
    for tag in page.find_all(BLOCKS):  # U+2029 is the paragraph separator
        tag.insert(0, "\u2029")
        tag.append("\u2029")
    blocks = (
        regex.sub(r"\s+", lambda space: "\n" if "\n" in space[0] else " ", one) for one in page.text.split("\u2029")
    )
    terms = tuple(" ".join(tag.text.split()) for tag in page.find_all(["b", "strong"]))
    return "\n\n".join(filter(None, map(plain_prose, blocks))), terms


def plain_prose(text: str) -> str:
    """The lines of a wrapped paragraph are joined. Titles, items of lists and speakers keep their own."""
    lines = [unquoted(line) for line in text.replace("\xa0", " ").splitlines()]
    is_dialogue = sum(bool(TURN.match(line)) and not line[0].islower() for _, line in lines) > 1
    parts: list[str] = []
    first, before, depth = "", "", 0  # the first and the last line of what is being joined
    for quoted, line in lines:
        is_turn = TURN.match(line) and (TURN.match(first) or (is_dialogue and not line[0].islower()))
        is_title = before is first and line[:1].isupper() and 1.5 * len(before) < len(line) and TITLE.fullmatch(before)
        is_closed = not before.strip("-=_*") or before[0] in "#|" or quoted != depth
        if is_closed or is_turn or is_title or STARTS_BLOCK.match(line):
            parts += ["\n", first := line]
        elif before[-1] not in "-‐\xad" or not before[-2:-1].isalnum() or regex.match(r"(and|or|to) ", line):
            parts += [" ", line]
        else:  # a word that the line's end broke. Before a capital or a digit, the hyphen is its own
            parts[-1:] = [before[:-1] if before[-2].isalpha() and line[0].islower() else before, line]
        before, depth = line, quoted
    return "".join(parts).strip()


def unquoted(line: str) -> tuple[int, str]:
    """How deeply it is quoted, and its text."""
    text = QUOTE.sub("", line)
    return line.count(">") - text.count(">"), text.strip()
