"""The tables of the two papers: the run behind each row, and the figures that the authors print.

Rows that a paper quotes from other systems, such as PEGASUS and ABS, are left out.
"""

from typing import NamedTuple

ROUGE = {"rouge1": "R-1", "rouge2": "R-2", "rougeLsum": "R-L"}
NOVEL = {"1": "1-grams", "2": "2-grams", "3": "3-grams"}
GOLD = "gold"  # the references themselves


class Row(NamedTuple):
    label: str
    run: str  # the name of its folder. A row with no flags is not trained: "lead-3", or GOLD
    flags: str  # for the trainer
    split: str
    figures: str  # the paper's, one for each metric
    greedy: bool = False


class Table(NamedTuple):
    title: str
    paper: str  # the package
    preset: str
    metrics: dict[str, str]  # the heading of each
    baseline: str  # a run
    rows: list[Row]
    remark: str = ""


# Each run's name is the one that examples/cnndm.sbatch gives it. The figures are for the validation
# set and for the test set: Tables 8, 9 and 10, of which Tables 1 to 4 repeat parts.
ABLATIONS = {
    "cnndm": {
        "none": ("45.24 22.10 42.01", "44.10 21.31 40.91"),
        "x-y": ("45.60 22.30 42.36", "44.66 21.57 41.38"),
        "x-gen": ("45.80 22.39 42.57", "44.94 21.82 41.68"),
        "y-gen": ("45.88 22.46 42.66", "45.02 21.80 41.75"),
        "y-gen-cls": ("45.72 22.42 42.48", "44.81 21.70 41.56"),
        "x-y+x-gen": ("45.68 22.38 42.45", "44.95 21.81 41.68"),
        "x-y+y-gen": ("45.62 22.29 42.37", "44.86 21.77 41.58"),
        "x-gen+y-gen": ("45.72 22.35 42.45", "44.85 21.72 41.58"),
        "x-y+x-gen+y-gen": ("45.72 22.38 42.46", "44.73 21.67 41.45"),
        "y-gen-decoder": ("45.74 22.39 41.55", "44.86 21.66 41.55"),
    },
    "nyt": {
        "none": ("50.75 31.71 46.32", "53.20 35.04 49.23"),
        "x-y": ("50.85 31.63 46.38", "53.79 35.43 49.84"),
        "x-gen": ("51.27 31.99 46.74", "54.25 35.82 50.24"),
        "x-gen-cls": ("50.79 31.61 46.33", "53.70 35.33 49.78"),
        "y-gen": ("51.38 32.01 46.87", "54.14 35.69 50.11"),
        "x-y+x-gen": ("50.88 31.61 46.39", "53.82 35.43 49.85"),
        "x-y+y-gen": ("50.97 31.70 46.43", "53.79 35.34 49.79"),
        "x-gen+y-gen": ("51.08 31.74 46.58", "53.90 35.36 49.91"),
        "x-y+x-gen+y-gen": ("51.21 31.91 46.65", "53.95 35.54 49.97"),
    },
    "xsum": {
        "none": ("45.38 22.13 36.80", "45.35 22.01 36.76"),
        "x-y": ("46.66 22.42 37.14", "45.65 22.41 37.04"),
        "x-gen": ("45.59 22.39 37.05", "45.60 22.36 36.94"),
        "x-gen-cls": ("45.41 22.25 36.97", "45.30 22.15 36.78"),
        "y-gen": ("45.59 22.39 37.08", "45.52 22.24 36.90"),
        "x-y+x-gen": ("45.60 22.41 37.11", "45.28 22.05 36.67"),
        "x-y+y-gen": ("45.67 22.46 37.19", "45.58 22.32 36.97"),
        "x-gen+y-gen": ("45.67 22.37 37.01", "45.50 22.25 36.87"),
        "x-y+x-gen+y-gen": ("45.77 22.52 37.16", "45.51 22.22 36.87"),
    },
}
DATA_SETS = {"cnndm": "CNN/DailyMail", "nyt": "NYT", "xsum": "XSum"}
LEADS = {
    "cnndm": ("lead-3", "40.34 17.70 36.57"),
    "nyt": ("lead-3", "39.58 20.11 35.78"),
    "xsum": ("lead-1", "16.30 1.60 11.95"),  # the paper calls it Lead3
}
# Table 7, in percent: the references, BART and SeqCo. We take SeqCo to be the best pair.
NOVEL_SHARES = {
    "cnndm": {GOLD: "13.60 48.71 69.08", "none": "1.57 11.40 21.61", "y-gen": "2.28 15.24 27.69"},
    "nyt": {GOLD: "10.64 42.60 61.89", "none": "3.50 22.31 38.96", "x-gen": "3.68 22.84 39.61"},
    "xsum": {GOLD: "37.52 83.28 95.51", "none": "28.21 73.41 89.24", "x-y": "29.29 74.65 90.15"},
}
MISPRINTS = {
    "cnndm": "The paper's validation R-L for y-gen-decoder repeats its test R-L.",
    "xsum": "The paper's validation R-1 of 46.66 for x-y is probably a misprint for 45.66.",
}
# Each has its flags, and the poster's figures for the dev set and the test set.
SQUAD = {
    "s2s+att": ("--copy none --features none", "3.01", "3.06"),
    "NQG": ("--copy none", "10.06", "10.13"),
    "NQG+": ("--copy word", "12.30", "12.18"),
    "SeqCopyNet": ("--copy span", "13.13", "13.02"),
}
GIGAWORD_FLAGS = {
    "s2s+att": "--copy none",
    "UNK_PS": "--copy word",
    "SEASS": "--copy none --selective-gate",
    "SeqCopyNet": "--copy span",
}
# The poster's figures with greedy decoding, and with a beam.
GIGAWORD = {
    ("test", "s2s+att"): ("46.21 24.02 43.30", "47.08 25.11 43.81"),
    ("test", "UNK_PS"): ("45.64 23.38 42.67", "47.05 24.82 43.87"),
    ("test", "SEASS"): ("45.27 22.88 42.20", "46.86 24.58 43.53"),
    ("test", "SeqCopyNet"): ("46.51 24.14 43.20", "47.27 25.07 44.00"),
    ("internal", "s2s+att"): ("45.46 22.83 42.66", "46.54 24.18 43.55"),
    ("internal", "UNK_PS"): ("45.21 23.01 42.38", "46.52 24.41 43.58"),
    ("internal", "SeqCopyNet"): ("46.08 23.99 43.26", "47.13 24.93 44.06"),
}


