"""What a reader gives: a document's paragraphs as one text, and its bold terms."""

from collections.abc import Iterable
from typing import NamedTuple

from seqco.app.documents.typesetting import spelt_out
from seqco.app.documents.wrapped import unwrapped


class Prose(NamedTuple):
    text: str  # with a blank line between paragraphs
    terms: tuple[str, ...] = ()  # what the author set in bold


def prose_of(text: str, terms: Iterable[str] = ()) -> Prose:
    """From text with a blank line between paragraphs, and with the marks of typesetting.py."""
    return Prose(unwrapped(spelt_out(text)), tuple(map(unwrapped, terms)))
