"""From the flags to a model and its data, and to the settings that are measured from that data."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.inference.generator import Generator
from copynet.inference.loading import build, load_generator, unpack_generator
from copynet.seq2seq import Config
from copynet.settings import MOST_SOURCE_WORDS, Options, Settings
from copynet.spans import gold_actions
from copynet.text.scoring import TokenScorer
from copynet.text.sources import encode_pair
from copynet.text.training_data import Task, read_task
from copynet.tokens import Source
from copynet.training.tensors import Batcher
from copynet.vocabulary import learn_vocabulary
from seqco.common.devices import mixed_precision
from seqco.common.errors import check, notice
from seqco.common.flags import flag_name, given
from seqco.common.scoring.reports import percentages
from seqco.common.training.corpus import Corpus
from seqco.common.training.data import report_cuts
from seqco.common.training.runs import Run
from seqco.common.training.validation import Validator


def load_weights_and_data(
    settings: Settings, run: Run, device: torch.device
) -> tuple[Settings, SeqCopyNet, Batcher, Validator]:
    # The starting model comes first, as a wrong name should fail before the data is read.
    start = None
    if run.step:
        start = unpack_generator(run.checkpoint["model"], run.last)
    elif settings.init:
        start = load_generator(settings.init)
        check_same_design(start.model.config, settings)
    # A model that we start from decides the task. Without one, the data does.
    task = Task(start.reads_answers, list(start.vocabulary.tags)) if start else None
    task, data = read_task(settings, run, task)

    lengths = sample_lengths(data.train, bool(settings.tokenized))
    measured = {}
    if not run.config:  # a run that has begun keeps what it measured
        measured = settings.measure(lengths, len(data.train), task.asks_questions)
    settings = settings.fit_to_data(measured, len(data.train))
    decoding = start.decoding if start else Decoding()
    source_limit = settings.max_source_length or decoding.max_source_length
    report_cuts(lengths, source_limit, settings.max_target_length)

    torch.manual_seed(settings.seed)
    if start is None:
        start = new_generator(data.train, task, settings, source_limit)
    options = given(Options, settings)  # --beam and the like, where they have a value
    options["show_spans"] = True
    # --max-source-length limits only training. The model that is saved can read longer sources.
    if run.step:  # a resumed run has its limit already
        options["max_source_length"] = decoding.max_source_length
    else:
        options["max_source_length"] = max(source_limit, MOST_SOURCE_WORDS)
    generator = start.using(Options(**options))
    batcher = Batcher(generator, data.train, settings, source_limit)
    describe(generator, batcher)

    metric = "bleu" if generator.reads_answers else "rouge2"
    run.begin(settings, data, metric, pack=generator.pack)
    validator = Validator(
        run,
        data,
        generator,
        scorer_for=partial(TokenScorer, tokenized=bool(settings.tokenized)),
        batch_size=settings.decode_batch_size,
        autocast=mixed_precision(device, settings.precision),
        load_best=partial(load_best, run.path, generator.options, device),
    )
    return settings, generator.model, batcher, validator


def check_same_design(config: Config, settings: Settings) -> None:
    for name in ("copy", "longest_span", "selective_gate", "selective_read", "base_forms"):
        value = getattr(config, name)
        cause = f"{settings.init} has {flag_name(name)} {value}"
        check(getattr(settings, name) == value, f"{cause}; give this run the same")


def sample_lengths(corpus: Corpus, tokenized: bool) -> np.ndarray:
    """(N, 2): the words in some sources and targets."""
    lengths = []
    for example in corpus.sample(size=300_000):  # bytes
        source, target = encode_pair(example, sys.maxsize, tokenized)
        lengths.append((len(source.words), len(target)))
    return np.array(lengths)


def new_generator(corpus: Corpus, task: Task, settings: Settings, source_limit: int) -> Generator:
    """A vocabulary that is learnt from the data, and a model with random weights."""
    examples = corpus.sample(size=20_000_000)  # bytes
    pairs = (encode_pair(example, source_limit, bool(settings.tokenized)) for example in examples)
    copies = settings.copy != "none"
    learnt = learn_vocabulary(
        pairs, settings.vocab_size, settings.output_size, task.features, copies
    )

    sizes = given(Config, settings)
    sizes["vocab_size"] = len(learnt.words)
    sizes["output_size"] = learnt.output_size
    sizes["tag_counts"] = tuple(len(tags) + 1 for tags in learnt.tags.values())  # and "no tag"
    model, vocabulary = build(Config(**sizes), learnt)
    return Generator(model, vocabulary, Decoding(), task.asks_questions)


def describe(generator: Generator, batcher: Batcher) -> None:
    vocabulary = generator.vocabulary
    outputs = "questions" if generator.reads_answers else "summaries"
    notice(f"{outputs}, with the features: {', '.join(vocabulary.tags) or 'none'}")
    notice(f"{len(vocabulary.words):,} words, of which {vocabulary.output_size:,} can be generated")
    sources, targets = batcher.encode(batcher.corpus.sample(size=300_000))  # bytes
    shares = word_shares(sources, targets, batcher.settings.longest_span)
    notice(f"the words of {len(targets):,} sampled targets: {percentages(shares)}")


def word_shares(sources: list[Source], targets: list[list[str]], longest: int) -> dict[str, float]:
    """The poster's chart, in percent. Whatever the source has counts as copied."""
    ways = ["generated", "copied alone", "copied in spans"]
    counts = dict.fromkeys(ways, 0)
    for source, target in zip(sources, targets):
        own_words = source.tokens[: source.sentence_length]  # without the base forms
        *actions, _end = gold_actions(own_words, target, [False] * len(target), longest)
        for action in actions:
            counts[ways[min(action.size, 2)]] += max(action.size, 1)
    total = max(1, sum(counts.values()))
    return {way: 100 * count / total for way, count in counts.items()}


def load_best(run: Path, options: Options, device: torch.device) -> Generator:
    best = load_generator(run).using(options)
    best.model.to(device)
    return best
