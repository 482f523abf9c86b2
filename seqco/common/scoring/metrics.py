"""The one scorer: ROUGE from rouge-score and BLEU from sacrebleu, with bootstrap intervals.

A system's `statistics` have a row for each example: its four ROUGE scores, and then the ten counts
that corpus BLEU adds up. Any resample of the examples can be scored from those rows alone.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypedDict

import numpy as np
import regex

from seqco.common.reading.examples import Example
from seqco.common.scoring.texts import (
    UNSPACED_CHARACTER,
    WORDS,
    RougeWords,
    alphabet_of,
    is_latin,
    normalized,
    spaced,
)

Report = dict[str, Any]  # the JSON object that a command prints
Totals = Callable[[np.ndarray], np.ndarray]  # from statistics to the five METRICS

ROUGES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
METRICS = (*ROUGES, "bleu")
RESAMPLES = 1000


class ScoredRun(TypedDict):
    """What `compare` needs of one run."""

    test_set: str  # the scorer's digest
    tokenized: bool
    examples: list[list[float]]  # the statistics


@dataclass
class Scorer:
    """Scores systems against one set of references. An example has one reference or several."""

    references: Sequence[Sequence[str]]
    tokenized: bool = False  # BLEU as on SeqCopyNet's poster: tokens as they are, and no smoothing
    limited_recall: bool = False  # ROUGE as for NYT: recall, with the output cut to its reference
    sources: Sequence[str] = ()  # for the share of novel n-grams

    def __post_init__(self) -> None:
        self.references = [list(map(normalized, texts)) for texts in self.references]
        self.alphabets = [alphabet_of(texts) for texts in self.references]
        self.bleu_tokenizers = [self.bleu_tokenizer(texts) for texts in self.references]

    def bleu_tokenizer(self, references: Sequence[str]) -> str:
        """sacrebleu's default, 13a, knows only the punctuation of the Latin alphabet."""
        if self.tokenized:
            return "none"
        if alphabet_of(references) == "ascii" or is_latin(references):
            return "13a"
        return "intl"

    def prepared(self, outputs: Sequence[str]) -> Sequence[str]:
        return [normalized(output) for output in outputs]

    def statistics(self, outputs: Sequence[str]) -> np.ndarray:
        """(examples, 14)."""
        from rouge_score.rouge_scorer import RougeScorer
        from sacrebleu.metrics import BLEU

        rouges = {name: RougeScorer(ROUGES, tokenizer=RougeWords(name)) for name in WORDS}
        bleus = {}
        for name in set(self.bleu_tokenizers):  # the last two options only silence warnings
            bleus[name] = BLEU(tokenize=name, effective_order=True, force=True)

        rows = []
        pairs = zip(self.prepared(outputs), self.references, strict=True)
        for index, (output, references) in enumerate(pairs):
            alphabet = self.alphabets[index]
            if alphabet == "unicode":
                output = spaced(output)
                references = [spaced(text) for text in references]
            each = [self.rouge(rouges[alphabet], output, text) for text in references]
            counts = bleu_counts(bleus[self.bleu_tokenizers[index]], output, references)
            rows.append([*np.max(each, axis=0), *counts])
        return np.array(rows)

    def rouge(self, rouge: Any, output: str, reference: str) -> list[float]:
        if not self.limited_recall:
            found = rouge.score(reference, output)
            return [100 * found[name].fmeasure for name in ROUGES]
        words = regex.findall(r"\S+\s*", output)  # with their spaces, to keep the line breaks
        found = rouge.score(reference, "".join(words[: len(reference.split())]))
        return [100 * found[name].recall for name in ROUGES]

    def totals(self, statistics: np.ndarray) -> np.ndarray:
        """(5,): the METRICS of a whole set of examples."""
        from sacrebleu.metrics import BLEU

        rouges = statistics[:, :4].mean(axis=0)
        counts = statistics[:, 4:].sum(axis=0).astype(int).tolist()
        bleu = BLEU.compute_bleu(
            correct=counts[:4],
            total=counts[4:8],
            sys_len=counts[8],
            ref_len=counts[9],
            smooth_method="none" if self.tokenized else "exp",
        )
        return np.array([*rouges, min(bleu.score, 100)])

    def scores(self, outputs: Sequence[str]) -> dict[str, float]:
        return by_metric(self.totals(self.statistics(outputs)))

    def digest(self) -> str:
        """Equal for two scorers whose statistics can be compared."""
        content: list[object] = [self.references, self.limited_recall]
        if ("unicode", "13a") in zip(self.alphabets, self.bleu_tokenizers):
            content.append("13a")  # a stored run may have scored accented text by "intl"
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def record(self, outputs: Sequence[str]) -> ScoredRun:
        statistics = self.statistics(outputs).tolist()
        return ScoredRun(test_set=self.digest(), tokenized=self.tokenized, examples=statistics)

    def report(self, outputs: Sequence[str], against: Sequence[str] | None = None) -> Report:
        """The scores with their 95% intervals, and a test against a second system's outputs."""
        statistics = self.statistics(outputs)
        scores = self.totals(statistics)
        samples = resampled(statistics, self.totals)
        report = by_metric(scores)
        report["n"] = len(outputs)
        report["intervals"] = intervals(samples)
        if against is not None:
            report["against"] = self.paired_test(scores, samples, against)

        if any(self.sources):
            shares = mean_shares(self.novel_shares(outputs))
            report["novel_ngrams"] = dict(zip("123", shares.tolist()))
        outputs = self.prepared(outputs)
        report["output_words"] = mean_words(outputs)
        report["reference_words"] = mean_words([texts[0] for texts in self.references])
        report["empty_outputs"] = sum(not output.strip() for output in outputs)
        report["signature"] = self.signature()
        return report

    def paired_test(self, scores: np.ndarray, samples: np.ndarray, other: Sequence[str]) -> Report:
        """A two-sided paired bootstrap test of our `scores` and `samples` against other outputs."""
        statistics = self.statistics(other)
        other_scores = self.totals(statistics)
        difference = scores - other_scores
        differences = samples - resampled(statistics, self.totals)  # (RESAMPLES, 5)
        by_chance = differences - difference  # centred on 0, as if no difference were real
        as_large = (abs(by_chance) >= abs(difference)).sum(axis=0)
        report = by_metric(other_scores)
        report["difference"] = by_metric(difference)
        report["intervals"] = intervals(differences)
        report["p"] = by_metric((as_large + 1) / (RESAMPLES + 1))
        return report

    def signature(self) -> str:
        """The versions and settings to quote with a score."""
        data = f"n:{len(self.references)} refs:{max(map(len, self.references))}"

        measure = "limited-recall" if self.limited_recall else "f1"
        alphabets = "+".join(sorted(set(self.alphabets)))
        rouge = f"rouge-score {version('rouge-score')} {measure} stem:porter tok:{alphabets}"

        tokenizers = sorted(set(self.bleu_tokenizers))
        is_unspaced = any(UNSPACED_CHARACTER.search("".join(texts)) for texts in self.references)
        if "unicode" in self.alphabets and is_unspaced:
            tokenizers.append("char")
        style = "smooth:none case:lower" if self.tokenized else "smooth:exp case:mixed"
        bleu = f"sacrebleu {version('sacrebleu')} tok:{'+'.join(tokenizers)} {style}"

        text = "text:NFC sentences:seqco-4 marks:<q>,<n>,<t>"
        return f"{data} | {rouge} ref:best | {bleu} | {text}"

    def novel_shares(self, outputs: Sequence[str]) -> np.ndarray:
        """(examples, 3): the percentage of an output's 1-, 2- and 3-grams that its source lacks."""
        shares = np.full((len(outputs), 3), np.nan)  # a short output has no share
        for row, output in enumerate(self.prepared(outputs)):
            words = WORDS[self.alphabets[row]]
            output_words = words.findall(output.lower())
            source_words = words.findall(normalized(self.sources[row]).lower())
            for n in (1, 2, 3):
                written = ngrams(output_words, n)
                if written:
                    novel = written - ngrams(source_words, n)
                    shares[row, n - 1] = 100 * len(novel) / len(written)
        return shares


