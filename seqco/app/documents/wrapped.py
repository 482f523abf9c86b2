"""Plain text as prose. Wrapped lines are joined, and titles, items and speakers keep their own.

The patterns that judge a line choose only between a space and a line break.
"""

import regex

# The start of a turn in a dialogue.
TURN = r"""
    (?: \[? \d [\d:./, ]{2,20} (?:[AP]M)? \]? [ -]{0,3} )?   # perhaps a time,
    [\p{L}#<@] [\w.'’#>-]*+                                  # a speaker,
    (?: ,? [ ] (?: (?:v[ao]n|de[lr]?|d[aiu]|bin) [ ] ){0,2}  #   who may have more names,
        [\p{Lu}\d(] [\w.'’():-]* ){0,4}
    : \s                                                     # and a colon
"""
TITLE = regex.compile(
    r"""(?: [\d.]+ [ ] )?                                   # perhaps a number,
        (?: \p{Lu} [\w'’-]* [ ]                             # words with capitals,
            (?: (?: \p{Ll}{1,3} | & ) [ ] ){0,2} ){0,7}     #   with small words between them,
        \p{Lu} [\w'’-]* (?<!-)                              # and a last word that is whole
    """,
    regex.VERBOSE,
)
WRAP = regex.compile(
    rf"""(?: ^ [#|] .* \n              # No line goes on from a heading or a table's row,
           | ^ [-=_*]* \n              #   an underlining or a blank line,
           | ^ {TURN} .* \n (?={TURN})  #   a turn before another,
           | (?<! . \n ) ^ {TITLE.pattern} \n (?= \p{{Lu}} )  # or a title.
         ) (*SKIP)(*FAIL)
       | \n (?! [#|]                   # Any other line break is a wrap, unless before one of those,
              | [-=_*]* $
              | (?! \p{{Ll}} ) {TURN}
              | (?: [-*+•] | \d{{1,3}} [.)] ) \s  # or an item,
              | > (?! [ ]? [\d=] ) )              # or a quoted line
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# No space follows a word's hyphen, except as in "pre- and post-war".
AFTER_HYPHEN = regex.compile(
    r"""(?<= \w [-‐–\xad] ) \n (?=\w)
        (?! (?: and | or | to ) \s
          | \d{1,3} [.)] \s | \p{Lu} \w* : )  # nor does a word go on in an item or a turn
    """,
    regex.VERBOSE,
)
# The times of a subtitle, which are markup in any format.
TIMES_LINE = regex.compile(
    r"""(?(DEFINE) (?P<time> \d+ (?: : \d\d? ){1,2} (?: [.,] \d+ )? ) )
        ^ \h* (?&time) \h* --> \h* (?&time) \h* $
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# A word, or two with a hyphen between them, but not the half of a broken one.
WORD_OR_PAIR = regex.compile(
    r"\b (?<! [-‐\xad] [\h\r]* \n \h* ) \w++ (?:-\w++)? (?! [-‐\xad] [\h\r]* \n )", regex.VERBOSE
)
BROKEN_WORD = regex.compile(r"(?<![\w-])(\p{L}++)[-‐][\h\r]*+\n\h*+(?=(\p{L}++)(?![\w-]))")


def plain_prose(text: str) -> str:
    return unwrapped(mended(text))


def mended(text: str) -> str:
    """A hyphen at a line's end goes only if the text has that word without it, and never with."""
    words = set(WORD_OR_PAIR.findall(text.lower(), overlapped=True))

    def first_half(broken: regex.Match) -> str:
        whole = f"{broken[1]}{broken[2]}".lower()
        hyphenated = f"{broken[1]}-{broken[2]}".lower()
        return broken[1] if whole in words and hyphenated not in words else broken[0]

    return BROKEN_WORD.sub(first_half, text)


def unwrapped(text: str) -> str:
    lines = [" ".join(line.split()) for line in TIMES_LINE.sub("", text).splitlines()]
    text = WRAP.sub(" ", AFTER_HYPHEN.sub("", "\n".join(lines)))
    return regex.sub(r"\n{3,}", "\n\n", text.strip())
