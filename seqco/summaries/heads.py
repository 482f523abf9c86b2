"""A run's whole `SeqCo`: its BART, and the heads and the target network that only training uses."""

from pathlib import Path

import torch

from seqco.common.errors import check
from seqco.common.flags import with_tuples
from seqco.common.stored.checkpoints import load_checkpoint, unpacking
from seqco.contrast import SeqCo
from seqco.negatives import SeqCoWithNegatives
from seqco.settings import Settings
from seqco.summaries.loading import unpack_summarizer


def load_seqco(run: Path, allow_edits: bool) -> SeqCo:
    path = run if run.is_file() else run / "last.pt"
    only_last = "only a run's last.pt keeps the heads; name a run folder that has one"
    check(path.is_file(), f"{path} does not exist, and {only_last}")
    saved = load_checkpoint(path, "seqco")
    check("state" in saved, f"{path} has only a BART, and {only_last}")
    bart = unpack_summarizer(saved["model"], path, allow_edits).bart
    with unpacking(path), torch.random.fork_rng(devices=[]):  # the caller's random numbers stay
        settings = Settings(**with_tuples(saved["config"]["settings"]))
        check(settings.weights(), f"{run} has the NLL alone, and no heads; train with --contrast")
        options = (settings.similarity, settings.momentum, settings.label_smoothing)
        if settings.negatives:
            seqco: SeqCo = SeqCoWithNegatives(
                bart, settings.weights(), *options, negatives=settings.negatives
            )
        else:
            seqco = SeqCo(bart, settings.weights(), *options)
        seqco.load_state_dict(saved["state"])
    return seqco.eval()
