"""A model's name to a folder on this machine, by way of the Hugging Face hub's cache."""

import re
import warnings
from pathlib import Path
from typing import Any

from seqco.common.cli.errors import UserError, check, optional
from seqco.weights.pretrained import WEIGHT_FILES, read_config, read_json, shards_of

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
        # transformers caches only what it needed. A file that was never asked for is None, unlike one that is absent.
        if hub.try_to_load_from_cache(model, "generation_config.json", revision=revision) is None:
            fix = "so its own decoding settings may be missing; load it once with a network"
            warnings.warn(f"the cache never fetched generation_config.json of {name}, {fix}", stacklevel=1)
        return Path(cached).parent
    fix = "check the name and revision" if status == 404 else "check the name and network"
    if status in (401, 403):
        fix = "check the name; if it is gated or private, get access and run `hf auth login`"
    raise UserError(f"{name} is no folder, and fetching it failed ({f'HTTP {status}' if status else cause}); {fix}")


def download(hub: Any, model: str, revision: str) -> Path:
    """Only the files that we read, all of one commit. Asking for that fails at once, where a download would retry."""
    commit = hub.get_hf_file_metadata(hub.hf_hub_url(model, "config.json", revision=revision), timeout=5).commit_hash

    def get(file: str) -> Path | None:
        """None only if the server says, or has said, that it has no such file. Any other failure is raised."""
        try:
            cached = hub.try_to_load_from_cache(model, file, revision=commit)
            cached = cached or hub.hf_hub_download(model, file, revision=commit)
        except hub.errors.EntryNotFoundError as error:
            if status_of(error) != 404:
                raise
        return Path(cached) if isinstance(cached, str) else None

    config = Path(hub.hf_hub_download(model, "config.json", revision=commit))
    read_config(read_json(config), model)
    for file in ("generation_config.json", "special_tokens_map.json", *TOKENIZER_FILES):
        get(file)
    weights = next(filter(None, map(get, WEIGHT_FILES)), None) if not is_whole(config.parent) else None
    for shard in shards_of(weights) if weights else []:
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
    weights = next((folder / file for file in WEIGHT_FILES if (folder / file).exists()), None)
    return (tokenizer or (vocab and merges)) and weights is not None and all(map(Path.exists, shards_of(weights)))
