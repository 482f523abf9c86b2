"""Subtitles, in SRT or WebVTT, as the text on the screen, with a line for each speaker's turn."""

import html
from itertools import pairwise

import regex

from seqco.app.documents.blocks import Prose
from seqco.app.documents.limits import text_of
from seqco.common.reading.lines import TextFile

Cue = list[str]  # the lines that are on the screen

CUE_START = regex.compile(
    r"""(?: ^ \h* \d+ \h* \n                    # perhaps the cue's number,
          | (?<=\n\n) .+ \n )??                 #   or after a blank line its name,
        ^ \h* \d+ : [\d:.,]+ \h* -->            # then its times,
          \h* \d+ : [\d:.,]+
        (?: \h++ [a-zA-Z]\w*+ : \S++ )*+ \h* $  # and settings such as "align:start"
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# WebVTT's header and comments, each up to a blank line or a cue's times.
VTT_BLOCK = regex.compile(
    r"(?: \A WEBVTT | (?<=\n\n) (?:NOTE|STYLE|REGION) (?=\s) ) .* \n (?: (?! .* --> ) .+ \n )*",
    regex.VERBOSE,
)
VOICE = regex.compile(r"<v(?:\.[^\s<>]++)?\s++([^<>]++)>")  # <v Mira Okafor>
TAG = regex.compile(
    r"""  </? (?: b | i | u | c | v | ruby ) (?: \. [^\s<>]* )? >  # a style,
        | </? (?: font | lang ) (?: [ ] [^<>]* )? >               #   perhaps with values
        | <rt> [^<>]* </rt>                                       # a pronunciation
        | < \d+ : [\d:.]+ >                                       # a word's time
        | \{ \\ [^{}]* \}                                         # a position
        | (<v [. ] [^<>]* >) (?<= \1 (?: (?! <v[. ] ) . )* \1 )   # a voice that only goes on
    """,
    regex.VERBOSE | regex.IGNORECASE | regex.DOTALL,
)
BARE_AMPERSAND = regex.compile(r"&(?!#?\w+;)")  # as in "?a=1&region=2", which has no ®
# A line break that stands inside a turn. Any other stays.
INSIDE_TURN = regex.compile(
    r"""\n (?! - [ ] \D | >> [ ]                  # a mark that another speaker starts,
             | \[? \p{Lu} [\w.'’-]*               # or a name,
               (?: ,? [ ] [\p{Lu}\d(] [\w.'’()-]* ){0,4} \]? : \s )
    """,
    regex.VERBOSE,
)


def read_subtitles(file: TextFile) -> Prose:
    text = text_of(file).lstrip()
    if text.startswith("WEBVTT"):
        text = VTT_BLOCK.sub("\n", text)
    bodies = CUE_START.split(TAG.sub("", text))
    cues = list(filter(None, map(cue_of, bodies)))
    rolls = is_rolling(cues, has_word_times="><c>" in text)  # as in YouTube's "<00:01.5><c> word"
    lines = []
    for before, cue in pairwise([[], *cues]):
        repeated = carried_over(before, cue) if rolls else 0
        lines += cue[repeated:]
    return Prose(INSIDE_TURN.sub(" ", "\n".join(lines)))


def cue_of(body: str) -> Cue:
    text = html.unescape(BARE_AMPERSAND.sub("&amp;", VOICE.sub(r"\n\1: ", body)))
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def carried_over(before: Cue, cue: Cue) -> int:
    """How many of a cue's lines were on the screen already. Rolling captions add one at most."""
    upper = cue[:-1] or cue
    return len(upper) if before[-len(upper) :] == upper else 0


def is_rolling(cues: list[Cue], has_word_times: bool) -> bool:
    """Rolling captions show each line again above the next. A speaker repeats one only at times."""
    rolled = sum(0 < carried_over(before, cue) < len(cue) for before, cue in pairwise(cues))
    fewest = 1 if has_word_times else 2
    return rolled >= max(fewest, len(cues) / 4)
