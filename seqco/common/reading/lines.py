"""Bytes to lines: gzip and line ends, with limits that keep the cost linear."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from seqco.common.errors import UserError, check

STDIN = Path("-")
MAX_RECORD = 10_000_000  # characters
MAX_EXPANSION = 100  # gzip shrinks real text about threefold
NOT_TEXT = re.compile("[\x00\udc80-\udcff]")  # a NUL, or what "surrogateescape" makes of a byte that it cannot decode
MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE
FIX = "give the file's encoding, as in --encoding cp1252 for Excel's plain CSV, or save it as UTF-8"


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


class TextFile(NamedTuple):
    path: Path
    encoding: str | None = None
    heed_bom: bool = True  # a byte-order mark outranks `encoding`

    def __str__(self) -> str:
        return "standard input" if self.path == STDIN else str(self.path)

    def lines(self, limit: int = MAX_RECORD, plain: bool = False) -> Iterator[str]:
        """The lines, without their ends. Only LF and CRLF end a line: a bare CR or U+2028 is text.

        In a file with no LF at all, as Excel for the Mac writes, CRs end the lines. In `plain` text that is unclear.
        """
        number = 0
        with nullcontext(sys.stdin.buffer) if self.path == STDIN else open(self.path, "rb") as file:
            try:
                content = self.unzipped(file)
                start = content.peek(4)[:4]
                named = None if self.heed_bom and start.startswith(MARKS) else self.encoding
                encoding, name = named or json.detect_encoding(start), named or "UTF-8"
                text = io.TextIOWrapper(content, encoding, "surrogateescape", newline="\n")
                for number, raw in enumerate(iter(lambda: text.readline(limit + 2), ""), 1):
                    line = raw.rstrip("\r\n").removeprefix("\ufeff")  # joined files have a mark at each seam
                    if len(raw) > limit + 1:
                        raise UserError(f"{self}, line {number}: over the limit of {limit:,} characters; split it")
                    if found := NOT_TEXT.search(line):
                        cause = "a NUL character, so not" if found[0] == "\0" else "not"
                        raise UserError(f"{self}, line {number}: {cause} {name} text; {FIX}")
                    if number == 1 and "\r" in line and not raw.endswith("\n"):
                        check(not plain, f"{self} has CRs and no LF, so its lines are unclear; save it with LF ends")
                        yield from line.split("\r")
                    else:
                        yield line
            except UnicodeError:
                raise UserError(f"{self}, after line {number}: broken {encoding.upper()}; {FIX}") from None
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise UserError(f"{self} is a damaged or unfinished gzip file; fetch or compress it again") from None

    def unzipped(self, file: Any) -> Any:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            return file
        check(file.seekable() and self.path != STDIN, "a pipe cannot carry gzip: name the file, or unpack it with zcat")
        file = gzip.GzipFile(fileobj=file)
        file.seek(max(MAX_RECORD, MAX_EXPANSION * self.path.stat().st_size))  # unpacks without keeping anything
        check(not file.read(1), f"{self} unpacks to over {MAX_EXPANSION} times its size; if that is right, gunzip it")
        file.seek(0)
        return file
