"""What a model was trained on, so that it is never scored on the same texts.

A run keeps a 64-bit fingerprint of each training source in sources.npy, in sorted order, with those
of the run that it started from. The text itself is not kept, as people share their run folders.
"""

import hashlib
import string
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike

from seqco.common.errors import UserError, muted, notice
from seqco.common.files import replacing
from seqco.common.flags import Values
from seqco.common.reading.examples import Example
from seqco.common.reading.reader import read_examples
from seqco.common.stored.config import find_checkpoint, folder_of, read_config, settings_of_run

FILE_NAME = "sources.npy"
MOST_SHARED = 0.01  # of the scored examples. Official splits share a few sources with training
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


def sources_of_model(model: str | None, children: Sequence[Path] = ()) -> np.ndarray:
    """The sorted fingerprints of a model's training sources, as far as they can be known.

    `children` are the runs that started from this one, which a loop of names must not visit again.
    """
    if not model:
        return NONE
    folder = folder_of(model)
    stored = stored_sources(folder)
    if stored is not None:
        return stored
    if find_checkpoint(model) is None or folder.resolve() in children:  # it is not one of our runs
        return NONE

    # A run of an earlier format has no record, so its training files are read while they exist.
    settings = settings_of_run(model)
    inherited = sources_of_model(settings.get("init"), [*children, folder.resolve()])
    try:
        return merged(inherited, sources_in_files(folder, settings))
    except (UserError, OSError):
        cause = f"{model} has no {FILE_NAME}, and its training files cannot be read"
        notice(f"{cause}, so make sure that it is scored on other texts", once=True)
        return inherited


def sources_in_files(folder: Path, settings: Values) -> np.ndarray:
    trained = read_sources(settings.get("train") or [str(folder / "toy-train.jsonl")], settings)
    if read_config(folder).get("left_out"):  # the rows that its --valid or --test had too
        names = [settings[split] for split in ("valid", "test") if settings[split]]
        scored = read_sources([name for name in names if Path(name).exists()], settings)
        return trained[~is_among(trained, scored)]
    return trained


def read_sources(names: Sequence[str], settings: Values) -> np.ndarray:
    flags = SimpleNamespace(**settings)
    remembered = settings_of_run(settings.get("init"))
    with muted():
        files = [fingerprints(read_examples(name, flags, remembered=remembered)) for name in names]
    return merged(NONE, *files)


def count_trained_on(
    trained: np.ndarray, scored: np.ndarray, model: str, file: str, allow: bool
) -> int:
    """How many of a file's `scored` fingerprints a model was trained on. Over 1% is an error."""
    count = int(is_among(scored, trained).sum())
    if count > MOST_SHARED * len(scored) and not allow:
        cause = f"{model} was trained on {count:,} of the {len(scored):,} sources in {file}"
        raise UserError(f"{cause}; {OVERLAP_FIX}")
    return count
