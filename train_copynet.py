"""Train SeqCopyNet. With no flags: a tiny model on generated sentences, in well under a minute.

    python train_copynet.py
    python train_copynet.py --train pairs.csv --out runs/mine
    python train_copynet.py --preset squad-cpu --train train-v1.1.json --valid dev.source.txt --out runs/squad
    torchrun --nproc-per-node 2 train_copynet.py --preset gigaword --train train.article.txt --out runs/gigaword

The loop comes first, then how a run is set up, then the settings. train_seqco.py has the same order.
"""

import math
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice
from typing import Any, Literal

from seqco.common.cli.launch import exit_on_ctrl_c

if __name__ == "__main__":  # before the slow imports
    exit_on_ctrl_c()

import torch
from torch.nn.parallel import DistributedDataParallel

from copynet.decoding import Decoding
from copynet.inference.generator import Generator, build, load_generator, unpack_generator
from copynet.inference.overrides import Options
from copynet.marginal import marginal_loss
from copynet.seq2seq import Config
from copynet.spans import gold_loss
from copynet.text.answers import counting_misplaced
from copynet.text.scoring import TokenScorer
from copynet.text.sources import ANSWER_FEATURES, FEATURES, NQG_FEATURES, checked, encode_source
from copynet.toy import toy_splits
from copynet.training.older_runs import checked_as_format_1
from copynet.training.preparing import (
    MEASURED,
    asks_questions,
    describe,
    encode_pair,
    measure,
    sort_keys,
    target_of,
    target_words,
)
from copynet.vocabulary import learn_vocabulary
from seqco.common.cli.errors import check, notice, one_line_errors
from seqco.common.cli.parser import flag, flag_name, given, pick
from seqco.common.reading.corpus import Data, load_data
from seqco.common.reading.examples import Example, read_examples
from seqco.common.reading.fields import wanted_by
from seqco.common.running.batches import Batches, chunks, seed_from
from seqco.common.running.folders import RunFolder, claim_folder
from seqco.common.running.log import Log
from seqco.common.running.models import results_of
from seqco.common.running.plan import announce, announce_extension, is_due, rehearsal, warn_if_on_cpu
from seqco.common.running.precedence import choose_settings, fitted
from seqco.common.running.processes import World, join_world, stop_requests
from seqco.common.running.shared_settings import Reading, Training
from seqco.common.scoring.printing import print_test


