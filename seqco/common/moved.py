"""The import paths of earlier releases. Each gives the very module that has taken its place."""

import importlib
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVES = {  # (old package, new package): modules, as old:new where the name changed too
    ("seqco", "seqco.weights"): "hub pretrained tokenizer generation:beam_settings",
    ("seqco", "seqco.training"): "collapse preparing sampling",
    ("seqco", "seqco.summaries"): "lead parts summarizer unsupported options:overrides",
    ("seqco", "seqco.speed"): "thrift",
    ("seqco.common", "seqco.common.cli"): "commands errors launch writing flags:parser generating:jobs "
    "sheets:output_table",
    ("seqco.common", "seqco.common.reading"): "corpus documents examples fields lines sentences records:json_shapes "
    "tables:csv_parquet",
    ("seqco.common", "seqco.common.running"): "batches checkpoints folders log plan processes stopping:processes "
    "plots:curves presets:precedence results:models settings:shared_settings",
    ("seqco.common", "seqco.common.scoring"): "scores references:pairing reports:printing",
    ("copynet", "copynet.text"): "answers forms scoring sources words:treebank",
    ("copynet", "copynet.inference"): "generator outputs quiz options:overrides pictures:explain",
    ("copynet", "copynet.training"): "preparing released:older_runs",
}
NEW_NAMES = {
    f"{old}.{name.split(':')[0]}": f"{new}.{name.split(':')[-1]}"
    for (old, new), names in MOVES.items()
    for name in names.split()
}


class Alias(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(NEW_NAMES[module.__name__])


def find_moved(name: str) -> ModuleSpec | None:
    return ModuleSpec(name, Alias()) if name in NEW_NAMES else None
