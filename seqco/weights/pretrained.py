"""Reading a BART folder, as transformers keeps it."""

import json
import math
import re
import warnings
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from seqco.bart import Bart, BartConfig
from seqco.common.errors import UserError, check, optional
from seqco.common.flags import Values
from seqco.common.stored.checkpoints import load_tensors
from seqco.decoding import Decoding
from seqco.speed.swapping import Swapped
from seqco.weights.beam_settings import IN_CONFIG, read_decoding, unsupported_settings
from seqco.weights.names import CONFIG_NAMES, fixed_settings, is_barts_own, their_name
from seqco.weights.tokenizer import BYTE_OF, CONTROL_TOKENS, AddedToken, Tokenizer

WEIGHT_FILES = (  # in the order in which we prefer them
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
TIED = (
    "shared.weight",
    "encoder.embed_tokens.weight",
    "decoder.embed_tokens.weight",
    "lm_head.weight",
)
UNUSED = ("encoder.version", "decoder.version", "classification_head.")


def read_pretrained(
    folder: Path, ignore_unsupported: bool = False
) -> tuple[Bart, Tokenizer, Decoding]:
    if (folder / "adapter_config.json").exists():
        fix = "merge it into its model with peft's merge_and_unload, and save that"
        check(weight_files(folder), f"{folder} holds only an adapter; {fix}")
    settings = read_json(folder / "config.json")
    config = read_config(settings, folder)
    tokenizer = read_tokenizer(folder, config.vocab_size)
    last_id = len(tokenizer.tokens) - 2  # the very last, <mask>, may have no row
    if max(last_id, *tokenizer.added_ids.values(), 0) >= config.vocab_size:
        fix = "resize its embeddings, and save it again"
        raise UserError(f"{folder}: the vocabulary is larger than the model's; {fix}")

    if (folder / "generation_config.json").exists():
        generation = read_json(folder / "generation_config.json")
    else:
        generation = {name: value for name, value in settings.items() if name in IN_CONFIG}
    unsupported = unsupported_settings(generation)
    if unsupported and not ignore_unsupported:
        cause = f"{folder} asks for decoding settings that we lack: {', '.join(unsupported)}"
        fix = "add --ignore-unsupported, or in Python pass ignore_unsupported=True to load"
        raise UserError(f"{cause}; to go on without them, {fix}")

    bart = assemble(config, read_weights(folder, config.vocab_size), folder)
    return bart, tokenizer, read_decoding(generation, config.positions)


def assemble(config: BartConfig, weights: dict[str, Tensor], place: Path) -> Bart:
    """A BART with these weights, under our names or theirs. None may be missing or left over."""
    bart = empty_bart(config)
    unused = {their_name(name): weight for name, weight in weights.items()}
    found = {}
    added = []  # weights that a reader has added to bart.py
    for name, expected in bart.state_dict().items():
        key = their_name(name)
        if key in unused:
            found[name] = unused.pop(key).float()
            fits = found[name].shape == expected.shape
            check(fits, f"{place}: the shape of {key} does not fit its config")
        else:
            check(not is_barts_own(name), f"{place} lacks the weight {key}; fetch the model again")
            added.append(re.sub(r"\.\d+\.", ".*.", name))  # one name for all the layers
    if unused:
        cause = f"{place} has weights that our BART lacks, such as {', '.join(list(unused)[:2])}"
        raise UserError(f"{cause}; use the code that it was trained with")
    if added:
        cause = f"{place} has no value for these new weights, which keep their initial one"
        warnings.warn(f"{cause}: {', '.join(dict.fromkeys(added))}", stacklevel=1)
        bart = Bart(config)
    bart.load_state_dict(found, strict=False, assign=True)
    return bart.eval()


def empty_bart(config: BartConfig) -> Bart:
    """Random weights would take seconds to draw, and be thrown away."""
    no_drawing = Swapped({nn.init.kaiming_uniform_: skip, nn.init.normal_: skip})
    with torch.random.fork_rng(devices=[]), no_drawing:
        return Bart(config)


def skip(*args: object, **options: object) -> None:
    pass


def read_json(path: Path) -> Values:
    fix = "name a run folder, a whole BART folder or a hub name"
    check(path.exists(), f"{path.parent} has no {path.name}; {fix}")
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise UserError(f"{path} is not a JSON object; fetch it again") from None


def read_json_if_any(path: Path) -> Values:
    return read_json(path) if path.exists() else {}


def read_config(theirs: Values, name: Path | str) -> BartConfig:
    if "kind" in theirs:
        raise UserError(f"{name} is a run that has not saved a checkpoint yet; wait, or resume it")
    kind = theirs.get("model_type")
    fix = "try facebook/bart-large-cnn"
    check(kind == "bart", f"{name} is not BART (its model_type is {kind}); {fix}")

    ours: Values = {}
    for field, key in CONFIG_NAMES.items():
        default = getattr(BartConfig, field, None)
        ours[field] = theirs.get(key, default)
        is_valid = type(ours[field]) is BartConfig.__annotations__[field]
        check(is_valid, f"{name}: config.json lacks a valid {key}; fetch it again")
    config = BartConfig(**ours)
    for key, needed in fixed_settings(config).items():
        value = theirs.get(key, needed)
        check(value == needed, f"{name}: {key} is {value}, and our BART needs {needed}")
    return config


def read_tokenizer(folder: Path, vocab_size: float = math.inf) -> Tokenizer:
    whole = read_json_if_any(folder / "tokenizer.json")
    if (folder / "merges.txt").exists():
        ids = read_json(folder / "vocab.json")
        lines = (folder / "merges.txt").read_text("utf-8", "replace").splitlines()
        merges = [line for line in lines if line and not line.startswith("#version")]
    else:  # transformers 5 writes only tokenizer.json
        model = (whole or read_json(folder / "tokenizer.json")).get("model", {})
        ids = model.get("vocab", {})
        pairs = model.get("merges", [])
        merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in pairs]
    tokens = sorted(ids, key=lambda token: ids[token])
    check(
        is_barts_bpe(tokens, ids, merges), f"{folder} lacks BART's byte-level BPE; fetch it again"
    )
    settings = read_json_if_any(folder / "tokenizer_config.json")
    added = added_tokens(folder, whole, settings)
    for token in added:
        has_row = token["id"] < vocab_size
        if token.get("special") and has_row and not settings.get("split_special_tokens"):
            token["in_input"] = True
    return Tokenizer(tokens, merges, added, bool(settings.get("add_prefix_space")))


