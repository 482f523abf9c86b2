"""Count what a GPU would be asked to do: operator calls, and the times that Python would have to wait for it.

python -m benchmarks.counts

It runs on a CPU, with tensors that say they are not on one, so that the code takes its GPU branches.
"""

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from copynet import decoding as copynet_decoding
from copynet.copying import SeqCopyNet
from copynet.search import search
from copynet.seq2seq import Config
from copynet.text.sources import encode_source
from copynet.vocabulary import CONTROL_WORDS, END, Vocabulary
from seqco.bart import EOS, Bart, BartConfig
from seqco.common.reading.examples import Example
from seqco.contrast import SeqCo
from seqco.decoding import Decoding
from seqco.search import beam_search, sample
from seqco.speed.thrift import speed_up

STEPS = 64


class Counter(TorchDispatchMode):
    calls, launches, waits = 0, 0, 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        name = operator.overloadpacket.__name__
        by_mask = (
            name.startswith("index")
            and isinstance(args[1], list)
            and any(getattr(one, "dtype", 0) == torch.bool for one in args[1])
        )
        self.calls += 1
        self.launches += not operator.is_view and name != "_unsafe_view"
        self.waits += by_mask or name in ("_local_scalar_dense", "nonzero", "equal")
        return operator(*args, **options or {})


def count(work: Callable[[], Any]) -> tuple[int, int, int]:
    """Calls; those of them that are not mere views; and waits, which read a value back or send a list over."""
    tolist, tensor, counter = torch.Tensor.tolist, torch.tensor, Counter()

    def read_back(values: torch.Tensor) -> Any:
        counter.waits += 1
        return tolist(values)

    def send(*args: Any, **options: Any) -> torch.Tensor:
        counter.waits += "device" in options
        return tensor(*args, **options)

    with patch.multiple(torch.Tensor, is_cpu=False, tolist=read_back), patch("torch.tensor", send), counter:
        work()
    return counter.calls, counter.launches, counter.waits


def counts(layers: int) -> dict[str, tuple[float, ...]]:
    torch.manual_seed(0)
    config = BartConfig(50, 16, 2, 16, layers, layers)
    bart, x = speed_up(Bart(config)).eval(), torch.randint(4, 50, (4, 9))
    bart.logits_bias[EOS] = -100  # no hypothesis ends, in either model
    copynet = SeqCopyNet(Config(4, 4, 8, 8, 8)).eval()
    copynet.readout.words.bias.data[END] = -100
    vocabulary = Vocabulary([*CONTROL_WORDS, "a", "b"], 4, {}, {})
    sources = [encode_source(Example("a b c d e f g"), 100, False)] * 4
    searches: dict[str, Callable[[int], Any]] = {
        "a step of sampling": lambda steps: sample(bart, x, torch.rand(4, steps)),
        "a step of beam search": lambda steps: beam_search(bart, x, Decoding(4, 2.0, 200, steps, 3)),
        "a length in SeqCopyNet's search": lambda steps: search(
            copynet, vocabulary, sources, copynet_decoding.Decoding(4, 3, steps)
        ),
    }
    found = {}
    for name, run in searches.items():  # the difference between two lengths leaves out the start and the end
        short, long = (count(lambda run=run, steps=steps: run(steps)) for steps in (16, 16 + STEPS))  # type: ignore[misc]
        found[name] = tuple((more - fewer) / STEPS for fewer, more in zip(short, long))
    seqco = SeqCo(bart, {"y-gen": 0.5})
    return found | {"a y-gen training pass": count(lambda: seqco.loss(seqco(x, x[:, :5], x[:, :6])).backward())}


if __name__ == "__main__":
    print("| bart-large's 12 + 12 layers | calls | without views | waits |\n|---|---|---|---|")
    for name, row in counts(layers=12).items():
        print(f"| {name} | {' | '.join(f'{round(value, 2):g}' for value in row)} |")
