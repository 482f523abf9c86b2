"""What a file's name says that it holds."""

from pathlib import Path

from seqco.common.errors import check
from seqco.common.reading.lines import STDIN

SUFFIXES = {
    "json": ".json",
    "jsonl": ".jsonl .ndjson",
    "table": ".csv .tsv",
    "parquet": ".parquet",
    "spreadsheet": ".xlsx .xls .ods",
    "document": ".md .markdown .html .htm .xhtml .docx .pdf .rtf .srt .vtt",
    "other document": ".doc .odt .pages .epub .ppt .pptx .odp .eml .msg .mht .tex .xml .zip",
}


def suffix_of(path: Path) -> str:
    """In lower case, and without a last ".gz"."""
    name = path.name.lower().removesuffix(".gz")
    return Path(name).suffix


def kind_of(path: Path) -> str:
    """A key of SUFFIXES, or "unknown"."""
    suffix = suffix_of(path)
    for kind, suffixes in SUFFIXES.items():
        if suffix in suffixes.split():
            return kind
    return "unknown"


def is_document(path: Path) -> bool:
    return kind_of(path) in ("document", "other document")


def is_data(path: Path) -> bool:
    """Whether it has rows of examples."""
    return kind_of(path) != "unknown" and not is_document(path)


def existing_paths(name: str) -> list[Path]:
    """The file with this name, or the files of `SOURCES,TARGETS`."""
    if "," in name and not Path(name).exists():
        paths = [Path(part).expanduser() for part in name.split(",")]
    else:
        paths = [Path(name)]
    for path in paths:
        check(path == STDIN or path.exists(), f"{path} does not exist; check the path")
        check(not path.is_dir(), f"{path} is a folder; name a file in it")
    return paths
