"""Which of a record's fields are the source, the references and the answer."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqco.common.errors import check, notice
from seqco.common.settings import Reading

FIELD_PAIRS = [
    ("article", "highlights"),
    ("document", "summary"),
    ("source", "target"),
    ("text", "summary"),
    ("dialogue", "summary"),
    ("original", "compressed"),
    ("sentence", "question"),
    ("context", "question"),
]
ANSWER_FIELDS = ("answer", "answers")
ONE_SUMMARY = ("summary", "highlights", "abstract")  # a list under one of these names is that summary's sentences


@dataclass(frozen=True)
class Wanted(Reading):
    """What a command wants of a file, beyond what the flags say."""

    answers: bool = False  # read a record's answer too, and what follows the last tab in a line of plain text
    answer_field: str | None = None
    needs_source: bool = True
    finds_partners: bool = True  # x.source brings x.target along
    every_row: bool = False  # keep a table's empty rows, and questions that have no answer
    remembered: Mapping[str, Any] = field(default_factory=dict)  # a run's settings, whose field names count if they fit

    def names(self, role: str) -> list[str]:
        """Those that a flag gives for the source, target or answer, or else those that the run remembers."""
        named = getattr(self, f"{role}_field") or (self.weigh_fields and self.remembered.get(f"{role}_field")) or ()
        return [name.strip().casefold() for name in ([named] if isinstance(named, str) else named)]

    def source_names(self) -> set[str]:
        return {*self.names("source"), *(() if self.source_field else dict(FIELD_PAIRS))}

    def known_names(self) -> set[str]:
        return {*self.source_names(), *self.names("target"), *dict(FIELD_PAIRS).values()}


def choose_fields(sample: Sequence[Mapping[str, Any]], wanted: Wanted, file: str, place: str) -> tuple[Any, ...]:
    """Of the source, the references and the answer: those that flags name, else usual names that leave no doubt."""
    present = [key.strip().casefold() for key in sample[0]]
    listing = f"{place}: the fields are {listed(sample[0])}"

    def choose(role: str, usual: Iterable[str]) -> list[str]:
        named = wanted.names(role)
        missing = [name for name in named if name not in present]
        absent = f"{listing}; --{role}-field {listed(missing)} is not among them"
        check(not (missing and getattr(wanted, f"{role}_field")), absent)
        options = named if named and not missing else [name for name in dict.fromkeys(usual) if name in present]
        is_clear = (options is named or len(options) < 2) and all(present.count(name) == 1 for name in options)
        check(is_clear, f"{listing}; several could be the {role}: choose by --{role}-field")
        return options

    pairs = [pair for pair in FIELD_PAIRS if pair[0] in present and pair[1] in present] or FIELD_PAIRS
    source = next(iter(choose("source", (name for name, _ in pairs if name not in wanted.names("target")))), None)
    unknown = f"{listing}; name yours with --source-field and --target-field (a table needs a header row)"
    check(source is not None or not wanted.needs_source, unknown)
    pairs = [pair for pair in pairs if pair[0] == source and pair[1] in present] or FIELD_PAIRS
    targets = choose("target", (name for _, name in pairs if name != source)) or choose("target", ["references"])
    answer = next(iter(choose("answer", ANSWER_FIELDS) if wanted.answers else []), None)

    unused = [name for name in present if name not in (source, answer, *targets)]
    if source and source not in wanted.names("source") and wanted.needs_source and wanted.weigh_fields:
        size = {name: sum(length(record.get(key)) for record in sample) for name, key in zip(present, sample[0])}
        longest = max(unused, key=size.__getitem__, default=source)
        # "source" is also the usual name for a publisher or a link.
        is_publisher = source == "source" and 3 * size[source] < size[longest]
        is_short = is_publisher or any(size[source] < size[name] for name in targets)
        fix = f"give --source-field {longest[:30]}, or --source-field {source} if that is right"
        check(not is_short or size[longest] <= size[source], f"{listing}; {source} is too short to be the text: {fix}")
    taken = {"source": [source] if source else [], "reference": targets, "answer": [answer] if answer else []}
    told = "; ".join(f"the {role} is {listed(names)}" for role, names in taken.items() if names)
    if wanted.needs_source:
        more = reference_flags([*targets, *unused]) if targets and not wanted.target_field else ""
        notice(f"{file}: {told}" + f"; to add references, give {more}" * bool(more), once=True)
    return source, targets, answer


def is_one_reference(name: str, record: Mapping[str, Any], place: str) -> bool:
    """Whether a list of several texts is the sentences of one reference, and not several references."""
    is_several = name == "references" or (name == "target" and "paper_id" in record)  # the second is SciTLDR's layout
    readings = "one reference in sentences (add --join-targets) or several references (add --no-join-targets)"
    check(is_several or name in ONE_SUMMARY, f"{place}: the list in {name} could be {readings}")
    return not is_several


def length(value: Any) -> int:
    """Of the running text in a value. A link, a number or an id has none."""
    if isinstance(value, list):
        return sum(len(item) for item in value if type(item) is str)
    return len(value) if type(value) is str and not re.fullmatch(r"[!-~]{20,}", value) else 0


def listed(names: Iterable[str]) -> str:
    return ", ".join(name[:30] for name in names)[:400]


def reference_flags(names: Iterable[str]) -> str:
    """The flags that take numbered columns, such as summary1 and summary2, as references."""
    groups: dict[str, list[str]] = {}
    for name in names:
        if found := re.fullmatch(r"(?i)(summary|target|highlights|question|ref|reference)[ _.-]?\w?\d?", name):
            groups.setdefault(found[1].lower(), []).append(name)
    group = max(groups.values(), key=len, default=[])
    return " ".join(f"--target-field {shlex.quote(name)}" for name in group if len(group) > 1)


def how_to_name_references(record: Mapping[str, Any]) -> str:
    if not record:
        return "add one, or give two text files as SOURCES,TARGETS"
    return f"the fields are {listed(record)}: fill it in, or give {reference_flags(record) or '--target-field'}"
