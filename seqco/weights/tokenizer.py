"""GPT-2's byte-level BPE, which BART uses: apply a list of merges, or learn one.

A text is cut into pieces, which are roughly words with their leading space. A piece is cut into
bytes, and neighbours are then merged, the earliest learnt pair first.
No text can spell a control token, as "<", "s" and ">" are three pieces.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import regex

from seqco.bart import BOS, EOS

AddedToken = dict[str, Any]  # as transformers stores it, with its "id" and its "content"
Pair = tuple[str, str]

CONTROL_TOKENS = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")
PIECE = regex.compile(
    r"""  's | 't | 're | 've | 'm | 'll | 'd  # English contractions
        | [ ]? \p{L}+                          # a word
        | [ ]? \p{N}+                          # a number
        | [ ]? [^\s\p{L}\p{N}]+                # punctuation
        | \s+ (?!\S)                           # spaces, but for the one before a word
        | \s+
    """,
    regex.VERBOSE,
)
MOST_CACHED = 200_000  # pieces
LONGEST_USUAL_PIECE = 40  # characters. A longer one is neither cached nor learnt from

# Vocabulary files spell each byte as one visible character. A byte that is not visible itself
# takes the next free character from U+0100.
VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
INVISIBLE = [byte for byte in range(256) if byte not in VISIBLE]
SYMBOL_OF = {byte: chr(byte) for byte in VISIBLE}
SYMBOL_OF |= {byte: chr(256 + number) for number, byte in enumerate(INVISIBLE)}
BYTE_OF = {symbol: byte for byte, symbol in SYMBOL_OF.items()}


class Tokenizer:
    def __init__(
        self,
        tokens: Sequence[str],  # in the order of their ids
        merges: Sequence[str],  # each "left right", in the order in which they were learnt
        added: Iterable[AddedToken] = (),  # whole words that some BARTs have beside the BPE
        prefix_space: bool = False,  # some BARTs put a space before every text
    ) -> None:
        self.tokens = list(tokens)
        self.merges = list(merges)
        self.added = list(added)
        self.prefix_space = prefix_space
        self.ids = {token: index for index, token in enumerate(tokens)}
        self.ranks = {merge: rank for rank, merge in enumerate(merges)}
        self.cache: dict[str, list[int]] = {}

        # A special token, such as <hl>, is never written. It is read if it is meant for the input.
        words = [token for token in self.added if not token.get("special")]
        read = words + [token for token in self.added if token.get("in_input")]
        self.added_ids = {token["content"]: token["id"] for token in read}
        self.added_text = {token["id"]: "" for token in self.added}
        self.added_text.update((token["id"], token["content"]) for token in words)
        self.added_pattern = pattern_of(read) if read else None

    def encode(self, text: str, limit: int | None = None) -> list[int]:
        """`<s> text </s>`, with the text cut so that there are at most `limit` ids."""
        most = None if limit is None else limit - 2
        return [BOS, *islice(self.ids_in(text), most), EOS]

    def ids_in(self, text: str) -> Iterator[int]:
        parts = self.added_pattern.splititer(text) if self.added_pattern else [text]
        for number, part in enumerate(parts):
            if number % 2 == 1:  # splitting gives an added token between every two other parts
                yield self.added_ids[part]
                continue
            if self.prefix_space and part and not part.startswith(" "):
                part = " " + part
            for piece in PIECE.finditer(part):
                yield from self.cache.get(piece[0]) or self.encode_piece(piece[0])

    def encode_piece(self, piece: str) -> list[int]:
        ids = [self.ids[token] for token in apply_merges(symbols_of(piece), self.ranks)]
        if len(self.cache) < MOST_CACHED and len(piece) <= LONGEST_USUAL_PIECE:
            self.cache[piece] = ids
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        content = b"".join(self.bytes_of(index) for index in ids)
        return content.decode(errors="replace")

    def bytes_of(self, index: int) -> bytes:
        if index in self.added_text:
            return self.added_text[index].encode()
        is_spare = index >= len(self.tokens)  # a model may have more rows than there are tokens
        if is_spare or self.tokens[index] in CONTROL_TOKENS:
            return b""
        return bytes(BYTE_OF[symbol] for symbol in self.tokens[index])


def pattern_of(added: Sequence[AddedToken]) -> regex.Pattern:
    """Matches any of the tokens, the longest first, and has the token as its one group."""
    cases = []
    for token in sorted(added, key=lambda token: -len(token["content"])):
        case = f"({regex.escape(token['content'])})"
        if token.get("single_word"):
            case = rf"(?<!\w){case}(?!\w)"
        if token.get("lstrip"):
            case = r"\s{0,99}" + case
        if token.get("rstrip"):
            case = case + r"\s*"
        cases.append(case)
    return regex.compile(f"(?|{'|'.join(cases)})")


def symbols_of(piece: str) -> list[str]:
    return [SYMBOL_OF[byte] for byte in piece.encode()]


def apply_merges(symbols: list[str], ranks: Mapping[str, int]) -> list[str]:
    """Merge the best-ranked pair of neighbours, until none is left.

    Searching the piece again after each merge is quadratic, and a piece can be a megabyte. So the
    pairs wait in a heap. A merge leaves an empty part behind, so that no position ever changes.
    """
    parts = [*symbols, ""]  # the empty part is both the last one's neighbour and the first one's
    before = list(range(-1, len(parts)))  # the position of each part's left neighbour
    after = list(range(1, len(parts) + 1))
    heap = []  # (rank, the position of the pair's left part)
    for left, (first, second) in enumerate(pairwise(symbols)):
        rank = ranks.get(f"{first} {second}")
        if rank is not None:
            heap.append((rank, left))
    heapq.heapify(heap)

    while heap:
        rank, left = heapq.heappop(heap)
        right = after[left]
        if ranks.get(f"{parts[left]} {parts[right]}") != rank:
            continue  # one of the two has been merged since
        parts[left] += parts[right]
        parts[right] = ""
        after[left] = after[right]
        before[after[left]] = left
        for first_place, second_place in ((before[left], left), (left, after[left])):
            rank = ranks.get(f"{parts[first_place]} {parts[second_place]}")
            if rank is not None:
                heapq.heappush(heap, (rank, first_place))
    return [part for part in parts if part]


class PairCounts:
    """How often each pair of neighbours occurs, in pieces whose spellings change as BPE learns."""

    def __init__(self, pieces: Counter[str]) -> None:
        self.pieces = pieces
        self.spellings = {piece: symbols_of(piece) for piece in pieces}
        self.counts: Counter[Pair] = Counter()
        self.pieces_with: dict[Pair, set[str]] = defaultdict(set)
        for piece in pieces:
            self.tally(piece, +1)

    def tally(self, piece: str, sign: int) -> None:
        for pair in pairwise(self.spellings[piece]):
            self.counts[pair] += sign * self.pieces[piece]
            self.pieces_with[pair].add(piece)

    def commonest(self) -> Pair | None:
        """None if no pair occurs twice. A tie breaks the same way on every machine."""
        most = max(self.counts.values(), default=0)
        if most < 2:
            return None
        return min(pair for pair, count in self.counts.items() if count == most)

    def merge(self, pair: Pair) -> None:
        for piece in self.pieces_with.pop(pair):
            self.tally(piece, -1)
            self.spellings[piece] = join_pair(self.spellings[piece], pair)
            self.tally(piece, +1)


def join_pair(parts: list[str], pair: Pair) -> list[str]:
    joined: list[str] = []
    for part in parts:
        if joined and (joined[-1], part) == pair:
            joined[-1] += part
        else:
            joined.append(part)
    return joined


def learn_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    """Merge the commonest pair of neighbours, until there are `size` tokens."""
    pieces: Counter[str] = Counter()
    for text in texts:
        pieces.update(piece for piece in PIECE.findall(text) if len(piece) <= LONGEST_USUAL_PIECE)
    pairs = PairCounts(pieces)

    *first_tokens, mask = CONTROL_TOKENS  # as in BART, <mask> comes last
    # An ordered set, as two merges can spell one token.
    tokens = dict.fromkeys([*first_tokens, *BYTE_OF])
    merges = []
    while len(tokens) + 1 < size:
        pair = pairs.commonest()
        if pair is None:
            break
        pairs.merge(pair)
        tokens["".join(pair)] = None
        merges.append(" ".join(pair))
    return Tokenizer([*tokens, mask], merges)
