"""Train SeqCopyNet. With no flags, this trains a tiny model on generated sentences.

    python train_copynet.py
    python train_copynet.py --train pairs.csv --out runs/mine
    torchrun --nproc-per-node 2 train_copynet.py --preset gigaword --train train.article.txt --out runs/gigaword

This is the loop of examples/minimal_copynet.py, with what scale adds: micro-batches, several processes, validation,
saving and stopping. The flags and presets are in copynet/settings.py.
"""

import math
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from typing import Any

from seqco.common.launch import exit_on_ctrl_c

if __name__ == "__main__":  # before the slow imports
    exit_on_ctrl_c()

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from copynet.decoding import Decoding
from copynet.inference.generator import Generator, build, load_generator, unpack_generator
from copynet.marginal import marginal_loss
from copynet.seq2seq import Config
from copynet.settings import MOST_SOURCE_WORDS, Options, Settings
from copynet.spans import build_target, gold_loss
from copynet.text.scoring import TokenScorer
from copynet.text.sources import ANSWER_FEATURES, FEATURES, asks_questions, check_spaced, checked, encode_pair
from copynet.toy import toy_splits
from copynet.vocabulary import learn_vocabulary
from seqco.common import distributed
from seqco.common.errors import check, notice, one_line_errors
from seqco.common.flags import flag_name, given
from seqco.common.reading.corpus import Corpus, load_data
from seqco.common.reading.examples import read_examples
from seqco.common.settings import fit_to_data, parse_settings, settings_of_run
from seqco.common.training.batches import BatchSampler, chunks, seed_from
from seqco.common.training.runs import Run, open_run, report_cuts
from seqco.common.training.validation import Validator

MOST_CELLS = 2_000_000  # sentences × source words × target words in a forward pass. Each takes about a kilobyte


