"""Which of a record's fields are the source, the references and the answer."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from seqco.common.errors import UserError, check
from seqco.common.reading.examples import Record, field_name
from seqco.common.reading.options import FIELD_PAIRS, Wanted

Records = Iterator[tuple[str, Record]]  # each with its place, such as "line 7"

ANSWER_FIELDS = ("answer", "answers")
NUMBERED_REFERENCE = re.compile(
    r"""(summary|target|highlights|question|ref|reference)  # a usual name,
        [ _.-]? \w? \d?                                     # perhaps with a letter or a number
    """,
    re.VERBOSE | re.IGNORECASE,
)
LINK_OR_ID = re.compile(r"[!-~]{20,}")  # a long run of ASCII with no space


class Fields(NamedTuple):
    source: str | None
    references: list[str]
    answer: str | None

    def in_use(self) -> list[str]:
        return [name for name in (self.source, *self.references, self.answer) if name is not None]


def choose_fields(sample: Sequence[Record], wanted: Wanted, place: str) -> Fields:
    """The fields that flags name, or else those with usual names, if that leaves no doubt."""
    present = [field_name(key) for key in sample[0]]
    listing = f"{place}: the fields are {listed(sample[0])}"

    usual = [name for name in usual_sources(present) if name not in wanted.names("target")]
    source = first(choose("source", usual, present, wanted, listing))
    if source is None and wanted.needs_source:
        fix = "name yours with --source-field and --target-field (a table needs a header row)"
        raise UserError(f"{listing}; {fix}")

    references = choose("target", usual_references(source, present), present, wanted, listing)
    if not references:
        references = choose("target", ["references"], present, wanted, listing)

    answer = None
    if wanted.answers:
        answer = first(choose("answer", ANSWER_FIELDS, present, wanted, listing))

    fields = Fields(source, references, answer)
    if wanted.needs_source and wanted.weigh_fields and source not in wanted.names("source"):
        check_source_is_text(fields, sample, listing)
    return fields


def usual_sources(present: Sequence[str]) -> list[str]:
    """Those whose usual partner is there too, or else all the usual names."""
    paired = [name for name in FIELD_PAIRS if name in present and FIELD_PAIRS[name] in present]
    return paired or list(FIELD_PAIRS)


def usual_references(source: str | None, present: Sequence[str]) -> list[str]:
    """The source's own partner if that is there, or else all the usual names."""
    if source in FIELD_PAIRS and FIELD_PAIRS[source] in present:
        return [FIELD_PAIRS[source]]
    return [name for name in FIELD_PAIRS.values() if name != source]


def choose(
    role: str, usual: Iterable[str], present: list[str], wanted: Wanted, listing: str
) -> list[str]:
    """The fields for one role: "source", "target" or "answer". There may be none."""
    missing = [name for name in wanted.typed_names(role) if name not in present]
    check(not missing, f"{listing}; --{role}-field {listed(missing)} is not among them")
    doubt = f"{listing}; several could be the {role}: choose by --{role}-field"
    chosen = wanted.names(role)
    if not chosen or not set(chosen) <= set(present):  # a run's names need not fit this file
        chosen = [name for name in dict.fromkeys(usual) if name in present]
        check(len(chosen) < 2, doubt)
    check(all(present.count(name) == 1 for name in chosen), doubt)
    return chosen


def first(names: list[str]) -> str | None:
    return names[0] if names else None


def check_source_is_text(fields: Fields, sample: Sequence[Record], listing: str) -> None:
    """Refuse a source that was chosen by its name alone, if an unused field looks more like one."""
    size = {}
    for key in sample[0]:
        size[field_name(key)] = sum(text_length(record.get(key)) for record in sample)
    source = str(fields.source)
    unused = [name for name in size if name not in fields.in_use()]
    longest = max(unused, key=lambda name: size[name], default=source)
    if size[longest] <= size[source]:
        return
    # "source" is also the usual name for a publisher or a link.
    is_publisher = source == "source" and 3 * size[source] < size[longest]
    is_under_reference = any(size[source] < size[name] for name in fields.references)
    if is_publisher or is_under_reference:
        fix = f"give --source-field {longest[:30]}, or --source-field {source} if that is right"
        raise UserError(f"{listing}; {source} is too short to be the text: {fix}")


def text_length(value: object) -> int:
    """The characters of running text in a value. A link, a number or an id has none."""
    if isinstance(value, list):
        return sum(len(item) for item in value if type(item) is str)
    if type(value) is str and not LINK_OR_ID.fullmatch(value):
        return len(value)
    return 0


def describe(fields: Fields, record: Record, wanted: Wanted) -> str:
    """What a command tells the user about its choice."""
    parts = [f"the source is {listed([str(fields.source)])}"]
    if fields.references:
        parts.append(f"the reference is {listed(fields.references)}")
    if fields.answer:
        parts.append(f"the answer is {listed([fields.answer])}")
    if fields.references and not wanted.target_field:
        unused = [name for name in map(field_name, record) if name not in fields.in_use()]
        flags = reference_flags([*fields.references, *unused])
        if flags:
            parts.append(f"to add references, give {flags}")
    return "; ".join(parts)


def listed(names: Iterable[str]) -> str:
    """For a message. A file with no header row has whole texts for names."""
    return ", ".join(name[:30] for name in names)[:400]


def count_known(keys: Iterable[str], names: Collection[str]) -> int:
    return sum(field_name(key) in names for key in keys)


def reference_flags(names: Iterable[str]) -> str:
    """The flags that take numbered columns, such as summary1 and summary2, as references."""
    groups: dict[str, list[str]] = {}
    for name in names:
        found = NUMBERED_REFERENCE.fullmatch(name)
        if found:
            groups.setdefault(found[1].lower(), []).append(name)
    largest = max(groups.values(), key=len, default=[])
    if len(largest) < 2:
        return ""
    return " ".join(f"--target-field {shlex.quote(name)}" for name in largest)


def how_to_name_references(record: Record) -> str:
    if not record:
        return "add one, or give two text files as SOURCES,TARGETS"
    flags = reference_flags(record) or "--target-field"
    return f"the fields are {listed(record)}: fill it in, or give {flags}"
