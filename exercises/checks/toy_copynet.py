"""Train a tiny SeqCopyNet to copy names that no vocabulary holds, with a student's five functions.

The layers are the package's, and the student's functions turn their outputs into actions and a
loss. The first half of the training has the gold objective, and the second has the marginal one.
Shapes: B sentences, S source words, T steps, V words, L words in the longest span, M memory size.
"""

import re
import time
from collections import Counter
from types import ModuleType

import torch
from torch import Tensor, nn

from copynet.copying import SeqCopyNet, SpanCopier
from copynet.seq2seq import IMPOSSIBLE, Config, Encoded
from copynet.spans import build_target
from copynet.toy import toy_splits
from copynet.vocabulary import CONTROL_WORDS, END, UNKNOWN, Vocabulary, mask_of, pad

STEPS = 200
BATCH_SIZE = 4  # small, so that answers with loops finish too
PEAK_RATE = 1e-2
KNOWN_WORDS = 78
LONGEST_SPAN = 5
LONGEST_SUMMARY = 20
SECONDS = 180  # after which the training ends, however slow the answers are

Words = list[str]


class YourCopyNet(nn.Module):
    def __init__(self, yours: ModuleType, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.yours = yours
        self.vocabulary = vocabulary
        size = len(vocabulary.words)
        config = Config(size, size, embedding_size=32, hidden_size=64, attention_size=32)
        self.layers = SeqCopyNet(config)
        # The package's small embeddings suit rare words. This toy learns sooner from large ones.
        nn.init.normal_(self.layers.embedding.weight, std=1.0)

    def read(self, sources: list[Words], previous: Tensor) -> tuple[Encoded, Tensor]:
        """The encoded sources, and the decoder's (B, T, M) memory after each `previous` word."""
        ids = [self.vocabulary.ids_of(source) for source in sources]
        no_tags = torch.empty(0)
        encoded, first_memory = self.layers.encode(pad(ids, END), no_tags, mask_of(ids))
        memory, _ = self.layers.read(previous, first_memory, encoded)
        return encoded, memory

    def actions(self, memory: Tensor, states: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """For one sentence, the log-probabilities of generating, (T, V), and copying, (T, S, L)."""
        copier = self.layers.copier
        assert isinstance(copier, SpanCopier)
        pointer = copier.pointer
        weights = [pointer.query.weight, pointer.key.weight, pointer.score.weight[0]]  # W, U and v
        start_query = copier.start_query(memory).tanh()  # q_s
        start = finite(self.yours.pointer(start_query, states, mask, *weights))  # log α_s
        state = copier.transducer_state(memory).tanh()  # cst
        end_query = copier.transducer(start.exp() @ states, state)  # q_e
        end = finite(self.yours.pointer(end_query, states, mask, *weights))  # log α_e

        spans = finite(self.yours.span_log_probs(start[:, mask], end[:, mask], LONGEST_SPAN))
        # An answer may take log(1 - σ(gate)), and past about 17 that would be log 0.
        gate = copier.gate(memory)[:, 0].clamp(-12, 12)
        generate, copy = self.yours.action_log_probs(gate, self.layers.readout(memory), spans)
        return finite(generate), finite(copy)

    def loss(self, sources: list[Words], targets: list[Words], objective: str) -> Tensor:
        batch = build_target(sources, targets, self.vocabulary, LONGEST_SPAN)
        encoded, memory = self.read(sources, batch.previous)
        losses = []
        for row, (source, target) in enumerate(zip(sources, targets)):
            steps = len(target) + 1
            states = encoded.states[row]
            generate, copy = self.actions(memory[row, :steps], states, encoded.mask[row])
            ids = batch.words[row, :steps]
            generate = generate[torch.arange(steps), ids]  # (T,): of the right word
            if objective == "gold":
                losses.append(self.gold_loss(generate, copy, source, target))
            else:
                must_copy = (ids == UNKNOWN) & batch.same[row, :steps].any(dim=1)
                generate = generate.masked_fill(must_copy, IMPOSSIBLE)
                losses.append(self.yours.marginal_loss(generate, copy, source, target))
        return torch.stack(losses).mean()

    def gold_loss(self, generate: Tensor, copy: Tensor, source: Words, target: Words) -> Tensor:
        known = set(self.vocabulary.words)
        log_probs = []
        for step, start, size in self.yours.gold_path(source, target, known, LONGEST_SPAN):
            if size == 0:
                log_probs.append(generate[step])
            else:
                log_probs.append(copy[step, start, size - 1])
        return -torch.stack(log_probs).sum()

    @torch.no_grad()
    def summarize(self, source: Words) -> list[str]:
        """Greedy decoding. Each item is one action: a word, or a copied span in brackets."""
        written: Words = []
        shown = []
        while len(written) < LONGEST_SUMMARY:
            previous = torch.tensor([[END, *self.vocabulary.ids_of(written)]])
            encoded, memory = self.read([source], previous)
            generate, copy = self.actions(memory[0, -1:], encoded.states[0], encoded.mask[0])
            if copy.exp().sum() > 0.5:  # p_c
                start, extra_words = divmod(int(copy.argmax()), LONGEST_SPAN)
                span = source[start : start + extra_words + 1]
                written += span
                shown.append(f"[{' '.join(span)}]")
            elif generate.argmax() == END:
                break
            else:
                written.append(self.vocabulary.words[generate.argmax()])
                shown.append(written[-1])
        return shown


def finite(log_probs: Tensor) -> Tensor:
    """An answer may return float64 or -inf, but the next function is promised neither."""
    return log_probs.float().clamp(min=IMPOSSIBLE)


def fit(model: YourCopyNet, sources: list[Words], targets: list[Words]) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)
    began = time.process_time()
    for step in range(STEPS):
        progress = max(step / STEPS, (time.process_time() - began) / SECONDS)
        if progress >= 1:
            print(f"There was time for only {step} of the {STEPS} steps. Loops are slow.")
            break
        objective = "gold" if progress < 0.5 else "marginal"
        rows = torch.randint(len(sources), (BATCH_SIZE,))
        loss = model.loss([sources[row] for row in rows], [targets[row] for row in rows], objective)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=5.0)
        optimizer.param_groups[0]["lr"] = PEAK_RATE * (1 - progress)
        optimizer.step()
        optimizer.zero_grad()
        if step % 25 == 0:
            print(f"{progress:4.0%} done: {objective} loss {loss:.3f}", flush=True)


