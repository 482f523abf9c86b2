"""Checking the arguments of `summarize` and `generate`, when a Python program calls them."""

import dataclasses
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set

from seqco.common.errors import UserError, check
from seqco.common.inference.models import CUT_OUTPUT, Result


def strings(values: object, name: str) -> list[str]:
    """What a caller gave as one text or several."""
    # A set has no order, and looping over a dict or a table would give its keys.
    is_unusable = isinstance(values, Mapping | Set) or hasattr(values, "columns")
    if isinstance(values, Iterable) and not isinstance(values, str) and not is_unusable:
        texts = list(values)
    else:
        texts = [values]
    are_strings = all(isinstance(text, str) for text in texts)
    check(are_strings, f"{name} must be a string or a list of strings")
    return texts


def check_names(options: Iterable[str], group: type) -> None:
    """The options must be flags of the dataclass `group`."""
    known = sorted(field.name for field in dataclasses.fields(group) if field.metadata)
    for name in options:
        if name not in known:
            listing = ", ".join(["batch_size", *known])
            raise UserError(f"there is no option {name}; the options are {listing}")


def warn_of_remarks(results: Sequence[Result]) -> None:
    remarks: Counter[str] = Counter()
    for result in results:
        remarks.update(result.remarks)
    del remarks[CUT_OUTPUT]  # it is common, and does no harm
    for remark, times in remarks.items():
        warnings.warn(f"{times:,} of {len(results):,} {remark}", stacklevel=3)
