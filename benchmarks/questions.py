"""Count the faults that a reader sees in generated questions, and how often `--pick-answers` picks a real answer.

python benchmarks/questions.py faults SOURCE_FILE OUTPUTS...     NQG's files, and what `evaluate --outputs` kept
python benchmarks/questions.py picks RUN SQUAD_JSON [PARAGRAPHS]
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice, takewhile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import copynet
from copynet.decoding import has_double, ngrams
from copynet.text.forms import IRREGULAR
from copynet.text.sources import encode_source
from copynet.tokens import Source
from seqco.common.reading.examples import read_examples
from seqco.common.running.shared_settings import Reading


def keeps_tense(question: tuple[str, ...], source: Source) -> bool:
    """After do, does or did, the first word that the source has as a verb is still inflected. Tags are NQG's."""
    tags = dict(zip(source.tokens, source.tags["pos"]))
    after = question[len(list(takewhile(lambda word: word not in ("do", "does", "did"), question))) + 1 :]
    verbs = (
        tags[word] for word in after if tags.get(word, "").startswith("VB") and (word in IRREGULAR or len(word) > 3)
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
    examples = list(read_examples(file, Reading(), answers=True))
    systems = {"references": [one.targets[0] for one in examples]} | {
        name: Path(name).read_text().splitlines() for name in outputs
    }
    print(
        "| % of questions | verb keeps its tense | doubled word | has its answer | same for another answer |\n"
        + "|---" * 5
        + "|"
    )
    for name, lines in systems.items():
        found = faults([encode_source(one, 1000, True) for one in examples], lines)
        print(f"| {name} | {' | '.join(f'{share:.1f}' for share in found)} |")


def print_picks(run: str, file: str, count: str = "100") -> None:
    answers = defaultdict(list)
    for example in read_examples(file, Reading(), answers=True):
        answers[example.source].append(example.answer)
    paragraphs = list(islice(answers, 0, None, len(answers) // int(count)))[: int(count)]
    quizzes = copynet.load(run).generate(paragraphs, pick_answers=3)
    hits = [
        any(one.answer in real or real in one.answer for real in answers[text])
        for text, quiz in zip(paragraphs, quizzes)
        for one in quiz
    ]
    print(f"{sum(hits)} of {len(hits)} picks contain a real answer of their paragraph, or lie inside one")


if __name__ == "__main__":
    (print_faults if sys.argv[1] == "faults" else print_picks)(*sys.argv[2:])
