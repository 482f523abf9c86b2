"""One piece of timed work for each process, so that its peak memory is its own. speed.py runs and compares them.

python benchmarks/workloads.py NAME JSON_OPTIONS prints one JSON object.
"""

import json
import random
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parent.parent))

import seqco.speed.thrift
from seqco import load
from seqco.bart import EOS, PAD, BartConfig
from seqco.common.reading.examples import read_examples
from seqco.common.running.batches import chunks, pad
from seqco.common.running.shared_settings import Reading
from seqco.contrast import SeqCo
from seqco.search import sample
from seqco.summaries.overrides import Options

BASE, CNN = "facebook/bart-base", "facebook/bart-large-cnn"
Result = dict[str, Any]
Pair = tuple[list[int], list[int]]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    def now() -> float:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    return work(), now() - start


def articles(data: str, count: int) -> list[str]:
    return [example.source for example in read_examples(f"{data}/cnndm/test-200.jsonl", Reading())][:count]


def decode_ours(data: str, device: str, count: int, batch: int = 8, model: str = CNN, **flags: int) -> Result:
    summarizer, texts = load(model, device=device), articles(data, count)
    decoding = summarizer.using(Options(**flags)).decoding
    tokens, seconds = timed(lambda: summarizer.search(texts, decoding, batch))
    return {"seconds": seconds, "tokens": tokens}


def profile_decoding(data: str, device: str, count: int) -> Result:
    """`decode_ours`, with the seconds, operations and bytes read of its matrix products and of its attention."""
    parts: dict[str, list[float]] = {}
    linear, attend = seqco.speed.thrift.linear, seqco.speed.thrift.attend

    def clocked(name: str, is_step: bool, flops: int, read: int, work: Callable[[], Tensor]) -> Tensor:
        result, seconds = timed(work)
        name = f"{'steps' if is_step else 'encoding'}: {name}"
        parts[name] = [a + b for a, b in zip(parts.get(name, [0, 0, 0]), (seconds, flops, read))]
        return result

    def clocked_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        flops = 2 * x.numel() * len(weight)
        return clocked("products", x.shape[:-1].numel() <= 32, flops, weight.nbytes, lambda: linear(x, weight, bias))

    def clocked_attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, dropout: Any) -> Tensor:
        flops, is_step = 4 * queries.numel() * keys.size(2), queries.size(2) == 4  # the beam
        read = keys.nbytes + values.nbytes
        return clocked("attention", is_step, flops, read, lambda: attend(queries, keys, values, bias, dropout))

    seqco.speed.thrift.linear, seqco.speed.thrift.attend = clocked_linear, clocked_attend
    return decode_ours(data, device, count) | {"parts": parts}


def decode_transformers(data: str, device: str, count: int, batch: int) -> Result:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(CNN)
    model, texts = AutoModelForSeq2SeqLM.from_pretrained(CNN).to(device), articles(data, count)

    def work() -> list[list[int]]:
        found: dict[str, list[int]] = {}
        for part in chunks(sorted(texts, key=len), batch):  # sorted, as ours are
            inputs = tokenizer(part, padding=True, truncation=True, max_length=1024, return_tensors="pt").to(device)
            found.update(zip(part, model.generate(**inputs)[:, 1:].tolist()))
        return [found[text][: found[text].index(EOS) + 1] for text in texts]

    tokens, seconds = timed(work)
    return {"seconds": seconds, "tokens": tokens}


def convert_ctranslate2(data: str, device: str, folder: str) -> Result:
    from ctranslate2.converters import TransformersConverter

    if not Path(folder, "model.bin").exists():
        TransformersConverter(CNN).convert(folder, force=True)
    return {}


def decode_ctranslate2(data: str, device: str, count: int, folder: str, kind: str) -> Result:
    from ctranslate2 import Translator

    from seqco.weights.hub import fetch
    from seqco.weights.pretrained import read_tokenizer

    tokenizer, texts = read_tokenizer(fetch(CNN)), articles(data, count)
    engine = Translator(folder, device=device, compute_type=kind, intra_threads=torch.get_num_threads())
    sources = [[tokenizer.tokens[n] for n in tokenizer.encode(text, 1024)] for text in texts]
    options = {"beam_size": 4, "length_penalty": 2.0, "no_repeat_ngram_size": 3, "max_batch_size": 8}
    options |= {"min_decoding_length": 55, "max_decoding_length": 141}
    found, seconds = timed(lambda: engine.translate_batch(sources, target_prefix=[["<s>"]] * count, **options))
    return {"seconds": seconds, "tokens": [[*map(tokenizer.ids.get, one.hypotheses[0]), EOS] for one in found]}


def batches_of(path: str, size: int, updates: int) -> tuple[list[list[Pair]], float]:
    """Random batches, not grouped by length; and the seconds that the BPE takes for one, from a cold cache."""
    from seqco.weights.hub import fetch
    from seqco.weights.pretrained import read_tokenizer

    encode = read_tokenizer(fetch(BASE)).encode
    examples = random.Random(0).sample(list(read_examples(path, Reading())), size * updates)
    pairs, seconds = timed(lambda: [(encode(one.source, 1024), encode(one.targets[0])) for one in examples])
    return [list(batch) for batch in chunks(pairs, size)], seconds / updates


