"""Frozen dataclasses as command-line flags: a field is a flag, and the class that declares it is its group."""

import argparse
import dataclasses
import math
import sys
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, NoReturn, TypeVar

from seqco.common.errors import check, one_line

T = TypeVar("T")


def flag(default: T, help: str, low: float = -math.inf, high: float = math.inf, metavar: str | None = None) -> T:
    """A dataclass field with its help and, for a number, the range it must lie in."""
    return dataclasses.field(default=default, metadata={"help": help, "range": (low, high), "metavar": metavar})


def flag_name(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def check_ranges(settings: Any) -> None:
    for field in dataclasses.fields(settings):
        value, (low, high) = getattr(settings, field.name), field.metadata["range"]
        if isinstance(value, int | float):
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            check(low <= value <= high and abs(value) != math.inf, f"{flag_name(field.name)} must be {bounds}: {value}")


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations and reports a mistake in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        print(f"error: {one_line(message)} (see --help)", file=sys.stderr)
        sys.exit(2)


def add_flags(parser: argparse.ArgumentParser, settings: type, preset: Mapping[str, Any] | None = None) -> None:
    """Add a flag for each field. One that is not typed stays out of the result, so that presets can fill it."""
    fields = {field.name: field for field in dataclasses.fields(settings)}
    for owner in reversed(settings.__mro__[:-1]):
        group = parser.add_argument_group((owner.__doc__ or "").splitlines()[0].rstrip("."))
        for name, kind in owner.__annotations__.items():
            default, text = (preset or {}).get(name, fields[name].default), fields[name].metadata["help"]
            if default not in (None, ()) and kind is not bool:
                text += f" (default: {' '.join(default) if isinstance(default, tuple) else default})"
            options = argparse_options(kind, fields[name].metadata["metavar"])
            group.add_argument(flag_name(name), default=argparse.SUPPRESS, help=text.replace("%", "%%"), **options)


def argparse_options(kind: Any, metavar: str | None) -> dict[str, Any]:
    if isinstance(kind, types.UnionType):  # X | None
        kind = typing.get_args(kind)[0]
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if typing.get_origin(kind) is Literal:
        return {"choices": typing.get_args(kind)}
    if typing.get_origin(kind) is tuple:
        return {"nargs": "+", "action": "extend", "metavar": metavar}
    return {"type": kind, "metavar": metavar or {int: "N", float: "X", str: "NAME"}[kind]}


def typed_flags(arguments: argparse.Namespace, settings: type) -> dict[str, Any]:
    """The fields of `settings` that the user typed."""
    names = {field.name for field in dataclasses.fields(settings)}
    return with_tuples({name: value for name, value in vars(arguments).items() if name in names})


def with_tuples(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
