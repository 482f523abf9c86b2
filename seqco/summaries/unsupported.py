"""The numbers and names in a summary that its source lacks: a hint for a reviewer, and no test of truth."""

import unicodedata

import regex

from seqco.common.reading.sentences import split_sentences

ITEM = regex.compile(r"\d+(?:[.,]\d+)*|(?:\b(?:St|Mt|Ft)\.? (?=\p{Lu}))?[\p{L}\p{M}]+")
NUMBER_WORDS = """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million billion""".split()
NUMBERS = dict(zip(NUMBER_WORDS, map(str, [*range(2, 20), *range(20, 101, 10), 10**3, 10**6, 10**9])))
SHORT = {"saint": "st", "mount": "mt", "fort": "ft"}
# At the start of a sentence a capital makes no name of these.
OPENERS = set(
    """a an the this that these those it its he she his her they their we our you your i there here one some many most
    all both each no not more other another new in on at by for from of to with as after before during since if when
    while although though but and or so yet however also now then last who what why how police people""".split()
)


def unsupported(summary: str, source: str) -> list[str]:
    known = {plain(word) for item in ITEM.findall(unicodedata.normalize("NFC", source)) for word in item.split()}
    found: dict[str, None] = {}
    for sentence in split_sentences(unicodedata.normalize("NFC", summary)):
        for position, item in enumerate(ITEM.findall(sentence)):
            is_name = item[0].isupper() and item != "I" and (position > 0 or item.lower() not in OPENERS)
            if (is_name or plain(item)[0].isdigit()) and not known.issuperset(map(plain, item.split())):
                found[item] = None
    return list(found)


def plain(item: str) -> str:
    """So that "1,200" equals "1200", and "Forty" equals "40"."""
    word = item.casefold().removesuffix(".")
    return NUMBERS.get(word) or SHORT.get(word) or regex.sub(r",(?=\d{3}\b)", "", word)
