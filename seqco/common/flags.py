"""Dataclasses as command-line flags.

A field is a flag, and the class that declares it is a group in --help.
"""

import argparse
import dataclasses
import math
import numbers
import sys
from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeVar, get_args, get_origin

from seqco.common.errors import check, notice, one_line

T = TypeVar("T")
Values = dict[str, Any]  # the values of some flags, under the names of their fields
Repeated = Annotated[tuple[str, ...], "one value each time that the flag is given"]

LARGEST = 10**9  # of a number, unless its flag says otherwise


def flag(
    default: T, help: str, low: float = -math.inf, high: float = LARGEST, metavar: str | None = None
) -> T:
    """A dataclass field with its help and, for a number, the range that it must lie in."""
    metadata = {"help": help, "low": low, "high": high, "metavar": metavar}
    return dataclasses.field(default=default, metadata=metadata)


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


@dataclasses.dataclass(frozen=True)
class Flags:
    def __post_init__(self) -> None:
        """Check every number, whether it came from a command line or from Python."""
        for field in dataclasses.fields(self):
            kind = without_none(field.type)
            value = getattr(self, field.name)
            if field.metadata and kind in (int, float) and value is not None:
                check_number(field.name, value, kind, field.metadata["low"], field.metadata["high"])
                object.__setattr__(self, field.name, kind(value))  # as the class is frozen


def check_number(
    name: str, value: float, kind: type = int, low: float = 1, high: float = LARGEST
) -> None:
    name = flag_name(name)
    check(isinstance(value, numbers.Real), f"{name} must be a number: {value!r}")
    check(value >= low, f"{name} must be at least {low}: {value}")
    check(value <= high, f"{name} must be at most {high}: {value}")
    check(kind(value) == value, f"{name} must be a whole number: {value}")


def without_none(kind: Any) -> Any:
    """`int` for `int | None`."""
    return get_args(kind)[0] if isinstance(kind, UnionType) else kind


def given(group: type, holder: object) -> Values:
    """The fields of the dataclass `group` that have a value in `holder`, such as parsed flags."""
    values = {}
    for field in dataclasses.fields(group):
        value = getattr(holder, field.name, None)
        if value is not None:
            values[field.name] = value
    return with_tuples(values)


def with_tuples(values: Mapping[str, object]) -> Values:
    """JSON and argparse give lists, and our frozen dataclasses hold tuples."""
    converted = dict(values)
    for name, value in values.items():
        if isinstance(value, list):
            converted[name] = tuple(value)
    return converted


def as_typed(value: object) -> str:
    return " ".join(value) if isinstance(value, tuple) else str(value)


class StoreLast(argparse.Action):
    """argparse's usual action, with a notice if a second value replaces the first."""

    def __call__(
        self, parser: object, namespace: object, values: object, option_string: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if earlier not in (self.default, values):
            notice(f"{option_string} takes one value, so {values} replaces {earlier}")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, StoreLast)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        namespace, rest = super().parse_known_args(args, namespace)
        if "files" in namespace:  # before Python 3.13, argparse loses those that come after a flag
            late = [word for word in rest if word == "-" or not word.startswith("-")]
            namespace.files = [*namespace.files, *late]
            rest = [word for word in rest if word not in late]
        return namespace, rest

    def error(self, message: str) -> NoReturn:
        print(f"error: {one_line(message)} (see --help)", file=sys.stderr)
        sys.exit(2)


def add_flags(parser: argparse.ArgumentParser, flags: type, preset: Values | None = None) -> None:
    """Add the flags that one class declares. One that is not typed stays out of the result."""
    title = str(flags.__doc__).rstrip(".")
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(flags):
        if field.metadata and field.name in flags.__annotations__:  # and not a base class's
            text = field.metadata["help"] + default_in_help(field, preset or {})
            options = argparse_options(without_none(field.type), field.metadata["metavar"])
            options.update(default=argparse.SUPPRESS, help=text)
            group.add_argument(flag_name(field.name), **options)


def default_in_help(field: dataclasses.Field, preset: Values) -> str:
    if field.name in preset.get("from_data", ()):
        return " (default: from the data)"
    default = preset.get(field.name, field.default)
    if default is None or default is False or default == ():
        return ""
    return f" (default: {as_typed(default)})"


def argparse_options(kind: Any, metavar: str | None) -> Values:
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if kind is Repeated:
        return {"action": "append", "metavar": "NAME"}
    if get_origin(kind) is Literal:
        return {"choices": get_args(kind)}
    if get_origin(kind) is tuple:
        return {"nargs": "+", "action": "extend", "metavar": metavar}
    usual_metavar = {int: "N", float: "X", str: "NAME"}
    return {"type": kind, "metavar": metavar or usual_metavar[kind]}
