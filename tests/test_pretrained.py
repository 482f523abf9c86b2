import json
import logging
import socket
import sys
import warnings

import pytest
import torch
from helpers import (
    error_of,
    our_logits,
    random_batch,
    reference_bart,
    save_folder,
    their_logits,
    until_end,
)
from safetensors.torch import save_file
from transformers import AddedToken, AutoModelForSeq2SeqLM, AutoTokenizer

import seqco
from seqco.__main__ import main
from seqco.summaries.loading import unpack_summarizer

TIED = ["model.shared", "model.encoder.embed_tokens", "model.decoder.embed_tokens", "lm_head"]


@pytest.fixture
def model():
    return reference_bart()


@pytest.fixture
def folder(model, tmp_path):
    return save_folder(model, tmp_path / "bart")


def layout(weights, embedding, prefix="model."):
    dropped = {f"{name}.weight" for name in TIED if name != embedding} | {"final_logits_bias"}
    return {
        name.replace("model.", prefix, 1): weight
        for name, weight in weights.items()
        if name not in dropped
    }


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


LAYOUTS = {
    "base": lambda weights: layout(weights, "model.shared", prefix=""),
    "cnn": lambda weights: layout(weights, "model.decoder.embed_tokens"),
    "mnli": lambda weights: (
        layout(weights, "model.shared")
        | {
            "model.encoder.version": torch.ones(1),
            "classification_head.dense.weight": torch.ones(2, 2),
        }
    ),
    "bin": lambda weights: weights,
    "old bin": lambda weights: weights,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_loads(model, folder, name, dtype):
    weights = LAYOUTS[name](model.to(dtype).state_dict())
    (folder / "model.safetensors").unlink()
    if "bin" in name:
        torch.save(
            weights, folder / "pytorch_model.bin", _use_new_zipfile_serialization=name == "bin"
        )
    else:
        save_file(weights, folder / "model.safetensors")
        model.final_logits_bias.zero_()
    source, target = random_batch([20, 5], 300), random_batch([4, 9], 300)
    found = our_logits(seqco.load(folder, device="cpu").bart, source, target)
    torch.testing.assert_close(found, their_logits(model.float(), source, target))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda weights: weights.pop("model.encoder.layers.1.fc1.bias"),
            "lacks the weight encoder.layers.1.fc1.bias",
        ),
        (
            lambda weights: weights.update({"model.encoder.layer_norm.bias": torch.ones(1)}),
            "encoder.layer_norm.bias",
        ),
        (
            lambda weights: weights.update({"model.decoder.layers.0.fc2.bias": torch.ones(1)}),
            "shape",
        ),
        (
            lambda weights: weights.update({"lm_head.weight": torch.ones(300, 16)}),
            "embeddings differ",
        ),
        (lambda weights: weights.update({"code": logging.getLogger}), "more than weights"),
    ],
)
def test_loading_is_strict(model, folder, change, message):
    (folder / "model.safetensors").unlink()
    change(weights := model.state_dict())
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(ValueError, match=message):
        seqco.load(folder)


@pytest.mark.parametrize(
    "change", [{"model_type": "mbart"}, {"activation_function": "relu"}, {"d_model": "wide"}]
)
def test_other_models_are_refused(folder, change):
    edit_json(folder / "config.json", **change)
    with pytest.raises(ValueError, match=next(iter(change))):
        seqco.load(folder)


def test_a_missing_extra_says_what_to_install(folder, monkeypatch):
    for module in ("safetensors.torch", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, module, None)
    for name, package in ((folder, "safetensors"), ("facebook/bart-base", "huggingface_hub")):
        with pytest.raises(ValueError, match=rf"needs {package}.*pip install.*\[full\]"):
            seqco.load(name)


def test_no_network_is_one_line_and_no_retries(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it waited to try again"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and never listens
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", url)
        assert "check the name and network" in error_of(main, "generate", "someone/model")


def test_a_checkpoints_decoding_is_the_default(folder):
    edit_json(
        folder / "generation_config.json", num_beams=3, max_new_tokens=9, repetition_penalty=1.2
    )
    decoding = seqco.load(folder).decoding
    assert (decoding.beam, decoding.max_length, decoding.repetition_penalty) == (3, 10, 1.2)
    main(["export", str(folder), str(folder / "out")])
    assert seqco.load(folder / "out").decoding == decoding
    (folder / "generation_config.json").unlink()
    edit_json(folder / "config.json", num_beams=5)
    assert seqco.load(folder).decoding.beam == 5


@pytest.mark.parametrize("beam", [1, 2])
def test_export_generates_the_same_in_transformers(runs, tmp_path, caplog, monkeypatch, beam):
    saved = torch.load(f"{runs['seqco']}/best.pt")
    saved["model"]["decoding"]["beam"] = beam
    saved["model"]["weights"]["logits_bias"][0] = (
        50  # it would repeat <s> if the export lost the ban
    )
    torch.save(saved, tmp_path / "run.pt")
    main(["export", str(tmp_path / "run.pt"), str(out := tmp_path / "out")])
    ours, texts = (
        seqco.load(tmp_path / "run.pt", device="cpu"),
        ["the cat sat </s> on", "a red old dog ran quickly"],
    )
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    with warnings.catch_warnings(action="error"):
        tokenizer, theirs = (
            AutoTokenizer.from_pretrained(out),
            AutoModelForSeq2SeqLM.from_pretrained(out),
        )
        generated = theirs.generate(**tokenizer(texts, padding=True, return_tensors="pt"))
    assert not caplog.records and theirs.config.normalize_before is False  # CTranslate2 reads that
    assert until_end(generated) == [ranked[0][1] for ranked in ours.search(texts, 2)]
    assert seqco.load(out).decoding == ours.decoding

    theirs.save_pretrained(
        tmp_path / "again"
    )  # and back, from the tokenizer.json that transformers writes
    tokenizer.save_pretrained(tmp_path / "again")
    assert seqco.load(tmp_path / "again", device="cpu").summarize(texts) == ours.summarize(texts)


@pytest.mark.parametrize(
    "setting",
    [
        {"decoder_start_token_id": 0},
        {"eos_token_id": [2, 5]},
        {"forced_bos_token_id": 7},
        {"forced_eos_token_id": 7},
        {"sequence_bias": [[[5], 1.0]]},
        {"exponential_decay_length_penalty": [3, 1.1]},
        {"encoder_repetition_penalty": 1.5},
        {"invented_next_year": 3},
    ],
)
def test_a_setting_that_is_not_honoured_is_an_error_that_says_how_to_go_on(folder, setting):
    edit_json(
        folder / "generation_config.json",
        top_k=5,
        eos_token_id=[2],
        repetition_penalty=1.0,
        do_sample=False,
    )
    with warnings.catch_warnings(action="error"):
        seqco.load(folder)
    edit_json(folder / "generation_config.json", **setting)
    with pytest.raises(ValueError, match=f"we lack: {next(iter(setting))}; .*--ignore-unsupported"):
        seqco.load(folder)
    seqco.load(folder, ignore_unsupported=True)
    main(["export", str(folder), str(folder / "out"), "--ignore-unsupported"])


def test_shards_load(model, folder):
    expected = seqco.load(folder).bart.state_dict()
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="10KB")
    assert len(shards := list(folder.glob("model-*"))) > 2
    torch.testing.assert_close(seqco.load(folder).bart.state_dict(), expected)
    shards[0].unlink()
    assert f"{shards[0].name} is missing" in error_of(main, "generate", folder)


