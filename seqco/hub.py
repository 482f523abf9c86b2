"""A model's name to a folder on this machine, by way of the Hugging Face hub's cache."""

import logging
import re
from pathlib import Path

from seqco.common.errors import UserError, check, optional
from seqco.pretrained import read_config, read_json


def fetch(name: str) -> Path:
    """Download only the files that we read, and the weights only once the config has shown that this is BART."""
    is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not ("/" in name and Path(name).parent.is_dir())
    check(is_hub_name, f"{name} does not exist; name a run folder, a BART folder or a hub name")
    hub = optional("huggingface_hub", f"{name} is no folder here, and fetching it by name")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

    def first_of(*files: str, required: bool = True) -> Path | None:
        cached = {file: hub.try_to_load_from_cache(name, file) for file in files}
        if found := next((path for path in cached.values() if isinstance(path, str)), None):
            return Path(found)  # with no request at all, so a cached model starts quickly, and offline
        for file in (file for file, known in cached.items() if known is None):  # else the cache knows it is absent
            try:
                return Path(hub.hf_hub_download(name, file))
            except hub.errors.LocalEntryNotFoundError:
                check(
                    not required, f"{name} is no folder, and the hub has not served it; check the name and the network"
                )
            except hub.errors.EntryNotFoundError:
                continue
            except Exception as error:  # the hub's client has many, which differ between its versions
                cause = type(error).__name__
                raise UserError(
                    f"{name} is no folder, and the hub gave {cause}; check the name and the network"
                ) from None
        check(not required, f"{name} has no {' or '.join(files)} on the hub; check the name")
        return None

    config = first_of("config.json")
    assert config is not None
    read_config(read_json(config), name)
    for files in (["vocab.json"], ["merges.txt"], ["generation_config.json"]):
        first_of(*files, required=False)
    if not (config.parent / "merges.txt").exists():
        first_of("tokenizer.json")
    first_of("model.safetensors", "pytorch_model.bin")
    return config.parent
