"""Subtitles, in SRT or WebVTT, as what is said."""

import html
import re
from itertools import pairwise

from seqco.app.documents.blocks import Prose
from seqco.app.documents.limits import text_of
from seqco.common.reading.lines import TextFile

Cue = list[list[str]]  # the words of each line that is on the screen

CUE_START = re.compile(
    r"""(?: ^ [ ]* \d+ [ ]* \n       # perhaps the cue's number,
          | (?<=\n\n) .+ \n )??      #   or after a blank line its name,
        ^ [ ]* [\d:.,]+ [ ]* --> .*  # and then its times
    """,
    re.VERBOSE | re.MULTILINE,
)
COMMENT = re.compile(r"(?<=\n\n)(?:NOTE|STYLE|REGION)\b.*\n(?:.+\n)*")
WORD_TIME = re.compile(r"<\d[\d:.]+>")
NOT_SAID = re.compile(
    r"""  </? (?: b | i | u | c | v | font | lang | ruby ) (?: [. ] [^<>]* )? >  # a style or voice
        | <rt> [^<>]* </rt>                                                     # a pronunciation
        | \{ \\ [^{}]* \}                                                       # a position
        | \[ [^][]{1,40} \]                                                     # [Music]
        | ^ (?: - | >> | &gt;&gt; ) [ ]                                         # a new speaker
    """,
    re.VERBOSE | re.IGNORECASE,
)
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
    return Prose(" ".join(words))


def cue_of(body: str) -> Cue:
    lines = []
    for line in body.split("\n"):
        said = NOT_SAID.sub("", WORD_TIME.sub("", line))
        lines.append(html.unescape(said).split())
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
    rolled = 0
    for before, cue in pairwise(cues):
        if cue != before and carried_over(before, cue) >= 2:
            rolled += 1
    return rolled > 0 and rolled >= (len(cues) - 1) / 3
