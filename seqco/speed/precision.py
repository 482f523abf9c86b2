"""What `--precision auto` means for training BART on a CPU."""

import torch

from seqco.bart import Bart
from seqco.common.devices import has_native_bf16

BF16_WIDTH = 512  # bf16 speeds up only the matrix products, which a narrower model has little of


def gains_from_bf16(bart: Bart, device: torch.device) -> bool:
    is_wide = bart.config.width >= BF16_WIDTH
    return device.type == "cpu" and is_wide and has_native_bf16(device)
