"""From the flags to a BART and its data, and to the settings that are measured from that data."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from seqco.bart import Bart, BartConfig
from seqco.common.devices import mixed_precision, precision_on
from seqco.common.distributed import world_size
from seqco.common.errors import check, notice
from seqco.common.flags import given
from seqco.common.scoring.metrics import text_scorer
from seqco.common.stored.checkpoints import tell_if_unfinished
from seqco.common.training.corpus import Corpus
from seqco.common.training.data import read_data, report_cuts, with_files
from seqco.common.training.runs import Run
from seqco.common.training.validation import Validator
from seqco.contrast import views_needed
from seqco.decoding import Decoding
from seqco.settings import HEAD_WIDTH, Options, Overrides, Settings
from seqco.speed.precision import gains_from_bf16
from seqco.summaries.lead import Lead
from seqco.summaries.loading import load_summarizer, pack_with_probe, unpack_summarizer
from seqco.summaries.summarizer import Summarizer
from seqco.toy import toy_splits
from seqco.training.layout import trainable, writes_bos
from seqco.training.tensors import Batcher, encode_target
from seqco.weights.tokenizer import learn_tokenizer


def set_up(
    settings: Settings, run: Run, device: torch.device
) -> tuple[Settings, Bart, Batcher, Validator]:
    # The starting model comes first, as a wrong name should fail before the data is read.
    torch.manual_seed(settings.seed)
    start = None
    if run.step:  # it is resumed from a checkpoint
        start = unpack_summarizer(run.checkpoint["model"], run.last)
    elif settings.init:  # an idea starts from a baseline, so here the code may have been edited
        start = load_summarizer(
            settings.init,
            settings.init_commit,
            settings.ignore_unsupported,
            for_training=True,
            allow_edits=True,
        )
        tell_if_unfinished(settings.init)
        settings = replace(settings, init_commit=start.commit)
    data = read_data(with_files(settings, run.path, toy_splits), run)
    if start is None:
        start = new_summarizer(data.train, settings.width, settings.layers, settings.vocab_size)
    summarizer = trainable(start, with_bos=writes_bos(start, data.train))
    summarizer.compile = settings.compile
    bart = summarizer.bart.to(device)

    # A preset may leave the batch size, the number of steps and the lengths to the data.
    positions = bart.config.positions
    lengths = sample_lengths(data.train, summarizer, positions + 1)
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
    precision = training_precision(settings, bart, device)
    came_to = {
        "precision": precision_on(device, precision),
        "sample_every": settings.sampling_steps(world_size()) if needs_samples(settings) else 1,
    }
    pack = partial(pack_with_probe, summarizer)
    run.begin(settings, data, "rouge2", came_to, pack, unpack_summarizer)
    batcher = Batcher(summarizer, data, settings, source_limit, precision)
    is_first_start = settings.init and not run.step
    validator = Validator(
        run,
        data,
        summarizer,
        start=Summarizer(bart, start.tokenizer, start.decoding) if is_first_start else None,
        scorer_for=partial(text_scorer, limited_recall=settings.limited_recall),
        summed_nll=batcher.summed_nll,
        batch_size=settings.decode_batch_size,
        autocast=mixed_precision(device, settings.precision),
        load_best=partial(load_best, run.path, device, settings.compile),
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
    return Summarizer(Bart(config), tokenizer, Decoding(force_bos=True))


def sample_lengths(corpus: Corpus, summarizer: Summarizer, limit: int) -> np.ndarray:
    """(N, 2): the tokens in some sources and targets, up to `limit`."""
    tokenizer = summarizer.tokenizer
    lengths = []
    for example in corpus.sample(size=500_000):  # bytes
        source = tokenizer.encode(example.source, limit)
        target = encode_target(tokenizer, example, limit, summarizer.decoding.force_bos)
        lengths.append((len(source), len(target)))
    return np.array(lengths)


def needs_samples(settings: Settings) -> bool:
    return any(view.startswith("gen") for view in views_needed(settings.weights()))


def training_precision(settings: Settings, bart: Bart, device: torch.device) -> str:
    if settings.precision == "auto" and settings.bf16_on_cpu and gains_from_bf16(bart, device):
        notice("training in bf16, which this processor has; --precision fp32 turns that off")
        return "bf16"
    return settings.precision


def load_best(run: Path, device: torch.device, compile: bool) -> Summarizer:
    best = load_summarizer(run)
    best.compile = compile
    best.bart.to(device)
    return best
