"""What is computed is what was asked for, and a file is read right or refused with its cause."""

import csv
import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import sacrebleu
import torch
from helpers import error_of, write
from test_commands import MAINS, both, from_python
from test_training import TRAINERS

import train_seqco
from seqco.bart import Bart, BartConfig
from seqco.common import devices
from seqco.common.reading.examples import Example
from seqco.common.reading.reader import read_examples
from seqco.common.scoring.scores import Scorer
from seqco.common.stored.migration import migrate_config
from seqco.common.training.parsing import parse_settings
from seqco.common.training.settings import Training
from seqco.common.training.splits import load_data

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def fitted(kind, examples, flags=""):
    settings, _ = parse_settings(TRAINERS[kind].Settings, ["--train", "x", *flags.split()])
    lengths = np.array([[600, 40]] * 10)
    rest = (1024, False) if kind == "seqco" else (False,)
    return settings.fit_to_data(settings.measure(lengths, examples, *rest), examples)


@pytest.mark.parametrize(("size", "steps"), [(64, 688), (4, 11_000), (512, 88)])
def test_a_typed_batch_size_keeps_seqcopynets_epochs(size, steps):
    settings = fitted("copynet", 11_000, f"--batch-size {size}")
    assert (settings.steps, settings.valid_every) == (steps, min(2000, steps // 4))


def test_what_is_measured_follows_what_is_typed():
    assert fitted("copynet", 11_000).steps == 688 and fitted("copynet", 1000).steps == 600
    assert fitted("copynet", 11_000, "--steps 40").valid_every == 10
    assert fitted("copynet", 11_000, "--epochs 1").valid_every == 43
    assert fitted("copynet", 11_000, "--max-target-length 8").max_length == 15
    settings = fitted("seqco", 2000, "--batch-size 64")
    assert (settings.steps, settings.valid_every, settings.log_every) == (96, 32, 3)
    settings = fitted("seqco", 2000, "--max-source-length 100 --max-target-length 20")
    assert (settings.micro_batch_size, settings.min_length) == (8, 20)


@pytest.mark.parametrize(
    "reference",
    [
        "Beyoncé's tour costs $4.5m, e.g. in the U.S.",
        "Việt Nam đã ký “hiệp định” trị giá 4.5 tỷ, hôm qua.",
        "The α-helix of Zoë's protein costs $4.5m—twice that.",
    ],
)
def test_bleu_is_sacrebleus_default_for_the_latin_alphabet(reference):
    output = reference.replace("4.5", "5.5").replace("'s", "")
    expected = sacrebleu.corpus_bleu([output], [[reference]]).score
    assert Scorer([[reference]]).scores([output])["bleu"] == pytest.approx(expected)


@both
def test_an_unknown_option_lists_the_known_ones(kind, runs):
    with pytest.raises(ValueError, match="no option num_beams; the options are .*beam"):
        from_python(kind, runs[kind])("a cat", num_beams=2)


def test_fp32_keeps_tf32_out_of_a_gru(runs, monkeypatch):
    cudnn, seen = torch.backends.cudnn, []
    monkeypatch.setattr(
        "copynet.inference.generator.search", lambda *_: seen.append(cudnn.rnn.fp32_precision) or []
    )
    from_python("copynet", runs["copynet"])("a cat")
    assert seen == ["ieee"] and cudnn.allow_tf32
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    for precision in ("fp32", "bf16"):
        devices.prepare_gpu(torch.device("cuda"), precision)
        assert (cudnn.rnn.fp32_precision == "tf32") == (precision == "bf16")
        with devices.exact_grus():
            assert cudnn.rnn.fp32_precision == "ieee"


def test_a_driver_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "fits the driver" in error_of(TRAINERS["copynet"].main, "--device", "cuda")


def read(name, content):
    return [(one.source, *one.targets) for one in read_examples(write(Path(name), content))]


@pytest.mark.parametrize("title", ["", "Minutes of the council\t\t\r\n\t\t\r\n"])
def test_excels_unicode_text_is_a_table(title):
    text = f"{title}Date of meeting\ttext\tsummary\r\n3 May\tThe council met.\tIt met.\r\n"
    assert read("x.txt", text.encode("utf-16")) == [("The council met.", "It met.")]


def test_tabbed_lines_with_no_known_name_are_an_error_that_names_both_readings(capsys):
    path = write(Path("x.txt"), "Date of meeting\tBody\n3 May\tThe council met. Yes.\n")
    told = error_of(MAINS["seqco"], "generate", "lead-1", path)
    assert "--source-field" in told and "--lines" in told
    MAINS["seqco"](["generate", "lead-1", path, "--source-field", "body"])
    assert capsys.readouterr().out == "The council met.\n"


STRAY = "The council met, and agreed.,Roads,\n"


@pytest.mark.parametrize(
    ("rows", "line"),
    [(STRAY, 2), (STRAY + "It met.,Met,\n", 2), ("It met.,Met,\n" + STRAY, 3)],
)
def test_a_stray_comma_is_an_error_with_its_line(rows, line):
    with pytest.raises(ValueError, match=f"line {line}: 4 cells under 3 names"):
        read("x.csv", "text,summary,notes\n" + rows)


@pytest.mark.parametrize("count", [1, 3])
def test_an_extra_empty_cell_in_every_row_is_harmless(count):
    assert (
        read("x.csv", "text,summary\n" + "It met.,Met,\n" * count) == [("It met.", "Met")] * count
    )


@pytest.mark.parametrize(
    ("later", "names"),
    [
        ({"text": "It met.", "highlights": "Met"}, "summary, and has highlights"),
        ({"text": "It met.", "gist": "Met"}, "summary, and has gist"),
        ({"text": "It met.", "summary": None, "highlights": "Met"}, "summary, and has highlights"),
        ({"body": "It met.", "summary": "Met"}, "text, and has body"),
    ],
)
def test_a_key_that_changes_is_an_error_with_its_line_and_both_keys(later, names):
    records = [{"text": "It met.", "summary": "Met"}] * 12 + [later]
    with pytest.raises(ValueError, match=f"line 13 has no field {names}"):
        read("x.jsonl", "\n".join(map(json.dumps, records)))


def test_losing_most_of_a_file_is_an_error():
    good = [Example(f"x{n}", ("y",)) for n in range(5)]
    settings = replace(Training(), train=("file",))
    assert (
        len(load_data(settings, lambda _: good + [Example("x")] * 5 + [Example("")] * 9).train) == 4
    )
    with pytest.raises(ValueError, match="most of file cannot be used: 6 where the target"):
        load_data(settings, lambda _: good + [Example("x")] * 6)
    records = [
        {"context": "Al ran.", "question": "Who?", "answers": one} for one in ([], [], [], "Al")
    ]
    path = write(Path("x.json"), json.dumps(records))
    with pytest.raises(ValueError, match="3 of its 4 questions have no answer"):
        list(read_examples(path, answers=True))


@pytest.mark.parametrize("shape", ["repeated", "in a list", "plain", "delta", "many rows"])
def test_a_parquet_file_that_unpacks_too_far_is_refused_in_little_memory(shape):
    words = pyarrow.array(["a " * 500_000])
    column = pyarrow.DictionaryArray.from_arrays([0] * 2000, words)  # 2 GB, unpacked
    options = {}
    if shape == "in a list":
        column = pyarrow.ListArray.from_arrays([0, 2000], column)
    elif shape == "many rows":
        column = pyarrow.nulls(20_000_000, pyarrow.int8())
    elif shape != "repeated":
        column = column[:100].cast("string")
        encoding = "PLAIN" if shape == "plain" else "DELTA_BYTE_ARRAY"
        options = {"use_dictionary": False, "column_encoding": encoding}
    table = pyarrow.table({"text": column})
    pyarrow.parquet.write_table(
        table, "x.parquet", compression="zstd", store_schema=False, **options
    )
    usual, pool = (
        pyarrow.default_memory_pool(),
        pyarrow.proxy_memory_pool(pyarrow.default_memory_pool()),
    )
    pyarrow.set_memory_pool(pool)
    try:
        with pytest.raises(ValueError, match="over 100 times its size"):
            list(read_examples("x.parquet"))
    finally:
        pyarrow.set_memory_pool(usual)
        POOLS.append(pool)  # what was allocated from it must not outlive it
    assert pool.max_memory() < 100_000_000


POOLS = []


def test_the_limit_of_a_record_holds_over_its_cells_and_lines():
    cell = ("a" * 99_999 + "\n") * 40
    with open("x.csv", "w", newline="") as file:
        csv.writer(file).writerows([["text", "summary", "notes"], [cell] * 3])
    write(Path("x.json"), json.dumps([{"text": cell * 2, "summary": cell}]))
    for name in ("x.csv", "x.json"):
        with pytest.raises(ValueError, match="over the limit of 10,000,000"):
            list(read_examples(name))


def test_the_limit_of_a_scored_text_holds_for_a_models_output():
    path = write(Path("x.csv"), f"text,summary\n{'word ' * 3001},a\n")
    outputs = write(Path("outputs"), "a\n")
    for words in (["evaluate", "lead-1", path], ["score", outputs, path, "--against", "lead-1"]):
        assert "line 2: a scored text may have 3,000 words" in error_of(MAINS["seqco"], *words)


@pytest.mark.parametrize(
    "width, instructions, flags, is_bf16",
    [
        (528, {"avx512_bf16": True}, [], True),
        (528, {"amx_bf16": True}, [], True),
        (528, {"avx512_bf16": True}, ["--precision", "fp32"], False),
        (528, {"avx512_f": True}, [], False),
        (96, {"avx512_bf16": True}, [], False),
    ],
)
def test_auto_trains_a_wide_model_in_bf16_and_scores_it_in_fp32(
    tmp_path, monkeypatch, width, instructions, flags, is_bf16
):
    seen = set()

    def logits(bart, decoded):
        seen.add((torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")))
        with torch.autocast("cpu", enabled=False):
            return decoded.float() @ bart.embedding.T

    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: instructions)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(Bart, "logits", logits)
    pairs = write(tmp_path / "x.csv", "text,summary\nIt is so.,So.\nIt is not.,No.\n")
    small = f"--width {width} --layers 1 --steps 1 --contrast none --beam 1 --max-length 4"
    words = [*small.split(), "--device", "cpu", "--train", pairs, "--out", str(tmp_path / "run")]
    train_seqco.main([*words, *flags])
    assert seen == {(True, is_bf16), (False, False)}


def test_a_run_that_began_in_fp32_on_a_cpu_goes_on_in_fp32():
    config = migrate_config({"format": 4, "kind": "seqco", "settings": {"precision": "auto"}})
    settings = train_seqco.Settings(**config["settings"])
    wide = Bart(BartConfig(5, 512, 2, 4, 1, 1))
    with mock.patch("seqco.speed.precision.has_native_bf16", return_value=True):
        assert train_seqco.training_precision(settings, wide, torch.device("cpu")) == "auto"
        new = train_seqco.Settings()
        assert train_seqco.training_precision(new, wide, torch.device("cpu")) == "bf16"
