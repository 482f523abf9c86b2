"""SeqCo on one page: train a tiny BART on generated news, while pulling each summary and the model's sample together.

python examples/minimal_seqco.py      (about a minute on a CPU)
"""

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from seqco.bart import BOS, EOS, PAD, Bart, BartConfig
from seqco.contrast import SeqCo
from seqco.decoding import Decoding
from seqco.negatives import separation
from seqco.search import beam_search, sample
from seqco.toy import toy_splits

STEPS, WARMUP, BATCH_SIZE, PEAK_RATE = 450, 45, 32, 6e-3

stories = toy_splits()  # (document, summary) pairs
words = ["<s>", "<pad>", "</s>", *sorted({word for pair in stories["train"] for word in " ".join(pair).split()})]
index = {word: number for number, word in enumerate(words)}


def padded(rows: list[list[int]]) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=PAD)


def tokens(texts: list[str]) -> Tensor:
    return padded([[BOS, *(index[word] for word in text.split()), EOS] for text in texts])


torch.manual_seed(0)
bart = Bart(BartConfig(len(words), width=48, heads=2, hidden=96, encoder_layers=2, decoder_layers=2))
seqco = SeqCo(bart, {"y-gen": 0.5})  # the pair to compare, and its weight λ
optimizer = torch.optim.AdamW(seqco.parameters(), weight_decay=0)

for step in range(1, STEPS + 1):
    batch = [stories["train"][number] for number in torch.randint(len(stories["train"]), (BATCH_SIZE,))]
    x, y = tokens([document for document, _ in batch]), tokens([summary for _, summary in batch])
    gen = padded(sample(bart, x, noise=torch.rand(BATCH_SIZE, 18)))  # ŷ: what the model would write now

    sums = seqco(x, y, gen)
    loss = seqco.loss({"nll": sums["nll"] / (y != PAD).sum(), "y-gen": sums["y-gen"] / BATCH_SIZE})  # Eq. 15
    loss.backward()
    torch.nn.utils.clip_grad_norm_(seqco.parameters(), 1.0)
    optimizer.param_groups[0]["lr"] = PEAK_RATE * min(step / WARMUP, (STEPS + 1 - step) / (STEPS + 1 - WARMUP))
    optimizer.step()
    optimizer.zero_grad()
    seqco.update_target()  # Eq. 13: the momentum network follows slowly

    # The loss makes a summary similar to its own sample, but just as similar to another's: it collapses.
    # To see the two part, import SeqCoWithNegatives from seqco.negatives, and build that in place of SeqCo.
    if step % 50 == 0:
        online, target = seqco.views(x, y, gen, {})
        found = separation(seqco.similarity, online["y"], online["gen"], target["y"], target["gen"])
        print(f"step {step}: loss {loss:.2f}, own sample {found['matched']:.2f}, another's {found['mismatched']:.2f}")

for document, summary in stories["test"][:3]:
    [written] = beam_search(bart, tokens([document]), Decoding(beam=2, max_length=24))
    print(f"\n{document}\n  gold:  {summary}\n  model:", *(words[token] for token in written if token > EOS))