def train(run: RunFolder, settings: "Settings", world: World) -> None:
    data, generator, settings = set_up(run, settings, world)
    copynet, metric = generator.model.to(world.device), "bleu" if generator.asks_questions else "rouge2"
    objective = marginal_loss if settings.objective == "marginal" else gold_loss
    optimizer = torch.optim.AdamW(trained := list(copynet.parameters()), weight_decay=settings.weight_decay, fused=True)
    saved = run.begin(asdict(settings), data.digests(), copynet, optimizer)
    log = Log(run.path, saved["log"], writes=world.rank == 0)
    # The wrapper starts every process from the same weights, and averages their gradients during backward.
    model = DistributedDataParallel(copynet, gradient_as_bucket_view=True) if world.size > 1 else copynet
    # A GRU pays for every padded word, so examples are sorted by length within each 100 updates.
    batches = Batches(
        sort_keys(data.train, settings.began_in_format), settings.batch_size, settings.seed, settings.pool(100)
    )

    def backward(batch: list[int], step: int) -> dict[str, float]:
        """Leave the gradient of the whole batch's loss in every process, and return the loss per word."""
        mine, vocabulary = world.share(batch), generator.vocabulary
        counts_for = 1.0 if mine else 0.0  # a process with no share must still join the others' backward pass
        pairs = [encode_pair(data.train[index], generator) for index in mine or batch[:1]]
        passes = list(chunks(pairs, settings.micro_batch_size))
        torch.manual_seed(seed_from(settings.seed, step, world.rank))  # for dropout, so that resuming is exact
        model.train()
        totals: Any = Counter()
        for part in passes:
            source = vocabulary.tensors([source for source, _ in part], world.device)
            target = target_of(part, vocabulary, copynet.config.longest_copy, settings.max_target_length, world.device)
            is_last = part is passes[-1]
            with model.no_sync() if isinstance(model, DistributedDataParallel) and not is_last else nullcontext():
                with world.autocast():
                    actions = model(*source, target.previous)
                nll = counts_for * objective(actions, target).sum()
                # Not per word: a batch's targets are all short or all long, and the short would count for more.
                loss = nll / len(batch)
                (loss * world.size).backward()  # the wrapper divides by the number of processes; we want their sum
            totals.update(nll=nll.detach(), words=counts_for * target.mask.sum())
        totals = world.sum(totals)
        return {"loss": totals["nll"] / totals["words"]}

    def score(examples: Sequence[Example]) -> tuple[dict[str, float], str]:
        results = results_of(generator, examples, settings.decode_batch_size, world)
        return TokenScorer(examples, generator.tokenized).scores([one.scored for one in results]), results[0].text

    def validate(step: int) -> None:
        scores, first_output = score(data.valid)
        if log.is_best(scores, metric):
            run.save_best(step, generator.pack())
        log.record_validation(scores, metric, first_output)

    announce_extension(
        saved["step"], saved["steps"], settings.steps, lambda step: learning_rate(step, log.history(metric), settings)
    )
    with rehearsal(copynet, optimizer, world):
        backward(batches.longest(), step=0)
        if settings.init and not run.resumed:
            log.record_start(score(data.valid)[0])
        else:
            score(data.valid[: settings.decode_batch_size * world.size])
    run.write_config()
    if is_due(saved["step"], settings.valid_every, saved["steps"]):  # last.pt is saved before its validation
        validate(saved["step"])

    with stop_requests(world) as stop_signal:
        for step in log.updates(saved["step"], settings.steps):
            terms = backward(batches[step], step)
            grad_norm = torch.nn.utils.clip_grad_norm_(trained, settings.clip_norm).item()
            optimizer.param_groups[0]["lr"] = rate = learning_rate(step, log.history(metric), settings)
            if math.isfinite(grad_norm):  # the same in every process, so all of them skip or none does
                optimizer.step()
            optimizer.zero_grad()
            log.count_update(step, len(batches[step]), grad_norm)

            stopping, validating = stop_signal(), is_due(step, settings.valid_every, settings.steps)
            if validating or step == 1 or step % settings.log_every == 0:
                log.record(step, **terms, grad_norm=grad_norm, learning_rate=rate)
            if validating or stopping or step % settings.save_every == 0:
                run.save(step, generator.pack(), copynet, optimizer, log=log.lines)
                log.write()
            if stopping:
                notice(f"saved after update {step:,}; continue with --out {run.path} --resume")
                sys.exit(128 + stopping)
            if validating:
                validate(step)

    if settings.init:
        log.print_outcome(metric, {})
    if data.test:
        best = load_generator(run.path, world.device).using(pick(Options, settings), show_spans=True)
        results = results_of(best, data.test, settings.decode_batch_size, world)
        if world.rank == 0:
            print_test(data.test, results, TokenScorer(data.test, generator.tokenized))


def learning_rate(step: int, scores: Sequence[float], settings: "Settings") -> float:
    """A warm-up, then halving whenever validation stalls; or, with no patience, a linear decay in the second half."""
    rate = settings.learning_rate * min(1, step / max(1, round(settings.warmup * settings.steps)))
    if not settings.patience:
        return rate * min(1, 2 * (settings.steps + 1 - step) / settings.steps)
    best, stalled = -math.inf, 0
    for score in scores:
        best, stalled = (score, 0) if score > best else (best, stalled + 1)
        if stalled == settings.patience:
            rate, stalled = rate / 2, 0
    return rate