def seqco_row(run: str, split: str, figures: str) -> Row:
    if run == GOLD:
        return Row("the references", run, "", split, figures)
    flags = "--contrast " + run.removesuffix("-cls").replace("+", " ")
    if run.endswith("-cls"):
        flags += " --similarity cls"
    return Row("BART" if run == "none" else f"SeqCo {run}", run, flags, split, figures)


def main_table(number: int, preset: str) -> Table:
    lead, figures = LEADS[preset]
    rows = [Row(lead, lead, "", "test", figures)]
    for run in ("none", "x-y", "x-gen", "y-gen"):
        _, figures = ABLATIONS[preset][run]
        rows.append(seqco_row(run, "test", figures))
    return Table(f"Table {number}: {DATA_SETS[preset]}", "seqco", preset, ROUGE, "none", rows)


def ablations(number: int, preset: str, splits: tuple[str, ...] = ("validation", "test")) -> Table:
    rows = []
    for column, split in enumerate(splits):
        for run, figures in ABLATIONS[preset].items():
            rows.append(seqco_row(run, split, figures[column]))
    title = f"Table {number}: ablations on {DATA_SETS[preset]}"
    return Table(title, "seqco", preset, ROUGE, "none", rows, MISPRINTS.get(preset, ""))


def novel_ngrams(preset: str) -> Table:
    rows = [seqco_row(run, "validation", shares) for run, shares in NOVEL_SHARES[preset].items()]
    title = f"Table 7: the percentage of novel n-grams on {DATA_SETS[preset]}"
    return Table(title, "seqco", preset, NOVEL, "none", rows)


def squad() -> Table:
    rows = []
    for column, split in enumerate(("validation", "test")):
        for label, (flags, *figures) in SQUAD.items():
            rows.append(Row(label, label.lower(), flags, split, figures[column]))
    return Table(
        "The poster's table for SQuAD", "copynet", "squad", {"bleu": "BLEU-4"}, "nqg+", rows
    )


def gigaword() -> Table:
    rows = []
    for (split, label), (greedy, beam) in GIGAWORD.items():
        flags = GIGAWORD_FLAGS[label]
        rows.append(Row(f"{label}, greedy", label.lower(), flags, split, greedy, greedy=True))
        rows.append(Row(f"{label}, beam", label.lower(), flags, split, beam))
    return Table("The poster's table for Gigaword", "copynet", "gigaword", ROUGE, "unk_ps", rows)


TABLES = {
    "1": main_table(1, "cnndm"),
    "2": ablations(2, "cnndm", splits=("validation",)),
    "3": main_table(3, "nyt"),
    "4": main_table(4, "xsum"),
    "7": novel_ngrams("cnndm"),
    "8": ablations(8, "cnndm"),
    "9": ablations(9, "nyt"),
    "10": ablations(10, "xsum"),
    "squad": squad(),
    "gigaword": gigaword(),
}
