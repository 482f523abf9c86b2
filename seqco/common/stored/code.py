"""The code that made a run: code.json has a digest of each source file, to tell edits apart."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from seqco.common.files import write_text

ROOT = Path(__file__).parents[3]
FOLDERS = {"seqco": ["seqco"], "copynet": ["copynet", "seqco/common"]}

Digests = dict[str, str]  # by each file's path within the project


def digests_of_code(kind: str) -> Digests:
    files = [*ROOT.glob(f"train_{kind}.py")]
    for folder in FOLDERS[kind]:
        files += sorted(ROOT.glob(f"{folder}/**/[!.]*.py"))
    digests = {}
    for file in files:
        name = file.relative_to(ROOT).as_posix()
        digests[name] = hashlib.sha256(file.read_bytes()).hexdigest()[:16]
    return digests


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
    for name, digest in digests.items():
        earlier = record.get(name, "")
        if not earlier.endswith(digest):
            record[name] = f"{earlier} {digest}".strip()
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
