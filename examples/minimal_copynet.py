"""SeqCopyNet on one page: learn to copy names that no vocabulary holds, a whole span at a time.

    python examples/minimal_copynet.py      (under a minute on a CPU)

Probabilities are held as their logarithms, and comments give the poster's symbols.
Shapes: B sentences, S source words, T target words, V words, H hidden size, A attention size.
"""

import re
from collections import Counter

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from copynet.seq2seq import AdditiveAttention, Config, Decoder, Encoded, Encoder, Readout
from copynet.spans import gold_actions
from copynet.toy import toy_splits
from copynet.vocabulary import CONTROL_WORDS, END, UNKNOWN, Vocabulary, mask_of, pad

STEPS = 200
BATCH_SIZE = 32
PEAK_RATE = 1e-2
KNOWN_WORDS = 78  # enough for the toy's ordinary words, and for hardly any name
LONGEST_SPAN = 5
LONGEST_SUMMARY = 20  # words

Words = list[str]


class SeqCopyNet(nn.Module):
    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.embedding = nn.Embedding(config.vocab_size, config.embedding_size)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.readout = Readout(config)
        # All that the paper adds to a sequence-to-sequence model:
        memory_size = config.memory_size
        size = config.attention_size
        self.gate = nn.Sequential(nn.Linear(memory_size, size), nn.Tanh(), nn.Linear(size, 1))
        self.start_query = nn.Linear(memory_size, size)
        self.pointer = AdditiveAttention(size, config.hidden_size, size)
        self.transducer_state = nn.Linear(memory_size, size)
        self.transducer = nn.GRUCell(config.hidden_size, size)

    def forward(self, sources: list[Words], written: list[Words]) -> tuple[Tensor, ...]:
        """The model's choices before each `written` word, and after the last."""
        ids = [self.vocabulary.ids_of(source) for source in sources]
        mask = mask_of(ids)  # (B, S)
        embedded = self.embedding(pad(ids, END))
        no_tags = torch.empty(0)  # the toy's words have no features
        states, sentence = self.encoder(embedded, no_tags, mask)  # h, (B, S, H), and one for all
        source = Encoded(states, self.decoder.attention.key(states), mask)
        # The decoder reads every word, whether it was generated or copied. Its memory at each
        # step is m_t = [the last word; its own state; the attention's context].
        previous = pad([[END, *self.vocabulary.ids_of(words)] for words in written], END)
        memory, _ = self.decoder(self.embedding(previous), self.decoder.start(sentence), source)

        gate = self.gate(memory)[:, :, 0]  # (B, T): p_c = σ(gate) is the probability of copying
        word = self.readout(memory)  # log P(word), (B, T, V)
        keys = self.pointer.key(states)  # (B, S, A)
        start = self.pointer(self.start_query(memory).tanh(), keys, mask)  # log α_s, (B, T, S)
        # One GRU step turns "where did the span start?" into "where does it end?".
        context = start.exp() @ states  # c_s, (B, T, H)
        state = self.transducer_state(memory).tanh()  # cst, (B, T, A)
        end_query = self.transducer(context.flatten(0, 1), state.flatten(0, 1))  # q_e, (B * T, A)
        end = self.pointer(end_query.view_as(state), keys, mask)  # log α_e, (B, T, S)
        return gate, word, start, end

    def loss(self, sources: list[Words], targets: list[Words]) -> Tensor:
        """The negative log-probability of the actions that write each target, summed."""
        gate, word, start, end = self(sources, targets)
        log_probs = []
        for row, (source, target) in enumerate(zip(sources, targets)):
            ids = [*self.vocabulary.ids_of(target), END]
            can_generate = [word_id != UNKNOWN for word_id in ids]
            # The data has words, and not actions. This rule copies the longest match, of `size`
            # words from source[first], to target[step]. Or it generates, and the size is 0.
            for step, first, size in gold_actions(source, target, can_generate, LONGEST_SPAN):
                if size == 0:  # p_g P(word)
                    log_probs += [F.logsigmoid(-gate[row, step]), word[row, step, ids[step]]]
                else:  # p_c P(start) P(end), with the end normalised over the places it may take
                    ends = end[row, step, first : first + LONGEST_SPAN].log_softmax(dim=0)
                    log_probs += [F.logsigmoid(gate[row, step]), start[row, step, first]]
                    log_probs.append(ends[size - 1])
        return -torch.stack(log_probs).sum()

    @torch.no_grad()
    def summarize(self, source: Words) -> str:
        """The poster's greedy decoding: the gate, then the start, then the end."""
        written: Words = []
        shown = []
        while len(written) < LONGEST_SUMMARY:
            gate, word, start, end = [choices[0, -1] for choices in self([source], [written])]
            if gate > 0:
                first = int(start.argmax())
                last = first + int(end[first : first + LONGEST_SPAN].argmax())
                written += source[first : last + 1]
                shown.append(f"[{' '.join(source[first : last + 1])}]")
            elif word.argmax() == END:
                break
            else:
                written.append(self.vocabulary.words[word.argmax()])
                shown.append(written[-1])
        return " ".join(shown)


def words_of(text: str) -> Words:
    return re.findall(r"\w+|\S", text.lower())


def main() -> None:
    stories = toy_splits()  # generated (sentence, summary) pairs
    sources = [words_of(sentence) for sentence, _ in stories["train"]]
    targets = [words_of(summary) for _, summary in stories["train"]]
    counts = Counter(word for words in sources + targets for word in words)
    known = CONTROL_WORDS + [word for word, _ in counts.most_common(KNOWN_WORDS)]
    vocabulary = Vocabulary(known, output_size=len(known), tags={}, spellings={})

    torch.manual_seed(0)
    config = Config(len(known), len(known), embedding_size=32, hidden_size=64, attention_size=32)
    model = SeqCopyNet(config, vocabulary)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)

    for step in range(1, STEPS + 1):
        rows = torch.randint(len(sources), (BATCH_SIZE,))
        nll = model.loss([sources[row] for row in rows], [targets[row] for row in rows])
        loss = nll / BATCH_SIZE
        loss.backward()
        optimizer.param_groups[0]["lr"] = PEAK_RATE * (STEPS + 1 - step) / STEPS  # it falls to 0
        optimizer.step()
        optimizer.zero_grad()
        if step % 25 == 0:
            print(f"step {step}: loss {loss:.3f}")

    for sentence, summary in stories["test"][:3]:  # each pair of brackets is one action
        print(f"\n{sentence}\n  gold:  {summary}\n  model: {model.summarize(words_of(sentence))}")


if __name__ == "__main__":
    main()
