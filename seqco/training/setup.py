"""From the flags to a BART and its data, and to the settings that are measured from that data."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from seqco.bart import Bart, BartConfig
from seqco.common.devices import mixed_precision
from seqco.common.errors import check, notice
from seqco.common.flags import given
from seqco.common.scoring.metrics import text_scorer
from seqco.common.training.corpus import Corpus
from seqco.common.training.data import read_data, report_cuts, with_files
from seqco.common.training.runs import Run
from seqco.common.training.validation import Validator
from seqco.decoding import Decoding
from seqco.settings import HEAD_WIDTH, Options, Overrides, Settings
from seqco.speed.precision import gains_from_bf16
from seqco.summaries.lead import Lead
from seqco.summaries.loading import load_summarizer, unpack_summarizer
from seqco.summaries.summarizer import Summarizer
from seqco.toy import toy_splits
from seqco.training.tensors import Batcher, summary_of
from seqco.weights.tokenizer import Tokenizer, learn_tokenizer


def load_weights_and_data(
    settings: Settings, run: Run, device: torch.device
) -> tuple[Settings, Bart, Batcher, Validator]:
    # The starting model comes first, as a wrong name should fail before the data is read.
    torch.manual_seed(settings.seed)
    start = None
    if run.step:  # it is resumed from a checkpoint
        start = unpack_summarizer(run.checkpoint["model"], run.last)
    elif settings.init:
        start = load_summarizer(
            settings.init, settings.init_commit, settings.ignore_unsupported, for_training=True
        )
        settings = replace(settings, init_commit=start.commit)
    data = read_data(with_files(settings, run.path, toy_splits), run)
    if start is None:
        start = new_summarizer(data.train, settings.width, settings.layers, settings.vocab_size)
    summarizer = start.trainable()
    bart = summarizer.bart

    # A preset may leave the batch size, the number of steps and the lengths to the data.
    positions = bart.config.positions
    lengths = sample_lengths(data.train, summarizer.tokenizer, positions + 1)
    measured = {}
    if not run.config:  # a run that has written its config.json keeps what it measured
        measured = settings.measure(lengths, len(data.train), positions, device.type != "cpu")
    settings = settings.fit_to_data(measured, len(data.train))
    if not run.step:
        decoding = given(Overrides, settings)  # --beam and the like, where they have a value
        decoding["max_source_length"] = positions  # the flag limits training, and not the model
        summarizer = summarizer.using(Options(**decoding))
    source_limit = settings.max_source_length or summarizer.decoding.max_source_length
    longest = max(source_limit, settings.max_target_length, settings.sample_length)
    fix = "lower --max-source-length, --max-target-length or --sample-length"
    check(longest <= positions, f"this model has {positions} positions; {fix}")
    report_cuts(lengths, source_limit, settings.max_target_length)

    terms = [f"{weight:g} {term}" for term, weight in settings.weights().items()]
    notice("loss: " + " + ".join(["nll", *terms]))
    run.begin(settings, data, metric="rouge2", pack=summarizer.pack)
    precision = training_precision(settings, bart, device)
    batcher = Batcher(bart, summarizer.tokenizer, data, settings, source_limit, precision)
    validator = Validator(
        run,
        data,
        summarizer,
        scorer_for=partial(text_scorer, limited_recall=settings.limited_recall),
        batch_size=settings.decode_batch_size,
        autocast=mixed_precision(device, settings.precision),
        load_best=partial(load_best, run.path, device),
        baselines={f"lead-{sentences}": Lead(sentences) for sentences in (1, 2, 3)},
    )
    return settings, bart, batcher, validator


def new_summarizer(corpus: Corpus, width: int, layers: int, vocab_size: int) -> Summarizer:
    """A BPE that is learnt from the data, and a BART with random weights."""
    texts = []
    for example in corpus.sample(size=2_000_000):  # bytes
        texts += [example.source, example.targets[0]]
    tokenizer = learn_tokenizer(texts, vocab_size)
    config = BartConfig(
        vocab_size=len(tokenizer.tokens),
        width=width,
        heads=width // HEAD_WIDTH,
        hidden=2 * width,
        encoder_layers=layers,
        decoder_layers=layers,
    )
    return Summarizer(Bart(config), tokenizer, Decoding())


def sample_lengths(corpus: Corpus, tokenizer: Tokenizer, limit: int) -> np.ndarray:
    """(N, 2): the tokens in some sources and targets, up to `limit`."""
    lengths = []
    for example in corpus.sample(size=500_000):  # bytes
        source = tokenizer.encode(example.source, limit)
        target = tokenizer.encode(summary_of(example), limit)
        lengths.append((len(source), len(target)))
    return np.array(lengths)


def training_precision(settings: Settings, bart: Bart, device: torch.device) -> str:
    if settings.precision == "auto" and settings.bf16_on_cpu and gains_from_bf16(bart, device):
        notice("training in bf16, which this processor has; --precision fp32 turns that off")
        return "bf16"
    return settings.precision


def load_best(run: Path, device: torch.device) -> Summarizer:
    best = load_summarizer(run)
    best.bart.to(device)
    return best