def train(settings: Settings, run: Run, device: torch.device) -> None:
    # 1. Load the model to start from, if there is one. It comes first, as a wrong name should fail at once.
    start = None
    if run.step:
        start = unpack_generator(run.checkpoint["model"], run.last)
    elif settings.init:
        start = load_generator(settings.init)
        for name in ("copy", "longest_span", "selective_gate", "selective_read", "base_forms"):
            value = getattr(start.model.config, name)
            check(
                getattr(settings, name) == value,
                f"{settings.init} has {flag_name(name)} {value}; give this run the same",
            )

    # 2. Read the data. If it has answers, the model learns to ask questions, each from its answer's sentence.
    files, tokenized = run.with_data_files(settings, toy_splits), bool(settings.tokenized)
    read = partial(read_examples, flags=settings, remembered=settings_of_run(settings.init))
    first = list(islice(read(files.train[0], answers=True), 100))
    questions = start.reads_answers if start else asks_questions(first, bool(settings.answer_field))
    features = [name for name in FEATURES if name in settings.features and (questions or name not in ANSWER_FEATURES)]
    needs_answer = start.needs_answers if start else bool(ANSWER_FEATURES & set(features))
    prepare = partial(checked, needs_answer=needs_answer, boundaries=settings.boundaries, exact=settings.exact_answers)
    answers = questions or (settings.cut_to_answers and any(one.record for one in first))
    data = load_data(files, partial(read, answers=answers), run.config.get("left_out"), prepare)

    # 3. Settle what the preset leaves to the data.
    if not run.config:
        check_spaced([example.source for example in first])
    sampled = (encode_pair(example, 10**9, tokenized) for example in data.train.sample(300_000))
    lengths = np.array([(len(source.words), len(target)) for source, target in sampled])
    measured = {} if run.config else settings.measure(lengths, len(data.train), questions)
    settings = fit_to_data(settings, measured, len(data.train))
    decoding = start.decoding if start else Decoding()
    source_limit = settings.max_source_length or decoding.max_source_length
    report_cuts(lengths, source_limit, settings.max_target_length)

    # 4. Without a model to start from, learn a vocabulary and build one with random weights.
    torch.manual_seed(settings.seed)
    if start is None:
        pairs = (encode_pair(example, source_limit, tokenized) for example in data.train.sample(20_000_000))
        learnt = learn_vocabulary(pairs, settings.vocab_size, settings.output_size, features, settings.copy != "none")
        sizes = given(Config, settings) | dict(vocab_size=len(learnt.words), output_size=learnt.output_size)
        config = Config(**sizes, tag_counts=tuple(len(tags) + 1 for tags in learnt.tags.values()))
        start = Generator(*build(config, vars(learnt)), decoding, questions)
    # --max-source-length is for training alone: afterwards the model reads all that memory allows.
    own_limit = decoding.max_source_length if run.step else max(source_limit, MOST_SOURCE_WORDS)
    generator = start.using(Options(**given(Options, settings) | dict(max_source_length=own_limit, show_spans=True)))
    copynet, vocabulary = generator.model.to(device), generator.vocabulary
    copynet.set_dropout(settings.dropout, readout_only=settings.dropout_on == "readout")
    objective = marginal_loss if settings.objective == "marginal" else gold_loss
    notice(f"{'questions' if questions else 'summaries'}, with the features: {', '.join(vocabulary.tags) or 'none'}")
    notice(f"{len(vocabulary.words):,} words, of which {vocabulary.output_size:,} can be generated")

    # 5. Build the optimiser.
    trained = list(copynet.parameters())
    optimizer = torch.optim.AdamW(trained, weight_decay=settings.weight_decay, fused=True)
    log = run.begin(settings, data, metric="bleu" if questions else "rouge2")
    run.restore(copynet, optimizer)
    # The wrapper starts every process from the same weights, and averages their gradients during backward.
    processes, autocast = distributed.world_size(), distributed.mixed_precision(device, settings.precision)
    model: Any = DistributedDataParallel(copynet, gradient_as_bucket_view=True) if processes > 1 else copynet

    def forward_backward(step: int, batch: list[int]) -> float:
        """Leave the gradient of the whole batch's loss in every process, and return the loss per word."""
        # A process with no share runs one example with a weight of 0, to join the others' backward pass.
        mine = distributed.shard(batch)
        pairs = [encode_pair(data.train[n], source_limit, tokenized) for n in mine or batch[:1]]  # text becomes words
        sources = [generator.with_forms(source) for source, _ in pairs]
        targets = [[word.token for word in words[: settings.max_target_length]] for _, words in pairs]
        cells = max(len(source.words) for source in sources) * (max(map(len, targets)) + 1)
        parts = chunks(range(len(pairs)), min(settings.micro_batch_size, max(1, MOST_CELLS // cells)))

        torch.manual_seed(seed_from(settings.seed, step, distributed.rank()))  # for dropout, so that resuming is exact
        model.train()
        total = torch.zeros((), device=device)
        for part in parts:
            some, wanted = [sources[n] for n in part], [targets[n] for n in part]
            inputs = vocabulary.tensors(some, device)  # words become padded ids
            # The data has words, and not actions. This marks the spans of each source that spell its target.
            target = build_target([one.tokens for one in some], wanted, vocabulary, copynet.config.longest_copy, device)
            with model.no_sync() if processes > 1 and part is not parts[-1] else nullcontext():
                with autocast:
                    actions = model(*inputs, target.previous)  # the probability of every word and every span
                nll = bool(mine) * objective(actions, target).sum()
                # Not per word: a batch's targets are all short or all long, and the short would count for more.
                loss = nll / len(batch)
                (loss * processes).backward()  # the wrapper divides by the number of processes, and we want their sum
            total += nll.detach()
        sums = distributed.all_sum({"nll": total, "words": bool(mine) * sum(len(words) + 1 for words in targets)})
        return sums["nll"] / sums["words"]

    keys = sort_keys(data.train, settings.sort_by_source)
    sampler = BatchSampler(keys, settings.batch_size, settings.seed, settings.sort_window)
    validator = Validator(
        run, data.valid, partial(TokenScorer, tokenized=tokenized), settings.decode_batch_size, autocast
    )

    # 6. Try the longest batch and the validation, to fail now and not hours later.
    with run.dry_run(optimizer, device):
        forward_backward(0, sampler.longest(settings.batch_size))
        validator.try_out(generator, is_pretrained=bool(settings.init))
    if run.owes_validation:
        validator.validate(generator, run.step)

    # 7. Train.
    with distributed.stop_signals() as stop_signal:
        for step in log.steps(run.step, settings.steps):
            batch = sampler.batch(step)
            loss = forward_backward(step, batch)
            grad_norm = torch.nn.utils.clip_grad_norm_(trained, settings.clip_norm).item()
            optimizer.param_groups[0]["lr"] = rate = learning_rate(step, log.history(), settings)
            if math.isfinite(grad_norm):  # it is the same in every process, so all of them skip or none does
                optimizer.step()
            else:
                run.skip(step)
            optimizer.zero_grad()
            log.count(len(batch))

            stopping, validating = stop_signal(), step % settings.valid_every == 0 or step == settings.steps
            if validating or step == 1 or step % settings.log_every == 0:
                log.record(step, loss=loss, grad_norm=grad_norm, learning_rate=rate)
            if validating or stopping or step % settings.save_every == 0:
                run.save(step, generator.pack(), copynet, optimizer)
            if stopping:
                notice(f"saved after step {step:,}; continue with --out {run.path} --resume")
                sys.exit(128 + stopping)
            if validating:
                validator.validate(generator, step)

    # 8. Set the result beside the start, and score the best checkpoint on the test set.
    log.print_outcome({})
    if data.test:
        best = load_generator(run.path).using(generator.options)
        best.model.to(device)
        validator.test(best, data.test)


def sort_keys(corpus: Corpus, by_source: bool) -> np.ndarray:
    """By target length to within two words, and then by source length, up and down in turn to avoid jumps."""
    source, target = np.asarray(corpus.source_words, dtype=int), np.asarray(corpus.target_words, dtype=int)
    if by_source:  # to within a tenth, and then by target length
        return (10 * np.log(source)).astype(int) * 1000 + target
    return target // 2 * 10**8 + np.where(target // 2 % 2, source, -source)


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


def main(argv: Sequence[str] | None = None) -> None:
    with one_line_errors("lower --micro-batch-size or --decode-batch-size"):
        settings, checkpoint = parse_settings(Settings, argv)
        with distributed.process_group(settings.device) as device, open_run(settings, checkpoint) as run:
            train(settings, run, device)


if __name__ == "__main__":
    main()
