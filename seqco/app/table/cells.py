"""Values as lines of CSV or JSON, which no spreadsheet runs and no terminal obeys."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable

from seqco.common.reading.json_shapes import Number

FORMULA = re.compile(
    r"""(?! [-+]? [\d.]+ (?:[eE][-+]?\d+)? \Z )  # a plain negative number is no formula
        (?: \s* [-=+@＝＋－＠] | [\t\r] )
    """,
    re.VERBOSE,
)
CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")  # but for tabs and line ends
BREAKS_A_LINE = re.compile("[\x7f-\x9f\u2028\u2029]")  # for some programs, and JSON leaves them be
OTHER_DELIMITER = re.compile("[;\t]")


def cell_text(value: object) -> str:
    is_nan = value != value
    if value is None or is_nan:
        return ""
    text = as_json(value) if isinstance(value, list | dict) else str(value)
    text = CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
    return "'" + text if FORMULA.match(text) else text


def csv_line(cells: Iterable[str]) -> str:
    """Some spreadsheets split at ";" or a tab too, and could find a formula after one."""
    cells = list(cells)
    has_other_delimiter = any(OTHER_DELIMITER.search(cell) for cell in cells)
    line = io.StringIO()
    writer = csv.writer(line, quoting=csv.QUOTE_ALL if has_other_delimiter else csv.QUOTE_MINIMAL)
    writer.writerow(cells)
    return line.getvalue()


def as_json(value: object) -> str:
    """Like json.dumps, but a number that was read from JSON is spelt as it was."""
    if isinstance(value, dict):
        items = [f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items()]
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(as_json(item) for item in value) + "]"
    if isinstance(value, Number):
        return value
    if isinstance(value, float) and not math.isfinite(value):
        return "null"
    text = json.dumps(value, ensure_ascii=False, default=str)
    return BREAKS_A_LINE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a file's name can hold bytes that are no text
