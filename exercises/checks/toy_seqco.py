"""Train a tiny BART on generated news, with a student's six functions.

It is the loop of examples/minimal_seqco.py, except that two pretend processes share each batch.
x is a document, y its gold summary, and `gen` (the paper's ŷ) a summary that the model samples.
Shapes: B examples, T queries, S keys, D width, H heads.
"""

import copy
import time
from collections.abc import Callable
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from exercises.checks.their_names import OUR_WORDS, their_state_dict
from seqco.bart import BOS, EOS, PAD, Attention, Bart, BartConfig
from seqco.contrast import feed_forward, project
from seqco.search import sample
from seqco.toy import toy_splits

STEPS = 450
WARMUP = 45
BATCH_SIZE = 32
PROCESSES = 2
PEAK_RATE = 6.5e-3
WEIGHT = 0.5  # λ
MOMENTUM = 0.99  # τ
LONGEST_SUMMARY = 18
SECONDS = 90  # that the student's similarity loss may take, over the whole training

Story = tuple[str, str]  # a document and its summary


def by_heads(
    attention: Callable[..., Tensor], queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor
) -> Tensor:
    """(B, H, T, D / H) to (B, T, D). `attention` knows one head, so each poses as an example."""
    examples, heads, length, _ = queries.shape
    mask = mask[:, None].expand(examples, heads, length, keys.size(2))  # (B, H, T, S)
    folded = [part.flatten(0, 1).contiguous() for part in (queries, keys, values, mask)]
    mixed = attention(*folded).float()  # (B * H, T, D / H)
    return mixed.unflatten(0, (examples, heads)).transpose(1, 2).flatten(start_dim=2)


class YourAttention(Attention):
    """BART's attention layer, around the student's function."""

    def __init__(self, width: int, heads: int, attention: Callable[..., Tensor]) -> None:
        super().__init__(width, heads)
        self.attention = attention

    def forward(self, x: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        queries = self.split(self.query(x))
        keys, values = self.keys_values(context)
        return self.output(by_heads(self.attention, queries, keys, values, mask))


class Align(nn.Module):
    """The MultiHeadAttention of Eq. 9, which the student calls as `align`."""

    def __init__(self, layer: Attention, attention: Callable[..., Tensor]) -> None:
        super().__init__()
        self.layer = layer
        self.attention = attention

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        if queries.dim() != 3 or keys.dim() != 3:
            raise ValueError("`align` takes batches, (B, T, D). Example b alone is x[b : b + 1]")
        if mask is None:
            mask = torch.ones(keys.shape[:2])
        if mask.dim() == 2:
            mask = mask[:, None]  # (B, 1, S): the same for every query
        if mask.dim() != 3 or mask.size(2) != keys.size(1):
            raise ValueError(f"`align` needs a mask for its keys, of shape {tuple(keys.shape[:2])}")
        layer = self.layer
        queries = layer.split(layer.query(queries.float()))
        keys = layer.split(layer.key(keys.float()))
        values = layer.split(layer.value(values.float()))
        return layer.output(by_heads(self.attention, queries, keys, values, mask.bool()))

    def __repr__(self) -> str:
        return "an attention, as in the docstring"


class Network(nn.Module):
    """BART and the projection g."""

    def __init__(self, bart: Bart) -> None:
        super().__init__()
        self.bart = bart
        self.projection = feed_forward(bart.config.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return project(self.projection, self.bart.encode(tokens), tokens != PAD).vectors  # Eq. 6


class YourSeqCo(nn.Module):
    def __init__(self, yours: ModuleType, bart: Bart) -> None:
        super().__init__()
        self.yours = yours
        self.online = Network(bart)  # θ
        self.target = copy.deepcopy(self.online).requires_grad_(False)  # ξ
        self.align = Align(Attention(bart.config.width, bart.config.heads), yours.attention)

    def forward_backward(self, x: Tensor, y: Tensor, compared: int) -> float:
        """Leave the batch's gradient, and return its loss. The first rows get a similarity loss."""
        bart = self.online.bart
        batch_tokens = int((y != PAD).sum())
        similarity_losses = torch.zeros(len(y))
        if compared:
            gen = padded(sample(bart, x[:compared], torch.rand(compared, LONGEST_SUMMARY)))
            similarity_losses[:compared] = self.similarity_losses(y[:compared], gen)
        logits = bart(x, y).transpose(1, 2)  # (B, V, T)
        token_losses = F.cross_entropy(logits, y, reduction="none", label_smoothing=0.1)  # (B, T)

        losses = []
        for rank in range(PROCESSES):
            rows = slice(rank, None, PROCESSES)
            its_tokens = token_losses[rows][y[rows] != PAD]
            loss = self.yours.process_loss(
                its_tokens, similarity_losses[rows], WEIGHT, batch_tokens, len(y), PROCESSES
            )
            losses.append(loss)
        average = torch.stack(losses).mean()  # its gradient is the average of the processes'
        average.backward()
        return average.item()

    def similarity_losses(self, y: Tensor, gen: Tensor) -> Tensor:
        online = [self.online(y), self.online(gen)]
        target = [self.target(y), self.target(gen)]
        return self.yours.similarity_loss(*online, *target, y != PAD, gen != PAD, self.align)

    def update_target(self) -> None:
        target = self.target.state_dict()
        moved = self.yours.move_target(target, self.online.state_dict(), MOMENTUM)
        self.target.load_state_dict(target if moved is None else moved)


def affordable_examples(model: YourSeqCo, y: Tensor) -> float:
    """How many examples a step can give the similarity loss. Loops may leave time for under one."""
    vectors = model.online(y[:1]).detach().requires_grad_()
    mask = y[:1] != PAD
    times = []
    for _ in range(2):  # a first call is slower
        began = time.process_time()
        loss = model.yours.similarity_loss(*[vectors] * 4, mask, mask, model.align)
        loss.sum().backward()
        times.append(time.process_time() - began)
    model.zero_grad()
    seconds_each = max(min(times), 1e-6)  # a coarse clock can read 0
    return min(BATCH_SIZE, SECONDS / STEPS / seconds_each)


def fit(yours: ModuleType, config: BartConfig, x: Tensor, y: Tensor) -> YourSeqCo:
    torch.manual_seed(0)
    model = YourSeqCo(yours, Bart(config))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0, fused=True)
    pace = affordable_examples(model, y)
    if pace < BATCH_SIZE:
        share = pace / BATCH_SIZE
        print(f"There is time to give L_sim to only {share:.1%} of the examples. Loops are slow.")

    for step in range(1, STEPS + 1):
        rows = torch.randint(len(x), (BATCH_SIZE,))
        compared = int(step * pace) - int((step - 1) * pace)  # `pace`, on average
        loss = model.forward_backward(trimmed(x[rows]), trimmed(y[rows]), compared)
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        falling = (STEPS + 1 - step) / STEPS
        optimizer.param_groups[0]["lr"] = PEAK_RATE * min(step / WARMUP, falling)
        optimizer.step()
        optimizer.zero_grad()
        model.update_target()
        if step % 50 == 0:
            print(f"step {step} of {STEPS}: loss {loss:.2f}", flush=True)
    return model


def reloaded(yours: ModuleType, trained: Bart) -> Bart:
    """A new BART with the student's attention in every layer, loaded by their `rename`."""
    config = trained.config
    bart = Bart(config)
    for name, module in list(bart.named_modules()):
        if isinstance(module, Attention):
            bart.set_submodule(name, YourAttention(config.width, config.heads, yours.attention))
    bart.load_state_dict(yours.rename(their_state_dict(trained), dict(OUR_WORDS)))
    return bart


def summarize(bart: Bart, documents: list[str], words: list[str]) -> list[str]:
    # With a noise of one half, sampling takes any token whose probability is over a half.
    noise = torch.full((len(documents), LONGEST_SUMMARY), 0.5)
    summaries = []
    for ids in sample(bart, tokens(documents, words), noise):
        summaries.append(" ".join(words[token] for token in ids[1:-1]))  # without <s> and </s>
    return summaries


def padded(rows: list[list[int]]) -> Tensor:
    return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=PAD)


