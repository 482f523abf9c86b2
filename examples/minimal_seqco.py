"""SeqCo on one page: train a tiny BART, while pulling each summary and its own sample together.

    python examples/minimal_seqco.py      (about a minute on a CPU)

x is a document, y its gold summary, and `gen` (the paper's ŷ) a summary that the model samples.
Shapes: B examples, I and J tokens in two texts, D width, V vocabulary.
"""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from seqco.bart import BOS, EOS, PAD, Attention, Bart, BartConfig
from seqco.decoding import Decoding
from seqco.search import beam_search, sample
from seqco.toy import toy_splits

STEPS = 450
WARMUP = 45  # the steps over which the learning rate rises
BATCH_SIZE = 32
PEAK_RATE = 6e-3
WEIGHT = 0.5  # λ, of the similarity loss beside the usual one
MOMENTUM = 0.99  # τ, the share of the target network that stays at each step
LONGEST_SUMMARY = 18  # words


class Viewer(nn.Module):
    """Eq. 6: a text becomes a vector for each token, by BART's encoder and a projection g."""

    def __init__(self, bart: Bart) -> None:
        super().__init__()
        width = bart.config.width
        hidden = 4 * width  # the paper's ratio
        self.bart = bart
        self.projection = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        vectors = self.projection(self.bart.encode(tokens))  # (B, I, D)
        return F.normalize(vectors, dim=-1)  # to length 1


class SeqCo(nn.Module):
    def __init__(self, bart: Bart) -> None:
        super().__init__()
        self.online = Viewer(bart)  # θ, which is trained
        self.target = copy.deepcopy(self.online).requires_grad_(False)  # ξ, which gets no gradient
        self.align = Attention(bart.config.width, bart.config.heads)

    def forward(self, x: Tensor, y: Tensor, gen: Tensor) -> Tensor:
        # Eq. 5, the usual loss: predict each token of the summary.
        logits = self.online.bart(x, y)  # (B, J, V). BART shifts y right itself
        is_real = y != PAD
        nll = F.cross_entropy(logits[is_real], y[is_real], label_smoothing=0.1)
        # Eq. 12 and 14, SeqCo's loss: the summary and the sample should mean the same.
        contrast = (1 - self.similarity(y, gen)) + (1 - self.similarity(gen, y))  # (B,)
        return nll + WEIGHT * contrast.mean()  # Eq. 15

    def similarity(self, first: Tensor, second: Tensor) -> Tensor:
        """(B,): how well the first text's vectors can rebuild those of the second."""
        offered = self.online(first)  # (B, I, D). Eq. 8
        wanted = self.target(second)  # (B, J, D)
        # Eq. 9. The texts differ in length, so each wanted vector attends over the offered ones.
        may_be_seen = (first != PAD)[:, None]  # (B, 1, I)
        rebuilt = self.align(wanted, offered, may_be_seen)  # (B, J, D)
        cosines = F.cosine_similarity(rebuilt, wanted, dim=-1)  # (B, J)
        is_real = second != PAD
        return (cosines * is_real).sum(dim=1) / is_real.sum(dim=1)  # Eq. 10

    @torch.no_grad()
    def update_target(self) -> None:
        """Eq. 13: the target network is a moving average of the online one."""
        for target, online in zip(self.target.parameters(), self.online.parameters()):
            target.copy_(MOMENTUM * target + (1 - MOMENTUM) * online)


def padded(rows: list[list[int]]) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=PAD)


def tokens(texts: list[str], words: list[str]) -> Tensor:
    rows = []
    for text in texts:
        ids = [words.index(word) for word in text.split()]
        rows.append([BOS, *ids, EOS])
    return padded(rows)


def main() -> None:
    stories = toy_splits()  # generated (document, summary) pairs
    all_text = " ".join(f"{document} {summary}" for document, summary in stories["train"])
    words = ["<s>", "<pad>", "</s>", *sorted(set(all_text.split()))]  # BOS, PAD, EOS, ...

    torch.manual_seed(0)
    config = BartConfig(
        len(words), width=48, heads=2, hidden=96, encoder_layers=2, decoder_layers=2
    )
    bart = Bart(config)
    seqco = SeqCo(bart)
    optimizer = torch.optim.AdamW(seqco.parameters(), weight_decay=0)  # each step sets its rate

    for step in range(1, STEPS + 1):
        rows = torch.randint(len(stories["train"]), (BATCH_SIZE,))
        batch = [stories["train"][row] for row in rows]
        x = tokens([document for document, _ in batch], words)
        y = tokens([summary for _, summary in batch], words)
        # One random number picks each word of a sample, so they limit its length too.
        gen = padded(sample(bart, x, noise=torch.rand(BATCH_SIZE, LONGEST_SUMMARY)))

        loss = seqco(x, y, gen)
        loss.backward()
        nn.utils.clip_grad_norm_(seqco.parameters(), max_norm=1.0)
        rising = step / WARMUP
        falling = (STEPS + 1 - step) / (STEPS + 1 - WARMUP)
        optimizer.param_groups[0]["lr"] = PEAK_RATE * min(rising, falling)
        optimizer.step()
        optimizer.zero_grad()
        seqco.update_target()

        # Expect both similarities to rise together: the loss does not learn to tell texts apart.
        # notebooks/seqco.ipynb measures why, and our extension seqco/negatives.py does learn it.
        if step % 50 == 0:
            own = seqco.similarity(y, gen).mean()
            other = seqco.similarity(y, gen.roll(1, dims=0)).mean()  # its neighbour's sample
            print(f"step {step}: loss {loss:.2f}, own sample {own:.2f}, another's {other:.2f}")

    # The toy gets most facts right. Now and then it takes one from the wrong sentence.
    decoding = Decoding(beam=2, max_length=LONGEST_SUMMARY + 3)  # with </s> <s>, and </s>
    for document, summary in stories["test"][:3]:
        [ids] = beam_search(bart, tokens([document], words), decoding)
        written = " ".join(words[token] for token in ids if token not in (BOS, EOS))
        print(f"\n{document}\n  gold:  {summary}\n  model: {written}")
        wrong = [word for word in written.split() if word not in summary.split()]
        print(f"  wrong: {' '.join(wrong) or 'nothing'}")


if __name__ == "__main__":
    main()
