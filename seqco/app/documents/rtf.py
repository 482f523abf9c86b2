"""An RTF file as its prose. striprtf reads it, once we have taken out what a reader cannot see."""

import re
from collections.abc import Iterator

from seqco.app.documents.blocks import Block, Prose, prose_of
from seqco.app.documents.limits import MAX_BINARY, bytes_of, check_size
from seqco.common.errors import check, optional
from seqco.common.reading.lines import MAX_RECORD, TextFile

TOKEN = re.compile(
    r"""  \\ (?P<word> [a-zA-Z]{1,32} ) (?P<number> -?\d{1,10} )? [ ]?  # a control word
        | \\ ' [0-9a-fA-F]{2}                                          # a byte
        | \\ .                                                         # a control symbol
        | [{}]                                                         # a group's start or end
        | [^\\{}]+                                                     # text
    """,
    re.VERBOSE | re.DOTALL,
)
HIDING = {"v", "deleted", "strike", "striked"}  # each holds until its group ends, or it is given 0
SKIPPED_GROUPS = {"fldinst", "pict", "objdata", "themedata", "datastore"}  # a link's address, data
END_OF_CELL = "\x1f"


def read_rtf(file: TextFile) -> Prose:
    library = optional("striprtf.striprtf", f"reading {file}")
    source = bytes_of(file, MAX_BINARY).decode("latin-1")  # RTF spells other characters in ASCII
    check("{\\rtf" in source[:100], f"{file} is no RTF file; save it again, or rename it")
    visible = "".join(visible_tokens(source))
    check_size(file, len(visible), MAX_RECORD, "bytes besides its pictures")
    text = library.rtf_to_text(visible, errors="replace")
    # RTF writes an emoji as the two halves of a UTF-16 pair.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    blocks = []
    for line in text.split("\n"):  # each is a paragraph
        blocks.append(Block(line.replace(END_OF_CELL, ""), is_cell=END_OF_CELL in line))
    return prose_of(blocks)


def visible_tokens(source: str) -> Iterator[str]:
    hidden_by: list[set[str]] = [set()]  # for each open group, the words that hide its text
    position = 0
    while token := TOKEN.search(source, position):
        position = token.end()
        word = token["word"]
        if token[0] == "{":
            hidden_by.append(set(hidden_by[-1]))
        elif token[0] == "}" and len(hidden_by) > 1:
            hidden_by.pop()
        elif word == "bin":  # so many raw bytes follow
            position += max(0, int(token["number"] or 0))
            continue
        elif word == "plain":
            hidden_by[-1] -= HIDING
        elif word in HIDING and token["number"] == "0":
            hidden_by[-1].discard(word)
        elif word in HIDING or word in SKIPPED_GROUPS:
            hidden_by[-1].add(word)

        if word in ("cell", "nestcell"):
            yield END_OF_CELL + "\\par "
        elif token[0] in "{}" or word in ("f", "uc"):  # the font and \uc say how to read later text
            yield token[0]
        elif not hidden_by[-1]:
            # A line break means nothing, and stops striprtf's search for a font's character set.
            yield token[0] if token[0].startswith("\\") else token[0].replace(";", ";\n")
            if word and not token[0].endswith(" "):
                yield " "  # this ends the word, whatever comes to stand after it
