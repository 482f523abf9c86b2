"""An RTF file as its prose. striprtf reads it, once we have taken out what a reader cannot see."""

from collections.abc import Iterator

import regex

from seqco.app.documents.blocks import Block, Prose, prose_of
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.app.documents.typesetting import DOWN, UP, in_font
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
FOLLOWED = {"f", "super", *HIDING, *SKIPPED_GROUPS}
ENDS = {"plain": FOLLOWED - SKIPPED_GROUPS, "nosupersub": {"super"}, "sub": {"super"}}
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
    return prose_of(Block(paragraph) for paragraph in text.split("\n"))


def with_result(field: regex.Match) -> str:
    return f"{{\\uc0{unicode_word(int(field[1]), field[2])}}}{field[0]}"


def visible_tokens(source: str, file: TextFile) -> Iterator[str]:
    fonts = dict(SYMBOL_FONT.findall(source))
    looks: list[Look] = [{}]  # outside the document, and in each open group
    position = source.index("{\\rtf")
    while token := TOKEN.search(source, position):
        position = token.end()
        word = "super" if token["word"] == "up" else token["word"]
        was_raised = "super" in looks[-1]
        if token[0] == "{":
            looks.append(dict(looks[-1]))
        elif token[0] == "}":
            looks.pop()
        elif word == "bin":  # so many raw bytes follow
            position += max(0, int(token["number"] or 0))
        elif word in ENDS:
            looks[-1] = {name: looks[-1][name] for name in looks[-1].keys() - ENDS[word]}
        elif word in FOLLOWED:
            looks[-1][word] = token["number"]
            if token["number"] == "0" and word != "f":
                del looks[-1][word]

        # The font and \uc say how to read later text.
        if token[0] in "{}" or word in ("f", "uc"):
            yield token[0]
        elif looks[-1].keys().isdisjoint(HIDING | SKIPPED_GROUPS):
            yield spelling_of(token, fonts.get(looks[-1].get("f"), ""))
        if ("super" in looks[-1]) != was_raised:
            yield DOWN if was_raised else UP
        if len(looks) == 1:
            break
    is_whole = len(looks) == 1 and "\\par" not in source[position:]
    check(is_whole, f"{file} is cut short or damaged, as its braces do not match; save it again")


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
