"""A term with a small weight must reach BART whole, beside the NLL's far larger gradient."""

import pytest
import torch
from helpers import TINY, write_pairs
from torch.optim.optimizer import register_optimizer_step_pre_hook

import train_copynet
import train_seqco
from benchmarks.imitation import ImitatedProducts
from seqco.contrast import PAIRS
from seqco.settings import PRESETS
from seqco.training.sampling import Sampler

WEIGHT = min(PRESETS[name]["contrast_weight"] for name in ("cnndm", "nyt", "xsum"))
PARTS = ("embedding", "encoder.layers")


class Stop(Exception):
    pass


def gradients_of(monkeypatch, folder, words, steps):
    """BART's gradient at each of the real trainer's first steps, from weights that stay still."""
    found = []

    def keep(model, *arguments):
        terms = forward_backward(model, *arguments)
        found.append({name: weight.grad.clone() for name, weight in model.bart.named_parameters()})
        if len(found) > steps:
            raise Stop
        return terms

    def same_samples(sampler, examples, keys):  # rounding would change those that are drawn
        return [sampler.batcher.source(example)[-6:] for example in examples]

    forward_backward = train_seqco.forward_backward
    with monkeypatch.context() as patch, ImitatedProducts(), pytest.raises(Stop):
        patch.setattr(train_seqco, "forward_backward", keep)
        patch.setattr(Sampler, "draw", same_samples)
        patch.setattr("seqco.common.training.validation.Validator.try_out", lambda _: None)
        patch.setattr("seqco.training.monitor.Monitor.measure", lambda _: {})
        patch.setattr("seqco.training.monitor.Monitor.watch", lambda *_: {})
        train_seqco.main([*words, "--learning-rate", "0", "--out", str(folder)])
    return found[1:]  # the first is the dry run's


def term_gradients(monkeypatch, folder, words, term, steps, parts):
    """For each part of BART, what a term adds to its gradient in fp32, and in bf16."""
    found = {part: [] for part in parts}
    for precision in ("fp32", "bf16"):
        both = []
        for contrast in (term, "none"):
            flags = [*words, "--precision", precision, "--contrast", contrast]
            both.append(gradients_of(monkeypatch, folder / precision / contrast, flags, steps))
        for part in parts:
            added = []
            for ours, nll in zip(*both):
                added += [(ours[name] - nll[name]).flatten() for name in ours if part in name]
            found[part].append(torch.cat(added).double())
    return found


@pytest.mark.parametrize(
    "flags",
    ["", "--width 144 --checkpoint-activations", "--micro-batch-size 2"],
    ids=["plain", "the CPU's kernels", "micro-batches"],
)
def test_bf16_keeps_every_value_of_the_gradient_of_y_gen(flags, pairs, tmp_path, monkeypatch):
    words = [*TINY["seqco"], *flags.split(), "--train", pairs]
    found = term_gradients(monkeypatch, tmp_path, words, f"y-gen={WEIGHT}", 1, PARTS)
    for part, (exact, rounded) in found.items():
        assert (rounded - exact).norm() < 0.05 * exact.norm(), part


@pytest.mark.slow
@pytest.mark.parametrize(
    ("term", "tolerance"),
    [
        *((f"{pair}={WEIGHT}", 0.05) for pair in PAIRS if pair != "y-gen"),
        # Beside its NLL, a tiny BART's term is far larger than bart-base's. This makes them alike.
        *((f"{pair}={WEIGHT / 30}", 0.1) for pair in ("x-y", "x-gen")),
    ],
)
def test_bf16_keeps_the_gradient_of_every_pair_on_average(term, tolerance, tmp_path, monkeypatch):
    """A pair with x, or with the decoder, shares the NLL's backward pass and so its rounding."""
    words = [*TINY["seqco"], "--train", write_pairs(tmp_path / "pairs.jsonl", 600)]
    found = term_gradients(monkeypatch, tmp_path, words, term, 50, PARTS)
    for part, (exact, rounded) in found.items():
        assert float(rounded @ exact / (exact @ exact)) == pytest.approx(1, abs=tolerance), part


@pytest.mark.real
def test_bart_base_gets_the_whole_gradient_of_the_cnndm_preset(tmp_path, monkeypatch):
    file = write_pairs(tmp_path / "pairs.jsonl", 4)
    words = f"--preset cnndm --init facebook/bart-base --train {file} --batch-size 2 --dropout 0"
    words += " --device cpu --sample-every 1"
    monkeypatch.setattr("seqco.common.training.runs.Run.try_saving", lambda _: None)
    monkeypatch.setattr(train_seqco, "check_cache", lambda *_: None)
    found = term_gradients(monkeypatch, tmp_path, words.split(), "y-gen", 1, ["encoder.layers"])
    [(exact, rounded)] = found.values()
    assert (rounded - exact).norm() < 0.1 * exact.norm()


def test_seqcopynet_adds_the_gradients_of_its_steps_in_fp32(pairs, tmp_path):
    """A sum that was made in bf16 would have only 8 bits."""
    flags = ["--steps", "1", "--precision", "bf16", "--clip-norm", "1e9", "--out", str(tmp_path)]
    shares = []

    def look(optimizer, *_):
        for weight in optimizer.param_groups[0]["params"]:
            if weight.shape == (36, 12):  # the decoder's GRU, from its state
                shares.append((weight.grad == weight.grad.bfloat16()).float().mean())

    with register_optimizer_step_pre_hook(look):
        train_copynet.main([*TINY["copynet"], "--train", pairs, *flags])
    assert shares and max(shares) < 0.5