def trimmed(texts: Tensor) -> Tensor:
    """Without the columns that hold only padding."""
    return texts[:, (texts != PAD).any(dim=0)]


def tokens(texts: list[str], words: list[str]) -> Tensor:
    id_of = {word: number for number, word in enumerate(words)}
    rows = []
    for text in texts:
        rows.append([BOS, *(id_of[word] for word in text.split()), EOS])
    return padded(rows)


def train(yours: ModuleType) -> YourSeqCo:
    stories = toy_splits()
    documents = [document for document, _ in stories["train"]]
    summaries = [summary for _, summary in stories["train"]]
    seen = set(" ".join(documents + summaries).split())
    words = ["<s>", "<pad>", "</s>", *sorted(seen)]  # BOS, PAD, EOS, ...
    config = BartConfig(len(words), 48, heads=2, hidden=96, encoder_layers=2, decoder_layers=2)
    model = fit(yours, config, tokens(documents, words), tokens(summaries, words))

    print("\nYour `rename` loads the result into a BART whose every attention is yours. It writes:")
    bart = reloaded(yours, model.online.bart)
    for document, gold in stories["test"][:4]:
        [written] = summarize(bart, [document], words)
        print(f"\n{document}\n  gold:  {gold}\n  model: {written}", flush=True)

    tests = stories["test"][:100]
    outputs = summarize(model.online.bart, [document for document, _ in tests], words)
    right = sum(written == gold for written, (_, gold) in zip(outputs, tests))
    print(f"\nThe toy gets {right} of {len(tests)} new summaries exactly right.")
    print("About three in four is usual. Did your loss help, beside the NLL?")
    print("notebooks/seqco.ipynb measures that, and seqco/contrast.py has our version of it.")
    return model