def time_updates(model: torch.nn.Module, backward: Callable[[list[Pair]], None], batches: list[list[Pair]]) -> float:
    """Mean seconds for an update. A short one first allocates the optimiser's state."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=1e-5, fused=True)

    def update(batch: list[Pair]) -> None:
        backward(batch)
        torch.nn.utils.clip_grad_norm_(trained, 0.1)
        optimizer.step()
        if isinstance(model, SeqCo):
            model.update_target()
        optimizer.zero_grad()

    update([(x[:20], y[:10]) for x, y in batches[0][:1]])
    return sum(timed(lambda batch=batch: update(batch))[1] for batch in batches) / len(batches)  # type: ignore[misc]


def update_ours(data: str, device: str, file: str, size: int, updates: int, micro: int, pair: str = "") -> Result:
    batches, bpe_seconds = batches_of(f"{data}/{file}", size, updates)
    bart = load(BASE, device=device).bart
    bart.set_dropout(0.1)
    model, sampling = SeqCo(bart, {pair: 0.004} if pair else {}).to(device), []

    def backward(batch: list[Pair]) -> None:
        x, y = zip(*sorted(batch, key=lambda example: len(example[0])))
        gen: list[list[int]] = []
        if model.needs_samples:  # bart-base has not learnt to stop, so the cap is the targets' mean length
            noise = torch.rand(len(x), sum(map(len, y)) // len(y) - 2, device=device)
            gen, seconds = timed(lambda: sample(bart.eval(), pad(x, PAD, device), noise))
            sampling.append(seconds)
        counts = {"nll": sum(map(len, y)), pair: len(x)}
        for start in range(0, len(x), micro):
            sums = model.train()(*(pad(rows[start : start + micro], PAD, device) for rows in (x, y, gen) if rows))
            model.loss({name: total / counts[name] for name, total in sums.items()}).backward()

    seconds = time_updates(model, backward, batches)
    flops = sum(useful_flops(bart.config, len(x), len(y)) for batch in batches for x, y in batch) / updates
    return {"seconds": seconds, "flops": flops, "bpe_seconds": bpe_seconds, "sampling": sum(sampling[1:]) / updates}


def update_transformers(data: str, device: str, file: str, size: int, updates: int, micro: int) -> Result:
    from transformers import AutoModelForSeq2SeqLM

    batches, _ = batches_of(f"{data}/{file}", size, updates)
    model = AutoModelForSeq2SeqLM.from_pretrained(BASE, dropout=0.1, attention_dropout=0.1, activation_dropout=0.0)
    model.to(device).train()

    def backward(batch: list[Pair]) -> None:
        for part in chunks(sorted(batch, key=lambda example: len(example[0])), micro):
            x, y = pad([x for x, _ in part], PAD, device), pad([y for _, y in part], -100, device)
            share = sum(len(y) for _, y in part) / sum(len(y) for _, y in batch)
            (model(x, attention_mask=x != PAD, labels=y).loss * share).backward()

    return {"seconds": time_updates(model, backward, batches)}


def useful_flops(config: BartConfig, source: int, target: int) -> float:
    """Of an NLL update on one example with no padding: 2 for each multiply-add, and backward costs two forwards."""
    width, feed_forward = config.width, 2 * config.width * config.hidden
    encoder = source * (4 * width**2 + feed_forward + 2 * source * width)
    decoder = target * (6 * width**2 + feed_forward + (2 * source + target) * width) + 2 * source * width**2
    return 6 * (config.encoder_layers * encoder + config.decoder_layers * decoder + target * width * config.vocab_size)


def peaks(data: str, device: str) -> Result:
    """The most arithmetic, and the most reading of memory, that torch does here in a second."""
    a, b, large = (torch.randn(shape, device=device) for shape in ((2048, 3072), (3072, 768), 2**27))
    product, total = (min(timed(work)[1] for _ in range(20)) for work in (lambda: a @ b, large.sum))
    return {"flops": 2 * 2048 * 3072 * 768 / product, "bytes": large.nbytes / total}


def update_copynet(data: str, device: str, copy: str, folder: str) -> Result:
    """The real trainer. With no copying, the vocabulary is cut to the others' output layer, the costly part."""
    import train_copynet

    flags = ["--preset", "squad-cpu", "--train", f"{data}/squad/train-v1.1.json.gz", "--out", folder, "--copy", copy]
    flags += ["--steps", "120", "--log-every", "20", "--valid-size", "2", "--device", device, "--precision", "fp32"]
    train_copynet.main(flags + ["--vocab-size", "1000", "--objective", "gold"] * (copy == "none"))
    lines = [json.loads(line) for line in Path(folder, "log.jsonl").read_text().splitlines()][2:]
    return {"seconds": sum(64 / line["examples_per_second"] for line in lines) / len(lines)}


if __name__ == "__main__":
    result = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else peak
    print(json.dumps(result | {"gib": peak / 2**30}))
