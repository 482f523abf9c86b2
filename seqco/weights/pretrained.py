"""BART folders as transformers keeps them, in and out, through one table of names."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from seqco.bart import Bart, BartConfig
from seqco.common.checkpoints import load_tensors
from seqco.common.errors import UserError, check, optional
from seqco.decoding import Decoding
from seqco.speed.kernels import Swapped
from seqco.weights.beam_settings import TOKEN_IDS, generation_config, read_decoding
from seqco.weights.tokenizer import BYTE_OF, CONTROL_TOKENS, Tokenizer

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
# The weights that BART has, by transformers' names. Any other is one that a reader has added to bart.py.
OWN = re.compile(
    r"""(?x) shared\.weight | final_logits_bias | (en|de)coder\.( embed_positions | layernorm_embedding | layers\.\d+\.
    ( (self|encoder)_attn (\.(q|k|v|out)_proj | _layer_norm) | fc[12] | final_layer_norm ) ) \.(weight|bias)"""
)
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
WORD_FILES = ("tokenizer_config", "tokenizer", "added_tokens", "special_tokens_map")
WEIGHT_FILES = [name + index for name in ("model.safetensors", "pytorch_model.bin") for index in ("", ".index.json")]


def their_name(name: str) -> str:
    return ".".join(filter(None, (NAMES.get(part, part) for part in name.split("."))))


def assemble(config: BartConfig, weights: dict[str, Tensor], place: Path) -> Bart:
    """Strict: each of BART's own weights is there with its shape, and each weight that is there has a place."""
    with torch.random.fork_rng(devices=[]), Swapped({nn.init.kaiming_uniform_: lambda **_: None}):
        bart = Bart(config, initialize=False)  # random weights would take seconds to draw, and be thrown away
    wanted, weights = bart.state_dict(), {their_name(name): weight for name, weight in weights.items()}
    found = {name: weights.pop(their_name(name)).float() for name in wanted if their_name(name) in weights}
    unknown = ", ".join(list(weights)[:2])
    check(
        not weights,
        f"{place} has weights that our BART lacks, such as {unknown}; use the code that it was trained with",
    )
    for name, expected in wanted.items():
        key = their_name(name)
        check(name in found or not OWN.fullmatch(key), f"{place} lacks the weight {key}; fetch the model again")
        check(found.get(name, expected).shape == expected.shape, f"{place}: the shape of {key} does not fit its config")
    if added := [name for name in wanted if name not in found]:
        names = ", ".join(dict.fromkeys(re.sub(r"\.\d+\.", ".*.", name) for name in added))
        warnings.warn(
            f"{place} has no value for these new weights, which keep their initial one: {names}", stacklevel=1
        )
        bart = Bart(config, initialize=False)
    bart.load_state_dict(found, strict=False, assign=True)
    return bart.eval()


def read_pretrained(folder: Path) -> tuple[Bart, Tokenizer, Decoding]:
    settings = read_json(folder / "config.json")
    config = read_config(settings, folder)
    tokenizer = read_tokenizer(folder)
    fits = (
        max(len(tokenizer.tokens) - 2, *tokenizer.added_ids.values(), 0) < config.vocab_size
    )  # <mask> may have no row
    check(fits, f"{folder}: the vocabulary is larger than the model's; resize its embeddings, and save it again")
    is_apart = (folder / "generation_config.json").exists()
    decoding = read_decoding(
        read_json(folder / "generation_config.json") if is_apart else settings, is_apart, config.positions
    )
    return assemble(config, read_weights(folder, config.vocab_size), folder), tokenizer, decoding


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
    ours: Any = {field: theirs.get(key, getattr(BartConfig, field, None)) for field, key in CONFIG_NAMES.items()}
    for field, value in ours.items():
        is_valid = type(value) is BartConfig.__annotations__[field]
        check(is_valid, f"{name}: config.json lacks a valid {CONFIG_NAMES[field]}; fetch it again")
    config = BartConfig(**ours)
    for key, value in fixed_settings(config).items():
        check(theirs.get(key, value) == value, f"{name}: {key} is {theirs.get(key)}, and our BART needs {value}")
    return config


