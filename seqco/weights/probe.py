"""What bart.py computes for one fixed input, by which we notice that it has been edited.

Checkpoints have stored these values, so the input and the choice of values must never change.
"""

import zlib

import torch
import torch.nn.functional as F
from torch import Tensor

from seqco.bart import BOS, EOS, PAD, Bart, BartConfig
from seqco.common.stored.probes import Probe, in_fp32
from seqco.weights.names import is_barts_own, their_name

# Long enough to show a window of 256 or of 64. Longer ones would make loading slow.
SOURCE_TOKENS = 280
TARGET_TOKENS = 80
TINY = BartConfig(64, width=16, heads=2, hidden=32, encoder_layers=3, decoder_layers=3)
# The last row of `probe(tiny_bart())`'s logits. A test holds these to transformers.
STANDARD_LOGITS = [
    -0.032980, 3.403377, 1.356431, -1.236934, -0.051650, -0.630272, -1.189448, 0.627063,
    -0.940331, 0.438053, -1.058512, 2.821784, 2.490900, -0.971040, 1.626094, -0.243991,
]  # fmt: skip


def fixed_text(bart: Bart, length: int) -> Tensor:
    """(1, length): made-up tokens, and then some padding."""
    length = min(length, bart.config.positions)
    padding = length // 16
    counts = torch.arange(length - padding - 2, device=bart.embedding.device)
    choices = min(bart.config.vocab_size, 997) - 4
    tokens = 4 + (counts * counts + length) % choices
    tokens = F.pad(tokens, (1, 0), value=BOS)
    tokens = F.pad(tokens, (0, 1), value=EOS)
    return F.pad(tokens, (0, padding), value=PAD)[None]


def probe(bart: Bart) -> Probe:
    """Some of the encoder's states, and some logits."""
    x = fixed_text(bart, SOURCE_TOKENS)
    y = fixed_text(bart, TARGET_TOKENS)
    with in_fp32(x.device):
        encoded = bart.eval().encode(x)
        decoded = bart.decode(y, encoded, x != PAD)
        states = encoded[x != PAD][::8]
        logits = bart.logits(decoded[y != PAD][::2])
    # Copies, since torch.save would store the whole tensor behind a slice.
    return [values[:, :16].cpu().clone() for values in (states, logits)]


def is_standard() -> bool:
    """Whether bart.py computes what transformers does, with which every BART folder was trained."""
    try:
        _, logits = probe(tiny_bart())
    except (RuntimeError, IndexError):  # an edit may count on a real model's sizes
        return False
    return torch.allclose(logits[-1], logits.new_tensor(STANDARD_LOGITS), atol=2e-5)


@torch.no_grad()
def tiny_bart() -> Bart:
    """Its weights follow from their names. Any that a reader has added keep their initial value."""
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        bart = Bart(TINY)
    for name, weight in bart.state_dict().items():
        if is_barts_own(name):
            counts = torch.arange(weight.numel(), dtype=torch.float64, device="cpu")
            phase = zlib.crc32(their_name(name).encode()) % 1000
            values = 0.4 * torch.sin(counts * counts % 1009 + phase)
            is_gain = name.endswith("norm.weight")  # near 0, it would hide the layers before it
            weight.copy_(values.view_as(weight) + 1 if is_gain else values.view_as(weight))
    return bart
