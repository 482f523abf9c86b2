"""A model's name to a folder on this machine, by way of the Hugging Face hub's cache."""

import re
from pathlib import Path

from seqco.common.cli.errors import UserError, check, optional
from seqco.weights.pretrained import WEIGHT_FILES, read_config, read_json, shards_of

TOKENIZER_FILES = ("vocab.json", "merges.txt", "tokenizer.json", "tokenizer_config.json", "added_tokens.json")


def fetch(name: str) -> Path:
    """Download only the files that we read, and the weights last: a cache that has those needs no network."""
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name)
    is_path = name.startswith("runs/") or name.endswith(".pt")  # a mistyped run is no business of the hub's
    check(is_hub_name and not is_path, f"{name} does not exist; name a run folder, a BART folder or a hub name")
    hub = optional("huggingface_hub", f"{name} is no folder here, and fetching it by name")
    hub.logging.set_verbosity_error()

    def download(file: str, revision: str) -> Path | None:
        """None only if the server says that it has no such file. Any other failure is raised."""
        try:
            return Path(hub.hf_hub_download(name, file, revision=revision))
        except hub.errors.EntryNotFoundError as error:
            response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
            if getattr(response, "status_code", None) != 404:
                raise
        return None

    try:
        cached = hub.try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and is_whole(Path(cached).parent):
            return Path(cached).parent
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"))  # fails at once, where a download would retry
        if (config := download("config.json", "main")) is None:
            raise UserError(f"{name} is neither a folder here nor a model on the hub; check the name")
        read_config(read_json(config), name)
        revision = config.parent.name  # the same commit for every file
        for file in ("generation_config.json", "special_tokens_map.json", *TOKENIZER_FILES):
            download(file, revision)
        weights = next(filter(None, (download(file, revision) for file in WEIGHT_FILES)), None)
        for shard in shards_of(weights) if weights else []:
            download(shard.name, revision)
    except UserError:
        raise
    except Exception as error:  # the hub's client has many, which differ between its versions
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise UserError(f"{name} is no folder, and fetching it failed ({cause}); check the name and network") from None
    check(is_whole(config.parent), f"{name} on the hub lacks BART's tokenizer or weights; name another model")
    return config.parent


def is_whole(folder: Path) -> bool:
    vocab, merges, tokenizer = ((folder / file).exists() for file in TOKENIZER_FILES[:3])
    weights = next((folder / file for file in WEIGHT_FILES if (folder / file).exists()), None)
    return (tokenizer or (vocab and merges)) and weights is not None and all(map(Path.exists, shards_of(weights)))
