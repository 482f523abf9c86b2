"""A meeting's transcript as "Speaker: speech", with a turn on each line and no times."""

import regex

from seqco.app.documents.wrapped import plain_prose

# What exporters write before a turn.
HEADER = regex.compile(
    r"""(?(DEFINE)
          (?P<clock> \d{1,2} (?: : \d{1,2} ){1,2} (?: [.,] \d{1,3} )? (?: [ ]? [AP]M )? )
          (?P<name> [\p{Lu}\p{Lo}\#] [\w.'’\#-]{0,30}
                    (?: ,? [ ] (?: \p{Ll}{2,3} [ ] ){0,2} [\p{Lu}\p{Lo}\d(] [\w.'’()-]{0,30} ){0,4}?
          ) )
        (?: \A | (?<!\n) \n++ ) \h* (?:
            # "0:0:5.3 --> 0:0:5.9", and perhaps a name on the line between that and the speech
            (?P<time> (?&clock) ) \h* --> .*
            (?: \n+ (?P<speaker> (?&name) ) (?<!\.) \h* $ (?= \n+ (?! .* --> ) . ) )?
            # "Mira Okafor  0:04", "[Mira Okafor] 10:02:03" or "Mira Okafor (00:04):" on a line
          | (?: \[? (?P<speaker> (?&name) ) \]? :? \h+ | (?P<speaker> \w [\w.@ ]{0,40}? ) \h{2,9} )
            [\[(]? (?P<time> (?&clock) ) [\])]? :? \h* $
            (?= \n++ (?! (?&name) \h+ (?&clock) \h* $ ) . )
            # "Mira Okafor (00:04): speech"
          | (?P<speaker> (?&name) ) \h [\[(] (?P<time> (?&clock) ) [\])] :
            # "[00:04] Mira Okafor: speech", or the same after a line with "00:00:04"
          | (?: [\[(] | (?= \d+ : \d+ : ) )
            (?P<time> (?&clock) ) [\])]? [\s-]{1,9} (?P<speaker> (?&name) ) : \s
        ) (?: \s* (?=\S) (?<=\n) (?! \d [\d:.,]+ \h* --> ) )?  # up to the speech
    """,
    regex.VERBOSE | regex.MULTILINE,
)
RECORDERS_NOTE = regex.compile(r"(?m)^(?:.* (?:started|stopped) transcription|(?:\d+[hms] ?)+)$")
SAME_SPEAKER = regex.compile(r"(?m)\n(?<=^([^:\n]{1,60}: ).*\n)\1")


def prose_or_turns(text: str) -> str:
    if not is_transcript(text):
        return plain_prose(text)
    text = HEADER.sub(r"\n\n\g<speaker>: ", RECORDERS_NOTE.sub("", text))
    text = regex.sub(r"(?m)^: ", "", text)  # where there was only a time
    return as_turns(plain_prose(text))


def is_transcript(text: str) -> bool:
    """Its times count from 0, or its speakers take turns. An agenda or a log needs its times."""
    headers = list(HEADER.finditer(text))
    if len(headers) < 2:
        return any("-->" in header[0] for header in headers)
    if headers[0]["time"].startswith(("0:", "00:")):
        return True
    speakers = {header["speaker"] for header in headers}
    times = [(len(header["time"]), header["time"]) for header in headers]
    is_log = headers[0].start("time") < headers[0].start("speaker")
    return not is_log and times == sorted(times) and 1 < len(speakers) <= 2 / 3 * len(headers)


def as_turns(text: str) -> str:
    """What one speaker says in a row is one turn."""
    return SAME_SPEAKER.sub(" ", regex.sub(r"\s*\n\s*", "\n", text.strip()))
