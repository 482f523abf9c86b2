"""A document as its prose: paragraphs on one line each, without markup."""

import html
import importlib.util

import regex

from seqco.common.cli.errors import notice

QUOTE = regex.compile(r"^(?:\s*>(?![\d=]))+")
# A heading or its underlining, an item of a list, a row of a table, or a blank line.
STARTS_BLOCK = regex.compile(r"#|[-*+•|]\s|\d{1,3}[.)]\s|[-=_*]*$")
TIME, SPEAKER = (
    r"(?:\[?\d[\d:./, ]{2,20}(?:[AP]M)?\]?[ -]{0,3})?",
    r"[\p{L}#<@][\w.'’#>-]*(?: [\p{Lu}\d(][\w.'’():-]*){0,3}",
)
TURN = regex.compile(rf"{TIME}{SPEAKER}:\s")
TITLE = regex.compile(r"(?:[\d.]+ )?(?:\p{Lu}[\w'’-]* (?:(?:\p{Ll}{1,3}|&) ){0,2}){0,7}\p{Lu}[\w'’-]*(?<!-)")
FRONT_MATTER = regex.compile(r"(?s)\A\s*(---|\+\+\+) *\n(?=(?:#[^\n]*\n)*[\w\"' -]+[:=]).*?\n(?:\1|\.\.\.) *(?:\n|\Z)")
TAGS = regex.compile(r"(?is)<!--.*?(?:-->|\Z)|<(script|style|pre|h\d)\b.*?(?:</\1>|\Z)|<[^<>]*>")
EXTRAS = regex.compile(
    r"\[\^[\w-]+\]:?|^\[[ xX]\] |^\[!\w+\]|!\[\[[^][]*\]\]|\[\[(?:[^][|]*\|)?|\]\]"
)  # notes, boxes, wikis


def plain_prose(text: str) -> str:
    """The lines of a wrapped paragraph are joined. Titles, items of lists and speakers keep their own."""
    lines = [unquoted(line) if ">" in line else (0, line.strip()) for line in text.splitlines()]
    is_dialogue = sum(":" in line and bool(TURN.match(line)) and not line[0].islower() for _, line in lines) > 1
    parts: list[str] = []
    first, before, depth = "", "", 0  # the first and the last line of what is being joined
    for quoted, line in lines:
        is_turn = ":" in line and TURN.match(line) and (TURN.match(first) or (is_dialogue and not line[0].islower()))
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


def markdown_prose(text: str) -> tuple[str, tuple[str, ...]]:
    """Its paragraphs and lists, and what they have in bold. No heading, table, image or block of code."""
    if not importlib.util.find_spec("markdown_it"):
        notice("Markdown is read as it is, markup and all; for its prose, run `pip install markdown-it-py`", once=True)
        return plain_prose(text), ()
    from markdown_it import MarkdownIt

    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(FRONT_MATTER.sub("", text))
    paragraphs, terms = [], []
    for before, block in zip([*blocks[-1:], *blocks], blocks):
        parts, bold_from, hidden = list[str](), 0, False
        for token in (block.children or ()) if before.type == "paragraph_open" else ():
            if token.type.startswith("s_") or token.markup == "autolink":  # struck out, or a bare address
                hidden = token.nesting > 0
            elif token.type == "strong_open":
                bold_from = len(parts)
            elif token.type == "strong_close":
                terms.append(" ".join("".join(parts[bold_from:]).split()))
            elif token.type in ("text", "code_inline") and not hidden:
                parts.append(token.content)
            elif token.type.endswith("break") or regex.match(r"(?i)<br\b", token.content):
                parts.append("\n")
        written = html.unescape(TAGS.sub("", block.content)) if block.type == "html_block" else "".join(parts)
        paragraphs.append(plain_prose(regex.sub(" +", " ", EXTRAS.sub("", written))))
    return "\n\n".join(filter(None, paragraphs)), tuple(terms)
