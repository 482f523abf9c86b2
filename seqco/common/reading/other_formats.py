"""Files that are not plain text. We convert none, and say what does."""

import re
import shlex
from pathlib import Path

from seqco.common.cli.errors import check, notice

PANDOC = "turn it into text with `pandoc {file} -t plain -o {text}`"
FORMATS = [  # what it is, its suffixes, how it starts, whether it can be read at all, and what to do
    ("a spreadsheet", ".xlsx .xls .ods", None, False, "save it as CSV UTF-8"),
    ("a PDF", ".pdf", rb"%PDF-\d", False, "turn it into text with `pdftotext {file} {text}`"),
    (
        "an old Word document",
        ".doc",
        rb"\xd0\xcf\x11\xe0",
        False,
        "turn it into text with `soffice --convert-to txt {file}`",
    ),
    ("a Word or OpenDocument file", ".docx .odt", rb"PK\x03\x04", False, PANDOC),
    ("RTF", ".rtf", rb"\{\\rtf", True, PANDOC),
    ("HTML", ".html .htm .xhtml", rb"(?i)\s*<(!doctype html|html)", True, PANDOC),
    (
        "a subtitle file",
        ".srt .vtt",
        rb"WEBVTT|\s*\d+\s+\d+:\d\d:\d\d[,.]\d+ -->",
        True,
        "turn it into text with `grep -vE '^WEBVTT|^[0-9]*[[:space:]]*$| --> ' {file} > {text}`",
    ),
]


def format_of(path: Path, start: bytes = b"") -> tuple[str, bool]:
    """What to say of a file with this name or these first bytes, if anything, and whether it can be read."""
    start = start.removeprefix(b"\xef\xbb\xbf")
    found = [one for one in FORMATS if path.suffix.lower() in one[1].split()]
    found += [one for one in FORMATS if one[2] and re.match(one[2], start)]
    if not found:
        return "", True
    kind, _, _, is_readable, fix = found[0]
    fix = fix.format(file=shlex.quote(str(path)), text=shlex.quote(f"{path}.txt"))
    return f"{path} is {kind}; {fix}", is_readable


def check_format(path: Path, start: bytes) -> None:
    message, is_readable = format_of(path, start)
    check(is_readable, message)
    if message:
        notice(f"{message}. It is read as it is, markup and all", once=True)
