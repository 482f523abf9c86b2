"""The one scorer: ROUGE from rouge-score and BLEU from sacrebleu, with bootstrap intervals and a paired test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import regex

from seqco.common.errors import UserError
from seqco.common.examples import Example
from seqco.common.sentences import split_sentences

ROUGES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
METRICS = (*ROUGES, "bleu")
MAX_WORDS = 3000  # of a scored text: ROUGE-L costs the product of the two lengths
RESAMPLES = 1000

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # scripts with no spaces
WORDS = {
    "ascii": regex.compile("[a-z0-9]+"),  # rouge-score's own rule
    "unicode": regex.compile(rf"(?V1)[{UNSPACED}]|[\p{{L}}\p{{M}}\p{{N}}--[{UNSPACED}]]+"),
}


class RougeWords:
    """rouge-score's tokeniser, with the stemmer cached and a rule for other alphabets, which it would erase."""

    def __init__(self, alphabet: str) -> None:
        from nltk.stem.porter import PorterStemmer

        self.pattern, self.stem = WORDS[alphabet], lru_cache(2**18)(PorterStemmer().stem)

    def tokenize(self, text: str) -> list[str]:
        words = self.pattern.findall(text.lower())
        return [self.stem(word) if len(word) > 3 and word.isascii() else word for word in words]


@dataclass
class Scorer:
    """Scores systems against one set of references. Each example has one reference or several."""

    references: Sequence[Sequence[str]]
    tokenized: bool = False  # BLEU as on SeqCopyNet's poster: the tokens as they are, and no smoothing
    limited_recall: bool = False  # ROUGE as for NYT: recall, with the output cut to its reference's length
    sources: Sequence[str] = ()  # for the share of novel n-grams

    def prepared(self, outputs: Sequence[str]) -> Sequence[str]:
        return outputs

    def alphabet(self) -> str:
        """Chosen by the references alone, so that every system is tokenised alike."""
        texts = [text for references in self.references for text in references]
        foreign = [len(regex.findall(r"(?V1)[\p{L}--\p{ASCII}]", text)) for text in texts]
        any_foreign = any(count > len(text) / 3 for count, text in zip(foreign, texts))
        return "unicode" if any_foreign or sum(foreign) > sum(map(len, texts)) / 200 else "ascii"

    def bleu_options(self) -> dict[str, Any]:
        if self.tokenized:
            return {"tokenize": "none", "smooth_method": "none"}
        if self.alphabet() == "ascii":
            return {"tokenize": "13a", "smooth_method": "exp"}
        unspaced = any(regex.search(f"[{UNSPACED}]", texts[0]) for texts in self.references)
        return {"tokenize": "char" if unspaced else "intl", "smooth_method": "exp"}

    def statistics(self, outputs: Sequence[str]) -> np.ndarray:
        """(N, 14): for each example, its four ROUGE scores and the ten counts that corpus BLEU adds up."""
        from rouge_score.rouge_scorer import RougeScorer
        from sacrebleu.metrics import BLEU

        rouge = RougeScorer(ROUGES, tokenizer=RougeWords(self.alphabet()))
        bleu = BLEU(**self.bleu_options(), effective_order=True, force=True)  # neither flag changes a count
        rows = []
        for output, references in zip(outputs, self.references, strict=True):
            best = np.max([self.rouge(rouge, output, reference) for reference in references], axis=0)
            counted = bleu.sentence_score(" ".join(output.split()), [" ".join(text.split()) for text in references])
            rows.append([*best, *counted.counts, *counted.totals, counted.sys_len, counted.ref_len])
        return np.array(rows)

    def rouge(self, rouge: Any, output: str, reference: str) -> list[float]:
        if self.limited_recall:
            output = " ".join(output.split()[: len(reference.split())])
        found = rouge.score("\n".join(split_sentences(reference)), "\n".join(split_sentences(output)))
        return [100 * (found[name].recall if self.limited_recall else found[name].fmeasure) for name in ROUGES]

    def totals(self, statistics: np.ndarray) -> np.ndarray:
        """(5,): the METRICS of a whole set of examples."""
        from sacrebleu.metrics import BLEU

        counts = [int(count) for count in statistics[:, 4:].sum(0)]
        smoothing = "none" if self.tokenized else "exp"
        bleu = BLEU.compute_bleu(counts[:4], counts[4:8], counts[8], counts[9], smooth_method=smoothing)
        return np.array([*statistics[:, :4].mean(0), min(bleu.score, 100)])

    def scores(self, outputs: Sequence[str]) -> dict[str, float]:
        return dict(zip(METRICS, self.totals(self.statistics(self.prepared(outputs))).tolist()))

    def report(self, outputs: Sequence[str], against: Sequence[str] | None = None) -> dict[str, Any]:
        """Scores with 95% intervals, and a two-sided paired bootstrap test against a second system's outputs."""
        statistics = self.statistics(outputs := self.prepared(outputs))
        scores, samples = self.totals(statistics), resampled(statistics, self.totals)
        report = by_metric(scores) | {"n": len(outputs), "intervals": intervals(samples)}
        if against is not None:
            other = self.statistics(self.prepared(against))
            difference, differences = scores - self.totals(other), samples - resampled(other, self.totals)
            report["against"] = by_metric(self.totals(other)) | {
                "difference": by_metric(difference),
                "intervals": intervals(differences),
                "p": by_metric(p_values(difference, differences)),
            }
        if any(self.sources):
            report["novel_ngrams"] = self.novel_ngrams(outputs, self.sources)
        return report | {
            "output_words": float(np.mean([len(output.split()) for output in outputs])),
            "reference_words": float(np.mean([len(texts[0].split()) for texts in self.references])),
            "empty_outputs": sum(not output.strip() for output in outputs),
            "signature": self.signature(),
        }

    def signature(self) -> str:
        bleu, measure = self.bleu_options(), "limited-recall" if self.limited_recall else "f1"
        return (
            f"n:{len(self.references)} refs:{max(map(len, self.references))} | "
            f"rouge-score {version('rouge-score')} {measure} stem:porter tok:{self.alphabet()} ref:best | "
            f"sacrebleu {version('sacrebleu')} tok:{bleu['tokenize']} smooth:{bleu['smooth_method']} "
            f"case:{'lower' if self.tokenized else 'mixed'}"
        )

    def novel_ngrams(self, outputs: Sequence[str], sources: Sequence[str]) -> dict[str, float]:
        """SeqCo's Table 7: the percentage of an output's distinct n-grams that its source lacks, on average."""
        pattern = WORDS[self.alphabet()]
        shares: dict[int, list[float]] = {1: [], 2: [], 3: []}
        for pair in zip(outputs, sources, strict=True):
            texts = [pattern.findall(text.lower()) for text in pair]
            for n, found in shares.items():
                written, given = (set(zip(*(words[start:] for start in range(n)))) for words in texts)
                found += [100 * len(written - given) / len(written)] if written else []
        return {str(n): float(np.mean(found or [0])) for n, found in shares.items()}


