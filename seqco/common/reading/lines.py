"""Bytes to lines: gzip and line ends, with limits that keep the cost linear."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple, TextIO, cast

from seqco.common.errors import UserError, check

STDIN = Path("-")
MAX_RECORD = 10_000_000  # characters
MAX_EXPANSION = 100  # of a compressed file. Real text shrinks about threefold
GZIP_START = b"\x1f\x8b"
BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# A NUL, or what "surrogateescape" makes of a byte that it cannot decode.
NOT_TEXT = re.compile("[\x00\udc80-\udcff]")
ENCODING_FIX = (
    "give the file's encoding, as in --encoding cp1252 for Excel's plain CSV, or save it as UTF-8"
)


def most_unpacked(path: Path) -> int:
    """The most bytes that a compressed file may unpack to."""
    return max(MAX_RECORD, MAX_EXPANSION * path.stat().st_size)


class TextFile(NamedTuple):
    path: Path
    encoding: str | None = None
    heed_bom: bool = True  # a byte-order mark outranks `encoding`

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    @contextmanager
    def opened(self) -> Iterator[io.BufferedReader]:
        """The file's bytes, unpacked if they are gzip's."""
        with ExitStack() as stack:
            if self.path == STDIN:
                file = cast(io.BufferedReader, sys.stdin.buffer)
            else:
                file = stack.enter_context(open(self.path, "rb"))
            try:
                yield self.unzipped(file) if file.peek(2).startswith(GZIP_START) else file
            except (EOFError, zlib.error, gzip.BadGzipFile):
                fix = "fetch or compress it again"
                raise UserError(f"{self} is a damaged or unfinished gzip file; {fix}") from None

    def unzipped(self, file: io.BufferedReader) -> io.BufferedReader:
        is_file = file.seekable() and self.path != STDIN
        check(is_file, "a pipe cannot carry gzip: name the file, or unpack it with zcat")
        content = gzip.GzipFile(fileobj=file)
        content.seek(most_unpacked(self.path))  # this unpacks, and keeps nothing
        too_large = f"{self} unpacks to over {MAX_EXPANSION} times its size"
        check(not content.read(1), f"{too_large}; if that is right, gunzip it")
        content.seek(0)
        return cast(io.BufferedReader, content)

    def lines(self, limit: int = MAX_RECORD, plain: bool = False) -> Iterator[str]:
        """The lines, without their ends. Only LF and CRLF end a line: a bare CR or U+2028 is text.

        Excel for the Mac writes no LF at all, and then CRs end the lines. In `plain` text that is
        unclear, so it is an error.
        """
        with self.opened() as content:
            start = content.peek(4)[:4]
            named = self.encoding
            if self.heed_bom and start.startswith(BYTE_ORDER_MARKS):
                named = None
            encoding = named or json.detect_encoding(start)
            text = io.TextIOWrapper(content, encoding, "surrogateescape", newline="\n")
            for number in count(1):
                raw = self.read_line(text, number, limit, named or "UTF-8")
                if not raw:
                    return
                # Files that were joined have a byte-order mark at each seam.
                line = raw.rstrip("\r\n").removeprefix("\ufeff")
                is_whole_file = number == 1 and not raw.endswith("\n")
                if is_whole_file and "\r" in line:
                    unclear = f"{self} has CRs and no LF, so its lines are unclear"
                    check(not plain, f"{unclear}; save it with LF ends")
                    yield from line.split("\r")
                else:
                    yield line

    def read_line(self, text: TextIO, number: int, limit: int, expected: str) -> str:
        try:
            raw = text.readline(limit + 2)
        except UnicodeError:
            cause = f"broken {text.encoding.upper()}"
            raise UserError(f"{self}, after line {number - 1}: {cause}; {ENCODING_FIX}") from None
        if len(raw) > limit + 1:
            cause = f"over the limit of {limit:,} characters"
            raise UserError(f"{self}, line {number}: {cause}; split it")
        found = NOT_TEXT.search(raw)
        if found:
            cause = f"not {expected} text"
            if found[0] == "\0":
                cause = f"a NUL character, so {cause}"
            raise UserError(f"{self}, line {number}: {cause}; {ENCODING_FIX}")
        return raw
