"""Reading examples as the runs of earlier formats began to. A new run needs none of it."""

import re

import regex

from copynet.text.answers import around_answer
from copynet.text.sources import checked
from seqco.common.cli.errors import UserError, check
from seqco.common.reading.examples import Example
from seqco.common.reading.sentences import STOP

FORMAT_1_BOUNDARY = regex.compile(
    rf"""\n | (?<!\S) [.!?] (?:\ '')? (?=\s) | [。！？]
    | {STOP} ["'”’)\]]{{0,3}} (?:\[[\w ]{{1,20}}\]){{0,5}} (?= \s{{1,9}} [^\s\p{{Ll}}] )""",
    regex.VERBOSE,
)


def checked_as_format_1(example: Example, needs_answer: bool) -> Example:
    """`checked`, with the sentences and the answers that a run of format 1 began on."""
    checked(example, needs_answer)
    source, answer, start = example.source, example.answer.strip(), example.answer_start
    if not answer:
        return example
    if start >= 0:
        check(source.startswith(example.answer, start), f"{example.place}: the answer is not at its answer_start")
        start += len(example.answer) - len(example.answer.lstrip())
    else:
        word = re.escape(answer)
        patterns = rf"(?<!\w){word}(?!\w)", rf"(?i)(?<!\w){word}(?!\w)", f"(?i){word}"
        if not (found := next(filter(None, (re.search(pattern, source) for pattern in patterns)), None)):
            raise UserError(f"{example.place}: the answer is not in its sentence")
        start = found.start()
    ends = [match.end() for match in FORMAT_1_BOUNDARY.finditer(source)] + [len(source)]
    return around_answer(example, start, start + len(answer), ends)._replace(answer=answer)
