"""Train SeqCopyNet. With no flags: a tiny model on generated sentences, in well under a minute.

    python train_copynet.py
    python train_copynet.py --preset squad-cpu --train train-v1.1.json --valid dev.source.txt --out runs/squad
    torchrun --nproc-per-node 2 train_copynet.py --preset gigaword --train train.article.txt --out runs/gigaword

train_seqco.py has the same sections in the same order.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding, DecodingFlags, GeneratingFlags
from copynet.generator import Generator, Output, load_generator
from copynet.marginal import marginal_loss
from copynet.scoring import token_scorer, word_shares
from copynet.seq2seq import Config
from copynet.sources import ANSWER_FEATURES, FEATURES, NQG_FEATURES, Source, checked, encode_source, has_answer
from copynet.spans import Target, build_target, gold_loss, word_counts
from copynet.toy import toy_splits
from copynet.vocabulary import learn_vocabulary
from copynet.words import Word, split_words
from seqco.common.batches import Batches, chunks, seed_from
from seqco.common.commands import decode_in_windows, print_report, print_samples
from seqco.common.corpus import Data, load_data
from seqco.common.errors import check, notice, one_line_errors
from seqco.common.examples import Example, read_examples
from seqco.common.flags import flag, flag_name
from seqco.common.folders import parse_settings
from seqco.common.processes import World
from seqco.common.run import Run, open_run
from seqco.common.settings import QuestionReading, Training

# ---- Settings and presets


@dataclass(frozen=True)
class Settings(DecodingFlags, QuestionReading, Training):
    """The model and its loss."""

    init: str | None = flag(None, "start from this run's model and vocabulary, whatever the sizes", metavar="RUN")
    copy: Literal["span", "word", "none"] = flag("span", "SeqCopyNet, single-word copying, or no copying")
    objective: Literal["gold", "marginal"] = flag("gold", "train on one labelled path, or on all paths")
    features: tuple[str, ...] = flag(NQG_FEATURES, f"none, or any of {', '.join(FEATURES)}", metavar="NAME")
    selective_gate: bool = flag(False, "SEASS's gate on the encoder")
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
        known = self.features == ("none",) or set(self.features) <= set(FEATURES)
        check(known, f"--features takes none, or any of {', '.join(FEATURES)}")


# The sizes and schedule of the first author's NQG and SEASS code. It clips a summed loss at 5, and ours is a mean
# over 64 examples. The numbers of updates and Gigaword's vocabulary size are ours.
SQUAD: dict[str, Any] = dict(
    learning_rate=1e-3, warmup=0.0, patience=3, steps=30_000, clip_norm=5 / 64,
    dropout=0.5, dropout_on="readout", valid_every=500, beam=12,
)  # fmt: skip
PRESETS: dict[str, dict[str, Any]] = {
    "toy": dict(
        vocab_size=100, output_size=100, embedding_size=32, hidden_size=64, attention_size=32, features=("answer",),
        learning_rate=1e-2, steps=200, batch_size=32, clip_norm=8.0, dropout=0.0,
        log_every=10, valid_every=100, beam=3, max_length=20,
    ),
    "squad-cpu": dict(
        vocab_size=12_000, output_size=1000, embedding_size=128, hidden_size=256, attention_size=48,
        features=FEATURES, objective="marginal",
        learning_rate=3e-3, warmup=0.02, steps=6000, weight_decay=0.1, clip_norm=12.0, dropout=0.25,
        valid_every=2000, beam=6, length_penalty=1.8, no_repeat_ngram=3,
    ),
    "squad": SQUAD,
    "gigaword": SQUAD | dict(
        vocab_size=50_000, output_size=50_000, features=("none",), tokenized=True,
        patience=6, steps=300_000, valid_every=2000, save_every=2000,
    ),
}  # fmt: skip

# ---- Training


def train(run: Run, settings: Settings, world: World) -> None:
    data, generator = set_up(run, settings, world)
    copynet, metric = generator.model.to(world.device), "bleu" if generator.asks_questions else "rouge2"
    objective = marginal_loss if settings.objective == "marginal" else gold_loss
    trained = list(copynet.parameters())
    optimizer = torch.optim.AdamW(trained, weight_decay=settings.weight_decay, fused=True)
    run.begin(data, copynet, optimizer)
    # The wrapper starts every process from the same weights, and averages their gradients during backward.
    model = DistributedDataParallel(copynet, gradient_as_bucket_view=True) if world.size > 1 else copynet
    # Sources within about 10% of each other, then by target: a padded target word costs more than a source word.
    lengths = (10 * np.log(data.train.source_words)).astype(int) * 1000 + data.train.target_words
    batches = Batches(lengths, settings.batch_size, settings.seed)

    def backward(batch: list[int], step: int) -> dict[str, float]:
        """Leave the gradient of the whole batch's loss in every process, and return the loss per word."""
        mine = world.share(batch)
        counts_for = 1.0 if mine else 0.0  # a process with no share must still join the others' backward pass
        pairs = [encode(data.train[index], generator.decoding, settings) for index in mine or batch[:1]]
        torch.manual_seed(seed_from(settings.seed, step, world.rank))  # for dropout, so that resuming is exact
        model.train()
        totals: Any = Counter()
        for start in range(0, len(pairs), settings.micro_batch_size):
            end = start + settings.micro_batch_size
            source = generator.vocabulary.tensors([source for source, _ in pairs[start:end]], world.device)
            target = Target(*(part.to(world.device) for part in target_of(pairs[start:end], generator)))
            with model.no_sync() if isinstance(model, DistributedDataParallel) and end < len(pairs) else nullcontext():
                with world.autocast():
                    actions = model(*source, target.previous)
                nll = counts_for * objective(actions, target).sum()
                # Not per word: a batch's targets are all short or all long, and the short would count for more.
                loss = nll / len(batch)
                (loss * world.size).backward()  # the wrapper divides by the number of processes; we want their sum
            totals.update(nll=nll.detach(), words=counts_for * target.mask.sum())
        totals = world.sum(totals)
        return {"loss": totals["nll"] / totals["words"]}

    def validate() -> None:
        outputs = generate(generator, data.valid, settings, world)
        scores = token_scorer(data.valid, settings.tokenized).scores([output.tokens() for output in outputs])
        run.record_validation(scores, metric, generator.pack(), outputs[0].text(show_spans=True))

    with run.rehearsal(copynet, data):
        backward(batches.longest(), step=0)
        trial = data.valid[: settings.decode_batch_size]
        with world.autocast():
            tried = generator.outputs(trial, GeneratingFlags(batch_size=len(trial)), settings.tokenized)
        token_scorer(trial, settings.tokenized).scores([output.tokens() for output in tried])
    if run.validation_due():  # a resumed run may have been stopped between its save and its validation
        validate()

    for step in run.steps():
        terms = backward(batches[step], step)
        grad_norm = torch.nn.utils.clip_grad_norm_(trained, settings.clip_norm).item()
        optimizer.param_groups[0]["lr"] = rate = learning_rate(step, run.history(metric), settings)
        if math.isfinite(grad_norm):  # the same in every process, so all of them skip or none does
            optimizer.step()
        optimizer.zero_grad()
        run.end_update(grad_norm)
        if run.log_due():
            run.record(**terms, grad_norm=grad_norm, learning_rate=rate)
        if run.save_due():
            run.save(generator.pack(), copynet, optimizer)
        if run.validation_due():
            validate()

    if data.test:
        test(load_generator(run.folder, world.device), data.test, settings, world)


