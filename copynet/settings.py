"""SeqCopyNet's flags and presets. The shared ones are in seqco/common/training/arguments.py."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from copynet.tokens import FEATURES, NQG_FEATURES
from seqco.common.errors import check
from seqco.common.flags import Flags, Values, flag
from seqco.common.inference.finishing import Finishing
from seqco.common.reading.options import Reading
from seqco.common.reading.sentences import BOUNDARIES
from seqco.common.training.arguments import Training, steps_for

# A GRU can read any length, so memory sets these limits.
MOST_SOURCE_WORDS = 2000
MOST_TARGET_WORDS = 1000

TOY: Values = dict(
    vocab_size=100, output_size=100, embedding_size=32, hidden_size=64, attention_size=32,
    features=("answer",), max_source_length=100,
    learning_rate=1e-2, steps=200, batch_size=32, clip_norm=8.0, dropout=0.0,
    log_every=10, valid_every=100, decode_batch_size=64,
    beam=3, max_length=20,
)  # fmt: skip
SMALL: Values = dict(
    vocab_size=12_000, output_size=1000, embedding_size=128, hidden_size=256, attention_size=48,
    features=FEATURES, max_source_length=100, objective="marginal",
    learning_rate=3e-3, warmup=0.02, weight_decay=0.1, clip_norm=12.0, dropout=0.25,
    decode_batch_size=64, beam=6, no_repeat_ngram=3,
)  # fmt: skip
OWN_DATA: Values = SMALL | dict(
    selective_read=True, tidy=True,
    from_data=(
        "max_source_length", "max_target_length", "max_length", "length_penalty",
        "batch_size", "steps", "valid_every", "log_every",
    ),
)  # fmt: skip
SQUAD_HOUR: Values = SMALL | dict(
    selective_read=True, base_forms=True, tidy=True,
    steps=8000, valid_every=4000, beam=12, length_penalty=1.3,
)  # fmt: skip
# The sizes, the learning rate and the patience are those of the first author's NQG and SEASS code.
# It clips a summed loss at 5, and our loss is a mean over 64 examples.
SQUAD: Values = dict(
    learning_rate=1e-3, warmup=0.0, patience=3, steps=30_000, clip_norm=5 / 64,
    dropout=0.5, dropout_on="readout", max_source_length=100,
    valid_every=500, decode_batch_size=64, beam=12,
)  # fmt: skip
GIGAWORD: Values = SQUAD | dict(
    vocab_size=50_000, output_size=50_000, features=("none",), tokenized=True,
    patience=6, steps=300_000, valid_every=2000, save_every=2000,
)  # fmt: skip
PRESETS: dict[str, Values] = {
    "toy": TOY,
    "toy-hard": TOY,
    "own-data": OWN_DATA,
    "squad-cpu": SMALL | dict(steps=6000, valid_every=2000, length_penalty=1.8),
    "squad-hour": SQUAD_HOUR,
    "squad": SQUAD,
    "gigaword": GIGAWORD,
}
# What `generate` changes in the poster's protocol, as a command and from Python.
FOR_READERS: Values = dict(split_long=True, whole_sentences=True, tidy=True)


@dataclass(frozen=True)
class Words(Flags):
    """Questions and tokens."""

    answer_field: str | None = flag(None, "the field or column with the answer to ask about")
    tokenized: bool | None = flag(None, "the files hold tokens already, so split only at spaces")


@dataclass(frozen=True)
class Overrides(Flags):
    """Decoding (by default, as the run's own settings say)."""

    beam: int | None = flag(
        None, "the number of hypotheses of each length; 1 is the poster's greedy", low=1, high=256
    )
    length_penalty: float | None = flag(
        None, "a score is divided by its length to this power", low=-10, high=10
    )
    max_length: int | None = flag(
        None, "the most words in an output", low=1, high=MOST_TARGET_WORDS
    )
    no_repeat_ngram: int | None = flag(
        None, "never repeat a run of N words; 0 allows every repeat", low=0
    )
    tidy: bool | None = flag(
        None, "ban the unknown word, and a question's doubled word or own answer (on in generate)"
    )
    max_source_length: int | None = flag(
        None, "the most words of a source that are read at once, or trained on", low=1
    )


@dataclass(frozen=True)
class LongSources(Flags):
    """Long sources."""

    split_long: bool = flag(
        False,
        "summarize a source that is over the limit part by part, and join the parts' outputs; "
        "--max-length holds for each part (on in generate, off in evaluate)",
    )


@dataclass(frozen=True)
class Options(Words, Overrides, LongSources, Finishing):
    """All that a command or a Python call can change in how a run generates."""

    show_spans: bool = flag(False, "")
    pick_answers: int | None = flag(None, "", low=1)
    most_questions: int | None = flag(None, "", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.most_questions:
            check(self.pick_answers, "--most-questions needs --pick-answers N; add it")


@dataclass(frozen=True)
class Settings(Training, Reading, Words, Overrides):
    """The model and its loss."""

    kind = "copynet"
    presets = PRESETS
    sizes = ("embedding_size", "hidden_size", "attention_size", "features")

    copy: Literal["span", "word", "none"] = flag(
        "span", "copy whole spans, as SeqCopyNet does, or single words, or nothing"
    )
    objective: Literal["gold", "marginal"] = flag(
        "gold", "train on the one path of actions that a rule chooses, or on all paths"
    )
    features: tuple[str, ...] = flag(
        NQG_FEATURES,
        f"the tags of source words: none, or any of {', '.join(FEATURES)}",
        metavar="NAME",
    )
    selective_gate: bool = flag(False, "put SEASS's gate on the encoder")
    selective_read: bool = flag(
        False, "tell the decoder where in the source it is; the poster does not"
    )
    base_forms: bool = flag(False, "let a copied word take its base form; needs --selective-read")
    longest_span: int = flag(5, "the most words in one copy", low=1, high=100)
    vocab_size: int = flag(20_000, "the number of words that have an embedding", low=3)
    output_size: int = flag(20_000, "the number of words that a copying model can generate", low=3)
    embedding_size: int = flag(300, "the size of a word's embedding", low=1)
    hidden_size: int = flag(
        512, "the size of the decoder's state, and of the encoder's two together", low=2
    )
    attention_size: int = flag(512, "the inner size of the attention and the pointer", low=1)
    dropout_on: Literal["inputs", "readout"] = flag(
        "inputs", "apply dropout to the embeddings and the memory, or to the maxout layer"
    )
    patience: int = flag(
        0,
        "halve the learning rate after N validations with no new best; 0 lowers it linearly",
        low=0,
    )
    max_target_length: int = flag(100, "the most words of a target that are trained on", low=1)

    # These have no flag. A run keeps them, so that it resumes on the same data in the same order.
    sort_window: int = 100  # a GRU pays for every padded word
    sort_by_source: bool = False  # and not by the target first
    boundaries: tuple[str, ...] = tuple(BOUNDARIES)  # at which the answer's sentence ends
    exact_answers: bool = False  # an answer must be spelt as in its source, and be at its offset
    cut_to_answers: bool = False  # a summary's source is cut to an answer's sentence too

    def __post_init__(self) -> None:
        super().__post_init__()
        rule = "--hidden-size must be even, for two directions"
        check(self.hidden_size % 2 == 0, f"{rule}: {self.hidden_size}")
        if self.base_forms:
            fix = "add it, or --no-base-forms"
            check(self.selective_read, f"--base-forms needs --selective-read; {fix}")
        are_known = self.features == ("none",) or set(self.features) <= set(FEATURES)
        check(are_known, f"--features takes none, or any of {', '.join(FEATURES)}")

    @staticmethod
    def usual_preset(typed: Values) -> str:
        return "own-data"

    def measure(self, lengths: np.ndarray, examples: int, questions: bool) -> Values:
        """What `--preset own-data` takes from the (N, 2) lengths of some sources and targets.

        Each value follows those before it, whether they were measured or typed.
        """
        target_limit = self.chosen("max_target_length", MOST_TARGET_WORDS)
        long_target = min(target_limit, np.percentile(lengths[:, 1], 99))

        # Four epochs. A small set gets more, up to 30, to make 600 steps of the usual size.
        usual_batch_size = 64 if examples > 5000 else 16
        usual_epoch = math.ceil(examples / usual_batch_size)
        epochs = self.epochs or min(max(4, 600 / usual_epoch), 30)
        batch_size = self.chosen("batch_size", usual_batch_size)
        steps = steps_for(epochs, examples, batch_size)
        if not self.epochs:
            steps = self.chosen("steps", steps)
        return dict(
            max_source_length=MOST_SOURCE_WORDS,
            max_target_length=target_limit,
            max_length=min(int(long_target * 1.25) + 5, MOST_TARGET_WORDS),
            length_penalty=1.3 if questions else 1.0,
            batch_size=batch_size,
            steps=steps,
            valid_every=min(2000, math.ceil(steps / 4)),
            log_every=min(100, math.ceil(steps / 30)),
        )