def is_barts_bpe(tokens: list[str], ids: dict[str, int], merges: list[str]) -> bool:
    has_no_gaps = [ids[token] for token in tokens] == list(range(len(tokens)))
    starts_right = tuple(tokens[:4]) == CONTROL_TOKENS[:4]
    has_every_byte = all(symbol in ids for symbol in BYTE_OF)
    has_every_merge = all(merge.replace(" ", "") in ids for merge in merges)
    has_only_bytes = set("".join(tokens)) <= BYTE_OF.keys()
    return has_no_gaps and starts_right and has_every_byte and has_every_merge and has_only_bytes


def added_tokens(folder: Path, whole: Values, settings: Values) -> list[AddedToken]:
    """transformers has kept these in three places, and the newest counts."""
    roles = settings | read_json_if_any(folder / "special_tokens_map.json")
    special = [value for key, value in roles.items() if key.endswith(("_token", "special_tokens"))]
    by_id = {}
    for text, index in read_json_if_any(folder / "added_tokens.json").items():
        # A special token may be a string, an object or part of a list, so we look for its spelling.
        by_id[index] = {"content": text, "special": repr(text) in str(special)}
    for token in whole.get("added_tokens", []):
        by_id[token["id"]] = token
    for index, token in settings.get("added_tokens_decoder", {}).items():
        by_id[int(index)] = token
    tokens = [token | {"id": index} for index, token in by_id.items()]
    return [token for token in tokens if token["content"] not in CONTROL_TOKENS]


def read_weights(folder: Path, vocab_size: int) -> dict[str, Tensor]:
    """Under transformers' names, with one copy of the embedding."""
    files = weight_files(folder)
    cause = f"{folder} has neither model.safetensors nor pytorch_model.bin"
    check(files, f"{cause}; fetch the model again")
    weights = {}
    for path in files:
        for name, weight in read_weight_file(path).items():
            name = name.removeprefix("model.")
            if not name.startswith(UNUSED):
                weights[name] = weight

    copies = [weights.pop(name) for name in TIED if name in weights]
    for one, other in pairwise(copies):
        check(torch.equal(one, other), f"{folder}: its embeddings differ, and our BART ties them")
    if copies:
        weights["shared.weight"] = copies[0]
    bias = weights.get("final_logits_bias", torch.zeros(vocab_size))
    weights["final_logits_bias"] = bias.flatten()
    return weights


def weight_files(folder: Path) -> list[Path]:
    """The first of WEIGHT_FILES that the folder has. For an index, the shards that it lists."""
    for name in WEIGHT_FILES:
        path = folder / name
        if path.exists():
            return shards_of(path) if path.suffix == ".json" else [path]
    return []


def shards_of(index: Path) -> list[Path]:
    invalid = f"{index} does not list files of its own folder; fetch it again"
    file_of = read_json(index).get("weight_map")
    if not isinstance(file_of, dict):
        raise UserError(invalid)
    names = dict.fromkeys(str(name) for name in file_of.values())
    check(all(re.fullmatch(r"\w[\w.-]*", name) for name in names), invalid)
    return [index.parent / name for name in names]


def read_weight_file(path: Path) -> dict[str, Tensor]:
    check(path.exists(), f"{path} is missing; fetch the model again")
    if path.suffix == ".safetensors":
        safetensors = optional("safetensors.torch", "reading model.safetensors")
        try:
            return safetensors.load_file(path)
        except Exception as error:
            raise UserError(f"{path} is damaged ({error}); fetch it again") from None
    weights = load_tensors(path)
    invalid = f"{path} is not a table of weights; fetch it again"
    check(isinstance(weights, dict), invalid)
    check(all(isinstance(weight, Tensor) for weight in weights.values()), invalid)
    return weights
