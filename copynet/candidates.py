"""The candidates of a beam search: each is a hypothesis with one more action.

There are hundreds for each sentence at each step, and few of them ever enter the beam. So they wait
here as rows of tensors, and search.py makes a Python object of only those that do.
Shapes: N candidates, B sentences, R hypotheses, K the beam's size, S source words, V words that can
be generated, L the longest span.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from copynet.seq2seq import IMPOSSIBLE
from copynet.vocabulary import pad

COPIED = -1  # in place of the id of a generated word


class Proposals(NamedTuple):
    """Some actions for each hypothesis. Every field is (R, 2K): K words, and then K spans."""

    log_prob: Tensor
    word: Tensor  # the id of a generated word, or COPIED
    position: Tensor  # where a copy starts. For a word, the source word with the most attention
    size: Tensor  # the number of words that it writes


def propose(generate: Tensor, copy: Tensor, attention: Tensor, beam: int) -> Proposals:
    """Each hypothesis's K best words in `generate`, (R, V), and spans in `copy`, (R, S, L)."""
    spans = copy.flatten(start_dim=1)  # (R, S * L)
    word_log_probs, words = generate.topk(min(beam, generate.size(1)))
    span_log_probs, span_indices = spans.topk(min(beam, spans.size(1)))
    starts = span_indices // copy.size(2)
    sizes = span_indices % copy.size(2) + 1
    watched = attention.argmax(dim=1, keepdim=True).expand_as(words)
    return Proposals(
        log_prob=torch.cat([word_log_probs, span_log_probs], dim=1).cpu(),
        word=torch.cat([words, torch.full_like(starts, COPIED)], dim=1).cpu(),
        position=torch.cat([watched, starts], dim=1).cpu(),
        size=torch.cat([torch.ones_like(words), sizes], dim=1).cpu(),
    )


class Hasher:
    """Gives the same number to candidates that have the same words, whatever wrote them.

    That hash is a sum over the words, of a number for the word times one for its place. So an
    action only adds to its parent's hash. The sums wrap around at 64 bits, which does no harm.
    """

    def __init__(
        self,
        vocabulary: Sequence[str],
        sources: Sequence[Sequence[str]],
        longest_copy: int,
        max_length: int,
    ) -> None:
        self.longest = max(longest_copy, 1)
        self.vocabulary = torch.tensor(numbers_of(vocabulary))
        numbers = pad([numbers_of(tokens) for tokens in sources], 0)  # (B, S)
        padded = F.pad(numbers, (0, self.longest - 1))
        # (B, S, L): at each start, the numbers of the L words from there on.
        self.spans = padded.unfold(dimension=1, size=self.longest, step=1)
        generator = torch.Generator().manual_seed(0)
        self.places = torch.randint(2**62, (max_length + 1 + self.longest,), generator=generator)
        # Each sentence starts from a hash of its own, so that two sentences never merge.
        self.empty_hashes = torch.randint(2**62, (len(sources),), generator=generator).tolist()

    def added_by(self, actions: Proposals, sentence: Tensor, length: int) -> Tensor:
        """What each action adds to a hash, if it comes after `length` words."""
        places = self.places[length : length + self.longest]
        of_spans = (self.spans * places).cumsum(dim=2)  # (B, S, L): what each span adds
        # We look every action up both as a copy and as a word, and then keep the right one.
        of_copies = of_spans[sentence, actions.position, actions.size - 1]
        of_words = self.vocabulary[actions.word] * places[0]
        return torch.where(actions.word == COPIED, of_copies, of_words)


def numbers_of(words: Iterable[str]) -> list[int]:
    return [zlib.crc32(word.encode()) for word in words]


class Candidates(NamedTuple):
    """A table with a row for each candidate. Every field is (N,)."""

    sentence: Tensor
    length: Tensor  # in words
    hash: Tensor
    log_prob: Tensor  # summed over all the paths that have been found to write its words
    # The likeliest of those paths: its log-probability, its last action, and what came before.
    path_log_prob: Tensor
    word: Tensor
    position: Tensor
    size: Tensor
    parent: Tensor  # its place among the hypotheses that are `size` words shorter

    def select(self, rows: Tensor) -> "Candidates":
        return Candidates(*[column.index_select(dim=0, index=rows) for column in self])

    def where(self, mask: Tensor) -> "Candidates":
        return self.select(mask.nonzero()[:, 0])

    def best_first(self) -> Iterator[tuple]:
        """The rows, as tuples of Python's numbers."""
        ranked = self.select(self.log_prob.argsort(descending=True, stable=True))
        return zip(*[column.tolist() for column in ranked])

    def best_scores(self, sentences: int, length_penalty: float) -> list[float]:
        """The best score of each sentence's candidates."""
        scores = self.log_prob / self.length.double() ** length_penalty
        none_yet = scores.new_full((sentences,), -torch.inf)
        return none_yet.scatter_reduce(0, self.sentence, scores, reduce="amax").tolist()


def merge(tables: Sequence[Candidates]) -> Candidates:
    """One table, in which the candidates that have the same words have become one."""
    rows = Candidates(*[torch.cat(columns) for columns in zip(*tables)])
    rows = rows.where(rows.log_prob > IMPOSSIBLE / 2)  # it is finite, and sums move it a little
    hashes, group = rows.hash.unique(return_inverse=True)  # `group` numbers the different hashes

    # Each group keeps the row that has its likeliest path.
    none_yet = rows.log_prob.new_full(hashes.shape, -torch.inf)
    best_path = none_yet.scatter_reduce(0, group, rows.path_log_prob, reduce="amax")
    is_best = rows.path_log_prob == best_path[group]
    best_rows = is_best.nonzero()[:, 0]
    # If several rows of a group tie, the first of them is kept.
    past_the_end = torch.full_like(hashes, len(group))
    first = past_the_end.scatter_reduce(0, group[best_rows], best_rows, reduce="amin")

    # And it gets the sum of the group's probabilities. They are taken relative to that path's.
    shares = (rows.log_prob - best_path[group]).exp()
    total = torch.zeros_like(best_path).index_add(0, group, shares)
    return rows.select(first)._replace(log_prob=best_path + total.log())