def learning_rate(step: int, scores: Sequence[float], settings: Settings) -> float:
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


def encode(example: Example, decoding: Decoding, settings: Settings) -> tuple[Source, list[Word]]:
    target = split_words(example.targets[0], settings.tokenized or bool(example.tags))
    return encode_source(example, decoding.max_source_length, settings.tokenized), target[: settings.max_target_length]


def target_of(pairs: Sequence[tuple[Source, list[Word]]], generator: Generator) -> Target:
    sources, targets = [source.tokens for source, _ in pairs], [[word.token for word in words] for _, words in pairs]
    return build_target(sources, targets, generator.vocabulary, generator.model.config.longest_copy)


# ---- Setting up


def set_up(run: Run, settings: Settings, world: World) -> tuple[Data, Generator]:
    """The data, and the model to start from. A named model is loaded first, as a wrong name should fail at once."""
    start = run.last if run.resumed else settings.init
    generator = load_to_continue(start, settings, world) if start else None
    files = run.data_settings(toy_splits)
    first = list(islice(read_examples(files.train[0], settings, tab_answers=True), 100))
    questions = generator.asks_questions if generator else 2 * sum(map(has_answer, first)) >= len(first) > 0
    features = [name for name in FEATURES if name in settings.features and (questions or name not in ANSWER_FEATURES)]
    needs_answers = generator.needs_answers if generator else bool(ANSWER_FEATURES & set(features))
    data = load_data(
        files, lambda name: read_examples(name, settings, questions), lambda one: checked(one, needs_answers)
    )
    torch.manual_seed(settings.seed)
    generator = generator or new_generator(data, questions, features, settings)
    generator.decoding = generator.decoding.overridden(settings)
    generator.model.set_dropout(settings.dropout, readout_only=settings.dropout_on == "readout")
    describe(data, generator, settings)
    return data, generator