def words_of(text: str) -> Words:
    return re.findall(r"\w+|\S", text.lower())


def train(yours: ModuleType) -> YourCopyNet:
    stories = toy_splits()
    sources = [words_of(sentence) for sentence, _ in stories["train"]]
    targets = [words_of(summary) for _, summary in stories["train"]]
    counts: Counter[str] = Counter()
    for words in sources + targets:
        counts.update(words)
    known = CONTROL_WORDS + [word for word, _ in counts.most_common(KNOWN_WORDS)]
    torch.manual_seed(0)
    model = YourCopyNet(yours, Vocabulary(known, len(known), tags={}, spellings={}))
    print("One model has your gold path for the first half, and your marginal for the second.")
    print("Each loss is that of one small batch, so it jumps about.")
    fit(model, sources, targets)

    print("\nThe names are random, so they can only be copied. Each pair of brackets is one copy.")
    tests = stories["test"][:100]
    right = 0
    for number, (sentence, gold) in enumerate(tests):
        written = " ".join(model.summarize(words_of(sentence)))
        if written.replace("[", "").replace("]", "") == gold.lower():
            right += 1
        if number < 4:
            print(f"\n{sentence}\n  reference: {gold}\n  model:     {written}", flush=True)
    print(f"\nThe toy gets {right} of {len(tests)} new summaries exactly right.")
    print("Next, compare your functions with copynet/copying.py and copynet/marginal.py.")
    return model
