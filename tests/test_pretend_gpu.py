"""Device mistakes, caught without a GPU. Each test runs in a child process, on the device of
pretend_gpu.py.
"""

import textwrap

import pytest
import torch
from helpers import ROOT, TINY, copy_of_source, edit, in_child, read_log
from test_training import TRAINERS

import seqco

pytestmark = pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend")
    or not (ROOT / torch.__path__[0] / "include/ATen/autocast_mode.h").exists(),
    reason=(
        "this torch lacks the experimental Python backend, or the autocast header, "
        "that the pretend GPU rests on"
    ),
)
EVERY_PAIR = "--contrast x-y x-gen y-gen y-gen-decoder"


def on_gpu(code, source=ROOT):
    start = (
        f"import sys; sys.path += [{str(ROOT / 'tests')!r}]; import pretend_gpu as gpu, "
        f"torch\nwith gpu.Gpu():\n"
    )
    return in_child(source, start + textwrap.indent(textwrap.dedent(code), "    "))


def training(kind, words):
    return f"import train_{kind}; train_{kind}.main({[*words, '--device', 'cuda']!r})\n"


@pytest.mark.parametrize(
    ("kind", "precision", "flags"),
    [
        ("seqco", "fp32", f"{EVERY_PAIR} --negatives 2 --micro-batch-size 3 --sample-every 2"),
        ("seqco", "bf16", f"{EVERY_PAIR} --checkpoint-activations"),
        ("seqco", "bf16", "--contrast x-y --similarity cls --negatives 2"),
        ("copynet", "fp32", "--objective gold --selective-gate"),
        ("copynet", "bf16", "--objective marginal --selective-read --base-forms"),
    ],
)
def test_it_trains_and_resumes_as_a_cpu_does(kind, precision, flags, pairs, tmp_path):
    words = [
        *TINY[kind],
        *flags.split(),
        "--train",
        pairs,
        "--train-size",
        "5",
        "--dropout",
        "0",
        "--valid-size",
        "1",
    ]
    words += ["--max-length", "6", "--resume", "--out"]
    for steps in ("1", "2"):
        TRAINERS[kind].main([*words, str(tmp_path / "cpu"), "--steps", steps])
    words += [str(tmp_path / "gpu"), "--precision", precision, "--steps"]
    printed = on_gpu(training(kind, [*words, "1"]) + training(kind, [*words, "2"]))
    assert printed.count("parameters on gpu:0") == 2 and "after step 1" in printed
    found, expected = (
        [line[key] for line in read_log(tmp_path / run) for key in ("loss", "grad_norm")]
        for run in ("gpu", "cpu")
    )
    assert found == pytest.approx(expected, rel=1e-3 if precision == "fp32" else 0.1)
    assert precision == "fp32" or found != pytest.approx(expected, rel=1e-5)


def test_both_papers_generate_as_on_a_cpu(runs, pairs):
    printed = on_gpu(f"""
        import copynet.__main__, seqco.__main__
        for paper in (seqco, copynet):
            for flags in (["cpu"], ["cuda"], ["cuda", "--precision", "bf16"]):
                print("FROM", flush=True)
                launches = gpu.LAUNCHES.total()
                words = [{runs!r}[paper.__name__], {pairs!r}, "--max-length", "12"]
                words += ["--device", *flags]
                paper.__main__.main(["generate", *words])
                assert (gpu.LAUNCHES.total() > launches) == ("cuda" in flags)
    """)
    outputs = printed.split("FROM")[1:]
    assert (
        outputs[0] == outputs[1]
        and outputs[3] == outputs[4]
        and all(one.count("\n") > 23 for one in outputs)
    )


def test_a_tensor_left_on_the_cpu_fails(runs, pairs, tmp_path):
    edit(
        copy_of_source(tmp_path) / "seqco/cache.py",
        "dtype=torch.bool, device=tokens.device",
        "dtype=torch.bool",
    )
    code = f"import seqco; seqco.load({runs['seqco']!r}, device=DEVICE).summarize('the cat sat')"
    on_gpu(code.replace("DEVICE", "'cpu'"), tmp_path)
    with pytest.raises(AssertionError, match="Expected all tensors to be on the same device"):
        on_gpu(code.replace("DEVICE", "'cuda'"), tmp_path)


def test_an_attention_that_is_written_by_hand_still_gets_a_boolean_mask(runs, tmp_path):
    by_hand = """scores = queries @ keys.mT / queries.size(-1) ** 0.5
        mixed = scores.masked_fill(~torch.cat([mask]), -torch.inf).softmax(dim=-1) @ values"""
    fused = "mixed = F.scaled_dot_product_attention(queries, keys, values, mask, dropout_p=rate)"
    edit(copy_of_source(tmp_path) / "seqco/bart.py", fused, by_hand)
    texts = ["the cat sat on a red mat", "a dog"]
    code = f"import seqco; print(seqco.load({runs['seqco']!r}, device='cuda').summarize({texts}))"
    assert str(seqco.load(runs["seqco"], device="cpu").summarize(texts)) in on_gpu(code, tmp_path)


def test_decoding_seldom_waits_and_finished_documents_change_no_other():
    on_gpu("""
        from benchmarks.counts import counts
        from seqco.bart import Bart, BartConfig
        from seqco.decoding import Decoding
        from seqco.search import ranked_hypotheses, sample
        from seqco.speed.fast_cache import FastCache

        def decoded(bart, x, noise):
            found = ranked_hypotheses(bart, x, decoding, x.new_full((16,), 5), FastCache)
            return sample(bart, x, noise, FastCache), [ranked[0][1] for ranked in found]

        one, two = counts(gpu, layers=1), counts(gpu, layers=2)
        for search, most in {"sampling": 313, "beam search": 344}.items():
            launches, waits = one[search]
            assert launches + 11 * (two[search][0] - launches) <= most and waits <= 0.25
        bart = Bart(BartConfig(12, 16, 2, 16, 1, 1)).eval()
        x, noise = torch.randint(3, 12, (16, 5)), torch.rand(16, 30)
        decoding = Decoding(2, min_length=5, max_length=30, early_stopping=True)
        expected = decoded(bart, x, noise)
        bart, x, noise = (one.to(gpu.DEVICE) for one in (bart, x, noise))
        shrunk = gpu.WAITS["nonzero"]
        assert decoded(bart, x, noise) == expected and gpu.WAITS["nonzero"] > shrunk
    """)
