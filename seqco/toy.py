"""A generated corpus of tiny news stories. Every name and event in it is made up.

A story tells one event in two sentences, in any order, among distractors that have the same kinds of fact:
a rival, another town, another day, another number. Its summary gathers the event's facts in other words.
The hard corpus has far fewer stories, and each also has a denied report that differs from the truth in one fact.
"""

import random

FACTS = {
    "firm": "Alder Bexley Corvid Dunlin Egret Fulmar Garnet Heron Ibis Juniper Kestrel Larch Marten Nettle Osprey Pike",
    "town": "Ashby Brill Colne Deal Elgin Frome Goole Hythe Irvine Jarrow Kelso Leek Marlow Neath Oban Perth",
    "day": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "number": "12 15 20 25 30 40 45 50 60 75 80 90",
}
# Ways to tell who and where, ways to tell how many and when, and the summary.
EVENTS = [
    (
        ["{firm} is taking on staff in {town}.", "The {town} office of {firm} is growing."],
        ["It advertised {number} posts on {day}.", "On {day} a notice listed {number} vacancies."],
        "{firm} will hire {number} workers in {town}, it said {day}.",
    ),
    (
        ["{firm} is shrinking its {town} plant.", "Staff in {town} had bad news from {firm}."],
        ["Letters went to {number} employees on {day}.", "On {day} unions heard that {number} roles would go."],
        "{firm} cut {number} jobs at its {town} site on {day}.",
    ),
    (
        ["Flames spread through the {town} depot of {firm}.", "Smoke rose over {firm} in {town}."],
        ["Crews led {number} people out on {day}.", "On {day} rescuers moved {number} people to safety."],
        "A {day} fire at {firm} forced {number} to flee in {town}.",
    ),
    (
        ["Judges in {town} ruled against {firm}.", "{firm} lost a case heard in {town}."],
        ["The penalty set on {day} was {number} million.", "It was told on {day} to pay {number} million."],
        "A {town} court fined {firm} {number} million on {day}.",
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


def story(choose: random.Random, hard: bool) -> tuple[str, str]:
    def draw_facts() -> dict[str, str]:
        return {kind: choose.choice(values.split()) for kind, values in FACTS.items()}

    places, sizes, summary = choose.choice(EVENTS)
    facts = draw_facts()
    sentences = [choose.choice(places).format(**facts), choose.choice(sizes).format(**facts)]
    sentences += [sentence.format(**draw_facts()) for sentence in choose.sample(DISTRACTORS, choose.randint(2, 3))]
    if hard:
        ways, kind = choose.choice([(places, "firm"), (places, "town"), (sizes, "day"), (sizes, "number")])
        sentences.append(
            choose.choice(ways).format(**facts | {kind: draw_facts()[kind]})[:-1] + ", a false report said."
        )
    choose.shuffle(sentences)
    return " ".join(sentences), summary.format(**facts)


def toy_splits(hard: bool = False) -> dict[str, list[tuple[str, str]]]:
    """No two stories share a summary, so the test set cannot be answered from memory."""
    choose = random.Random(0)
    documents = {
        summary: document for document, summary in (story(choose, hard) for _ in range(2200 if hard else 20_000))
    }
    pairs = [(document, summary) for summary, document in documents.items()]
    return {"valid": pairs[:200], "test": pairs[200:700], "train": pairs[700:]}
