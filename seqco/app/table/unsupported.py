"""The numbers and names in a summary that its source lacks. It is a hint, and no test of truth."""

import unicodedata

import regex

from seqco.common.reading.sentences import split_sentences

ITEM = regex.compile(
    r"""  \d+ (?: [.,] \d+ )*                          # a number
        | (?: \b (?:St|Mt|Ft) \.? [ ] (?=\p{Lu}) )?    # or a word, perhaps after "St."
          [\p{L}\p{M}]+
    """,
    regex.VERBOSE,
)
NUMBERS = dict(
    two=2, three=3, four=4, five=5, six=6, seven=7, eight=8, nine=9, ten=10,
    eleven=11, twelve=12, thirteen=13, fourteen=14, fifteen=15,
    sixteen=16, seventeen=17, eighteen=18, nineteen=19,
    twenty=20, thirty=30, forty=40, fifty=50, sixty=60, seventy=70, eighty=80, ninety=90,
    hundred=100, thousand=10**3, million=10**6, billion=10**9,
)  # fmt: skip
SHORT_FORMS = {"saint": "st", "mount": "mt", "fort": "ft"}
# At the start of a sentence, a capital makes no name of these.
OPENERS = {
    *"a an the this that these those there here".split(),
    *"it its he she his her they their we our you your i".split(),
    *"one some many most all both each no not more other another new".split(),
    *"in on at by for from of to with as after before during since".split(),
    *"if when while although though but and or so yet however also now then last".split(),
    *"who what why how police people".split(),
}


def unsupported(summary: str, source: str) -> list[str]:
    known = set()
    for item in set(items_in(source)):
        known.update(plain_words(item))
    missing = []
    for sentence in split_sentences(summary):
        for position, item in enumerate(items_in(sentence)):
            words = plain_words(item)
            is_number = words[0][0].isdigit()
            is_opener = position == 0 and item.lower() in OPENERS
            is_name = item[0].isupper() and item != "I" and not is_opener
            if (is_name or is_number) and not known.issuperset(words):
                missing.append(item)
    return list(dict.fromkeys(missing))


def items_in(text: str) -> list[str]:
    return ITEM.findall(unicodedata.normalize("NFC", text))


def plain_words(item: str) -> list[str]:
    """So that "1,200" equals "1200", and "Forty" equals "40"."""
    words = []
    for word in item.casefold().split():
        word = word.removesuffix(".")
        if word in NUMBERS:
            words.append(str(NUMBERS[word]))
        else:
            words.append(SHORT_FORMS.get(word) or regex.sub(r",(?=\d{3}\b)", "", word))
    return words
