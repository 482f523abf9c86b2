"""Setting a SeqCo run up: its data, the BART to start from, and the loop's helpers."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seqco.bart import BOS, EOS, Bart, BartConfig
from seqco.common.cli.errors import UserError, check, notice
from seqco.common.cli.parser import pick
from seqco.common.reading.corpus import Corpus, load_data
from seqco.common.reading.examples import Example, read_examples
from seqco.common.reading.fields import wanted_by
from seqco.common.running.folders import RunFolder
from seqco.common.running.plan import announce, warn_if_on_cpu
from seqco.common.running.precedence import fitted
from seqco.common.running.processes import World
from seqco.common.running.validation import Validator
from seqco.common.scoring.scores import text_scorer
from seqco.contrast import SeqCo
from seqco.decoding import Decoding
from seqco.negatives import SeqCoWithNegatives
from seqco.settings import PRESETS, Settings
from seqco.speed.thrift import gains_from_speed_up, speed_up
from seqco.summaries.lead import Lead
from seqco.summaries.overrides import Options
from seqco.summaries.summarizer import Summarizer, load_summarizer, unpack_summarizer
from seqco.toy import toy_splits
from seqco.training.collapse import Probe, probed
from seqco.training.updates import Updates
from seqco.weights.hub import fetch
from seqco.weights.tokenizer import Tokenizer, learn_tokenizer


def set_up(run: RunFolder, settings: Settings, world: World) -> tuple[SeqCo, Updates, Probe, Validator, Settings]:
    """A named model is loaded before the data, as a wrong name should fail at once."""
    if settings.preset in ("cnndm", "nyt", "xsum"):
        warn_if_on_cpu(settings.preset, world)
    start = unpack_summarizer(run.saved["model"], run.last, world.device, plain=True) if run.resumed else None
    if settings.init and not start:
        if not (place := Path(settings.init).expanduser()).exists():
            place = fetch(settings.init, settings.init_commit)
            settings = dataclasses.replace(settings, init_commit=place.name)
        start = load_summarizer(place, world.device, plain=True)
    toy = partial(toy_splits, hard=settings.preset == "toy-hard")
    files = run.data_files(settings.train, settings.valid, settings.test, toy)
    read = partial(read_examples, reading=wanted_by(settings))
    data = load_data(*files, settings.valid_size, read, began_in_format=settings.began_in_format)
    data = data.with_fewer(settings.train_size, settings.seed)
    torch.manual_seed(settings.seed)
    start = start or new_summarizer(data.train.sample(2_000_000), settings.vocab_size, settings.width, settings.layers)
    on_gpu = world.device.type != "cpu"
    settings = fitted(settings, len(data.train), lambda: measure(data.train, start, settings, on_gpu), bool(run.saved))
    settings = with_classes_chosen(settings, start.bart.config, is_new=not run.saved)
    longest = max(settings.max_target_length, settings.sample_length)
    summarizer = trainable(start, settings.dropout, settings.checkpoint_activations, longest, settings.plain)
    summarizer = summarizer.using(pick(Options, settings))
    seqco = new_seqco(summarizer.bart, settings).to(world.device)
    check_terms(seqco)
    run.describe(dataclasses.asdict(settings), data.digests())

    report_loss(settings.weights(), settings.negatives, PRESETS[settings.preset].get("contrast_weight"))
    limits = summarizer.decoding.max_source_length, settings.max_target_length
    report_cuts(data.train.sample(1_000_000), summarizer.tokenizer, *limits)
    announce(run, settings, data)
    updates = Updates(data.train, seqco, summarizer, settings, world, run.saved.get("samples", {}))
    scorer = partial(text_scorer, limited_recall=settings.limited_recall)
    best = partial(load_summarizer, run.path, world.device, settings.plain)
    validator = Validator(run, data, summarizer, scorer, "rouge2", best, {f"lead-{n}": Lead(n) for n in (1, 2, 3)})
    return seqco, updates, Probe(probed(data), summarizer, settings, world, run.log.lines), validator, settings


def with_classes_chosen(settings: Settings, config: BartConfig, is_new: bool) -> Settings:
    """The choice is kept in `plain`, as the two kinds draw their dropout differently."""
    if settings.plain and settings.checkpoint_activations:
        check(not is_new, "--checkpoint-activations needs the faster classes, which --plain turns off; drop one")
        notice("--checkpoint-activations has no effect: this run keeps the plain classes that it began with")
    elif is_new and not (gains_from_speed_up(config) or settings.checkpoint_activations):
        settings = dataclasses.replace(settings, plain=True)
    if not settings.plain:
        notice("faster classes stand in for Attention, Stack and Bart; to train an edit to bart.py, use --plain")
    return settings


def new_seqco(bart: Bart, settings: Settings) -> SeqCo:
    torch.manual_seed(settings.seed)
    method: Any = partial(SeqCoWithNegatives, negatives=settings.negatives) if settings.negatives else SeqCo
    return method(bart, settings.weights(), settings.similarity, settings.momentum, settings.label_smoothing)


@torch.no_grad()
def check_terms(seqco: SeqCo) -> None:
    tokens = torch.tensor([[BOS, EOS]] * 2, device=seqco.bart.embedding.device)
    terms = seqco.eval()(tokens, tokens, tokens)
    try:
        seqco.loss(terms)
    except ValueError as error:
        raise UserError(f"{error}, by --contrast NAME=WEIGHT") from None


def new_summarizer(examples: Sequence[Example], vocab_size: int, width: int, layers: int) -> Summarizer:
    tokenizer = learn_tokenizer((text for one in examples for text in (one.source, one.targets[0])), vocab_size)
    config = BartConfig(len(tokenizer.tokens), width, width // 24, 2 * width, layers, layers)
    return Summarizer(Bart(config), tokenizer, Decoding())


def trainable(
    start: Summarizer, dropout: float, checkpoint_activations: bool, longest_target: int, plain: bool = False
) -> Summarizer:
    bart = copy.deepcopy(start.bart)  # as loading only maps the file
    bart = bart if plain else speed_up(bart, checkpoint_activations)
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
    source = int(np.percentile(sources, 95, method="higher"))
    short, long = np.percentile(targets, [5, 99]).astype(int).tolist()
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
