"""An experiment, outside the package: a second stage that ranks a fine-tuned run's own samples, after BRIO and CoNT.

python benchmarks/ranking.py RUN TRAIN_FILE NEW_CHECKPOINT [--weight W] [--steps N] ...

Each update draws several summaries of each document, orders them by ROUGE against the gold one, and adds a hinge that
asks for the same order of their mean log-probabilities. --weight 0 is the control: plain NLL, with no samples.
With --beam, the summaries are a beam search's hypotheses, as BRIO's are.
"""

import argparse
import random
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parent.parent))

import seqco
from seqco.bart import PAD, Bart
from seqco.common.reading.examples import read_examples
from seqco.common.running.batches import pad
from seqco.common.running.checkpoints import save_checkpoint
from seqco.common.running.shared_settings import Reading
from seqco.common.scoring.scores import Scorer
from seqco.contrast import SeqCo
from seqco.search import ranked_hypotheses, sample
from seqco.summaries.summarizer import Summarizer
from seqco.training.preparing import trainable


def ranking_loss(scores: Tensor, quality: Tensor, margin: float) -> Tensor:
    """Both are (B, K). A better sample must outscore a worse one by `margin` times their difference in quality."""
    better_by = quality[:, :, None] - quality[:, None, :]
    hinges = (margin * better_by - (scores[:, :, None] - scores[:, None, :])).relu() * (better_by > 0)
    return hinges.sum() / (better_by > 0).sum().clamp(min=1)


def mean_log_probs(bart: Bart, x: Tensor, encoded: Tensor, samples: Tensor) -> Tensor:
    """(B, K), for the (B * K, T) samples of (B, S) documents."""
    states, mask = (part.repeat_interleave(len(samples) // len(x), 0) for part in (encoded, x != PAD))
    logits = bart.logits(bart.decode(samples, states, mask))
    losses = F.cross_entropy(logits.transpose(1, 2), samples, ignore_index=PAD, reduction="none")
    return (-losses.sum(1) / (samples != PAD).sum(1)).view(len(x), -1)


def drawn_for(summarizer: Summarizer, x: Tensor, flags: argparse.Namespace) -> list[list[int]]:
    """B * K summaries, with each document's together."""
    bart = summarizer.bart.eval()
    if flags.beam:
        found = ranked_hypotheses(bart, x, replace(summarizer.decoding, beam=flags.samples, max_length=flags.length))
        return [tokens for ranked in found for _, tokens in ranked]
    return sample(bart, x.repeat_interleave(flags.samples, 0), torch.rand(len(x) * flags.samples, flags.length - 2))


def main(flags: argparse.Namespace) -> None:
    summarizer = trainable(seqco.load(flags.run, device="cpu"), flags.dropout, False, flags.length)
    bart, tokenizer, model = summarizer.bart, summarizer.tokenizer, SeqCo(summarizer.bart, {})
    examples, choose = list(read_examples(flags.train, Reading())), random.Random(flags.seed)
    optimizer, began = torch.optim.AdamW(bart.parameters(), fused=True, weight_decay=0), time.process_time()
    torch.manual_seed(flags.seed)
    for step in range(flags.steps):
        batch = choose.sample(examples, flags.batch_size)
        x = pad([summarizer.source_ids(one.source) for one in batch], PAD)
        y = pad([tokenizer.encode(one.targets[0], 256) for one in batch], PAD)
        with torch.autocast("cpu", torch.bfloat16, enabled=flags.bf16):
            nll, states = model.train().likelihood(x, y)
            loss = nll / (y != PAD).sum()
            if flags.weight:
                drawn = drawn_for(summarizer, x, flags)
                scorer = Scorer([one.targets for one in batch for _ in range(flags.samples)])
                rouges = scorer.statistics(scorer.prepared(list(map(tokenizer.decode, drawn))))[:, :2].mean(1) / 100
                scores = mean_log_probs(bart.train(), x, states["x"], pad(drawn, PAD))
                loss = loss + flags.weight * ranking_loss(scores, torch.tensor(rouges).view_as(scores), flags.margin)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(bart.parameters(), 1.0)
        optimizer.param_groups[0]["lr"] = flags.learning_rate * min((step + 1) / 10, 1 - step / flags.steps)
        optimizer.step()
        optimizer.zero_grad()
    save_checkpoint(flags.out, "seqco", flags.steps, summarizer.pack())
    print(time.process_time() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("train")
    parser.add_argument("out", type=Path)
    parser.add_argument("--beam", action="store_true")
    parser.add_argument("--bf16", action="store_true")
    defaults = dict(
        weight=1.0, margin=1.0, samples=4, length=20, steps=100, batch_size=32, learning_rate=2e-3, dropout=0.0, seed=0
    )
    for name, default in defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    main(parser.parse_args())
