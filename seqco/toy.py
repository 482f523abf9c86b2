"""A generated corpus of tiny news stories. Every name and event in it is made up.

A story tells one event in two sentences. They stand in any order among distractors, which have the
same kinds of fact: a rival, another town, another day, another number. The summary gathers the
event's facts in other words.

The hard corpus has far fewer stories. Each also has a false report, which differs from the truth in
one fact.
"""

import random
from typing import NamedTuple


class Event(NamedTuple):
    where: list[str]  # ways to tell the firm and the town
    when: list[str]  # ways to tell the day and the number
    summary: str


FACTS = {
    "firm": """Alder Bexley Corvid Dunlin Egret Fulmar Garnet Heron
        Ibis Juniper Kestrel Larch Marten Nettle Osprey Pike""",
    "town": """Ashby Brill Colne Deal Elgin Frome Goole Hythe
        Irvine Jarrow Kelso Leek Marlow Neath Oban Perth""",
    "day": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "number": "12 15 20 25 30 40 45 50 60 75 80 90",
}
EVENTS = [
    Event(
        where=["{firm} is taking on staff in {town}.", "The {town} office of {firm} is growing."],
        when=[
            "It advertised {number} posts on {day}.",
            "On {day} a notice listed {number} vacancies.",
        ],
        summary="{firm} will hire {number} workers in {town}, it said {day}.",
    ),
    Event(
        where=[
            "{firm} is shrinking its {town} plant.",
            "Staff in {town} had bad news from {firm}.",
        ],
        when=[
            "Letters went to {number} employees on {day}.",
            "On {day} unions heard that {number} roles would go.",
        ],
        summary="{firm} cut {number} jobs at its {town} site on {day}.",
    ),
    Event(
        where=[
            "Flames spread through the {town} depot of {firm}.",
            "Smoke rose over {firm} in {town}.",
        ],
        when=[
            "Crews led {number} people out on {day}.",
            "On {day} rescuers moved {number} people to safety.",
        ],
        summary="A {day} fire at {firm} forced {number} to flee in {town}.",
    ),
    Event(
        where=["Judges in {town} ruled against {firm}.", "{firm} lost a case heard in {town}."],
        when=[
            "The penalty set on {day} was {number} million.",
            "It was told on {day} to pay {number} million.",
        ],
        summary="A {town} court fined {firm} {number} million on {day}.",
    ),
]
DISTRACTORS = [
    "Its rival {firm} declined to comment.",
    "Shares in {firm} barely moved.",
    "The founder grew up near {town}.",
    "Rain is forecast for {day}.",
    "A board meeting is due next {day}.",
    "The business is {number} years old.",
    "Last year {firm} ran {number} shops.",
    "Trains to {town} were late.",
]


def draw_facts(rng: random.Random) -> dict[str, str]:
    return {kind: rng.choice(values.split()) for kind, values in FACTS.items()}


def story(rng: random.Random, hard: bool) -> tuple[str, str]:
    """A document and its summary."""
    event = rng.choice(EVENTS)
    facts = draw_facts(rng)
    sentences = [
        rng.choice(event.where).format(**facts),
        rng.choice(event.when).format(**facts),
    ]
    for distractor in rng.sample(DISTRACTORS, rng.randint(2, 3)):
        sentences.append(distractor.format(**draw_facts(rng)))
    if hard:
        sentences.append(false_report(rng, event, facts))
    rng.shuffle(sentences)
    return " ".join(sentences), event.summary.format(**facts)


def false_report(rng: random.Random, event: Event, facts: dict[str, str]) -> str:
    kind = rng.choice(list(FACTS))
    template = rng.choice(event.where if kind in ("firm", "town") else event.when)
    false_facts = facts | {kind: draw_facts(rng)[kind]}
    sentence = template.format(**false_facts)
    return sentence.removesuffix(".") + ", a false report said."


def toy_splits(hard: bool = False) -> dict[str, list[tuple[str, str]]]:
    """No two stories share a summary, so the test set cannot be answered from memory."""
    rng = random.Random(0)
    document_of = {}
    for _ in range(2200 if hard else 20_000):
        document, summary = story(rng, hard)
        document_of[summary] = document
    pairs = [(document, summary) for summary, document in document_of.items()]
    return {"valid": pairs[:200], "test": pairs[200:700], "train": pairs[700:]}
