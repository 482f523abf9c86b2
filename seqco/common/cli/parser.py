"""Frozen dataclasses as command-line flags: a field is a flag, and the class that declares it is its group."""

import argparse
import dataclasses
import math
import numbers
import sys
import types
import typing
from collections.abc import Container, Iterable, Mapping, Sequence, Set
from typing import Annotated, Any, Literal, NoReturn, TypeVar

from seqco.common.cli.errors import check, notice, one_line

T = TypeVar("T")
Repeated = Annotated[tuple[str, ...], "one value each time that the flag is given"]


def flag(default: T, help: str, low: float = -math.inf, high: float = 10**9, metavar: str | None = None) -> T:
    """A dataclass field with its help and, for a number, the range it must lie in."""
    return dataclasses.field(default=default, metadata={"help": help, "range": (low, high), "metavar": metavar})


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


@dataclasses.dataclass(frozen=True)
class Flags:
    def __post_init__(self) -> None:
        """Check every number, whether it came from a command line or from Python."""
        for field in dataclasses.fields(self):
            kind, value = without_none(field.type), getattr(self, field.name)
            if kind in (int, float) and value is not None and field.metadata:
                object.__setattr__(self, field.name, number(field.name, value, kind, *field.metadata["range"]))


def number(name: str, value: Any, kind: type = int, low: float = 1, high: float = 10**9) -> Any:
    check(isinstance(value, numbers.Real), f"{flag_name(name)} must be a number: {value!r}")
    bounds = f"at least {low}" if high == 10**9 and not value > high else f"from {low} to {high}"
    check(low <= value <= high, f"{flag_name(name)} must be {bounds}: {value}")
    check(kind(value) == value, f"{flag_name(name)} must be a whole number: {value}")
    return kind(value)


def strings(values: Any, name: str) -> list[str]:
    """What a caller of the Python interface gave as several texts. A dict or a table would yield its keys."""
    has_keys = isinstance(values, Mapping | Set) or hasattr(values, "columns")
    texts: list[Any] = list(values) if isinstance(values, Iterable) and not has_keys else [None]
    check(all(isinstance(text, str) for text in texts), f"{name} must be a string or a list of strings")
    return texts


def without_none(kind: Any) -> Any:
    return typing.get_args(kind)[0] if isinstance(kind, types.UnionType) else kind


class LastCounts(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if self.dest in parser.seen and (earlier := getattr(namespace, self.dest)) != values:
            notice(f"{option_string} takes one value, so {values} replaces {earlier}")
        parser.seen.add(self.dest)
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, LastCounts)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.seen: set[str] = set()
        namespace, rest = super().parse_known_args(args, namespace)
        if hasattr(namespace, "files"):  # before Python 3.13, argparse loses those that come after a flag
            namespace.files = [*namespace.files, *(word for word in rest if word == "-" or word[:1] != "-")]
            rest = [word for word in rest if word != "-" and word[:1] == "-"]
        return namespace, rest

    def error(self, message: str) -> NoReturn:
        print(f"error: {one_line(message)} (see --help)", file=sys.stderr)
        sys.exit(2)


def add_flags(
    parser: argparse.ArgumentParser, settings: type, preset: Mapping[str, Any] | None = None, only: Sequence[str] = ()
) -> None:
    """Add a flag for each field. One that is not typed stays out of the result, so that presets can fill it."""
    fields = {field.name: field for field in dataclasses.fields(settings) if field.metadata}
    for owner in (*settings.__bases__, settings):
        group = parser.add_argument_group((owner.__doc__ or "").splitlines()[0].rstrip("."))
        for field in (fields[name] for name in owner.__annotations__ if name in (only or fields)):
            default, text = (preset or {}).get(field.name, field.default), field.metadata["help"]
            if field.name in (preset or {}).get("from_data", ()):
                text += " (default: from the data)"
            elif default not in (None, ()) and (field.type is not bool or default):
                text += f" (default: {' '.join(default) if isinstance(default, tuple) else default})"
            options = argparse_options(without_none(field.type), field.metadata["metavar"])
            text = text.replace("%", "%%")
            group.add_argument(flag_name(field.name), default=argparse.SUPPRESS, help=text, **options)


def argparse_options(kind: Any, metavar: str | None) -> dict[str, Any]:
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if kind is Repeated:
        return {"action": "append", "metavar": "NAME"}
    if typing.get_origin(kind) is Literal:
        return {"choices": typing.get_args(kind)}
    if typing.get_origin(kind) is tuple:
        return {"nargs": "+", "action": "extend", "metavar": metavar}
    return {"type": kind, "metavar": metavar or {int: "N", float: "X", str: "NAME"}[kind]}


def given(group: type, holder: object) -> dict[str, Any]:
    """The fields of `group` that have a value in `holder`: parsed arguments, or settings that include the group."""
    values = {field.name: getattr(holder, field.name, None) for field in dataclasses.fields(group)}
    return with_tuples({name: value for name, value in values.items() if value is not None})


def idle_flags(typed: Container[str], idle: Mapping[str, str]) -> list[str]:
    """What to tell of the `typed` flags. `idle` has, under each reason, those that it leaves without effect."""
    found = {reason: [flag_name(name) for name in names.split() if name in typed] for reason, names in idle.items()}
    return [f"{', '.join(names)} can have no effect {reason}" for reason, names in found.items() if names]


def pick(group: type[T], holder: object) -> T:
    return group(**given(group, holder))


def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
