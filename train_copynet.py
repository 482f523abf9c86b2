"""Train SeqCopyNet. With no flags, this trains a tiny model on generated sentences.

    python train_copynet.py
    python train_copynet.py --train pairs.csv --out runs/mine
    torchrun --nproc-per-node 2 train_copynet.py --preset gigaword --train train.article.txt

This is the loop of examples/minimal_copynet.py, with what scale adds: micro-batches, several
processes, validation, saving and stopping. `train` has the loop, and the method follows it.
The flags and presets are in copynet/settings.py.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from seqco.common.launch import exit_on_ctrl_c

if __name__ == "__main__":  # before the slow imports
    exit_on_ctrl_c()

import numpy as np
import torch
from torch import Tensor, nn

from copynet.copying import Actions
from copynet.decoding import Decoding
from copynet.inference.generator import Generator
from copynet.inference.loading import build, load_generator, unpack_generator
from copynet.marginal import marginal_loss
from copynet.seq2seq import Config
from copynet.settings import MOST_SOURCE_WORDS, Options, Settings
from copynet.spans import Target, build_target, gold_loss
from copynet.text.scoring import TokenScorer
from copynet.text.sources import encode_pair
from copynet.text.training_data import Task, read_task, sort_keys
from copynet.tokens import Source
from copynet.vocabulary import learn_vocabulary
from seqco.common import distributed
from seqco.common.batching import chunks
from seqco.common.devices import mixed_precision
from seqco.common.errors import check, notice, one_line_errors
from seqco.common.flags import flag_name, given
from seqco.common.reading.examples import Example
from seqco.common.training.command_line import parse_settings
from seqco.common.training.corpus import Corpus
from seqco.common.training.data import report_cuts
from seqco.common.training.order import BatchSampler, seed_from
from seqco.common.training.runs import Run, open_run
from seqco.common.training.splits import Data
from seqco.common.training.stopping import stop_signals
from seqco.common.training.validation import Validator

Objective = Callable[[Actions, Target], Tensor]  # the negative log-probability of each target

# A forward pass has a cell for each sentence, source word and target word. Each takes about 1 kB.
MOST_CELLS = 2_000_000


def train(settings: Settings, run: Run, device: torch.device) -> None:
    # 1. Read the data, and load or make a model. Some settings are measured from the data.
    # A generator is the model with its vocabulary and its decoding settings.
    settings, generator, data, batcher = prepare(settings, run)
    autocast = mixed_precision(device, settings.precision)

    # 2. Choose the objective, and build the optimiser.
    copynet = generator.model.to(device)
    copynet.set_dropout(settings.dropout, readout_only=settings.dropout_on == "readout")
    objective = marginal_loss if settings.objective == "marginal" else gold_loss
    trained = list(copynet.parameters())
    optimizer = torch.optim.AdamW(trained, weight_decay=settings.weight_decay, fused=True)
    log = run.begin(settings, data, metric="bleu" if generator.reads_answers else "rouge2")
    run.restore(copynet, optimizer)
    # `model` is `copynet`, wrapped so that several processes average their gradients.
    model = distributed.replicate(copynet)

    lengths = sort_keys(data.train, settings)
    order = BatchSampler(lengths, settings.batch_size, settings.seed, settings.sort_window)
    schedule = Schedule(settings.learning_rate, settings.warmup, settings.steps, settings.patience)
    scorer_for = partial(TokenScorer, tokenized=batcher.tokenized)
    validator = Validator(run, data, scorer_for, settings.decode_batch_size, autocast)

    # 3. Try the longest batch and the validation, to fail now and not hours later.
    with run.dry_run(optimizer, device):
        batch = [data.train[index] for index in order.longest(settings.batch_size)]
        forward_backward(model, objective, batch, batcher, autocast)
        validator.try_out(generator, is_pretrained=bool(settings.init))
    if run.owes_validation:  # it was stopped between a save and its validation
        validator.validate(generator, generator.pack(), run.step)

    # 4. Train.
    with stop_signals() as stop_signal:
        for step in log.steps(run.step, settings.steps):
            batch = [data.train[index] for index in order.batch(step)]

            # Dropout depends on the step alone, so that a resumed run is exact.
            torch.manual_seed(seed_from(settings.seed, step, distributed.rank()))
            loss = forward_backward(model, objective, batch, batcher, autocast)
            grad_norm = nn.utils.clip_grad_norm_(trained, settings.clip_norm).item()
            rate = learning_rate(step, log.validation_scores(), schedule)
            optimizer.param_groups[0]["lr"] = rate
            if math.isfinite(grad_norm):  # the same in every process, so all skip or none does
                optimizer.step()
            else:
                run.skip(step)
            optimizer.zero_grad()
            log.count(len(batch))

            signal_number = stop_signal()  # 0 unless the run should stop
            validating = step % settings.valid_every == 0 or step == settings.steps
            if validating or step == 1 or step % settings.log_every == 0:
                log.record(step, loss=loss, grad_norm=grad_norm, learning_rate=rate)
            if validating or signal_number or step % settings.save_every == 0:
                run.save(step, generator.pack(), copynet, optimizer)
            if signal_number:
                notice(f"saved after step {step:,}; continue with --out {run.path} --resume")
                sys.exit(128 + signal_number)  # as a shell reports a signal
            if validating:
                validator.validate(generator, generator.pack(), step)

    # 5. Print a fine-tuned model's scores before and after, and test the best checkpoint.
    if settings.init:
        log.print_outcome(baselines={})
    if data.test:
        best = load_generator(run.path).using(generator.options)
        best.model.to(device)
        validator.test(best)


# The method.


def forward_backward(
    model: nn.Module,
    objective: Objective,
    batch: Sequence[Example],
    batcher: "Batcher",
    autocast: torch.autocast,
) -> float:
    """Leave the gradient of the whole batch's NLL per example in every process.

    Returns the NLL per word, for the log.
    """
    mine = distributed.shard(batch)
    counts = 1  # or 0, if this process's examples are not to count
    if not mine:  # it must still run one example, to join the others' backward pass
        mine = batch[:1]
        counts = 0
    parts = batcher.micro_batches(mine)

    model.train()
    total_nll: Tensor | float = 0.0
    total_words = 0
    for part in parts:
        with distributed.gradient_sync(model, enabled=part is parts[-1]):
            with autocast:
                actions = model(part.words, part.tags, part.mask, part.target.previous)
            nll = counts * objective(actions, part.target).sum()
            # Batches are sorted by length. So a mean over a batch's words would make the words
            # of short targets count for more, and we take a mean over its examples.
            loss = nll / len(batch)
            (loss * distributed.world_size()).backward()  # the processes average, and we want a sum
        total_nll += nll.detach()
        total_words += counts * part.target_words
    sums = distributed.all_sum({"nll": total_nll, "words": total_words})
    return sums["nll"] / sums["words"]


class Schedule(NamedTuple):
    peak: float
    warmup: float  # the share of the steps
    steps: int
    patience: int  # the validations without a new best that halve the rate, or 0


def learning_rate(step: int, scores: Sequence[float], schedule: Schedule) -> float:
    """A warm-up, and then a halving whenever the validation `scores` stall.

    With no patience, the rate instead falls in a straight line over the second half of the run.
    """
    warmup_steps = max(1, round(schedule.warmup * schedule.steps))
    rate = schedule.peak * min(1, step / warmup_steps)
    if schedule.patience:
        return rate / 2 ** count_stalls(scores, schedule.patience)
    steps_left = schedule.steps + 1 - step
    return rate * min(1, 2 * steps_left / schedule.steps)


def count_stalls(scores: Sequence[float], patience: int) -> int:
    """How often `patience` validations in a row have brought no new best."""
    best = -math.inf
    waited = 0
    stalls = 0
    for score in scores:
        waited = 0 if score > best else waited + 1
        best = max(best, score)
        if waited == patience:
            stalls += 1
            waited = 0
    return stalls


# What scale adds.


class MicroBatch(NamedTuple):
    """As much of a batch as goes through the model at once."""

    words: Tensor  # (B, S): the sources
    tags: Tensor  # (B, S, F)
    mask: Tensor  # (B, S)
    target: Target
    target_words: int  # with the end symbols, and without the padding


class Batcher(NamedTuple):
    """Turns examples into tensors. The data stays text until a batch needs it."""

    generator: Generator
    tokenized: bool
    source_limit: int
    target_limit: int
    micro_batch_size: int

    def micro_batches(self, examples: Sequence[Example]) -> list[MicroBatch]:
        sources = []
        targets = []
        for example in examples:
            source, target = encode_pair(example, self.source_limit, self.tokenized)
            sources.append(self.generator.with_forms(source))
            targets.append([word.token for word in target[: self.target_limit]])

        longest_source = max(len(source.words) for source in sources)
        longest_target = max(len(target) for target in targets) + 1  # with the end symbol
        fitting = max(1, MOST_CELLS // (longest_source * longest_target))
        size = min(self.micro_batch_size, fitting)
        parts = zip(chunks(sources, size), chunks(targets, size))
        return [self.tensors(some_sources, some_targets) for some_sources, some_targets in parts]

    def tensors(self, sources: Sequence[Source], targets: Sequence[list[str]]) -> MicroBatch:
        model = self.generator.model
        vocabulary = self.generator.vocabulary
        device = model.embedding.weight.device
        words, tags, mask = vocabulary.tensors(sources, device)
        # The data has words, and not actions. This finds the spans that can write each target.
        source_tokens = [source.tokens for source in sources]
        target = build_target(source_tokens, targets, vocabulary, model.config.longest_copy, device)
        target_words = sum(len(tokens) + 1 for tokens in targets)
        return MicroBatch(words, tags, mask, target, target_words)


# Preparing the run.


def prepare(settings: Settings, run: Run) -> tuple[Settings, Generator, Data, Batcher]:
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
    describe(generator)
    batcher = Batcher(
        generator=generator,
        tokenized=bool(settings.tokenized),
        source_limit=source_limit,
        target_limit=settings.max_target_length,
        micro_batch_size=settings.micro_batch_size,
    )
    return settings, generator, data, batcher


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


def describe(generator: Generator) -> None:
    vocabulary = generator.vocabulary
    outputs = "questions" if generator.reads_answers else "summaries"
    notice(f"{outputs}, with the features: {', '.join(vocabulary.tags) or 'none'}")
    notice(f"{len(vocabulary.words):,} words, of which {vocabulary.output_size:,} can be generated")


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --micro-batch-size or --decode-batch-size"):
        settings, checkpoint = parse_settings(Settings, argv)
        with (
            distributed.process_group(settings.device, settings.precision) as device,
            open_run(settings, checkpoint) as run,
        ):
            train(settings, run, device)


if __name__ == "__main__":
    main()
