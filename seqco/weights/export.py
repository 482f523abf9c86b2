"""Writing a BART folder that transformers loads."""

import json
from pathlib import Path

from torch import Tensor

from seqco.bart import Bart, BartConfig
from seqco.common.errors import check, optional
from seqco.common.flags import Values
from seqco.decoding import Decoding
from seqco.weights.beam_settings import generation_config
from seqco.weights.names import CONFIG_NAMES, fixed_settings, is_barts_own, their_name
from seqco.weights.probe import is_standard
from seqco.weights.tokenizer import Tokenizer


def write_pretrained(folder: Path, bart: Bart, tokenizer: Tokenizer, decoding: Decoding) -> None:
    safetensors = optional("safetensors.torch", "export")
    weights = their_weights(bart)
    cause = "seqco/bart.py computes something else than transformers, which would run without that"
    check(is_standard(), f"{cause} edit; use the run with seqco")
    content = safetensors.save(weights, metadata={"format": "pt"})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_bytes(content)  # `save_file` would let only us read it
    merges = "\n".join(["#version: 0.2", *tokenizer.merges]) + "\n"
    (folder / "merges.txt").write_text(merges, "utf-8", newline="\n")
    files = {
        "vocab.json": tokenizer.ids,
        "tokenizer_config.json": tokenizer_config(tokenizer, decoding.max_source_length),
        "generation_config.json": generation_config(decoding),
        "config.json": model_config(bart.config),
    }
    for name, values in files.items():
        (folder / name).write_text(json.dumps(values, indent=2) + "\n")


def their_weights(bart: Bart) -> dict[str, Tensor]:
    weights = {}
    for name, weight in bart.state_dict().items():
        cause = f"transformers' BART has no place for {name}"
        check(is_barts_own(name), f"{cause}; use the run with seqco")
        weights[f"model.{their_name(name)}"] = weight.contiguous()
    weights["final_logits_bias"] = weights.pop("model.final_logits_bias")[None]
    return weights


def model_config(config: BartConfig) -> Values:
    sizes = {key: getattr(config, field) for field, key in CONFIG_NAMES.items()}
    design = {
        "model_type": "bart",
        "architectures": ["BartForConditionalGeneration"],
        "is_encoder_decoder": True,
        "normalize_before": False,  # transformers ignores it, but CTranslate2's converter needs it
    }
    return sizes | fixed_settings(config) | design


def tokenizer_config(tokenizer: Tokenizer, max_length: int) -> Values:
    # transformers has one switch for all special tokens. With it, a literal "</s>" stays text.
    reads_special_tokens = any(token.get("in_input") for token in tokenizer.added)
    config: Values = {
        "tokenizer_class": "BartTokenizer",
        "model_max_length": max_length,
        "split_special_tokens": not reads_special_tokens,
        "clean_up_tokenization_spaces": False,
        "add_prefix_space": tokenizer.prefix_space,
    }
    if tokenizer.added:
        by_id = {}
        for token in tokenizer.added:
            by_id[token["id"]] = {key: token[key] for key in token if key not in ("id", "in_input")}
        config["added_tokens_decoder"] = by_id
    return config
