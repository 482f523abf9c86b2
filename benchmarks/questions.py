"""Count the faults that a reader sees in generated questions, or show picked answers to be judged.

python -m benchmarks.questions faults SOURCE_FILE OUTPUTS...
python -m benchmarks.questions picks RUN SQUAD_JSON_OR_FOLDER

The first takes NQG's files, and what `evaluate --outputs` kept. The second shows 100 random picks,
from 50 paragraphs or from all the documents.
"""

import random
import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import copynet
from copynet.decoding import has_double, ngrams
from copynet.quiz.picking import picks_in
from copynet.text.forms import IRREGULAR
from copynet.text.sources import encode_source
from copynet.tokens import Source
from seqco.app.commands.inputs import Inputs
from seqco.app.documents.formats import loaded
from seqco.common.reading.reader import read_examples


def keeps_tense(question: tuple[str, ...], source: Source) -> bool:
    """After do, does or did, the first word that NQG's tags call a verb is still inflected."""
    tags = dict(zip(source.tokens, source.tags["pos"]))
    before = list(takewhile(lambda word: word not in ("do", "does", "did"), question))
    after = question[len(before) + 1 :]
    verbs = (
        tags[word]
        for word in after
        if tags.get(word, "").startswith("VB") and (word in IRREGULAR or len(word) > 3)
    )
    return next(verbs, "") in ("VBD", "VBZ", "VBN")


def faults(sources: Sequence[Source], lines: Sequence[str]) -> list[float]:
    questions, answers = [tuple(line.split()) for line in lines], defaultdict(set)
    for source, question in zip(sources, questions, strict=True):
        answers[tuple(source.tokens), question].add(source.answer)
    rows = [
        (
            keeps_tense(question, source),
            has_double(question),
            source.answer in ngrams(question, len(source.answer)),
            len(answers[tuple(source.tokens), question]) > 1,
        )
        for source, question in zip(sources, questions)
    ]
    return [100 * sum(column) / len(rows) for column in zip(*rows)]


def print_faults(file: str, *outputs: str) -> None:
    examples = list(read_examples(file, answers=True))
    systems = {"references": [one.targets[0] for one in examples]} | {
        name: Path(name).read_text().splitlines() for name in outputs
    }
    kinds = "verb keeps its tense | doubled word | has its answer | same for another answer"
    print(f"| % of questions | {kinds} |\n|---|---|---|---|---|")
    for name, lines in systems.items():
        found = faults([encode_source(one, 1000, True) for one in examples], lines)
        print(f"| {name} | {' | '.join(f'{share:.1f}' for share in found)} |")


def print_picks(run: str, name: str) -> None:
    inputs = Inputs([name], False, read_examples, [])
    texts = list({one.source: one for one in (loaded(one, None) for one in inputs)}.values())
    texts = texts if inputs.as_documents else random.Random(2).sample(texts, 50)
    vocabulary = copynet.load(run).vocabulary
    picks = [
        pick for text in texts for paragraph in picks_in(text, vocabulary) for pick in paragraph
    ]
    for pick in random.Random(0).sample(picks, 100):
        before, after = (
            pick.source[: pick.answer_start],
            pick.source[pick.answer_start + len(pick.answer) :],
        )
        print(f"{before[-25:]}«{pick.answer}»{after[:25]}")
    print(f"of {len(picks):,} picks")


if __name__ == "__main__":
    (print_faults if sys.argv[1] == "faults" else print_picks)(*sys.argv[2:])
