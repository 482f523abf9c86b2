"""SeqCopyNet on one page: learn to copy names that no vocabulary holds, a whole span at a time.

python examples/minimal_copynet.py      (a few seconds on a CPU)
"""

import re

import torch

from copynet.copying import SeqCopyNet
from copynet.decoding import Decoding
from copynet.search import search
from copynet.seq2seq import Config
from copynet.spans import build_target, gold_loss
from copynet.tokens import Source, Word
from copynet.toy import toy_splits
from copynet.vocabulary import learn_vocabulary

STEPS, WARMUP, BATCH_SIZE, PEAK_RATE = 200, 10, 32, 1e-2


def words(text: str) -> list[Word]:
    return [Word(word.lower(), word) for word in re.findall(r"\w+|\S", text)]


def source(text: str) -> Source:
    return Source(words(text), tags={}, was_cut=False)


stories = toy_splits()  # (sentence, summary) pairs
pairs = [(source(sentence), words(summary)) for sentence, summary in stories["train"]]
vocabulary = learn_vocabulary(pairs, size=80, output_size=80, features=(), copies=True)  # no room for names

torch.manual_seed(0)
config = Config(len(vocabulary.words), vocabulary.output_size, embedding_size=32, hidden_size=64, attention_size=32)
model = SeqCopyNet(config)
optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)

for step in range(1, STEPS + 1):
    sources, summaries = zip(*(pairs[number] for number in torch.randint(len(pairs), (BATCH_SIZE,))))
    wanted = [[word.token for word in summary] for summary in summaries]
    # The data has words, and not actions. This spells each summary as generated words and copied spans.
    target = build_target([one.tokens for one in sources], wanted, vocabulary, config.longest_span)

    actions = model(*vocabulary.tensors(sources, torch.device("cpu")), target.previous)  # of every word and every span
    nll = gold_loss(actions, target).sum()
    (nll / BATCH_SIZE).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 8.0)
    optimizer.param_groups[0]["lr"] = PEAK_RATE * min(1, step / WARMUP) * min(1, 2 * (STEPS + 1 - step) / STEPS)
    optimizer.step()
    optimizer.zero_grad()

    if step % 25 == 0:
        print(f"step {step}: loss per word {nll / target.mask.sum():.3f}")

for sentence, summary in stories["test"][:3]:  # each pair of brackets is one action
    [[best, *_]] = search(model, vocabulary, [source(sentence)], Decoding(beam=3))
    written = (f"[{' '.join(action.words)}]" if action.copied else action.words[0] for action in best.path[:-1])
    print(f"\n{sentence}\n  gold:  {summary}\n  model:", *written)
