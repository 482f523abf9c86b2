"""Setting a SeqCopyNet run up: its data, its vocabulary and model, and the loop's helpers."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.inference.generator import Generator, build, load_generator, unpack_generator
from copynet.inference.overrides import Options
from copynet.marginal import marginal_loss
from copynet.seq2seq import Config
from copynet.settings import Settings
from copynet.spans import Target, gold_loss
from copynet.text.answers import counting_misplaced
from copynet.text.scoring import TokenScorer
from copynet.text.sources import ANSWER_FEATURES, FEATURES, checked, encode_source, has_answer
from copynet.toy import toy_splits
from copynet.training.older_runs import checked_as_format_1
from copynet.training.updates import Pair, Updates, encode_pair, target_of, target_words
from copynet.vocabulary import Vocabulary, learn_vocabulary
from seqco.common.cli.errors import UserError, check, notice
from seqco.common.cli.parser import flag_name, given, pick
from seqco.common.reading.corpus import Corpus, Data, load_data
from seqco.common.reading.examples import Example, read_examples
from seqco.common.reading.fields import wanted_by
from seqco.common.running.batches import chunks
from seqco.common.running.folders import RunFolder
from seqco.common.running.plan import announce, warn_if_on_cpu
from seqco.common.running.precedence import fitted
from seqco.common.running.processes import World
from seqco.common.running.validation import Validator
from seqco.common.scoring.printing import word_shares


def set_up(
    run: RunFolder, settings: Settings, world: World
) -> tuple[SeqCopyNet, Callable[..., torch.Tensor], Updates, Validator, Settings]:
    """A named model is loaded before the data, as a wrong name should fail at once."""
    if settings.preset in ("squad", "gigaword"):
        warn_if_on_cpu(settings.preset, world)
    start = unpack_generator(run.saved["model"], run.last, world.device) if run.resumed else None
    start = start or (load_generator(settings.init, world.device) if settings.init else None)
    for name in ("copy", "longest_span", "selective_gate", "selective_read", "base_forms"):
        value = getattr(start.model.config if start else settings, name)
        differs = f"{settings.init} has {flag_name(name)} {value}; give this run the same"
        check(getattr(settings, name) == value, differs)
    data, questions, features = read_data(run, settings, start)
    measured = partial(measure, data.train, questions, bool(settings.tokenized))
    settings = fitted(settings, len(data.train), measured, bool(run.saved))
    torch.manual_seed(settings.seed)
    generator = (start or new_generator(data, questions, features, settings)).using(pick(Options, settings), True)
    generator.model.to(world.device).set_dropout(settings.dropout, readout_only=settings.dropout_on == "readout")
    run.describe(asdict(settings), data.digests())

    notice(f"{'questions' if questions else 'summaries'}, with the {settings.objective} objective")
    pairs = [encode_pair(example, generator) for example in data.train.sample(1_000_000)]
    describe(pairs, generator.vocabulary, generator.model.config.longest_copy, settings.max_target_length)
    announce(run, settings, data)

    def best() -> Generator:
        return load_generator(run.path, world.device).using(pick(Options, settings), show_spans=True)

    scorer = partial(TokenScorer, tokenized=generator.tokenized)
    validator = Validator(run, data, generator, scorer, "bleu" if questions else "rouge2", best)
    objective = marginal_loss if settings.objective == "marginal" else gold_loss
    return generator.model, objective, Updates(data.train, generator, settings, world), validator, settings


def read_data(run: RunFolder, settings: Settings, start: Generator | None) -> tuple[Data, bool, list[str]]:
    """The data, whether it is for questions, and the features that suit it."""
    toy = partial(toy_splits, hard=settings.preset == "toy-hard")
    files = run.data_files(settings.train, settings.valid, settings.test, toy)
    read = partial(read_examples, reading=wanted_by(settings), answer_field=settings.answer_field)
    first = list(islice(read(files[0][0], answers=True), 100))
    questions = start.asks_questions if start else asks_questions(first, bool(settings.answer_field))
    features = [name for name in FEATURES if name in settings.features and (questions or name not in ANSWER_FEATURES)]
    needs_answers = start.needs_answers if start else bool(ANSWER_FEATURES & set(features))
    is_old = settings.began_in_format == 1
    answers = questions or (is_old and any(example.has_fields for example in first))
    older: Any = {1: checked_as_format_1, 2: partial(checked, as_format_2=True)}
    prepare = partial(older.get(settings.began_in_format, checked), needs_answer=needs_answers)

    def examples(name: str) -> Iterator[Example]:
        return counting_misplaced(read(name, answers=answers))

    data = load_data(*files, settings.valid_size, examples, prepare, settings.began_in_format)
    return data.with_fewer(settings.train_size, settings.seed), questions, features


def new_generator(data: Data, questions: bool, features: Sequence[str], settings: Settings) -> Generator:
    limit = settings.max_source_length or Decoding.max_source_length
    tokenized = bool(settings.tokenized)
    pairs = ((encode_source(one, limit, tokenized), target_words(one, tokenized)) for one in data.train.sample())
    vocabulary = learn_vocabulary(pairs, settings.vocab_size, settings.output_size, features, settings.copy != "none")
    sizes: dict[str, Any] = dict(vocab_size=len(vocabulary.words), output_size=vocabulary.output_size)
    tag_counts = tuple(len(tags) + 1 for tags in vocabulary.tags.values())
    config = Config(**given(Config, settings) | sizes, tag_counts=tag_counts)
    return Generator(*build(config, asdict(vocabulary)), Decoding(), questions)


def word_counts(target: Target) -> Counter[str]:
    """The poster's chart: how the gold path writes the targets' words."""
    sizes, generated = target.copied[3], target.generated.size(1) - len(target.words)  # without the end symbols
    alone, in_spans = int((sizes == 1).sum()), int(sizes[sizes > 1].sum())
    return Counter({"generated": generated, "copied alone": alone, "copied in spans": in_spans})


def describe(pairs: Sequence[Pair], vocabulary: Vocabulary, longest: int, target_limit: int) -> None:
    notice(f"features: {', '.join(vocabulary.tags) or 'none'}")
    notice(f"{len(vocabulary.words):,} words, of which {vocabulary.output_size:,} can be generated")
    shares = word_shares(word_counts(target_of(part, vocabulary, longest, target_limit)) for part in chunks(pairs, 256))
    notice(f"words of {len(pairs):,} sampled targets: " + ", ".join(f"{n} {share:.1f}%" for n, share in shares.items()))
    for part, cut in (
        ("source", sum(source.was_cut for source, _ in pairs)),
        ("target", sum(len(target) > target_limit for _, target in pairs)),
    ):
        if cut:
            notice(f"{cut / len(pairs):.1%} of {len(pairs):,} sampled {part}s are cut at --max-{part}-length")


def asks_questions(first: Sequence[Example], is_named: bool) -> bool:
    """Whether data is for questions. A column called `answer` beside a summary, or that is not in the text, is not."""

    def has_question(example: Example) -> bool:
        names = {name.strip().casefold() for name in example.record}
        if is_named or not names or "question" in names:
            return has_answer(example)
        with suppress(UserError):
            return not names & {"summary", "highlights", "compressed"} and has_answer(checked(example, True))
        return False

    return 2 * sum(map(has_question, first)) >= len(first) > 0


def measure(corpus: Corpus, questions: bool, tokenized: bool = False) -> dict[str, Any]:
    """The settings that `--preset own-data` takes from the data."""
    pairs = ((encode_source(one, 400, tokenized).words, target_words(one, tokenized)) for one in corpus.sample(500_000))
    source, target = (int(words * 1.25) + 5 for words in np.percentile([(len(x), len(y)) for x, y in pairs], 99, 0))
    batch_size = 64 if len(corpus) > 5000 else 16
    per_epoch = math.ceil(len(corpus) / batch_size)
    steps = min(max(4 * per_epoch, 600), 30 * per_epoch)
    return dict(
        max_source_length=min(source, 400), max_target_length=min(target, 200), max_length=min(target, 200),
        length_penalty=1.3 if questions else 1.0, batch_size=batch_size, steps=steps,
        valid_every=min(2000, math.ceil(steps / 4)), log_every=min(100, math.ceil(steps / 30)),
    )  # fmt: skip
