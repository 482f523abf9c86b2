"""GPT-2's byte-level BPE, which BART uses: apply a list of merges, or learn one.

Text is cut into pieces (roughly words, with their leading space), a piece into bytes, and neighbours are then
merged, the earliest learnt pair first. No text can spell a control token, as "<", "s" and ">" are three pieces.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

import regex

from seqco.bart import BOS, EOS

CONTROL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
PIECE = regex.compile(r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+")
CACHED_PIECES, CACHED_LENGTH = 200_000, 40

# Vocabulary files spell each byte as one visible character: itself if it is one, else the next free from U+0100.
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
INVISIBLE = [byte for byte in range(256) if byte not in VISIBLE]
SYMBOL_OF = {byte: chr(byte) for byte in VISIBLE} | {byte: chr(256 + n) for n, byte in enumerate(INVISIBLE)}
BYTE_OF = {symbol: byte for byte, symbol in SYMBOL_OF.items()}


class Tokenizer:
    def __init__(
        self,
        tokens: Sequence[str],
        merges: Sequence[str],
        added: Iterable[dict[str, Any]] = (),
        prefix_space: bool = False,
    ) -> None:
        """`tokens` are in the order of their ids, and `merges`, each "left right", in the order they were learnt.

        `added` and `prefix_space` are transformers' added tokens and `add_prefix_space`, which some BARTs have.
        """
        self.tokens, self.merges, self.added, self.prefix_space = list(tokens), list(merges), list(added), prefix_space
        # An added token that is marked as special is a control token: it is never read, and never written.
        self.added_text = {one["id"]: "" if one.get("special") else one["content"] for one in self.added}
        self.added_ids = {text: index for index, text in self.added_text.items() if text}
        words = sorted((one for one in self.added if not one.get("special")), key=lambda one: -len(one["content"]))
        self.added_pattern = regex.compile(f"(?|{'|'.join(map(pattern_of, words))})") if words else None
        self.ids = {token: index for index, token in enumerate(tokens)}
        self.ranks = {merge: rank for rank, merge in enumerate(merges)}
        self.cache: dict[str, list[int]] = {}

    def encode(self, text: str, limit: int | None = None) -> list[int]:
        """`<s> text </s>`, with the text cut so that there are at most `limit` ids."""
        most = None if limit is None else limit - 2
        return [BOS, *islice(self.ids_in(text), most), EOS]

    def ids_in(self, text: str) -> Iterator[int]:
        for n, part in enumerate(self.added_pattern.splititer(text) if self.added_pattern else [text]):
            if n % 2:
                yield self.added_ids[part]
                continue
            for match in PIECE.finditer(" " + part if self.prefix_space and part[:1] not in " " else part):
                yield from self.cache.get(match[0]) or self.encode_piece(match[0])

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join(map(self.bytes_of, ids)).decode(errors="replace")

    def bytes_of(self, index: int) -> bytes:
        if index in self.added_text:
            return self.added_text[index].encode()
        token = self.tokens[index] if index < len(self.tokens) else ""  # a model may have spare rows
        return b"" if token in CONTROL_TOKENS else bytes(BYTE_OF[symbol] for symbol in token)

    def encode_piece(self, piece: str) -> list[int]:
        ids = [self.ids[token] for token in self.merge(symbols_of(piece))]
        if len(self.cache) < CACHED_PIECES and len(piece) <= CACHED_LENGTH:
            self.cache[piece] = ids
        return ids

    def merge(self, parts: list[str]) -> list[str]:
        """Merge the best-ranked pair of neighbours until none is left.

        Searching the piece again after each merge is quadratic, and a piece can be a megabyte. So the pairs
        wait in a heap, and a merged part leaves an empty one behind, so that no position ever changes.
        """
        parts = [*parts, ""]
        before, after = list(range(-1, len(parts))), list(range(1, len(parts) + 1))
        heap: list[tuple[int, int]] = []

        def rank_at(left: int) -> int | None:
            return self.ranks.get(f"{parts[left]} {parts[after[left]]}") if parts[left] else None

        def offer(left: int) -> None:
            if (rank := rank_at(left)) is not None:
                heapq.heappush(heap, (rank, left))

        for left in range(len(parts)):
            offer(left)
        while heap:
            rank, left = heapq.heappop(heap)
            if rank == rank_at(left):  # else one of the two has been merged since
                right = after[left]
                parts[left], parts[right] = parts[left] + parts[right], ""
                after[left], before[after[right]] = after[right], left
                offer(before[left])
                offer(left)
        return [part for part in parts if part]


def pattern_of(added: dict[str, Any]) -> str:
    word = f"({regex.escape(added['content'])})"
    word = rf"(?<!\w){word}(?!\w)" if added.get("single_word") else word
    return r"\s{0,99}" * bool(added.get("lstrip")) + word + r"\s*" * bool(added.get("rstrip"))


def symbols_of(piece: str) -> list[str]:
    return [SYMBOL_OF[byte] for byte in piece.encode()]


def learn_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    """Merge the commonest pair of neighbours, until there are `size` tokens or no pair occurs twice."""
    pieces = Counter(piece for text in texts for piece in PIECE.findall(text) if len(piece) <= CACHED_LENGTH)
    spellings = {piece: symbols_of(piece) for piece in pieces}
    counts, holders = Counter[tuple[str, str]](), defaultdict[tuple[str, str], set[str]](set)

    def tally(piece: str, sign: int) -> None:
        for pair in pairwise(spellings[piece]):
            counts[pair] += sign * pieces[piece]
            holders[pair].add(piece)

    for piece in pieces:
        tally(piece, +1)
    tokens, merges = dict.fromkeys([*CONTROL_TOKENS[:4], *BYTE_OF]), []
    while len(tokens) + 1 < size and (most := max(counts.values(), default=0)) > 1:
        left, right = min(pair for pair, count in counts.items() if count == most)  # ties break alike everywhere
        tokens[left + right] = None
        merges.append(f"{left} {right}")
        for piece in holders.pop((left, right)):
            tally(piece, -1)
            spellings[piece] = joined(spellings[piece], left, right)
            tally(piece, +1)
    return Tokenizer([*tokens, CONTROL_TOKENS[4]], merges)


def joined(parts: list[str], left: str, right: str) -> list[str]:
    result: list[str] = []
    for part in parts:
        if part == right and result[-1:] == [left]:
            result[-1] += part
        else:
            result.append(part)
    return result
