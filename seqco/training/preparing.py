"""Getting a BART ready to be trained."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seqco.bart import BOS, Bart, BartConfig
from seqco.common.cli.errors import check, notice
from seqco.common.reading.corpus import Corpus
from seqco.common.reading.examples import Example
from seqco.common.scoring.scores import Scorer
from seqco.decoding import Decoding
from seqco.speed.thrift import speed_up
from seqco.summaries.lead import Lead
from seqco.summaries.overrides import Options
from seqco.summaries.summarizer import Summarizer
from seqco.weights.tokenizer import Tokenizer, learn_tokenizer

MEASURED = (
    "max_source_length",
    "max_target_length",
    "sample_length",
    "min_length",
    "max_length",
    "epochs",
    "batch_size",
    "micro_batch_size",
    "valid_every",
    "log_every",
    "save_every",
)


def new_summarizer(examples: Sequence[Example], vocab_size: int, width: int, layers: int) -> Summarizer:
    tokenizer = learn_tokenizer((text for one in examples for text in (one.source, one.targets[0])), vocab_size)
    config = BartConfig(len(tokenizer.tokens), width, width // 24, 2 * width, layers, layers)
    return Summarizer(Bart(config), tokenizer, Decoding())


def trainable(start: Summarizer, dropout: float, checkpoint_activations: bool, longest_target: int) -> Summarizer:
    bart = speed_up(copy.deepcopy(start.bart), checkpoint_activations)  # a copy, as loading only maps the file
    bart.set_dropout(dropout)
    too_long = f"this model has {bart.config.positions} positions; lower --max-target-length and --sample-length"
    check(longest_target <= bart.config.positions, too_long)
    # Every target is <s> ... </s>, so decoding says so too. A fine-tuned BART can otherwise repeat <s> for ever.
    decoding = dataclasses.replace(start.decoding, force_bos=True, force_eos=True, banned=(BOS,))
    return Summarizer(bart, start.tokenizer, decoding)


def report_loss(weights: Mapping[str, float], negatives: int, presets_weight: float | None) -> None:
    notice("loss: " + " + ".join(["nll", *(f"{weight:g} {pair}" for pair, weight in weights.items())]))
    if negatives:
        notice(f"each pair is scored against {negatives} negatives, which the paper does not do")
    if presets_weight in weights.values():
        notice(
            "that weight is our estimate from the authors' one script, which trains x-gen on CNN/DailyMail; "
            "the paper states --contrast-weight 0.5"
        )


def report_cuts(examples: Sequence[Example], tokenizer: Tokenizer, source_limit: int, target_limit: int) -> None:
    for part, texts, limit in (
        ("source", [example.source for example in examples], source_limit),
        ("target", [example.targets[0] for example in examples], target_limit),
    ):
        if cut := sum(tokenizer.is_over(text, limit) for text in texts):
            notice(f"{cut / len(texts):.1%} of {len(texts):,} sampled {part}s are cut at --max-{part}-length {limit}")


def measure(corpus: Corpus, summarizer: Summarizer, typed: Options, on_gpu: bool) -> dict[str, Any]:
    """The settings that `--preset finetune` takes from the data. They fit 95% of sources and nearly all targets."""
    examples, most = corpus.sample(2_000_000), summarizer.bart.config.positions
    sources = [len(summarizer.tokenizer.encode(one.source, most)) for one in examples]
    targets = [len(summarizer.target_ids(one.targets[0], most)) for one in examples]
    source, (short, long) = (
        int(np.percentile(sources, 95, method="higher")),
        np.percentile(targets, [5, 99]).astype(int).tolist(),
    )
    source, target = min(most, max(64, source)), min(most, long + long // 4 + 2)
    is_small = len(corpus) < 20_000
    batch_size = 8 if is_small else 32
    per_epoch = math.ceil(len(corpus) / batch_size)
    return dict(
        max_source_length=source, max_target_length=target, sample_length=target,
        min_length=min(short, typed.max_length or short),
        max_length=min(most, max(target, (typed.min_length or 0) + 10)),
        epochs=3 if is_small else 1, batch_size=batch_size, valid_every=min(2000, max(20, per_epoch)),
        micro_batch_size=min(batch_size, max(1, (8192 if on_gpu else 2400) // (source + target))),
        log_every=min(100, max(1, per_epoch // 10)), save_every=500 if on_gpu else 50,
    )  # fmt: skip


def best_lead(examples: Sequence[Example], scorer: Scorer) -> dict[str, dict[str, float]]:
    """The scores of `lead-N`, with the N up to 3 that does best."""
    leads = {f"lead-{n}": scorer.scores([one.scored for one in Lead(n).results(examples, 1)]) for n in (1, 2, 3)}
    return dict([max(leads.items(), key=lambda lead: lead[1]["rouge1"])])
