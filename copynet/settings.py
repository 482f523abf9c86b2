"""The flags of train_copynet.py, and its presets. Those that both trainers have are in `Training` and `Reading`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from copynet.inference.overrides import Options
from copynet.text.sources import FEATURES, NQG_FEATURES
from seqco.common.cli.errors import check, notice
from seqco.common.cli.parser import flag
from seqco.common.running.shared_settings import Reading, Training


@dataclass(frozen=True)
class Settings(Training, Reading, Options):
    """The model and its loss."""

    init: str | None = flag(None, "start from this run's model and vocabulary, whatever the sizes", metavar="RUN")
    copy: Literal["span", "word", "none"] = flag("span", "SeqCopyNet, single-word copying, or no copying")
    objective: Literal["gold", "marginal"] = flag("gold", "train on one labelled path, or on all paths")
    features: tuple[str, ...] = flag(NQG_FEATURES, f"none, or any of {', '.join(FEATURES)}", metavar="NAME")
    selective_gate: bool = flag(False, "SEASS's gate on the encoder")
    selective_read: bool = flag(False, "ours: tell the decoder where in the source it is")
    base_forms: bool = flag(False, "ours: a copied word may take its base form; needs --selective-read")
    longest_span: int = flag(5, "most words in one copy", low=1, high=100)
    vocab_size: int = flag(20_000, "words that have an embedding", low=3)
    output_size: int = flag(20_000, "words that a copying model can generate; other models get all", low=3)
    embedding_size: int = flag(300, "of a word", low=1)
    hidden_size: int = flag(512, "of the decoder, and of the encoder's two directions together", low=2)
    attention_size: int = flag(512, "of the attention and the pointer", low=1)
    dropout_on: Literal["inputs", "readout"] = flag("inputs", "embeddings and memory, or the maxout layer")
    patience: int = flag(0, "halve the rate after so many validations without a best; 0 decays it linearly", low=0)
    max_target_length: int = flag(100, "words of a target that are trained on", low=1)
    decode_batch_size: int = flag(64, "sentences decoded together; changes memory only", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check(self.hidden_size % 2 == 0, f"--hidden-size must be even, for two directions: {self.hidden_size}")
        has_place = self.selective_read or not self.base_forms
        check(has_place, "--base-forms needs --selective-read; add it, or --no-base-forms")
        known = self.features == ("none",) or set(self.features) <= set(FEATURES)
        check(known, f"--features takes none, or any of {', '.join(FEATURES)}")

    def idle_flags(self) -> dict[str, str]:
        sizes = "vocab_size output_size embedding_size hidden_size attention_size features"
        return {
            "with --init, whose model has its own": sizes * bool(self.init),
            "without --copy span": "longest_span" * (self.copy != "span"),
            "with --copy none": "output_size objective base_forms" * (self.copy == "none"),
            "with --dropout 0": "dropout_on" * (self.dropout == 0),
            "with a beam of 1": "length_penalty" * (self.beam == 1),
        }


# The sizes, learning rate and patience of the first author's NQG and SEASS code. It clips a summed loss at 5, and ours
# is a mean over 64 examples. The rest is ours: docs/training.md lists the differences.
SQUAD: dict[str, Any] = dict(
    learning_rate=1e-3, warmup=0.0, patience=3, steps=30_000, clip_norm=5 / 64,
    dropout=0.5, dropout_on="readout", valid_every=500, beam=12,
)  # fmt: skip
TOY: dict[str, Any] = dict(
    vocab_size=100, output_size=100, embedding_size=32, hidden_size=64, attention_size=32, features=("answer",),
    learning_rate=1e-2, steps=200, batch_size=32, clip_norm=8.0, dropout=0.0,
    log_every=10, valid_every=100, beam=3, max_length=20,
)  # fmt: skip
SMALL: dict[str, Any] = dict(
    vocab_size=12_000, output_size=1000, embedding_size=128, hidden_size=256, attention_size=48,
    features=FEATURES, objective="marginal",
    learning_rate=3e-3, warmup=0.02, weight_decay=0.1, clip_norm=12.0, dropout=0.25, beam=6, no_repeat_ngram=3,
)  # fmt: skip
OURS: dict[str, Any] = SMALL | dict(selective_read=True, tidy=True)
MEASURED = "max_source_length max_target_length max_length length_penalty batch_size steps valid_every log_every"
PRESETS: dict[str, dict[str, Any]] = {
    "toy": TOY,
    "toy-hard": TOY,
    "own-data": OURS | dict(from_data=tuple(MEASURED.split())),
    "squad-cpu": SMALL | dict(steps=6000, valid_every=2000, length_penalty=1.8),
    "squad-hour": OURS | dict(base_forms=True, steps=8000, valid_every=4000, beam=12, length_penalty=1.3),
    "squad": SQUAD,
    "gigaword": SQUAD | dict(
        vocab_size=50_000, output_size=50_000, features=("none",), tokenized=True,
        patience=6, steps=300_000, valid_every=2000, save_every=2000,
    ),
}  # fmt: skip


def usual_preset(typed: Mapping[str, Any]) -> str:
    """The toy knows 100 words, which is too few for anything but its own data."""
    if "init" in typed:
        notice(f"{typed['init']} has no config.json beside it, so this run gets the toy's settings; give a --preset")
    if "train" not in typed or "vocab_size" in typed or "init" in typed:
        return "toy"
    notice("no --preset: your own data gets --preset own-data")
    return "own-data"
