"""BART folders as transformers keeps them, in and out, through one table of names."""

import dataclasses
import json
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from seqco.bart import BOS, EOS, PAD, Bart, BartConfig
from seqco.common.checkpoints import load_tensors
from seqco.common.errors import UserError, check, optional
from seqco.decoding import Decoding
from seqco.thrift import speed_up
from seqco.tokenizer import BYTE_OF, CONTROL_TOKENS, Tokenizer

# Ours to theirs, for each dotted part of a weight's name. The other parts are the same in both.
NAMES = {
    "embedding": "shared.weight",
    "logits_bias": "final_logits_bias",
    "positions": "embed_positions.weight",
    "norm": "layernorm_embedding",
    "attention": "self_attn",
    "attention_norm": "self_attn_layer_norm",
    "cross_attention": "encoder_attn",
    "cross_attention_norm": "encoder_attn_layer_norm",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "output": "out_proj",
    "feed_forward": "",
    "up": "fc1",
    "down": "fc2",
    "feed_forward_norm": "final_layer_norm",
}
TIED = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight", "lm_head.weight")
UNUSED = re.compile(r"(encoder|decoder)\.version|classification_head\..*")
CONFIG_NAMES = {
    "vocab_size": "vocab_size",
    "width": "d_model",
    "heads": "encoder_attention_heads",
    "hidden": "encoder_ffn_dim",
    "encoder_layers": "encoder_layers",
    "decoder_layers": "decoder_layers",
    "positions": "max_position_embeddings",
    "scale_embedding": "scale_embedding",
}
DECODING_NAMES = {
    "beam": "num_beams",
    "length_penalty": "length_penalty",
    "min_length": "min_length",
    "max_length": "max_length",
    "no_repeat_ngram": "no_repeat_ngram_size",
    "early_stopping": "early_stopping",
}
TOKEN_IDS = {"bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": EOS}
# Decoding options that we lack, with the values that turn them off.
LACKING = {"do_sample": False, "repetition_penalty": 1, "encoder_no_repeat_ngram_size": 0, "num_beam_groups": 1}
LACKING |= {"suppress_tokens": False, "begin_suppress_tokens": False, "renormalize_logits": False}


def their_name(name: str) -> str:
    return ".".join(filter(None, (NAMES.get(part, part) for part in name.split("."))))


def assemble(config: BartConfig, weights: dict[str, Tensor]) -> Bart:
    with torch.device("meta"):  # shapes only: random weights would take seconds to draw, and be thrown away
        bart = Bart(config)
    bart.load_state_dict(weights, assign=True)
    return speed_up(bart).eval()


def read_pretrained(folder: Path) -> tuple[Bart, Tokenizer, Decoding]:
    settings = read_json(folder / "config.json")
    config = read_config(settings, folder)
    tokenizer = read_tokenizer(folder)
    check(len(tokenizer.tokens) <= config.vocab_size + 1, f"{folder}: the vocabulary is larger than the model's")
    if (folder / "generation_config.json").exists():
        settings = read_json(folder / "generation_config.json")
    return assemble(config, read_weights(folder, config)), tokenizer, read_decoding(settings, config)


def read_json(path: Path) -> dict[str, Any]:
    check(path.exists(), f"{path.parent} has no {path.name}; name a run folder, a whole BART folder or a hub name")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise UserError(f"{path} is not a JSON object; fetch it again") from None


def read_config(theirs: dict[str, Any], name: Path | str) -> BartConfig:
    check("kind" not in theirs, f"{name} is a run that has not saved a checkpoint yet; wait, or resume it")
    kind = theirs.get("model_type")
    check(kind == "bart", f"{name} is not BART (its model_type is {kind}); try facebook/bart-large-cnn")
    ours = {field: theirs[key] for field, key in CONFIG_NAMES.items() if key in theirs}
    for field in dataclasses.fields(BartConfig):
        value = ours.get(field.name, field.default)
        is_valid = type(value) is field.type
        check(is_valid, f"{name}: config.json lacks a valid {CONFIG_NAMES[field.name]}; fetch it again")
    config = BartConfig(**ours)
    for key, value in fixed_settings(config).items():
        check(theirs.get(key, value) == value, f"{name}: {key} is {theirs.get(key)}, and our BART needs {value}")
    return config


def fixed_settings(config: BartConfig) -> dict[str, Any]:
    """What transformers lets vary, and we do not."""
    decoder = {"decoder_attention_heads": config.heads, "decoder_ffn_dim": config.hidden}
    return TOKEN_IDS | decoder | {"activation_function": "gelu", "tie_word_embeddings": True}


def read_decoding(theirs: dict[str, Any], config: BartConfig) -> Decoding:
    given = {key: value for key, value in theirs.items() if value is not None}
    given |= {f"{end}_length": given[f"{end}_new_tokens"] + 1 for end in ("min", "max") if f"{end}_new_tokens" in given}
    ours = {field: given[key] for field, key in DECODING_NAMES.items() if key in given}
    banned = given.get("bad_words_ids", [])
    ignored = [key for key, off in LACKING.items() if (given.get(key) or off) != off]
    ignored += ["bad_words_ids of several tokens"] * any(len(ids) > 1 for ids in banned)
    ignored += ['early_stopping="never"'] * (ours.get("early_stopping") == "never")
    if ignored:
        warnings.warn(f"these decoding settings of the model are ignored: {', '.join(ignored)}", stacklevel=1)
    ours |= {
        "early_stopping": ours.get("early_stopping") is True,
        "max_length": min(ours.get("max_length", Decoding.max_length), config.positions),
        "max_source_length": config.positions,
        "force_bos": given.get("forced_bos_token_id") == BOS or given.get("force_bos_token_to_be_generated", False),
        "force_eos": given.get("forced_eos_token_id") == EOS,
        "banned": tuple(ids[0] for ids in banned if len(ids) == 1),
    }
    return Decoding(**ours)


