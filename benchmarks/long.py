"""One summary of a long document, beside its parts' summaries and beside its first part alone.

python -m benchmarks.long FILE [--min-length N]

Only the examples that are over the model's limit are scored. The first part alone is decoded with
a minimum of N tokens, which should make it as long as the one summary.
"""

import argparse
import time

import seqco
from benchmarks.launch import record
from seqco.common.reading.reader import read_examples
from seqco.common.scoring.metrics import text_scorer
from seqco.settings import FOR_READERS, Options
from seqco.summaries.condensing import condense

MODEL = "facebook/bart-large-cnn"
SLACK = 40  # tokens beyond its minimum, in which the first part's summary can end its sentence


def main(file: str, min_length: int | None) -> None:
    model = seqco.load(MODEL).using(Options(**FOR_READERS))
    examples = [one for one in read_examples(file) if len(model.parts_of(one.source)) > 1]
    texts = [example.source for example in examples]
    documents = [model.parts_of(text) for text in texts]

    began = time.perf_counter()
    by_part = model.summarize(texts, by_part=True)
    decoded = time.perf_counter()
    condensed = []
    for parts, summaries in zip(documents, by_part):
        room = model.room_for(parts, summaries)
        condensed.append(condense(parts, summaries, model.tokenizer, room))
    seconds = {"decoding": decoded - began, "choosing": time.perf_counter() - decoded}

    systems = {
        "one summary": condensed,
        "the parts' summaries, joined": [" ".join(summaries) for summaries in by_part],
        "the first part alone": [summaries[0] for summaries in by_part],
    }
    if min_length:
        first_parts = [parts[0] for parts in documents]
        lengths = {"min_length": min_length, "max_length": min_length + SLACK}
        systems["the first part alone, as long"] = model.summarize(first_parts, **lengths)
    else:
        systems["cut at the limit"] = model.summarize(texts, split_long=False)

    scorer = text_scorer(examples)
    reports = {name: scorer.report(outputs, condensed) for name, outputs in systems.items()}
    print(f"{len(examples)} documents; seconds: {seconds}")
    print(
        "| | words | ROUGE-1 | ROUGE-2 | ROUGE-1 less that of one summary |\n|---|---|---|---|---|"
    )
    for name, report in reports.items():
        cells = [f"{report['output_words']:.0f}"]
        for metric in ("rouge1", "rouge2"):
            low, high = report["intervals"][metric]
            cells.append(f"{report[metric]:.1f} ({low:.1f} to {high:.1f})")
        low, high = report["against"]["intervals"]["rouge1"]
        difference = report["against"]["difference"]["rouge1"]
        print(f"| {name} | {' | '.join(cells)} | {difference:+.1f} ({low:+.1f} to {high:+.1f}) |")
    short_name = "/".join(file.split("/")[-2:])
    flags = f" --min-length {min_length}" if min_length else ""
    record("long", f"-m benchmarks.long DATA/{short_name}{flags}", None, seconds=seconds, **reports)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--min-length", type=int)
    arguments = parser.parse_args()
    main(arguments.file, arguments.min_length)
