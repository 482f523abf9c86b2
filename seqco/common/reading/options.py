"""How a file is to be read: the user's flags, and what the command needs of the file."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field

from seqco.common.errors import UserError
from seqco.common.flags import Flags, Repeated, Values, flag
from seqco.common.reading.examples import field_name

# The usual names of a source and of its reference.
FIELD_PAIRS = {
    "article": "highlights",
    "document": "summary",
    "source": "target",
    "text": "summary",
    "dialogue": "summary",
    "original": "compressed",
    "sentence": "question",
    "context": "question",
}


@dataclass(frozen=True)
class Reading(Flags):
    """Reading files."""

    source_field: str | None = flag(None, "the field or column to read; usual names need no flag")
    target_field: Repeated = flag((), "the field or column of the reference; repeat it for more")
    join_targets: bool | None = flag(
        None, "whether a list is one reference in sentences, or several (default: by its name)"
    )
    encoding: str | None = flag(None, "the files' encoding, such as cp1252, if it is not Unicode")
    # These rules have no flag. A run keeps them, so that it resumes on the data that it began with.
    heed_bom: bool = True  # a byte-order mark outranks --encoding
    parse_lists: bool = True  # a cell that spells a list is that list
    answer_offsets: bool = True  # a column `answer_start` says where the answer is
    weigh_fields: bool = True  # prefer a run's own field names, and refuse too short a source

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, ValueError):
            fix = "try cp1252, latin-1 or mac-roman"
            raise UserError(f"there is no --encoding {self.encoding}; {fix}") from None


@dataclass(frozen=True)
class Wanted(Reading):
    """What a command wants of a file, beyond what the flags say."""

    answers: bool = False  # read a record's answer, or what follows a plain line's last tab
    answer_field: str | None = None
    needs_source: bool = True
    needs_references: bool = True
    finds_partners: bool = True  # x.source brings x.target along
    every_row: bool = False  # keep a table's empty rows, and questions that have no answer
    remembered: Values = field(default_factory=dict)  # a run's settings, for their field names

    def typed_names(self, role: str) -> list[str]:
        """The fields that a flag names for a role: "source", "target" or "answer"."""
        return as_names(getattr(self, f"{role}_field"))

    def names(self, role: str) -> list[str]:
        """The fields that a flag names, or else those that the run remembers."""
        if self.typed_names(role) or not self.weigh_fields:
            return self.typed_names(role)
        return as_names(self.remembered.get(f"{role}_field"))

    def source_names(self) -> set[str]:
        """The names that the source may have."""
        if self.source_field:
            return set(self.names("source"))
        return {*self.names("source"), *FIELD_PAIRS}

    def known_names(self) -> set[str]:
        """The names that the source or a reference may have."""
        return {*self.source_names(), *self.names("target"), *FIELD_PAIRS.values()}


def as_names(value: str | Sequence[str] | None) -> list[str]:
    if not value:
        return []
    if isinstance(value, str):
        return [field_name(value)]
    return [field_name(name) for name in value]
