"""From the flags to a model and its data, and to the settings that are measured from that data."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.inference.generator import Generator
from copynet.inference.loading import build, load_generator, pack_with_probe, unpack_generator
from copynet.seq2seq import Config
from copynet.settings import MOST_SOURCE_WORDS, Options, Settings
from copynet.spans import gold_actions
from copynet.text.scoring import TokenScorer
from copynet.text.sources import encode_pair
from copynet.text.training_data import Task, read_task
from copynet.tokens import Source
from copynet.training.growing import grown, sizes_of
from copynet.training.tensors import Batcher
from copynet.vocabulary import Vocabulary, learn_vocabulary
from seqco.common.devices import mixed_precision, precision_on
from seqco.common.errors import check, notice
from seqco.common.flags import flag_name, given
from seqco.common.scoring.reports import percentages
from seqco.common.stored.checkpoints import tell_if_unfinished
from seqco.common.training.corpus import Corpus
from seqco.common.training.data import report_cuts
from seqco.common.training.runs import Run
from seqco.common.training.validation import Validator


def set_up(
    settings: Settings, run: Run, device: torch.device
) -> tuple[Settings, SeqCopyNet, Batcher, Validator]:
    # The starting model comes first, as a wrong name should fail before the data is read.
    start = None
    if run.step:
        start = unpack_generator(run.checkpoint["model"], run.last)
    elif settings.init:  # an idea starts from a baseline, so here the code may have been edited
        start = load_generator(settings.init, allow_edits=True)
        tell_if_unfinished(settings.init)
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
    if start and run.step:
        generator = start
    else:
        learnt = vocabulary_of(data.train, task, settings, source_limit)
        generator = grown(start, learnt) if start else new_generator(learnt, task, settings)
    generator.model.to(device)
    options = given(Options, settings)  # --beam and the like, where they have a value
    options["show_spans"] = True
    # --max-source-length limits only training. The model that is saved can read longer sources.
    if run.step:  # a resumed run has its limit already
        options["max_source_length"] = decoding.max_source_length
    else:
        options["max_source_length"] = max(source_limit, MOST_SOURCE_WORDS)
    generator = generator.using(Options(**options))
    batcher = Batcher(generator, data.train, settings, source_limit)
    describe(generator, batcher)

    metric = "bleu" if generator.reads_answers else "rouge2"
    came_to = {"precision": precision_on(device, settings.precision)}
    pack = partial(pack_with_probe, generator)
    run.begin(settings, data, metric, came_to, pack, unpack_generator)
    as_it_was = None
    if start and not run.step:
        as_it_was = start.using(Options(tokenized=settings.tokenized))
        as_it_was.model.to(device)
    validator = Validator(
        run,
        data,
        generator,
        start=as_it_was,
        scorer_for=partial(TokenScorer, tokenized=bool(settings.tokenized)),
        summed_nll=batcher.summed_nll,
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


def vocabulary_of(corpus: Corpus, task: Task, settings: Settings, source_limit: int) -> Vocabulary:
    examples = corpus.sample(size=20_000_000)  # bytes
    pairs = (encode_pair(example, source_limit, bool(settings.tokenized)) for example in examples)
    copies = settings.copy != "none"
    return learn_vocabulary(pairs, settings.vocab_size, settings.output_size, task.features, copies)


def new_generator(learnt: Vocabulary, task: Task, settings: Settings) -> Generator:
    """A model with random weights."""
    model, vocabulary = build(Config(**given(Config, settings) | sizes_of(learnt)), learnt)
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
