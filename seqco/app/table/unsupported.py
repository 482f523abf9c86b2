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
NUMBER_WORDS = """two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
    ninety hundred thousand million billion""".split()
NUMBERS = dict(zip(NUMBER_WORDS, [*range(2, 20), *range(20, 101, 10), 10**3, 10**6, 10**9]))
SHORT_FORMS = {"saint": "st", "mount": "mt", "fort": "ft"}
# At the start of a sentence, a capital makes no name of these.
OPENERS = """a an the this that these those there here it its he she his her they their we our you
    your i one some many most all both each no not more other another new in on at by for from of
    to with as after before during since if when while although though but and or so yet however
    also now then last who what why how police people""".split()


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
