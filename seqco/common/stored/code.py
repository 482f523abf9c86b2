"""The code that made a run: code.json has a digest of each source file, to tell edits apart."""

import hashlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from seqco.common.errors import notice
from seqco.common.files import write_text

ROOT = Path(__file__).parents[3]
FOLDERS = {"seqco": ["seqco"], "copynet": ["copynet", "seqco/common"]}
MOST_NAMED = 8  # files in a notice, as a new release changes most of them

Digests = dict[str, str]  # by each file's path within the project


def digests_of_code(kind: str) -> Digests:
    files = [*ROOT.glob(f"train_{kind}.py")]
    for folder in FOLDERS[kind]:
        files += sorted(ROOT.glob(f"{folder}/**/[!.]*.py"))
    digests = {}
    for file in [*files, *own_scripts()]:
        name = file.relative_to(ROOT).as_posix() if file.is_relative_to(ROOT) else file.name
        digests[name] = hashlib.sha256(file.read_bytes()).hexdigest()[:16]
    return digests


def own_scripts() -> list[Path]:
    """The script that runs, such as an edited copy of a trainer, and its imports from beside it."""
    script = file_of(sys.modules["__main__"])
    if script is None or script.is_relative_to(sys.prefix):  # such as an installed command
        return []
    files = [file_of(module) for name, module in list(sys.modules.items()) if "." not in name]
    return sorted({file for file in files if file and file.parent == script.parent})


def file_of(module: object) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name).absolute() if name and Path(name).is_file() else None


def stored_digests(folder: Path | str) -> Digests:
    """Nothing for a run that has no record."""
    try:
        return dict(json.loads(Path(folder, "code.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def save_digests(folder: Path, digests: Digests, is_resumed: bool) -> None:
    """A file that was edited before the run was resumed gets each of its digests, in order."""
    record = stored_digests(folder) if is_resumed else {}
    if is_resumed and not record:  # nobody knows what made its first steps
        return
    changed = [name for name in digests if not record.get(name, "").endswith(digests[name])]
    if is_resumed and changed:
        more = f" and {len(changed) - MOST_NAMED} more files" if changed[MOST_NAMED:] else ""
        names = ", ".join(changed[:MOST_NAMED]) + more
        notice(f"this run goes on with other code, which code.json records: {names}")
    for name in changed:
        record[name] = f"{record.get(name, '')} {digests[name]}".strip()
    write_text(folder / "code.json", json.dumps(record, indent=2) + "\n")


def differing_code(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, list[str]]:
    """The files that differ between two sides of runs, and those that differ within one."""
    our_records = list(filter(None, map(stored_digests, ours)))
    their_records = list(filter(None, map(stored_digests, theirs)))
    differing: dict[str, list[str]] = {"between": [], "within": []}
    for file in sorted(set().union(*our_records, *their_records)):
        our_versions = {record.get(file) for record in our_records}
        their_versions = {record.get(file) for record in their_records}
        if our_versions and their_versions and our_versions != their_versions:
            differing["between"].append(file)
        if len(our_versions) > 1 or len(their_versions) > 1:
            differing["within"].append(file)
    return differing
