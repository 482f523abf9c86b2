"""An RTF file as its prose. striprtf reads it, once we have taken out what a reader cannot see."""

from collections.abc import Iterator

import regex

from seqco.app.documents.blocks import Prose, prose_of
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.app.documents.typesetting import in_font
from seqco.common.errors import check, optional
from seqco.common.reading.lines import MAX_RECORD, TextFile

TOKEN = regex.compile(
    r"""  \\ (?P<word> [a-zA-Z]{1,32} ) (?P<number> -?\d{1,10} )? [ ]?  # a control word
        | \\ ' (?P<byte> [0-9a-fA-F]{2} )                              # a byte
        | \\ .                                                         # a control symbol
        | [{}]                                                         # a group's start or end
        | [^\\{}]+                                                     # text
    """,
    regex.VERBOSE | regex.DOTALL,
)
# Each of these holds until its group ends, or it is given 0.
HIDING = {"v", "deleted", "strike", "striked"}
SKIPPED_GROUPS = {"fldinst", "pict", "objdata", "themedata", "datastore"}  # a link's address, data
# The marks around raised and lowered text.
SHIFTS = {"super": "⸌⸍", "up": "⸌⸍", "sub": "⸜⸝", "dn": "⸜⸝"}
FOLLOWED = {"f", *SHIFTS, *HIDING, *SKIPPED_GROUPS}
ENDS = {"plain": FOLLOWED - SKIPPED_GROUPS, "nosupersub": SHIFTS}
SYMBOL_FONT = regex.compile(
    r"""\\f (\d+) [^;{}]{0,99}? (?: \{ [^{}]{0,99} \} )?  # a font's number and description,
        (?<= \} | \\\w+ ) [ ]? (Symbol|Wingdings) [;{]  # and its whole name
    """,
    regex.VERBOSE,
)
# Word writes an inserted symbol as a field, which has its code and its font but no result.
SYMBOL_FIELD = regex.compile(r'\{\\field[^"]{0,400}?SYMBOL (\d{1,3}) \\\\f "(\w+)"')
# One that is not spelt as \'e9. In Japanese or Chinese, a letter may be its second half.
RAW_BYTE = regex.compile(r"[\x80-\xff]|(?<=[\x80-\xff])[@-~]")

Look = dict[str, str]  # the control words that hold in a group, with their numbers


def read_rtf(file: TextFile) -> Prose:
    library = optional("striprtf.striprtf", f"reading {file}")
    source = bytes_of(file, MAX_BINARY).decode("latin-1")  # a character for each byte
    check("{\\rtf" in source[:100], f"{file} is no RTF file; save it again, or rename it")
    visible = "".join(visible_tokens(SYMBOL_FIELD.sub(with_result, source), file))
    check_size(file, len(visible), MAX_RECORD, "bytes besides its pictures")
    text = library.rtf_to_text(visible, errors="replace")
    return prose_of(text.replace("\n", "\n\n"))


def with_result(field: regex.Match) -> str:
    return f"{{\\uc0{unicode_word(int(field[1]), field[2])}}}{field[0]}"


def visible_tokens(source: str, file: TextFile) -> Iterator[str]:
    fonts = dict(SYMBOL_FONT.findall(source))
    marks = ""  # those of the raised or lowered text that is open
    for token, look in tokens_of(source, file):
        before = marks
        marks = next((SHIFTS[word] for word in reversed(look) if word in SHIFTS), "")
        # The font and \uc say how to read later text.
        if token[0] in "{}" or token["word"] in ("f", "uc"):
            yield token[0]
        elif look.keys().isdisjoint(HIDING | SKIPPED_GROUPS):
            yield spelling_of(token, fonts.get(look.get("f", "0"), ""))
        if marks != before:
            yield before[1:] + marks[:1]


def tokens_of(source: str, file: TextFile) -> Iterator[tuple[regex.Match, Look]]:
    """Each token of the document, with the look that holds after it."""
    looks: list[Look] = [{}]  # outside the document, and in each open group
    position = source.index("{\\rtf")
    while token := TOKEN.search(source, position):
        position = token.end()
        if token[0] == "{":
            looks.append(looks[-1])
        elif token[0] == "}":
            looks.pop()
        elif token["word"] == "bin":  # so many raw bytes follow
            position += max(0, int(token["number"] or 0))
        else:
            looks[-1] = look_after(token["word"], token["number"], looks[-1])
        yield token, looks[-1]
        if len(looks) == 1:
            break
    is_whole = len(looks) == 1 and "\\par" not in source[position:]
    check(is_whole, f"{file} is cut short or damaged, as its braces do not match; save it again")


def look_after(word: str, number: str, look: Look) -> Look:
    ended = ENDS.get(word, [word])
    look = {name: look[name] for name in look if name not in ended}
    if word in FOLLOWED and number != "0":
        look[word] = number
    return look


def spelling_of(token: regex.Match, symbol_font: str) -> str:
    """As striprtf must get it."""
    if token["word"] in ("cell", "nestcell"):
        return "\\par "
    if token["word"] == "u" and symbol_font:
        return unicode_word(int(token["number"]), symbol_font)
    if token["word"]:  # the space ends it, whatever comes to stand after it
        return token[0].rstrip() + " "
    if token["byte"] and symbol_font:
        return in_font(chr(int(token["byte"], 16)), symbol_font)
    if token[0].startswith("\\"):
        return token[0]
    # A line break means nothing, and one after ";" stops striprtf's search for a character set.
    text = regex.sub("[\r\n]", "", token[0]).replace(";", ";\n")
    if symbol_font:
        return in_font(text, symbol_font)
    return RAW_BYTE.sub(lambda byte: f"\\'{ord(byte[0]):x}", text)


def unicode_word(code: int, font: str) -> str:
    return f"\\u{ord(in_font(chr(code % 0x10000), font))} "