def text_scorer(examples: Sequence[Example], limited_recall: bool = False) -> Scorer:
    return Scorer([one.targets for one in examples], False, limited_recall, [one.source for one in examples])


def resampled(statistics: np.ndarray, totals: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """(RESAMPLES, scores). The seed is fixed, so every system meets the same resamples, which pairs them."""
    random, count = np.random.default_rng(0), len(statistics)
    return np.array([totals(statistics[random.integers(count, size=count)]) for _ in range(RESAMPLES)])


def p_values(difference: np.ndarray, resampled_differences: np.ndarray) -> np.ndarray:
    centred = resampled_differences - difference  # as if no difference were real
    return ((abs(centred) >= abs(difference)).sum(0) + 1) / (RESAMPLES + 1)


def by_metric(values: np.ndarray) -> dict[str, Any]:
    return dict(zip(METRICS, values.tolist()))


def intervals(samples: np.ndarray) -> dict[str, Any]:
    return by_metric(np.percentile(samples, [2.5, 97.5], axis=0).T)


def check_length(text: str, place: str) -> None:
    if len(text) > MAX_WORDS and len(WORDS["unicode"].findall(text[: 100 * MAX_WORDS])) > MAX_WORDS:
        raise UserError(f"{place}: a scored text may have {MAX_WORDS:,} words at most; is this a summary?")
    if len(text) > 100 * MAX_WORDS:
        raise UserError(f"{place}: a scored text may have {100 * MAX_WORDS:,} characters at most; is this a summary?")


def check_references(examples: Sequence[Example]) -> None:
    for example in examples:
        if not example.targets:
            raise UserError(f"{example.place} has no reference; add one, or name the references with --target-field")
        for target in example.targets:
            check_length(target, example.place)
