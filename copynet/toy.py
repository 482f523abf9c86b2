"""A generated corpus for sentence summarization. Its names are random syllables, new each time.

No vocabulary can hold them, so a model gets a summary right only by copying the right names, whole.
In the hard corpus a word recurs within a name, so one word does not say where it was copied from.
"""

import random
from itertools import product

SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprstvz", "aeiou")]
ROLES = ("person", "firm", "other", "place", "paper", "critic")
# Each is a sentence and its summary.
PATTERNS = [
    (
        "{person}, who has led {firm} for years, said that it was time to leave",
        "{person} quits {firm}",
    ),
    ("the board of {firm} has chosen {person} to replace {other}", "{person} named head of {firm}"),
    ("{firm} agreed to pay a record sum for {other}, a smaller rival", "{firm} buys {other}"),
    ("{other} was taken over by {firm} after months of talks", "{firm} buys {other}"),
    ("a court in {place} heard that {person} wants damages from {firm}", "{person} sues {firm}"),
    (
        "voters in {place} preferred {person} to {other} by a wide margin",
        "{person} wins in {place}",
    ),
    (
        "{firm} will build a factory near {place}, {person} told reporters",
        "{firm} expands to {place}",
    ),
]
OPENINGS = ["", "", "according to {paper}, ", "in a surprise, ", "as {paper} first reported, "]
CLOSINGS = [".", ".", " on Monday.", " last week.", ", angering {critic}."]


def draw_word(rng: random.Random) -> str:
    return "".join(rng.choices(SYLLABLES, k=4)).title()


def draw_name(rng: random.Random, hard: bool) -> str:
    if hard:  # four or five words, out of three different ones
        different = [draw_word(rng) for _ in range(3)]
        words = rng.choices(different, k=rng.randint(4, 5))
    else:
        words = [draw_word(rng) for _ in range(rng.randint(2, 4))]
    return " ".join(words)


def story(rng: random.Random, hard: bool) -> tuple[str, str]:
    """A sentence and its summary."""
    names = {role: draw_name(rng, hard) for role in ROLES}
    event, summary = rng.choice(PATTERNS)
    template = rng.choice(OPENINGS) + event + rng.choice(CLOSINGS)
    sentence = template.format(**names)
    return sentence[0].upper() + sentence[1:], summary.format(**names)


def toy_splits(hard: bool = False) -> dict[str, list[tuple[str, str]]]:
    rng = random.Random(0)
    pairs = [story(rng, hard) for _ in range(8700)]
    return {"valid": pairs[:200], "test": pairs[200:700], "train": pairs[700:]}