def mean_shares(shares: np.ndarray) -> np.ndarray:
    """(3,): SeqCo's Table 7."""
    counts = np.isfinite(shares).sum(axis=0)
    return np.nansum(shares, axis=0) / np.maximum(counts, 1)


def text_scorer(examples: Sequence[Example], limited_recall: bool = False) -> Scorer:
    references = [example.targets for example in examples]
    sources = [example.source for example in examples]
    return Scorer(references, limited_recall=limited_recall, sources=sources)


def bleu_counts(bleu: Any, output: str, references: Sequence[str]) -> list[int]:
    """The matching 1- to 4-grams, all the 1- to 4-grams, and the two lengths."""
    output = " ".join(output.split())
    references = [" ".join(text.split()) for text in references]
    found = bleu.sentence_score(output, references)
    return [*found.counts, *found.totals, found.sys_len, found.ref_len]


def ngrams(words: Sequence[str], n: int) -> set[tuple[str, ...]]:
    shifted = [words[start:] for start in range(n)]
    return set(zip(*shifted))


def mean_words(texts: Sequence[str]) -> float:
    return float(np.mean([len(spaced(text).split()) for text in texts]))


def resampled(statistics: np.ndarray, totals: Totals) -> np.ndarray:
    """(RESAMPLES, 5). The seed is fixed, so every system meets the same resamples."""
    rng = np.random.default_rng(0)
    count = len(statistics)
    samples = []
    for _ in range(RESAMPLES):
        rows = rng.integers(count, size=count)
        samples.append(totals(statistics[rows]))
    return np.array(samples)


def by_metric(values: np.ndarray) -> Report:
    return dict(zip(METRICS, values.tolist()))


def intervals(samples: np.ndarray) -> Report:
    return by_metric(np.percentile(samples, [2.5, 97.5], axis=0).T)
