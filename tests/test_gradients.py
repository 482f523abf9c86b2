"""A term with a small weight must reach BART whole, beside the NLL's far larger gradient."""

import pytest
import torch
from helpers import TINY
from torch.optim.optimizer import register_optimizer_step_pre_hook

import train_copynet
import train_seqco
from benchmarks.imitation import ImitatedProducts
from seqco.contrast import PAIRS
from seqco.settings import PRESETS
from seqco.training.sampling import Sampler

WEIGHT = min(PRESETS[name]["contrast_weight"] for name in ("cnndm", "nyt", "xsum"))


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


@pytest.mark.parametrize(
    ("pair", "flags", "steps"),
    [
        ("y-gen", "", 1),
        ("y-gen", "--width 144 --checkpoint-activations", 1),  # with the CPU's own kernels
        ("y-gen", "--similarity cls --micro-batch-size 2", 1),
        *(pytest.param(pair, "", 40, marks=pytest.mark.slow) for pair in PAIRS if pair != "y-gen"),
    ],
)
def test_bf16_keeps_a_terms_gradient(pair, flags, steps, pairs, tmp_path, monkeypatch):
    """The other pairs share the NLL's backward pass. Its rounding is noise, which steps average."""

    def gradients(contrast, precision):
        words = [*TINY["seqco"], *flags.split(), "--train", pairs, "--precision", precision]
        folder = tmp_path / f"{contrast}-{precision}"
        return gradients_of(monkeypatch, folder, [*words, "--contrast", contrast], steps)

    def of_the_term(precision, weight):
        both = zip(gradients(f"{pair}={weight}", precision), gradients("none", precision))
        return [{name: ours[name] - nll[name] for name in ours} for ours, nll in both]

    exact = of_the_term("fp32", WEIGHT)
    rounded = of_the_term("bf16", WEIGHT)
    for part in ("embedding", "encoder.layers"):
        true, found = (
            torch.cat([step[name].flatten() for step in side for name in step if part in name])
            for side in (exact, rounded)
        )
        kept = float(found.double() @ true.double() / true.double().square().sum())
        assert kept == pytest.approx(1, abs=0.02 if pair == "y-gen" else 0.06), part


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