def fixed_settings(config: BartConfig) -> dict[str, Any]:
    """What transformers lets vary, and we do not."""
    decoder = {"decoder_attention_heads": config.heads, "decoder_ffn_dim": config.hidden}
    return TOKEN_IDS | decoder | {"activation_function": "gelu", "tie_word_embeddings": True}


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
    words, whole, added, special = (
        read_json(path) if (path := folder / f"{name}.json").exists() else {} for name in WORD_FILES
    )
    # transformers has kept the added tokens in three places. The newest counts.
    marked = str([value for key, value in (words | special).items() if key.endswith(("_token", "special_tokens"))])
    found = {index: {"content": text, "special": repr(text) in marked} for text, index in added.items()}
    found |= {one["id"]: one for one in whole.get("added_tokens", [])}
    found |= {int(index): one for index, one in words.get("added_tokens_decoder", {}).items()}
    extra = [one | {"id": index} for index, one in found.items() if one["content"] not in CONTROL_TOKENS]
    return Tokenizer(tokens, merges, extra, bool(words.get("add_prefix_space")))


def read_weights(folder: Path, vocab_size: int) -> dict[str, Tensor]:
    """Under transformers' names, with one copy of the embedding."""
    files = weight_files(folder)
    check(files, f"{folder} has neither model.safetensors nor pytorch_model.bin; fetch the model again")
    weights = {key.removeprefix("model."): value for path in files for key, value in read_weight_file(path).items()}
    copies = [weights.pop(key) for key in TIED if key in weights]
    check(all(map(torch.equal, copies, copies[1:])), f"{folder}: its embeddings differ, and our BART ties them")
    weights |= {"shared.weight": copies[0]} if copies else {}
    weights["final_logits_bias"] = weights.get("final_logits_bias", torch.zeros(vocab_size)).flatten()
    return {key: weight for key, weight in weights.items() if not UNUSED.fullmatch(key)}


def weight_files(folder: Path) -> list[Path]:
    """The first of WEIGHT_FILES that the folder has or, if that is an index, the shards that it lists."""
    found = [folder / name for name in WEIGHT_FILES if (folder / name).exists()][:1]
    if not found or found[0].suffix != ".json":
        return found
    names = read_json(found[0]).get("weight_map")
    is_valid = isinstance(names, dict) and all(re.fullmatch(r"\w[\w.-]*", str(name)) for name in names.values())
    check(is_valid, f"{found[0]} does not list files of its own folder; fetch it again")
    return [folder / str(name) for name in dict.fromkeys(names.values())]  # type: ignore[union-attr]


def read_weight_file(path: Path) -> dict[str, Tensor]:
    check(path.exists(), f"{path} is missing; fetch the model again")
    if path.suffix == ".safetensors":
        safetensors = optional("safetensors.torch", "reading model.safetensors")
        try:
            return safetensors.load_file(path)
        except Exception as error:
            raise UserError(f"{path} is damaged ({error}); fetch it again") from None
    weights = load_tensors(path)
    is_weights = isinstance(weights, dict) and all(isinstance(value, Tensor) for value in weights.values())
    check(is_weights, f"{path} is not a table of weights; fetch it again")
    return weights


def write_pretrained(folder: Path, bart: Bart, tokenizer: Tokenizer, decoding: Decoding) -> None:
    safetensors = optional("safetensors.torch", "export")
    for name in bart.state_dict():
        check(OWN.fullmatch(their_name(name)), f"transformers' BART has no place for {name}; use the run with seqco")
    weights = {f"model.{their_name(name)}": weight.contiguous() for name, weight in bart.state_dict().items()}
    weights["final_logits_bias"] = weights.pop("model.final_logits_bias")[None]
    config = {key: getattr(bart.config, field) for field, key in CONFIG_NAMES.items()} | fixed_settings(bart.config)
    config |= {"model_type": "bart", "architectures": ["BartForConditionalGeneration"], "is_encoder_decoder": True}
    config["normalize_before"] = False  # transformers ignores it, but CTranslate2's converter needs it
    # split_special_tokens: a literal "</s>" in a text stays text there too.
    words = {"tokenizer_class": "BartTokenizer", "model_max_length": decoding.max_source_length}
    words |= dict(
        split_special_tokens=True, clean_up_tokenization_spaces=False, add_prefix_space=tokenizer.prefix_space
    )
    if tokenizer.added:
        words["added_tokens_decoder"] = {
            one["id"]: {key: one[key] for key in one.keys() - {"id"}} for one in tokenizer.added
        }
    files = {"vocab": tokenizer.ids, "tokenizer_config": words, "generation_config": generation_config(decoding)}
    folder.mkdir(parents=True, exist_ok=True)
    # Not `save_file`, whose file only its owner may read.
    (folder / "model.safetensors").write_bytes(safetensors.save(weights, metadata={"format": "pt"}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *tokenizer.merges, ""]), "utf-8", newline="\n")
    for name, content in (files | {"config": config}).items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=2) + "\n")
