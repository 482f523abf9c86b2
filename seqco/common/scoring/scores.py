"""The one scorer: ROUGE from rouge-score and BLEU from sacrebleu, with bootstrap intervals and a paired test."""

import hashlib
import json
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import regex

from seqco.common.errors import UserError, check, notice
from seqco.common.reading.examples import Example
from seqco.common.reading.fields import how_to_name_references
from seqco.common.reading.sentences import split_sentences

ROUGES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
METRICS = (*ROUGES, "bleu")
MAX_WORDS = 3000  # of a scored text: ROUGE-L costs the product of the two lengths
RESAMPLES = 1000
ONE_RUN = "one run a side cannot speak of seeds: p counts the examples alone, and another seed may differ as much"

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
        """(N, 14): for each output, its four ROUGE scores and the ten counts that corpus BLEU adds up."""
        from rouge_score.rouge_scorer import RougeScorer
        from sacrebleu.metrics import BLEU

        rouges = {alphabet: RougeScorer(ROUGES, tokenizer=RougeWords(alphabet)) for alphabet in WORDS}
        # Neither of the last two flags changes a count.
        bleus = {name: BLEU(tokenize=self.bleu_tokens(name), effective_order=True, force=True) for name in WORDS}
        rows = []
        for output, references, alphabet in zip(self.prepared(outputs), self.references, self.alphabets, strict=True):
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
        return by_metric(self.totals(self.statistics(outputs)))

    def digest(self) -> str:
        """Of the references and the way of scoring."""
        return hashlib.sha256(json.dumps([self.references, self.limited_recall]).encode()).hexdigest()

    def record(self, outputs: Sequence[str]) -> dict[str, Any]:
        """What `compare` needs of one run."""
        return {"test_set": self.digest(), "tokenized": self.tokenized, "examples": self.statistics(outputs).tolist()}

    def report(self, outputs: Sequence[str], against: Sequence[str] | None = None) -> dict[str, Any]:
        """Scores with 95% intervals, and a two-sided paired bootstrap test against a second system's outputs."""
        statistics, outputs = self.statistics(outputs), self.prepared(outputs)
        scores, samples = self.totals(statistics), resampled(statistics, self.totals)
        report = by_metric(scores) | {"n": len(outputs), "intervals": intervals(samples)}
        if against is not None:
            other = self.statistics(against)
            difference, differences = scores - self.totals(other), samples - resampled(other, self.totals)
            # The differences are centred on 0, as if none were real.
            p = ((abs(differences - difference) >= abs(difference)).sum(0) + 1) / (RESAMPLES + 1)
            report["against"] = by_metric(self.totals(other)) | {
                "difference": by_metric(difference),
                "intervals": intervals(differences),
                "p": by_metric(p),
            }
        if any(self.sources):
            report["novel_ngrams"] = self.novel_ngrams(outputs)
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
            "text:NFC sentences:seqco-4 marks:<q>,<n>,<t>"
        )

    def novel_ngrams(self, outputs: Sequence[str]) -> dict[str, float]:
        """SeqCo's Table 7: the percentage of an output's distinct n-grams that its source lacks, on average."""
        shares: dict[int, list[float]] = {1: [], 2: [], 3: []}
        for output, source, alphabet in zip(outputs, self.sources, self.alphabets, strict=True):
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


def by_metric(values: np.ndarray) -> dict[str, Any]:
    return dict(zip(METRICS, values.tolist()))


def intervals(samples: np.ndarray) -> dict[str, Any]:
    return by_metric(np.percentile(samples, [2.5, 97.5], axis=0).T)


def print_report(report: dict[str, Any], as_json: bool = False) -> None:
    if against := report.get("against"):
        notice(f"{ONE_RUN}; `compare` takes several")
    if as_json:
        print(json.dumps(report))
        return
    print(f"{'':10} score  95% interval" + ("      other  difference  95% interval      p" if against else ""))
    for name, (low, high) in report["intervals"].items():
        line = f"{name:10}{report[name]:6.2f}  {low:5.2f} to {high:5.2f}"
        if against:
            low, high = against["intervals"][name]
            line += f"   {against[name]:6.2f}  {against['difference'][name]:+10.2f}"
            line += f"  {low:+5.2f} to {high:+5.2f}  {against['p'][name]:5.3f}"
        print(line)
    lengths = f"{report['output_words']:.1f} an output, {report['reference_words']:.1f} a reference"
    print(f"words: {lengths}; empty outputs: {report['empty_outputs']}")
    if "cut_sources" in report:
        print(f"sources cut at the model's limit: {report['cut_sources']:,} of {report['n']:,}")
    if "output_actions" in report:
        print(f"decoder actions: {report['output_actions']:.1f} an output")
    for key, title in (("novel_ngrams", "novel n-grams, by n"), ("word_shares", "output words")):
        if key in report:
            print(f"{title}: " + ", ".join(f"{name}: {share:.1f}%" for name, share in report[key].items()))
    print(report["signature"])


def check_length(text: str, place: str) -> None:
    is_short = len(text) <= MAX_WORDS or (
        len(text) <= 100 * MAX_WORDS and len(WORDS["unicode"].findall(text)) <= MAX_WORDS
    )
    most = f"{MAX_WORDS:,} words and {100 * MAX_WORDS:,} characters at most"
    check(is_short, f"{place}: a scored text may have {most}; is this a summary?")


def scorable(name: str, examples: Iterable[Example]) -> list[Example]:
    """The examples of a file that is to be scored, where none may be dropped."""
    kept = list(examples)
    while kept and not kept[-1].source.strip() and not kept[-1].targets:  # blank lines after the last example
        kept.pop()
    check(kept, f"{name} holds no examples")
    for example in kept:
        if not example.targets:
            raise UserError(f"{example.place} has no reference; {how_to_name_references(example.record)}")
        for target in example.targets:
            check_length(target, example.place)
    return kept
