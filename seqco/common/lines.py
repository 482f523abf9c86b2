"""Bytes to lines: gzip, byte-order marks and line ends, with limits that keep the cost linear."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from seqco.common.errors import UserError, check

STDIN = Path("-")
MAX_RECORD = 10_000_000  # characters
MAX_EXPANSION = 100  # gzip shrinks real text about threefold
BYTE_ORDER_MARKS = {  # UTF-32's comes first, as it starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
NOT_TEXT = re.compile("[\x00\udc80-\udcff]")  # a NUL, or what "surrogateescape" makes of a byte that is not UTF-8


def read_lines(path: Path, limit: int = MAX_RECORD, plain: bool = False) -> Iterator[str]:
    """The lines of a file, without their ends. Only LF and CRLF end a line: a bare CR or U+2028 is text.

    In a file with no LF at all, as Excel for the Mac writes, CRs end the lines. In `plain` text that is unclear.
    """
    number = 0
    with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
        try:
            text = decoded(file, path)
            for number, raw in enumerate(iter(lambda: text.readline(limit + 2), ""), 1):
                line = raw.rstrip("\r\n").removeprefix("\ufeff")  # joined files have a mark at each seam
                if len(raw) > limit + 1:
                    raise UserError(f"{path}, line {number}: over the limit of {limit:,} characters; split it")
                if found := NOT_TEXT.search(line):
                    cause = "a NUL character, so not" if found[0] == "\0" else "not"
                    raise UserError(f"{path}, line {number}: {cause} UTF-8 text; save the file as plain UTF-8")
                if number == 1 and "\r" in line and not raw.endswith("\n"):
                    check(not plain, f"{path} has CRs and no LF, so its lines are unclear; save it with LF line ends")
                    yield from line.split("\r")
                else:
                    yield line
        except UnicodeError:
            raise UserError(f"{path}, after line {number}: broken UTF-16 or UTF-32; save the file as UTF-8") from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise UserError(f"{path} is a damaged or unfinished gzip file; fetch or compress it again") from None


def decoded(file: Any, path: Path) -> io.TextIOWrapper:
    if file.peek(2).startswith(b"\x1f\x8b"):
        check(file.seekable() and path != STDIN, "a pipe cannot carry gzip: name the file, or unpack it with zcat")
        file = gzip.GzipFile(fileobj=file)
        file.seek(max(MAX_RECORD, MAX_EXPANSION * path.stat().st_size))  # unpacks without keeping anything
        check(not file.read(1), f"{path} unpacks to over {MAX_EXPANSION} times its size; if that is right, gunzip it")
        file.seek(0)
    start = file.peek(4)
    encoding = next((name for mark, name in BYTE_ORDER_MARKS.items() if start.startswith(mark)), "utf-8")
    return io.TextIOWrapper(file, encoding, "surrogateescape" if encoding == "utf-8" else "strict", newline="\n")
