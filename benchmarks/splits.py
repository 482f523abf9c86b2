"""The files of a paper's data set: those in a user's folder, or generated ones for a rehearsal."""

import json
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path

import copynet.toy
import seqco.toy
from benchmarks.runner import with_partners
from seqco.common.errors import check
from seqco.common.files import write_text

Splits = dict[str, list[Path]]

FOLDERS = {"cnndm": "cnndm/3.0.0", "xsum": "xsum/data"}  # within `data`. The others have their name
PATTERNS = {
    "train": ["train*"],
    "validation": ["valid*", "val.*", "dev.*", "dev-*"],
    "test": ["test*"],
    "internal": ["internal*"],
}
NQG_PATTERNS = {"validation": ["*dev.source.txt"], "test": ["*test.source.txt"]}
GENERATED = {"train": 400, "validation": 16, "test": 32, "internal": 32}  # examples


def find_splits(data: Path, preset: str, names: Iterable[str]) -> Splits:
    """`data` holds the splits, or holds their folder as docs/reproducing.md lays it out."""
    check(data.is_dir(), f"{data} is no folder; name the one that holds the data set's files")
    usual = data / FOLDERS.get(preset, preset)
    folder = usual if usual.is_dir() else data
    files = [path for path in sorted([*folder.glob("*"), *folder.glob("nqg/*")]) if path.is_file()]
    partners = {partner for path in files for partner in with_partners(path)[1:]}
    files = [path for path in files if path not in partners]
    splits = {}
    for name in names:
        found = matching(files, NQG_PATTERNS.get(name, [])) or matching(files, PATTERNS[name])
        if found or name != "internal":  # the poster's own test set is optional
            check(found, f"{folder} has no {name} set; name its file {PATTERNS[name][0]}")
            listing = ", ".join(path.name for path in found)
            is_clear = len(found) == 1 or name == "train"
            check(is_clear, f"{folder} has several {name} sets, {listing}; keep one")
            splits[name] = found
    return splits


def matching(files: Sequence[Path], patterns: Sequence[str]) -> list[Path]:
    return [path for path in files if any(fnmatch(path.name.lower(), one) for one in patterns)]


def generate_splits(folder: Path, preset: str) -> None:
    """From the toys. A question asks for the first name of its summary."""
    toy = copynet.toy if preset in ("squad", "gigaword") else seqco.toy
    pairs = toy.toy_splits()["train"]
    folder.mkdir(parents=True, exist_ok=True)
    for name, count in GENERATED.items():
        lines = []
        for source, target in pairs[:count]:
            record = {"source": source, "target": target}
            if preset == "squad":
                answer, _, rest = target.partition(" ")
                record = {"sentence": source, "question": f"Who {rest}?", "answer": answer}
            lines.append(json.dumps(record) + "\n")
        del pairs[:count]
        if not (folder / f"{name}.jsonl").exists():
            write_text(folder / f"{name}.jsonl", "".join(lines))
