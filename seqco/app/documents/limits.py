"""A document's bytes or text, within the limit for its format."""

import io

from seqco.common.errors import check
from seqco.common.reading.lines import MAX_RECORD, TextFile

MAX_BINARY = 100_000_000  # bytes of a PDF, Word or RTF file, most of which are pictures


def check_size(file: TextFile, size: int, limit: int, unit: str) -> None:
    check(size <= limit, f"{file} is over the limit of {limit:,} {unit}; split it")


def bytes_of(file: TextFile, limit: int) -> bytes:
    with file.opened() as content:
        unpacked = content.read(limit + 1)
    check_size(file, len(unpacked), limit, "bytes")
    return unpacked


def text_of(file: TextFile) -> str:
    text = io.StringIO()
    for line in file.lines():
        text.write(line + "\n")
        check_size(file, text.tell(), MAX_RECORD, "characters")
    return text.getvalue()
