"""A model's name to a folder on this machine, by way of the Hugging Face hub's cache."""

import re
from pathlib import Path
from typing import Any

from seqco.common.errors import UserError, check, optional
from seqco.weights.pretrained import WEIGHT_FILES, read_config, read_json, weight_files

TOKENIZER_FILES = ("vocab.json", "merges.txt", "tokenizer.json", "tokenizer_config.json", "added_tokens.json")


def fetch(name: str, commit: str | None = None) -> Path:
    """NAME or NAME@REVISION, as the hub has it now, or else as the cache does. The folder's name is its commit."""
    found = re.fullmatch(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w./-]*))?", name)
    if not found or ".." in name or name.startswith("runs/") or name.endswith(".pt"):  # a mistyped run is not the hub's
        raise UserError(f"{name} does not exist; name a run folder, a BART folder or a hub name")
    hub = optional("huggingface_hub", f"{name} is no folder here, and fetching it by name")
    hub.logging.set_verbosity_error()
    model, revision = found[1], commit or found[2] or "main"
    try:
        return download(hub, model, revision)
    except UserError:
        raise
    except Exception as error:  # the hub's client has many, which differ between its versions
        status, cause = status_of(error), getattr(error, "strerror", None) or type(error).__name__
    cached = hub.try_to_load_from_cache(model, "config.json", revision=revision)
    if isinstance(cached, str) and is_whole(Path(cached).parent):
        # A file that was never asked for is None, unlike one that the hub has said is absent.
        is_known = hub.try_to_load_from_cache(model, "generation_config.json", revision=revision) is not None
        fix = f"load it once with a network, or name {Path(cached).parent} to do without"
        check(is_known, f"the cache never fetched generation_config.json, the decoding settings of {name}; {fix}")
        return Path(cached).parent
    fix = "check the name and revision" if status == 404 else "check the name and network"
    if status in (401, 403):
        fix = "check the name; if it is gated or private, get access and run `hf auth login`"
    raise UserError(f"{name} is no folder, and fetching it failed ({f'HTTP {status}' if status else cause}); {fix}")


def download(hub: Any, model: str, revision: str) -> Path:
    """Only the files that we read, all of one commit. Asking for that fails at once, where a download would retry."""
    commit = hub.get_hf_file_metadata(hub.hf_hub_url(model, "config.json", revision=revision), timeout=5).commit_hash

    def get(file: str) -> bool:
        """False only if the server says, or has said, that it has no such file. Any other failure is raised."""
        try:
            cached = hub.try_to_load_from_cache(model, file, revision=commit)
            return isinstance(cached or hub.hf_hub_download(model, file, revision=commit), str)
        except hub.errors.EntryNotFoundError as error:
            if status_of(error) != 404:
                raise
        return False

    config = Path(hub.hf_hub_download(model, "config.json", revision=commit))
    read_config(read_json(config), model)
    for file in ("generation_config.json", "special_tokens_map.json", *TOKENIZER_FILES):
        get(file)
    if not is_whole(config.parent) and any(map(get, WEIGHT_FILES)):  # which stops at the first that there is
        for shard in weight_files(config.parent):
            get(shard.name)
    check(is_whole(config.parent), f"{model} on the hub lacks BART's tokenizer or weights; name another model")
    if hub.try_to_load_from_cache(model, "config.json", revision=revision) != str(config):
        hub.hf_hub_download(model, "config.json", revision=revision)  # only now does the cache learn the new commit
    return config.parent


def status_of(error: BaseException) -> int | None:
    responses = (getattr(one, "response", None) for one in (error, error.__cause__))
    return next((response.status_code for response in responses if response is not None), None)


def is_whole(folder: Path) -> bool:
    vocab, merges, tokenizer = ((folder / file).exists() for file in TOKENIZER_FILES[:3])
    weights = weight_files(folder)
    return (tokenizer or (vocab and merges)) and bool(weights) and all(map(Path.exists, weights))
