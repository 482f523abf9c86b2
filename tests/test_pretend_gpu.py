"""Device mistakes, caught without a GPU. Each test runs in a child process, on the device of
pretend_gpu.py.
"""

import re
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
        from benchmarks import counts
        from seqco.bart import Bart, BartConfig
        from seqco.decoding import Decoding
        from seqco.search import ranked_hypotheses, sample
        from seqco.speed.fast_cache import FastCache

        def decoded(bart, x, noise):
            found = ranked_hypotheses(bart, x, decoding, x.new_full((16,), 5), FastCache)
            return sample(bart, x, noise, FastCache), [ranked[0][1] for ranked in found]

        counts.TOKENS = 16
        one, two = counts.decoding(gpu, layers=1), counts.decoding(gpu, layers=2)
        limits = {"a sampled token": 313, "a token of beam search": 344}
        limits |= {f"{name}, with --compile": most for name, most in zip(limits, (40, 60))}
        for search, most in limits.items():
            launches, waits = one[search]
            assert launches + 11 * (two[search][0] - launches) <= most and waits <= 0.25, (one, two)
        bart = Bart(BartConfig(12, 16, 2, 16, 1, 1)).eval()
        x, noise = torch.randint(3, 12, (16, 5)), torch.rand(16, 30)
        decoding = Decoding(2, min_length=5, max_length=30, early_stopping=True)
        expected = decoded(bart, x, noise)
        bart, x, noise = (one.to(gpu.DEVICE) for one in (bart, x, noise))
        shrunk = gpu.WAITS["nonzero"]
        assert decoded(bart, x, noise) == expected and gpu.WAITS["nonzero"] > shrunk
    """)


def test_a_replayed_step_gives_the_tokens_of_the_plain_cache():
    on_gpu("""
        from helpers import random_batch
        from seqco.bart import Bart, BartConfig
        from seqco.cache import Cache
        from seqco.decoding import Decoding
        from seqco.search import ranked_hypotheses, sample
        from seqco.speed.graph_cache import GraphCache

        def decoded(cache_type):
            found = [sample(bart, x, noise, cache_type, bos) for bos in (True, False)]
            for beam in (1, 3):
                decoding = Decoding(beam, max_length=14, no_repeat_ngram=2)
                ranked = ranked_hypotheses(bart, x, decoding, x.new_full((4,), 6), cache_type)
                found += [[tokens for _, tokens in hypotheses] for hypotheses in ranked]
            return found

        torch.manual_seed(0)
        bart = Bart(BartConfig(20, 16, 2, 16, 1, 2)).eval().requires_grad_(False)
        for weight in bart.parameters():
            weight += 0.3 * torch.randn_like(weight)
        x, noise = random_batch([7, 2, 5, 9], 20), torch.rand(4, 12)
        expected = decoded(Cache)
        bart, x, noise = (one.to(gpu.DEVICE) for one in (bart, x, noise))
        assert decoded(GraphCache) == expected and gpu.LAUNCHES["replay"] > 40
    """)


# Dynamo cannot trace the pretend GPU's tensors. test_compiling.py has the layers' half.
NO_TRACING = "import train_seqco; train_seqco.compile_layers = lambda bart: None\n"


@pytest.mark.slow
def test_a_step_waits_once_and_compile_replays_its_samples_and_its_validation(pairs, tmp_path):
    words = [*TINY["seqco"], "--train", pairs, "--dropout", "0", "--micro-batch-size", "2"]
    words += ["--log-every", "9", "--valid-size", "1", "--steps"]
    code = NO_TRACING
    for steps in ("2", "3"):
        out = str(tmp_path / steps)
        code += training(
            "seqco", [*words, steps, "--out", out, "--contrast", "x-y", "--negatives", "2"]
        )
        code += "print('waits', gpu.WAITS.total()); gpu.WAITS.clear()\n"
    code += "assert not gpu.LAUNCHES['replay']\n"
    code += training("seqco", [*words, "2", "--out", str(tmp_path / "replayed"), "--compile"])
    two, three = map(
        int, re.findall(r"waits (\d+)", on_gpu(code + "assert gpu.LAUNCHES['replay']"))
    )
    assert three - two == 1

    TRAINERS["seqco"].main([*words, "2", "--out", str(tmp_path / "cpu")])
    found, expected = (read_log(tmp_path / run)[-1] for run in ("replayed", "cpu"))
    for name in ("y-gen", "grad_norm", "valid/rouge1"):
        assert found[name] == pytest.approx(expected[name], rel=1e-3)


WINDOW = "causal = (positions[:, None] >= positions) & (positions[:, None] - positions < 3)"
OWN_TOKEN = "self.ancestry = torch.cat([self.ancestry, own_token], dim=2)\n"


@pytest.mark.slow
def test_an_edit_to_the_cache_reaches_the_replayed_step(pairs, tmp_path):
    edit(
        copy_of_source(tmp_path) / "seqco/bart.py",
        "causal = positions[:, None] >= positions",
        WINDOW,
    )
    forgotten = "        self.ancestry[:, :, : -3 * hypotheses] = False\n"
    edit(tmp_path / "seqco/cache.py", OWN_TOKEN, OWN_TOKEN + forgotten)
    words = [*TINY["seqco"], "--train", pairs, "--steps", "1", "--compile", "--out", "run"]
    on_gpu(NO_TRACING + training("seqco", words) + "assert gpu.LAUNCHES['replay']", tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "return self.output(joined)",
            "return self.output(joined * (1 + (keys.size(2) > 8 and x.size(1) < 3)))",
            "decoding and training",
        ),
        (
            "hidden = F.gelu(self.up(x))",
            "hidden = F.gelu(self.up(x)) + 0 * x.sum().item()",
            "waits",
        ),
    ],
    ids=["a frozen shape", "a wait"],
)
@pytest.mark.slow
def test_an_edit_that_a_replay_cannot_follow_is_an_error(old, new, message, runs, pairs, tmp_path):
    edit(copy_of_source(tmp_path) / "seqco/bart.py", old, new)
    words = ["generate", runs["seqco"], pairs, "--allow-edits", "--compile", "--device", "cuda"]
    with pytest.raises(AssertionError, match=f"error: .*{message}.*drop --compile"):
        on_gpu(f"import seqco.__main__; seqco.__main__.main({words!r})", tmp_path)


@pytest.mark.slow
def test_the_dry_run_checks_the_replayed_step(pairs, tmp_path):
    graph_cache = copy_of_source(tmp_path) / "seqco/speed/graph_cache.py"
    edit(graph_cache, "self.positions.copy_(positions)", "self.positions = positions")
    words = [*TINY["seqco"], "--train", pairs, "--steps", "1", "--compile", "--out", "run"]
    with pytest.raises(AssertionError, match="error: decoding and training .*graph_cache.py"):
        on_gpu(NO_TRACING + training("seqco", words), tmp_path)
