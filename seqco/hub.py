"""A model's name to a folder on this machine, by way of the Hugging Face hub's cache."""

import re
from contextlib import suppress
from pathlib import Path

from seqco.common.errors import UserError, check, optional
from seqco.pretrained import read_config, read_json


def fetch(name: str) -> Path:
    """Download only the files that we read, and the weights only once the config has shown that this is BART."""
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)
    is_path = name.startswith("runs/") or name.endswith(".pt")  # a mistyped run is no business of the hub's
    check(is_hub_name and not is_path, f"{name} does not exist; name a run folder, a BART folder or a hub name")
    config = first_file(name, "main", "config.json")
    if config is None:
        raise UserError(f"{name} is neither a folder here nor a model on the hub; check the name")
    read_config(read_json(config), name)
    revision = config.parent.name  # the same commit for every file
    first_file(name, revision, "generation_config.json")
    has_words = first_file(name, revision, "vocab.json") and first_file(name, revision, "merges.txt")
    has_words = has_words or first_file(name, revision, "tokenizer.json")
    is_whole = has_words and first_file(name, revision, "model.safetensors", "pytorch_model.bin")
    check(is_whole, f"the hub has not served the tokenizer and weights of {name}; check the network and try again")
    return config.parent


def first_file(name: str, revision: str, *files: str) -> Path | None:
    """The first of `files` that the cache has, else the first that the hub serves."""
    hub = optional("huggingface_hub", f"{name} is no folder here, and fetching it by name")
    hub.logging.set_verbosity_error()
    try:
        cached = {file: hub.try_to_load_from_cache(name, file, revision=revision) for file in files}
        if found := next((path for path in cached.values() if isinstance(path, str)), None):
            return Path(found)  # with no request at all, so a cached model starts quickly, and offline
        for file in (file for file, known in cached.items() if known is None):  # else the cache knows it is absent
            with suppress(hub.errors.EntryNotFoundError):
                if file == "config.json":  # with no network this fails at once, where a download would keep trying
                    hub.get_hf_file_metadata(hub.hf_hub_url(name, file))
                return Path(hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the hub's client has many, which differ between its versions
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise UserError(f"{name} is no folder, and fetching it failed ({cause}); check the name and network") from None
    return None
