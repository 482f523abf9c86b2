"""Dataclasses as command-line flags: a field is a flag, and the class that declares it is its group in --help."""

import argparse
import dataclasses
import math
import numbers
import sys
from collections.abc import Container, Mapping
from types import UnionType
from typing import Annotated, Any, Literal, NoReturn, TypeVar, get_args, get_origin

from seqco.common.errors import check, notice, one_line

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
    check(value >= low, f"{flag_name(name)} must be at least {low}: {value}")
    check(value <= high, f"{flag_name(name)} must be at most {high}: {value}")
    check(kind(value) == value, f"{flag_name(name)} must be a whole number: {value}")
    return kind(value)


def without_none(kind: Any) -> Any:
    return get_args(kind)[0] if isinstance(kind, UnionType) else kind


class StoreLast(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if earlier not in (self.default, values):
            notice(f"{option_string} takes one value, so {values} replaces {earlier}")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations and reports a mistake in one line."""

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


def add_flags(parser: argparse.ArgumentParser, flags: Any, preset: Mapping[str, Any] = {}) -> None:
    """Add the flags that one class declares. A flag that is not typed stays out of the parsed arguments."""
    group = parser.add_argument_group(flags.__doc__.rstrip("."))
    for field in dataclasses.fields(flags):
        if field.metadata and field.name in flags.__annotations__:
            default, text = preset.get(field.name, field.default), field.metadata["help"]
            if field.name in preset.get("from_data", ()):
                text += " (default: from the data)"
            elif default not in (None, ()) and default is not False:
                text += f" (default: {spelt(default)})"
            options = argparse_options(without_none(field.type), field.metadata["metavar"])
            group.add_argument(flag_name(field.name), default=argparse.SUPPRESS, help=text, **options)


def argparse_options(kind: Any, metavar: str | None) -> dict[str, Any]:
    if kind is bool:
        return dict(action=argparse.BooleanOptionalAction)
    if kind is Repeated:
        return dict(action="append", metavar="NAME")
    if get_origin(kind) is Literal:
        return dict(choices=get_args(kind))
    if get_origin(kind) is tuple:
        return dict(nargs="+", action="extend", metavar=metavar)
    return dict(type=kind, metavar=metavar or {int: "N", float: "X", str: "NAME"}[kind])


def spelt(value: Any) -> str:
    return " ".join(value) if isinstance(value, tuple) else str(value)


def given(group: type, holder: object) -> Any:
    """The fields of the dataclass `group` that have a value in `holder`, such as the parsed arguments."""
    values = {field.name: getattr(holder, field.name, None) for field in dataclasses.fields(group)}
    return with_tuples({name: value for name, value in values.items() if value is not None})


def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def idle_flags(typed: Container[str], idle: Mapping[str, str]) -> list[str]:
    """What to tell of the `typed` flags. `idle` has, under each reason, those that it leaves without effect."""
    found = {reason: [flag_name(name) for name in names.split() if name in typed] for reason, names in idle.items()}
    return [f"{', '.join(names)} can have no effect {reason}" for reason, names in found.items() if names]