ADDED_TEXTS = [
    *("covid", "No covid 19s, covid.", " a  [x]  b<sep>日本語", "ab cab ab.", "\nx"),
    *("met <hl> Al <hl> in", "<sep><hl><sep> <HL>"),
]


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("prefix_space", [False, True])
def test_added_tokens_and_a_prefix_space_equal_transformers(folder, tmp_path, prefix_space, split):
    theirs = AutoTokenizer.from_pretrained(
        folder, add_prefix_space=prefix_space, split_special_tokens=split
    )
    theirs.add_tokens(
        [
            "covid",
            "covid 19",
            "日本",
            AddedToken("[x]", lstrip=True, rstrip=True),
            AddedToken("ab", single_word=True),
        ]
    )
    special = ["<sep>", AddedToken("<hl>", lstrip=True, special=True)]
    theirs.add_special_tokens({"additional_special_tokens": special})
    theirs.save_pretrained(folder)
    main(["export", str(folder), str(tmp_path / "out")])
    exported = AutoTokenizer.from_pretrained(tmp_path / "out")
    for ours in (seqco.load(path).tokenizer for path in (folder, tmp_path / "out")):
        for text in ADDED_TEXTS:
            assert ours.encode(text) == theirs(text).input_ids == exported(text).input_ids
        ids = list(range(255, len(theirs)))
        assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=True)
        assert min(ours.encode("<s><pad></s><unk><mask><hl>")[1:-1]) > 3
        assert ours.ids["<mask>"] not in ours.encode("a <mask>")


def with_highlight(folder, index=261):
    """As transformers 4 saved a special token."""
    (folder / "added_tokens.json").write_text(json.dumps({"<hl>": index}))
    roles = {"additional_special_tokens": ["<hl>"]}
    (folder / "special_tokens_map.json").write_text(json.dumps(roles))
    return folder


def test_a_special_token_is_read_from_the_older_files_unless_it_has_no_row(folder):
    text = "met <hl> Al"
    as_text = seqco.load(folder).tokenizer.encode(text)
    expected = AutoTokenizer.from_pretrained(with_highlight(folder))(text).input_ids
    assert seqco.load(folder).tokenizer.encode(text) == expected != as_text
    assert seqco.load(with_highlight(folder, 300)).tokenizer.encode(text) == as_text


def test_a_checkpoint_reads_a_special_token_as_it_did_in_training(folder):
    as_text = seqco.load(folder).tokenizer.encode("<hl>")
    packed = seqco.load(with_highlight(folder)).pack()
    assert unpack_summarizer(packed, folder).tokenizer.encode("<hl>") == [0, 261, 2]
    packed["added"] = [{"id": 261, "content": "<hl>", "special": True}]  # as earlier runs have it
    assert unpack_summarizer(packed, folder).tokenizer.encode("<hl>") == as_text


@pytest.mark.parametrize(
    "setting",
    [
        {"disable_compile": True},
        {"remove_invalid_values": True},
        {"max_cache_len": 64},
        {"pad_token_id": 2},
        {"max_matching_ngram_size": 2},
    ],
)
def test_a_setting_that_changes_no_token_loads(model, folder, setting):
    edit_json(folder / "generation_config.json", max_length=9, **setting)
    ours = seqco.load(folder, device="cpu")
    source = torch.tensor([ours.tokenizer.encode("the cat sat")])
    expected = until_end(model.generate(source, max_length=9, **setting))
    assert [ranked[0][1] for ranked in ours.search(["the cat sat"], 1)] == expected


def test_an_adapter_must_be_merged(folder):
    (folder / "adapter_config.json").write_text("{}")
    (folder / "model.safetensors").rename(folder / "adapter_model.safetensors")
    assert "merge it into its model" in error_of(main, "generate", folder)
    (folder / "config.json").unlink()
    assert "merge it into its model" in error_of(main, "generate", folder)
