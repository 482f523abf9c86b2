"""A `Summarizer` from wherever it is kept: a run, a checkpoint, a BART folder or the hub."""

import os
from functools import partial
from pathlib import Path

from seqco.bart import BartConfig
from seqco.common.stored.checkpoints import load_checkpoint, unpacking
from seqco.common.stored.config import find_checkpoint
from seqco.common.stored.migration import Stored
from seqco.common.stored.probes import check_probe, edited, with_probe
from seqco.decoding import Decoding
from seqco.summaries.summarizer import Summarizer
from seqco.weights.hub import fetch
from seqco.weights.pretrained import assemble, read_pretrained
from seqco.weights.probe import is_standard, probe
from seqco.weights.tokenizer import Tokenizer


def load_summarizer(
    name: str | os.PathLike[str],
    commit: str | None = None,
    ignore_unsupported: bool = False,
    for_training: bool = False,
    allow_edits: bool = False,
) -> Summarizer:
    """On the CPU."""
    checkpoint = find_checkpoint(name)
    if checkpoint:
        saved = load_checkpoint(checkpoint, "seqco")
        return unpack_summarizer(saved["model"], checkpoint, allow_edits)
    folder = Path(name).expanduser()
    if folder.is_dir():
        commit = None
    else:
        folder = fetch(os.fspath(name), commit, needs_decoding=not for_training)
        commit = folder.name
    bart, tokenizer, decoding = read_pretrained(folder, ignore_unsupported)
    if not allow_edits and not is_standard():
        raise edited(os.fspath(name), "seqco")
    is_original = os.fspath(name).startswith("facebook/bart")
    return Summarizer(bart, tokenizer, decoding, commit=commit, knows_only_english=is_original)


def pack_with_probe(summarizer: Summarizer) -> Stored:
    """The model of a checkpoint."""
    return with_probe(summarizer.pack(), probe(summarizer.bart))


def unpack_summarizer(packed: Stored, path: Path, allow_edits: bool = False) -> Summarizer:
    """The inverse of `pack_with_probe`."""
    with unpacking(path):
        bart = assemble(BartConfig(**packed["config"]), packed["weights"], path)
        if not allow_edits:
            check_probe(packed, partial(probe, bart), path, "seqco")
        tokenizer = Tokenizer(
            packed["tokens"], packed["merges"], packed["added"], packed["prefix_space"]
        )
        return Summarizer(bart, tokenizer, Decoding(**packed["decoding"]))
