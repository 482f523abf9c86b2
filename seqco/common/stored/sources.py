"""What a model was trained on, so that it is never scored on the same texts.

A run keeps a 64-bit fingerprint of each training source in sources.npy, in sorted order, with those
of the run that it started from. The text itself is not kept, as people share their run folders.
"""

import hashlib
import string
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from seqco.common.errors import UserError
from seqco.common.files import replacing
from seqco.common.reading.examples import Example

FILE_NAME = "sources.npy"
MOST_SHARED = 0.05  # of the scored examples. Official splits share a few sources with training
SPACES = string.whitespace.encode()
OVERLAP_FIX = "score on other examples, or add --keep-overlap to accept scores that are too high"
NONE = np.empty(0, np.int64)


def fingerprint(source: str) -> int:
    """Equal for sources that differ only in spacing and case."""
    plain = unicodedata.normalize("NFKC", source).lower()
    content = plain.encode().translate(None, SPACES)
    digest = hashlib.blake2b(content, digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def fingerprints(examples: Iterable[Example]) -> np.ndarray:
    return np.fromiter((fingerprint(example.source) for example in examples), np.int64)


def merged(*groups: ArrayLike) -> np.ndarray:
    """The fingerprints of all the groups, sorted and each once."""
    ordered = np.sort(np.concatenate([np.asarray(group, np.int64) for group in groups]))
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_new]


def is_among(wanted: ArrayLike, known: np.ndarray) -> np.ndarray:
    """For each of the `wanted` fingerprints, whether the sorted `known` ones have it."""
    wanted = np.asarray(wanted, np.int64)
    return known.searchsorted(wanted, "right") > known.searchsorted(wanted, "left")


def save_sources(folder: Path, sources: np.ndarray) -> None:
    with replacing(folder / FILE_NAME) as partial, open(partial, "wb") as file:
        np.save(file, sources)


def stored_sources(folder: Path) -> np.ndarray | None:
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    try:
        sources = np.array(np.load(path, mmap_mode="r", allow_pickle=False))
        if sources.dtype == np.int64 and sources.ndim == 1:
            return sources
    except (ValueError, EOFError):
        pass
    raise UserError(f"{path} is damaged; use another copy, or delete it")


def count_trained_on(
    trained: np.ndarray, scored: np.ndarray, model: str, file: str, allow: bool
) -> int:
    """How many of a file's `scored` fingerprints a model was trained on. Over 5% is an error."""
    count = int(is_among(scored, trained).sum())
    if count > MOST_SHARED * len(scored) and not allow:
        cause = f"{model} was trained on {count:,} of the {len(scored):,} sources in {file}"
        raise UserError(f"{cause}; {OVERLAP_FIX}")
    return count