def load_to_continue(start: str | Path, settings: Settings, world: World) -> Generator:
    generator = load_generator(start, world.device)
    for name in ("copy", "longest_span", "selective_gate"):
        value = getattr(generator.model.config, name)
        check(getattr(settings, name) == value, f"{start} has {flag_name(name)} {value}; give this run the same")
    return generator


def new_generator(data: Data, questions: bool, features: Sequence[str], settings: Settings) -> Generator:
    decoding = Decoding().overridden(settings)
    pairs = (encode(example, decoding, settings) for example in data.train.sample())
    vocabulary = learn_vocabulary(pairs, settings.vocab_size, settings.output_size, features, settings.copy != "none")
    config = Config(
        len(vocabulary.words),
        vocabulary.output_size,
        settings.embedding_size,
        settings.hidden_size,
        settings.attention_size,
        tuple(len(tags) + 1 for tags in vocabulary.tags.values()),
        settings.copy,
        settings.longest_span,
        settings.selective_gate,
    )
    return Generator(SeqCopyNet(config), vocabulary, decoding, questions)


def describe(data: Data, generator: Generator, settings: Settings) -> None:
    vocabulary, task = generator.vocabulary, "questions" if generator.asks_questions else "summaries"
    notice(f"{task}, with the {settings.objective} objective; features: {', '.join(vocabulary.tags) or 'none'}")
    notice(f"{len(vocabulary.words):,} words, of which {vocabulary.output_size:,} can be generated")
    examples = data.train.sample(1_000_000)
    pairs = [encode(example, generator.decoding, settings) for example in examples]
    shares = word_shares([word_counts(target_of(part, generator)) for part in chunks(pairs, 256)])
    notice(f"words of {len(pairs):,} sampled targets: " + ", ".join(f"{n} {share:.1f}%" for n, share in shares.items()))
    for part, cut in (
        ("source", sum(source.was_cut for source, _ in pairs)),
        ("target", sum(len(target) == settings.max_target_length for _, target in pairs)),
    ):
        if cut:
            notice(f"{cut / len(pairs):.1%} of {len(pairs):,} sampled {part}s are cut at --max-{part}-length")


# ---- Evaluating


def generate(generator: Generator, examples: Sequence[Example], settings: Settings, world: World) -> list[Output]:
    def work(share: Sequence[Example]) -> list[Output]:
        with world.autocast():
            return generator.outputs(share, GeneratingFlags(batch_size=settings.decode_batch_size), settings.tokenized)

    return list(decode_in_windows(work, examples, settings.decode_batch_size, world, generator.cut))


def test(best: Generator, examples: Sequence[Example], settings: Settings, world: World) -> None:
    outputs = generate(best, examples, settings, world)
    if world.rank == 0:
        print_samples(examples, [output.text(show_spans=True) for output in outputs])
        report = token_scorer(examples, settings.tokenized).report([output.tokens() for output in outputs])
        print_report(report | {"word_shares": word_shares([output.word_counts() for output in outputs])})


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --micro-batch-size or --decode-batch-size"):
        settings = parse_settings("copynet", Settings, PRESETS, argv)
        with open_run("copynet", settings) as run:
            train(run, settings, run.world)


if __name__ == "__main__":
    main()
