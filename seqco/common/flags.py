"""Frozen dataclasses as command-line flags: a field is a flag, and the class that declares it is its group."""

import argparse
import dataclasses
import math
import numbers
import sys
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NoReturn, TypeVar

from seqco.common.errors import check, one_line

T = TypeVar("T")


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
            if kind in (int, float) and value is not None:
                object.__setattr__(self, field.name, number(field.name, value, kind, *field.metadata["range"]))


def number(name: str, value: Any, kind: type = int, low: float = 1, high: float = 10**9) -> Any:
    check(isinstance(value, numbers.Real), f"{flag_name(name)} must be a number: {value!r}")
    bounds = f"at least {low}" if high == 10**9 and not value > high else f"from {low} to {high}"
    check(low <= value <= high, f"{flag_name(name)} must be {bounds}: {value}")
    check(kind(value) == value, f"{flag_name(name)} must be a whole number: {value}")
    return kind(value)


def without_none(kind: Any) -> Any:
    return typing.get_args(kind)[0] if isinstance(kind, types.UnionType) else kind


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        print(f"error: {one_line(message)} (see --help)", file=sys.stderr)
        sys.exit(2)


def add_flags(
    parser: argparse.ArgumentParser, settings: type, preset: Mapping[str, Any] | None = None, only: Sequence[str] = ()
) -> None:
    """Add a flag for each field. One that is not typed stays out of the result, so that presets can fill it."""
    fields = {field.name: field for field in dataclasses.fields(settings)}
    for owner in (*settings.__bases__, settings):
        group = parser.add_argument_group((owner.__doc__ or "").splitlines()[0].rstrip("."))
        for field in (fields[name] for name in owner.__annotations__ if name in (only or fields)):
            default, text = (preset or {}).get(field.name, field.default), field.metadata["help"]
            if default not in (None, ()) and field.type is not bool:
                text += f" (default: {' '.join(default) if isinstance(default, tuple) else default})"
            options = argparse_options(without_none(field.type), field.metadata["metavar"])
            text = text.replace("%", "%%")
            group.add_argument(flag_name(field.name), default=argparse.SUPPRESS, help=text, **options)


def argparse_options(kind: Any, metavar: str | None) -> dict[str, Any]:
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if typing.get_origin(kind) is Literal:
        return {"choices": typing.get_args(kind)}
    if typing.get_origin(kind) is tuple:
        return {"nargs": "+", "action": "extend", "metavar": metavar}
    return {"type": kind, "metavar": metavar or {int: "N", float: "X", str: "NAME"}[kind]}


def given(group: type, holder: object) -> dict[str, Any]:
    """The fields of `group` that have a value in `holder`: parsed arguments, or settings that include the group."""
    values = {field.name: getattr(holder, field.name, None) for field in dataclasses.fields(group)}
    return with_tuples({name: value for name, value in values.items() if value is not None})


def pick(group: type[T], holder: object) -> T:
    return group(**given(group, holder))


def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
