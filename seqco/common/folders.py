"""Starting a run: its settings from preset, saved run and flags, and a folder that no other trainer can take."""

import errno
import itertools
import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from seqco.common.checkpoints import load_checkpoint
from seqco.common.errors import check, notice
from seqco.common.flags import Parser, add_flags, flag_name, typed_flags, with_tuples
from seqco.common.settings import Training

S = TypeVar("S", bound=Training)

RUN_FILES = ("config.json", "log.jsonl", "last.pt", "best.pt", "curves.png")
# These leave the result alone, so a resumed run may change them. Data files may move: their content is compared.
FREE_SETTINGS = {"out", "resume", "train", "valid", "test", "device", "precision", "log_every", "save_every"}
FREE_SETTINGS |= {"micro_batch_size", "decode_batch_size", "checkpoint_activations"}


def trainer_parser(kind: str, settings: type, presets: Mapping[str, Any], shown: str = "toy") -> Parser:
    description = f"The presets are {', '.join(presets)}. Flags override them. Defaults below are those of {shown}."
    parser = Parser(prog=f"train_{kind}.py", usage="%(prog)s [--preset NAME] [flags]", description=description)
    add_flags(parser, settings, presets[shown] | {"preset": shown})
    return parser


def parse_settings(kind: str, settings: type[S], presets: Mapping[str, Any], argv: Sequence[str] | None) -> S:
    """Defaults, then the preset, then typed flags. A resumed run has its saved settings in place of the first two."""
    words = sys.argv[1:] if argv is None else argv
    shown = next((name for name in presets if name in words), "toy")
    typed = typed_flags(trainer_parser(kind, settings, presets, shown).parse_args(words), settings)
    preset = typed.get("preset", "toy")
    check(preset in presets, f"there is no --preset {preset}; choose from {', '.join(presets)}")
    check(typed.get("out") or not typed.get("resume"), "--resume needs --out, the folder of the run to continue")
    saved = saved_config(Path(typed["out"]), kind) if typed.get("resume") else None
    if saved is None:
        check(preset == "toy" or "train" in typed, f"--preset {preset} needs data: add --train FILE")
        return settings(**presets[preset] | typed)
    kept = with_tuples(saved["settings"])
    for name in sorted(typed.keys() - FREE_SETTINGS):
        began = f"this run began with {flag_name(name)} {kept.get(name)}, not {typed[name]}"
        check(typed[name] == kept.get(name), f"{began}; drop the flag, or start a new run with another --out")
    return settings(**kept | typed)


def saved_config(folder: Path, kind: str) -> dict[str, Any] | None:
    if (folder / "last.pt").exists():
        saved = load_checkpoint(folder / "last.pt", kind)
        check("config" in saved, f"{folder / 'last.pt'} holds no training state; start from it with --init instead")
        return saved["config"]
    check(not (folder / "best.pt").exists(), f"{folder} has no last.pt to resume; use --init {folder} and a new --out")
    if not (folder / "config.json").exists():
        return None
    try:  # a run that stopped before its first save
        config = json.loads((folder / "config.json").read_bytes())
        is_ours = config["kind"] == kind
    except (ValueError, KeyError, TypeError):
        is_ours = False
    check(is_ours, f"{folder} has a config.json that is not a {kind} run's; choose another --out")
    return config


def claim_folder(settings: Training, kind: str, held: ExitStack) -> Path:
    """Make the run folder, and lock it until `held` closes."""
    if settings.out is None:
        names = (f"{kind}-{settings.preset}" + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
        folders = (Path("runs", name) for name in names)
        return next(folder for folder in folders if not holds_run(folder) and lock(folder, held))
    folder = Path(settings.out)
    check(not folder.is_file(), f"{folder} is a file; give --out a folder")
    check(settings.resume or not holds_run(folder), f"{folder} holds a run; add --resume, or choose another --out")
    check(lock(folder, held), f"another trainer is using {folder}; stop it, or choose another --out")
    return folder


def holds_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in RUN_FILES)


def lock(folder: Path, held: ExitStack) -> bool:
    """The system drops the lock when the process ends, even by SIGKILL, so it is never stale."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder / ".lock", os.O_CREAT | os.O_RDWR, 0o666)
    held.callback(os.close, descriptor)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        notice(f"{folder} cannot be locked ({error.strerror}): make sure that no other trainer uses it")
    return True
