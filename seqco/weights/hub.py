"""From a model's name to a folder on this machine, by way of the Hugging Face hub's cache.

It asks for each file by name. `snapshot_download` would point the cache at a new commit before that
is whole, so a broken download would lose the copy that works offline.
"""

import re
from pathlib import Path
from types import ModuleType

from seqco.common.errors import UserError, check, optional
from seqco.weights.pretrained import WEIGHT_FILES, read_config, read_json, weight_files

HUB_NAME = re.compile(
    r"""(?P<model> \w[\w.-]* (?: / \w[\w.-]* )? )  # facebook/bart-base
        (?: @ (?P<revision> \w[\w./-]* ) )?        # @main
    """,
    re.VERBOSE,
)
DECODING_FILE = "generation_config.json"
SMALL_FILES = (
    DECODING_FILE,
    "special_tokens_map.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.json",
    "tokenizer_config.json",
    "added_tokens.json",
)


def fetch(name: str, commit: str | None = None, needs_decoding: bool = True) -> Path:
    """NAME or NAME@REVISION as the hub has it, or else as the cache does.

    The folder is named after its commit.
    """
    unknown = f"{name} does not exist; name a run folder, a BART folder or a hub name"
    parts = HUB_NAME.fullmatch(name)
    is_mistyped_run = name.startswith("runs/") or name.endswith(".pt") or ".." in name
    if not parts or is_mistyped_run:
        raise UserError(unknown)
    model = parts["model"]
    revision = commit or parts["revision"] or "main"
    hub = optional("huggingface_hub", f"{name} is no folder here, and fetching it by name")
    hub.logging.set_verbosity_error()
    try:
        return download(hub, model, revision)
    except UserError:
        raise
    except hub.errors.HFValidationError:
        raise UserError(unknown) from None
    except Exception as error:  # the hub's client has many, which differ between its versions
        failure = explain_failure(error)

    config = hub.try_to_load_from_cache(model, "config.json", revision=revision)
    if not isinstance(config, str) or not is_whole(Path(config).parent):
        raise UserError(f"{name} is no folder, and fetching it failed {failure}")
    folder = Path(config).parent
    if needs_decoding and not knows_decoding(hub, model, folder):
        cause = f"the cache never fetched {DECODING_FILE}, the decoding settings of {name}"
        raise UserError(f"{cause}; load it once with a network, or name {folder} to do without")
    return folder


def download(hub: ModuleType, model: str, revision: str) -> Path:
    """Only the files that we read, and all from one commit."""
    # With no network this fails at once, where a download would try again and again.
    url = hub.hf_hub_url(model, "config.json", revision=revision)
    commit = hub.get_hf_file_metadata(url, timeout=5).commit_hash

    config = Path(hub.hf_hub_download(model, "config.json", revision=commit))
    read_config(read_json(config), model)  # a model that is no BART should fail before its weights
    folder = config.parent
    for file in SMALL_FILES:
        download_if_any(hub, model, commit, file)
    if not is_whole(folder):
        for file in WEIGHT_FILES:
            if download_if_any(hub, model, commit, file):
                break
        for shard in weight_files(folder):
            download_if_any(hub, model, commit, shard.name)
    cause = f"{model} on the hub lacks BART's tokenizer or weights"
    check(is_whole(folder), f"{cause}; name another model")

    if hub.try_to_load_from_cache(model, "config.json", revision=revision) != str(config):
        # Only now does the cache learn that the revision means this commit.
        hub.hf_hub_download(model, "config.json", revision=revision)
    return folder


def download_if_any(hub: ModuleType, model: str, commit: str, file: str) -> bool:
    """False if the server says, or has said, that it has no such file. Other failures raise."""
    cached = hub.try_to_load_from_cache(model, file, revision=commit)
    if cached is not None:
        return isinstance(cached, str)  # and otherwise the mark of a file that is absent
    try:
        hub.hf_hub_download(model, file, revision=commit)
    except hub.errors.EntryNotFoundError as error:
        if status_of(error) != 404:
            raise
        return False
    return True


def knows_decoding(hub: ModuleType, model: str, folder: Path) -> bool:
    """Whether the cache has the model's decoding settings, or shows that the model has none."""
    if hub.try_to_load_from_cache(model, DECODING_FILE, revision=folder.name) is not None:
        return True
    # `hf download` marks no file as absent. Its later versions keep a list of the model's files,
    listing = folder.parent.parent / "trees" / f"{folder.name}.json"
    if listing.exists():
        return DECODING_FILE.encode() not in listing.read_bytes()
    return (folder / ".gitattributes").exists()  # and only a download of everything fetches this


def status_of(error: BaseException) -> int | None:
    for candidate in (error, error.__cause__):
        response = getattr(candidate, "response", None)
        if response is not None:
            return response.status_code
    return None


def explain_failure(error: Exception) -> str:
    status = status_of(error)
    if status in (401, 403):
        fix = "check the name; if it is gated or private, get access and run `hf auth login`"
    elif status == 404:
        fix = "check the name and revision"
    else:
        fix = "check the name and network"
    if status:
        return f"(HTTP {status}); {fix}"
    return f"({getattr(error, 'strerror', None) or type(error).__name__}); {fix}"


def is_whole(folder: Path) -> bool:
    has_bpe = (folder / "vocab.json").exists() and (folder / "merges.txt").exists()
    has_tokenizer = has_bpe or (folder / "tokenizer.json").exists()
    weights = weight_files(folder)
    return has_tokenizer and bool(weights) and all(path.exists() for path in weights)
