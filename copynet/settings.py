"""SeqCopyNet's flags and presets. The flags that both papers have are in seqco/common/settings.py."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from copynet.text.sources import FEATURES, NQG_FEATURES
from seqco.common.errors import check
from seqco.common.flags import Flags, flag
from seqco.common.reading.sentences import BOUNDARIES
from seqco.common.settings import Finishing, Reading, Training

# A GRU can read any length, so memory sets these limits.
MOST_SOURCE_WORDS, MOST_TARGET_WORDS = 2000, 1000

# The sizes, learning rate and patience of the first author's NQG and SEASS code. It clips a summed loss at 5, and ours
# is a mean over 64 examples. The rest is ours: docs/training.md lists the differences.
SQUAD: dict[str, Any] = dict(
    learning_rate=1e-3, warmup=0.0, patience=3, steps=30_000, clip_norm=5 / 64,
    dropout=0.5, dropout_on="readout", valid_every=500, beam=12, max_source_length=100, decode_batch_size=64,
)  # fmt: skip
TOY: dict[str, Any] = dict(
    vocab_size=100, output_size=100, embedding_size=32, hidden_size=64, attention_size=32, features=("answer",),
    learning_rate=1e-2, steps=200, batch_size=32, clip_norm=8.0, dropout=0.0,
    log_every=10, valid_every=100, beam=3, max_length=20, max_source_length=100, decode_batch_size=64,
)  # fmt: skip
SMALL: dict[str, Any] = dict(
    vocab_size=12_000, output_size=1000, embedding_size=128, hidden_size=256, attention_size=48,
    features=FEATURES, objective="marginal", max_source_length=100, decode_batch_size=64,
    learning_rate=3e-3, warmup=0.02, weight_decay=0.1, clip_norm=12.0, dropout=0.25, beam=6, no_repeat_ngram=3,
)  # fmt: skip
OURS: dict[str, Any] = SMALL | dict(selective_read=True, tidy=True)
MEASURED = "max_source_length max_target_length max_length length_penalty batch_size steps valid_every log_every"
PRESETS: dict[str, dict[str, Any]] = {
    "toy": TOY,
    "toy-hard": TOY,
    "own-data": OURS | dict(from_data=MEASURED.split()),
    "squad-cpu": SMALL | dict(steps=6000, valid_every=2000, length_penalty=1.8),
    "squad-hour": OURS | dict(base_forms=True, steps=8000, valid_every=4000, beam=12, length_penalty=1.3),
    "squad": SQUAD,
    "gigaword": SQUAD | dict(
        vocab_size=50_000, output_size=50_000, features=("none",), tokenized=True,
        patience=6, steps=300_000, valid_every=2000, save_every=2000,
    ),
}  # fmt: skip
FOR_READERS: Any = dict(split_long=True, whole_sentences=True, tidy=True)  # `generate`, as a command and from Python


@dataclass(frozen=True)
class Words(Flags):
    """Questions and tokens."""

    answer_field: str | None = flag(None, "the field or column with the answer to ask about")
    tokenized: bool | None = flag(None, "the files hold tokens already: split them at spaces only")


@dataclass(frozen=True)
class Overrides(Flags):
    """Decoding (unset: as the run's own settings say)."""

    beam: int | None = flag(None, "hypotheses of each length; 1 is the poster's greedy decoding", low=1, high=256)
    length_penalty: float | None = flag(None, "scores are divided by length to this power", low=-10, high=10)
    max_length: int | None = flag(None, "most words in an output", low=1, high=MOST_TARGET_WORDS)
    no_repeat_ngram: int | None = flag(None, "never repeat this many words in a row; 0 allows it", low=0)
    tidy: bool | None = flag(None, "ban the unknown word and a question's doubled word or answer; on in generate")
    max_source_length: int | None = flag(None, "words of a source that are read at once, or trained on", low=1)


@dataclass(frozen=True)
class Options(Words, Overrides, Finishing):
    """All that a command or a Python call can change in how a run generates."""

    show_spans: bool = False
    pick_answers: int | None = flag(None, "", low=1)
    most_questions: int | None = flag(None, "", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check(self.pick_answers or not self.most_questions, "--most-questions needs --pick-answers N; add it")


@dataclass(frozen=True)
class Settings(Training, Reading, Words, Overrides):
    """The model and its loss."""

    kind, presets = "copynet", PRESETS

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
    # These have no flag. A run keeps them, so that it resumes on the data and in the order that it began with.
    sort_window: int = 100  # a GRU pays for every padded word
    sort_by_source: bool = False  # and not by the target first
    boundaries: tuple[str, ...] = tuple(BOUNDARIES)  # at which the answer's sentence ends
    exact_answers: bool = False  # an answer must be spelt as in its source, and be at its offset
    cut_to_answers: bool = False  # a summary's source is cut to an answer's sentence too

    def __post_init__(self) -> None:
        super().__post_init__()
        check(self.hidden_size % 2 == 0, f"--hidden-size must be even, for two directions: {self.hidden_size}")
        check(
            self.selective_read or not self.base_forms,
            "--base-forms needs --selective-read; add it, or --no-base-forms",
        )
        known = self.features == ("none",) or set(self.features) <= set(FEATURES)
        check(known, f"--features takes none, or any of {', '.join(FEATURES)}")

    @staticmethod
    def usual_preset(typed: Mapping[str, Any]) -> str:
        return "own-data"

    def idle_flags(self) -> dict[str, str]:
        sizes = "vocab_size output_size embedding_size hidden_size attention_size features"
        return {
            "with --init, whose model has its own": sizes * bool(self.init),
            "without --copy span": "longest_span" * (self.copy != "span"),
            "with --copy none": "output_size objective base_forms" * (self.copy == "none"),
            "with --dropout 0": "dropout_on" * (self.dropout == 0),
            "with a beam of 1": "length_penalty" * (self.beam == 1),
        }

    def measure(self, lengths: np.ndarray, examples: int, questions: bool) -> dict[str, Any]:
        """What `--preset own-data` takes from the (N, 2) lengths of a sample. It cuts no text that memory can hold."""
        batch_size = 64 if examples > 5000 else 16
        per_epoch = math.ceil(examples / batch_size)
        steps = min(max(4 * per_epoch, 600), 30 * per_epoch)
        return dict(
            max_source_length=MOST_SOURCE_WORDS, max_target_length=MOST_TARGET_WORDS,
            max_length=min(int(np.percentile(lengths[:, 1], 99) * 1.25) + 5, MOST_TARGET_WORDS),
            length_penalty=1.3 if questions else 1.0, batch_size=batch_size, steps=steps,
            valid_every=min(2000, math.ceil(steps / 4)), log_every=min(100, math.ceil(steps / 30)),
        )  # fmt: skip
