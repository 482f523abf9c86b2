"""The one scorer: ROUGE from rouge-score and BLEU from sacrebleu, with bootstrap intervals and a paired test."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import regex

from seqco.common.cli.errors import UserError
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import how_to_name_references
from seqco.common.reading.sentences import split_sentences

ROUGES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
METRICS = (*ROUGES, "bleu")
MAX_WORDS = 3000  # of a scored text: ROUGE-L costs the product of the two lengths
RESAMPLES = 1000

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # scripts with no spaces
WORDS = {
    "ascii": regex.compile("[a-z0-9]+"),  # rouge-score's own rule
    "unicode": regex.compile(rf"(?V1)[{UNSPACED}]|[\p{{L}}\p{{M}}\p{{N}}--[{UNSPACED}]]+"),
}
FOREIGN = regex.compile(r"(?V1)[\p{L}\p{M}\p{Nd}--\p{ASCII}]")
UNSPACED_CHARACTER = regex.compile(f"[{UNSPACED}]")
BLEU_TOKENS = {"ascii": "13a", "unicode": "intl"}
INVISIBLE = regex.compile(r"[\xad\u200b\u200e\u200f\u2060\ufeff]")  # soft hyphens, zero-width spaces and the like
BREAKS = regex.compile(r"(?i)</?s>|<br ?/?>|<::::>")  # text to a model; but in a scored text, marks like <q>


def normalized(text: str) -> str:
    """The one spelling in which a text is scored: NFC, a sentence on each line, and no marks between them."""
    text = unicodedata.normalize("NFC", INVISIBLE.sub("", text))
    return "\n".join(split_sentences(BREAKS.sub("\n", text)))


def alphabet_of(references: Sequence[str]) -> str:
    """Chosen by an example's own references, so that every system is tokenised alike. One accent leaves it English."""
    return "unicode" if any(len(FOREIGN.findall(text)) > len(text) / 50 for text in references) else "ascii"


def spaced(text: str) -> str:
    """In a script without spaces, each character counts as a word."""
    return UNSPACED_CHARACTER.sub(r" \g<0> ", text)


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

    def __post_init__(self) -> None:
        self.references = [list(map(normalized, texts)) for texts in self.references]
        self.alphabets = list(map(alphabet_of, self.references))

    def prepared(self, outputs: Sequence[str]) -> Sequence[str]:
        return list(map(normalized, outputs))

    def bleu_tokens(self, alphabet: str) -> str:
        return "none" if self.tokenized else BLEU_TOKENS[alphabet]

    def statistics(self, outputs: Sequence[str]) -> np.ndarray:
        """(N, 14): for each `prepared` output, its four ROUGE scores and the ten counts that corpus BLEU adds up."""
        from rouge_score.rouge_scorer import RougeScorer
        from sacrebleu.metrics import BLEU

        rouges = {alphabet: RougeScorer(ROUGES, tokenizer=RougeWords(alphabet)) for alphabet in WORDS}
        # Neither of the last two flags changes a count.
        bleus = {name: BLEU(tokenize=self.bleu_tokens(name), effective_order=True, force=True) for name in WORDS}
        rows = []
        for output, references, alphabet in zip(outputs, self.references, self.alphabets, strict=True):
            if alphabet == "unicode":
                output, references = spaced(output), list(map(spaced, references))
            best = np.max([self.rouge(rouges[alphabet], output, reference) for reference in references], axis=0)
            output, *references = (" ".join(text.split()) for text in (output, *references))
            counted = bleus[alphabet].sentence_score(output, references)
            rows.append([*best, *counted.counts, *counted.totals, counted.sys_len, counted.ref_len])
        return np.array(rows)

    def rouge(self, rouge: Any, output: str, reference: str) -> list[float]:
        if self.limited_recall:
            output = "".join(regex.findall(r"\S+\s*", output)[: len(reference.split())])
        found = rouge.score(reference, output)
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
            "output_words": float(np.mean([len(spaced(output).split()) for output in outputs])),
            "reference_words": float(np.mean([len(spaced(texts[0]).split()) for texts in self.references])),
            "empty_outputs": sum(not output.strip() for output in outputs),
            "signature": self.signature(),
        }

    def signature(self) -> str:
        alphabets, measure = sorted(set(self.alphabets)), "limited-recall" if self.limited_recall else "f1"
        tokens = "+".join(dict.fromkeys(map(self.bleu_tokens, alphabets)))
        is_unspaced = any(UNSPACED_CHARACTER.search("".join(texts)) for texts in self.references)
        tokens += "+char" * ("unicode" in alphabets and is_unspaced)
        return (
            f"n:{len(self.references)} refs:{max(map(len, self.references))} | "
            f"rouge-score {version('rouge-score')} {measure} stem:porter tok:{'+'.join(alphabets)} ref:best | "
            f"sacrebleu {version('sacrebleu')} tok:{tokens} "
            f"{'smooth:none case:lower' if self.tokenized else 'smooth:exp case:mixed'} | "
            "text:NFC sentences:seqco-3 marks:<q>,<n>,<t>"
        )

    def novel_ngrams(self, outputs: Sequence[str], sources: Sequence[str]) -> dict[str, float]:
        """SeqCo's Table 7: the percentage of an output's distinct n-grams that its source lacks, on average."""
        shares: dict[int, list[float]] = {1: [], 2: [], 3: []}
        for output, source, alphabet in zip(outputs, sources, self.alphabets, strict=True):
            texts = [WORDS[alphabet].findall(text.lower()) for text in (output, normalized(source))]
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
            raise UserError(f"{example.place} has no reference; {how_to_name_references(example.record)}")
        for target in example.targets:
            check_length(target, example.place)
