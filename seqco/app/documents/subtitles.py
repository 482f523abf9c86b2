"""Subtitles, in SRT or WebVTT, as what is said, with a line for each speaker's turn."""

import html
from itertools import pairwise

import regex

from seqco.app.documents.blocks import Prose
from seqco.app.documents.limits import text_of
from seqco.app.documents.transcripts import as_turns
from seqco.common.reading.lines import TextFile

Cue = list[list[str]]  # the words of each line that is on the screen

CUE_START = regex.compile(
    r"""(?: ^ \h* \d+ \h* \n       # perhaps the cue's number,
          | (?<=\n\n) .+ \n )??    #   or after a blank line its name,
        ^ \h* [\d:.,]+ \h* --> .*  # and then its times
    """,
    regex.VERBOSE | regex.MULTILINE,
)
COMMENT = regex.compile(r"(?<=\n\n)(?:NOTE|STYLE|REGION)\b.*\n(?:.+\n)*")
WORD_TIME = regex.compile(r"<\d[\d:.]+>")
VOICE = regex.compile(
    r"""  <v (?: \. [^\s<>]+ )? \s+ ([^<>]+) >  # <v Mira Okafor>
        | ^ \[ ([^][\n]{1,40}) \] :             # [Mira Okafor]:
    """,
    regex.VERBOSE | regex.MULTILINE,
)
NOT_SAID = regex.compile(
    r"""  </? (?: b | i | u | c | v | font | lang | ruby ) (?: [. ] [^<>]* )? >  # a style
        | <rt> [^<>]* </rt>                                                     # a pronunciation
        | \{ \\ [^{}]* \}                                                       # a position
        | \[ [^][\d]{1,40} \] \s* $                                             # [Music]
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
NEW_TURN = "\0"  # no text file has this character
SPEAKER = r"\p{Lu}[\w.'’-]*(?:,? [\p{Lu}\d(][\w.'’()-]*){0,4}: "
TURN_START = regex.compile(rf"^(?:- |>> |(?={SPEAKER}))")
MOST_LINES = 4  # that rolling captions keep on the screen


def read_subtitles(file: TextFile) -> Prose:
    text = COMMENT.sub("", text_of(file))
    _, *bodies = CUE_START.split(text)
    cues = [cue for cue in map(cue_of, bodies) if cue]
    rolls = bool(WORD_TIME.search(text)) or is_rolling(cues)
    words = []
    for before, cue in pairwise([[], *cues]):
        repeated = carried_over(before, cue) if rolls else 0
        words += words_of(cue)[repeated:]
    return Prose(as_turns(" ".join(words).replace(NEW_TURN, "\n")))


def cue_of(body: str) -> Cue:
    lines = []
    for line in VOICE.sub(r"\n- \1\2: ", body).split("\n"):
        said = html.unescape(NOT_SAID.sub("", WORD_TIME.sub("", line)))
        lines.append(TURN_START.sub(NEW_TURN, said.strip()).split())
    return [words for words in lines if words]


def words_of(cue: Cue) -> list[str]:
    return [word for line in cue for word in line]


def carried_over(before: Cue, cue: Cue) -> int:
    """How many of a cue's first words are the last lines of the cue before it."""
    words = words_of(cue)
    for lines in range(MOST_LINES, 0, -1):
        ending = words_of(before[-lines:])
        if words[: len(ending)] == ending:
            return len(ending)
    return 0


def is_rolling(cues: list[Cue]) -> bool:
    """Rolling captions show each line again above the next. A speaker repeats one only at times."""
    rolled = sum(cue != before and carried_over(before, cue) >= 2 for before, cue in pairwise(cues))
    return rolled >= max(1, (len(cues) - 1) / 3)