def set_up(run: RunFolder, settings: "Settings", world: World) -> tuple[Data, Generator, "Settings"]:
    """The data, and the model to start from. A named model is loaded first, as a wrong name should fail at once."""
    if settings.preset in ("squad", "gigaword"):
        warn_if_on_cpu(settings.preset, world)
    start = unpack_generator(run.saved["model"], run.last, world.device) if run.resumed else None
    start = start or (load_generator(settings.init, world.device) if settings.init else None)
    for name in ("copy", "longest_span", "selective_gate", "selective_read", "base_forms"):
        value = getattr(start.model.config if start else settings, name)
        differs = f"{settings.init} has {flag_name(name)} {value}; give this run the same"
        check(getattr(settings, name) == value, differs)
    toy = partial(toy_splits, hard=settings.preset == "toy-hard")
    files = run.data_files(settings.train, settings.valid, settings.test, toy)
    read = partial(read_examples, reading=wanted_by(settings), answer_field=settings.answer_field)
    first = list(islice(read(files[0][0], answers=True), 100))
    questions = start.asks_questions if start else asks_questions(first, bool(settings.answer_field))
    features = [name for name in FEATURES if name in settings.features and (questions or name not in ANSWER_FEATURES)]
    needs_answers = start.needs_answers if start else bool(ANSWER_FEATURES & set(features))
    is_old = settings.began_in_format == 1
    answers = questions or (is_old and any(example.has_fields for example in first))
    prepare = partial(checked_as_format_1 if is_old else checked, needs_answer=needs_answers)
    data = load_data(*files, settings.valid_size, lambda name: counting_misplaced(read(name, answers=answers)), prepare)
    data = data.with_fewer(settings.train_size, settings.seed)
    settings = fitted(settings, len(data.train), lambda: measure(data.train, questions))
    torch.manual_seed(settings.seed)
    generator = (start or new_generator(data, questions, features, settings)).using(pick(Options, settings), True)
    generator.model.set_dropout(settings.dropout, readout_only=settings.dropout_on == "readout")

    notice(f"{'questions' if questions else 'summaries'}, with the {settings.objective} objective")
    pairs = [encode_pair(example, generator) for example in data.train.sample(1_000_000)]
    describe(pairs, generator.vocabulary, generator.model.config.longest_copy, settings.max_target_length)
    announce(settings.steps, settings.batch_size, settings.micro_batch_size, len(data.train), world.size)
    notice(f"validating on {len(data.valid):,} examples every {settings.valid_every:,} updates, in {run.path}")
    return data, generator, settings


def new_generator(data: Data, questions: bool, features: Sequence[str], settings: "Settings") -> Generator:
    limit = settings.max_source_length or Decoding.max_source_length
    tokenized = bool(settings.tokenized)
    pairs = ((encode_source(one, limit, tokenized), target_words(one, tokenized)) for one in data.train.sample())
    vocabulary = learn_vocabulary(pairs, settings.vocab_size, settings.output_size, features, settings.copy != "none")
    sizes: dict[str, Any] = dict(vocab_size=len(vocabulary.words), output_size=vocabulary.output_size)
    tag_counts = tuple(len(tags) + 1 for tags in vocabulary.tags.values())
    config = Config(**given(Config, settings) | sizes, tag_counts=tag_counts)
    return Generator(*build(config, asdict(vocabulary)), Decoding(), questions)


