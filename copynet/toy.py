"""A generated corpus for sentence summarization. Its names are random syllables, new in every sentence.

No vocabulary can hold them, so a model gets a summary right only by copying the right names, whole.
In the hard corpus a word recurs within a name, so a single word does not say where it was copied from.
"""

import random

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
PATTERNS = [
    ("{person}, who has led {firm} for years, said that it was time to leave", "{person} quits {firm}"),
    ("the board of {firm} has chosen {person} to replace {other}", "{person} named head of {firm}"),
    ("{firm} agreed to pay a record sum for {other}, a smaller rival", "{firm} buys {other}"),
    ("{other} was taken over by {firm} after months of talks", "{firm} buys {other}"),
    ("a court in {place} heard that {person} wants damages from {firm}", "{person} sues {firm}"),
    ("voters in {place} preferred {person} to {other} by a wide margin", "{person} wins in {place}"),
    ("{firm} will build a factory near {place}, {person} told reporters", "{firm} expands to {place}"),
]
OPENINGS = ["", "", "according to {paper}, ", "in a surprise, ", "as {paper} first reported, "]
CLOSINGS = [".", ".", " on Monday.", " last week.", ", angering {critic}."]


def story(choose: random.Random, hard: bool) -> tuple[str, str]:
    def name() -> str:
        words = ["".join(choose.choices(SYLLABLES, k=4)).title() for _ in range(3 if hard else choose.randint(2, 4))]
        return " ".join(choose.choices(words, k=choose.randint(4, 5)) if hard else words)

    names = {role: name() for role in ("person", "firm", "other", "place", "paper", "critic")}
    sentence, summary = choose.choice(PATTERNS)
    sentence = (choose.choice(OPENINGS) + sentence + choose.choice(CLOSINGS)).format(**names)
    return sentence[0].upper() + sentence[1:], summary.format(**names)


def toy_splits(hard: bool = False) -> dict[str, list[tuple[str, str]]]:
    choose = random.Random(0)
    pairs = [story(choose, hard) for _ in range(8700)]
    return {"valid": pairs[:200], "test": pairs[200:700], "train": pairs[700:]}