def read_tokenizer(folder: Path) -> Tokenizer:
    if (folder / "merges.txt").exists():
        ids = read_json(folder / "vocab.json")
        lines = (folder / "merges.txt").read_text("utf-8", "replace").splitlines()
        merges = [line for line in lines if line and not line.startswith("#version")]
    else:  # all that transformers 5 writes
        model = read_json(folder / "tokenizer.json").get("model", {})
        ids = model.get("vocab", {})
        merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model.get("merges", [])]
    tokens = sorted(ids, key=ids.__getitem__)
    is_whole = [ids[token] for token in tokens] == list(range(len(ids))) and tokens[:4] == list(CONTROL_TOKENS[:4])
    is_whole = is_whole and ids.keys() >= {*BYTE_OF, *(merge.replace(" ", "") for merge in merges)}
    check(is_whole and BYTE_OF.keys() >= set("".join(tokens)), f"{folder} lacks BART's byte-level BPE; fetch it again")
    return Tokenizer(tokens, merges)


def read_weights(folder: Path, config: BartConfig) -> dict[str, Tensor]:
    """Strict: every weight of ours is found with its shape, and every weight of theirs is accounted for."""
    theirs = {key.removeprefix("model."): value for key, value in read_weight_file(folder).items()}
    copies = [theirs.pop(key) for key in TIED if key in theirs]
    check(all(map(torch.equal, copies, copies[1:])), f"{folder}: its embeddings differ, and our BART ties them")
    theirs |= {"shared.weight": copies[0]} if copies else {}
    theirs["final_logits_bias"] = theirs.get("final_logits_bias", torch.zeros(config.vocab_size)).flatten()
    with torch.device("meta"):
        wanted = Bart(config).state_dict()
    ours = {}
    for name, expected in wanted.items():
        key = their_name(name)
        check(key in theirs, f"{folder} lacks the weight {key}; fetch the model again")
        check(theirs[key].shape == expected.shape, f"{folder}: the shape of {key} does not fit its config.json")
        ours[name] = theirs.pop(key).float()
    unknown = [key for key in theirs if not UNUSED.fullmatch(key)]
    check(not unknown, f"{folder} has weights that BART lacks, such as {', '.join(unknown[:2])}; use a plain BART")
    return ours


def read_weight_file(folder: Path) -> dict[str, Tensor]:
    if (path := folder / "model.safetensors").exists():
        safetensors = optional("safetensors.torch", "reading model.safetensors")
        try:
            return safetensors.load_file(path)
        except Exception as error:
            raise UserError(f"{path} is damaged ({error}); fetch it again") from None
    path = folder / "pytorch_model.bin"
    check(path.exists(), f"{folder} has neither model.safetensors nor {path.name}; fetch the model again")
    weights = load_tensors(path)
    is_weights = isinstance(weights, dict) and all(isinstance(value, Tensor) for value in weights.values())
    check(is_weights, f"{path} is not a table of weights; fetch it again")
    return weights


def write_pretrained(folder: Path, bart: Bart, tokenizer: Tokenizer, decoding: Decoding) -> None:
    safetensors = optional("safetensors.torch", "export")
    weights = {f"model.{their_name(name)}": weight.contiguous() for name, weight in bart.state_dict().items()}
    weights["final_logits_bias"] = weights.pop("model.final_logits_bias")[None]
    config = {key: getattr(bart.config, field) for field, key in CONFIG_NAMES.items()} | fixed_settings(bart.config)
    config |= {"model_type": "bart", "architectures": ["BartForConditionalGeneration"], "is_encoder_decoder": True}
    # split_special_tokens: a literal "</s>" in a text stays text there too.
    words = {"tokenizer_class": "BartTokenizer", "model_max_length": decoding.max_source_length}
    words |= {"split_special_tokens": True, "clean_up_tokenization_spaces": False}
    files = {"vocab": tokenizer.ids, "tokenizer_config": words, "generation_config": generation_config(decoding)}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *tokenizer.merges, ""]), "utf-8", newline="\n")
    for name, content in (files | {"config": config}).items():  # config.json last: half an export will not load
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n")


def generation_config(decoding: Decoding) -> dict[str, Any]:
    theirs = {key: getattr(decoding, field) for field, key in DECODING_NAMES.items()} | TOKEN_IDS
    if decoding.beam == 1:  # transformers rejects beam settings without a beam
        del theirs["length_penalty"], theirs["early_stopping"]
    theirs["forced_bos_token_id"] = BOS if decoding.force_bos else None
    theirs["forced_eos_token_id"] = EOS if decoding.force_eos else None
    # Not suppress_tokens, which would also ban the forced first <s>.
    return theirs | ({"bad_words_ids": [[token] for token in decoding.banned]} if decoding.banned else {})
