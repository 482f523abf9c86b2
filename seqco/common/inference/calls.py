"""Checking the arguments of `summarize` and `generate`, when a Python program calls them."""

import dataclasses
import warnings
from collections import defaultdict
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
    numbers_with: dict[str, list[int]] = defaultdict(list)
    for number, result in enumerate(results, start=1):
        for remark in set(result.remarks) - {CUT_OUTPUT}:  # that one is common, and does no harm
            numbers_with[remark].append(number)
    for remark, numbers in sorted(numbers_with.items()):
        count = f"{len(numbers):,} of {len(results):,}"
        warnings.warn(f"{count} {remark} (first: text {numbers[0]:,})", stacklevel=3)