@dataclass(frozen=True)
class Settings(Training, Reading, Options):
    """The model and its loss."""

    init: str | None = flag(None, "start from this run's model and vocabulary, whatever the sizes", metavar="RUN")
    copy: Literal["span", "word", "none"] = flag("span", "SeqCopyNet, single-word copying, or no copying")
    objective: Literal["gold", "marginal"] = flag("gold", "train on one labelled path, or on all paths")
    features: tuple[str, ...] = flag(NQG_FEATURES, f"none, or any of {', '.join(FEATURES)}", metavar="NAME")
    selective_gate: bool = flag(False, "SEASS's gate on the encoder")
    selective_read: bool = flag(False, "ours: tell the decoder where in the source it is")
    base_forms: bool = flag(False, "ours: a copied word may take its base form; needs --selective-read")
    longest_span: int = flag(5, "most words in one copy", low=1, high=100)
    vocab_size: int = flag(20_000, "words that have an embedding", low=3)
    output_size: int = flag(20_000, "words that a copying model can generate; other models get all", low=3)
    embedding_size: int = flag(300, "of a word", low=1)
    hidden_size: int = flag(512, "of the decoder, and of the encoder's two directions together", low=2)
    attention_size: int = flag(512, "of the attention and the pointer", low=1)
    dropout_on: Literal["inputs", "readout"] = flag("inputs", "embeddings and memory, or the maxout layer")
    patience: int = flag(0, "halve the rate after so many validations without a best; 0 decays it linearly", low=0)
    max_target_length: int = flag(100, "words of a target that are trained on", low=1)
    decode_batch_size: int = flag(64, "sentences decoded together; changes memory only", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check(self.hidden_size % 2 == 0, f"--hidden-size must be even, for two directions: {self.hidden_size}")
        check(
            self.selective_read or not self.base_forms,
            "--base-forms needs --selective-read; add it, or --no-base-forms",
        )
        known = self.features == ("none",) or set(self.features) <= set(FEATURES)
        check(known, f"--features takes none, or any of {', '.join(FEATURES)}")


# The sizes, learning rate and patience of the first author's NQG and SEASS code. It clips a summed loss at 5, and ours
# is a mean over 64 examples. The rest is ours: docs/training.md lists the differences.
SQUAD: dict[str, Any] = dict(
    learning_rate=1e-3, warmup=0.0, patience=3, steps=30_000, clip_norm=5 / 64,
    dropout=0.5, dropout_on="readout", valid_every=500, beam=12,
)  # fmt: skip
TOY: dict[str, Any] = dict(
    vocab_size=100, output_size=100, embedding_size=32, hidden_size=64, attention_size=32, features=("answer",),
    learning_rate=1e-2, steps=200, batch_size=32, clip_norm=8.0, dropout=0.0,
    log_every=10, valid_every=100, beam=3, max_length=20,
)  # fmt: skip
SMALL: dict[str, Any] = dict(
    vocab_size=12_000, output_size=1000, embedding_size=128, hidden_size=256, attention_size=48,
    features=FEATURES, objective="marginal",
    learning_rate=3e-3, warmup=0.02, weight_decay=0.1, clip_norm=12.0, dropout=0.25, beam=6, no_repeat_ngram=3,
)  # fmt: skip
OURS: dict[str, Any] = SMALL | dict(selective_read=True, tidy=True)
PRESETS: dict[str, dict[str, Any]] = {
    "toy": TOY,
    "toy-hard": TOY,
    "own-data": OURS | dict(from_data=MEASURED),
    "squad-cpu": SMALL | dict(steps=6000, valid_every=2000, length_penalty=1.8),
    "squad-hour": OURS | dict(base_forms=True, steps=8000, valid_every=4000, beam=12, length_penalty=1.3),
    "squad": SQUAD,
    "gigaword": SQUAD | dict(
        vocab_size=50_000, output_size=50_000, features=("none",), tokenized=True,
        patience=6, steps=300_000, valid_every=2000, save_every=2000,
    ),
}  # fmt: skip


def usual_preset(typed: Mapping[str, Any]) -> str:
    """The toy knows 100 words, which is too few for anything but its own data."""
    if "init" in typed:
        notice(f"{typed['init']} has no config.json beside it, so this run gets the toy's settings; give a --preset")
    if "train" not in typed or "vocab_size" in typed or "init" in typed:
        return "toy"
    notice("no --preset: your own data gets --preset own-data")
    return "own-data"


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --micro-batch-size or --decode-batch-size"):
        settings, saved = choose_settings("copynet", Settings, PRESETS, argv, usual_preset)
        with (
            join_world(settings.device, settings.precision) as world,
            claim_folder(settings.out, f"copynet-{settings.preset}", settings.resume, world) as path,
        ):
            train(RunFolder(path, "copynet", saved, world), settings, world)


if __name__ == "__main__":
    main()
