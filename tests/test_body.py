"""Every sentence of a generated document's body comes out once and in order, in every format."""

import random
import textwrap
from itertools import count
from typing import NamedTuple

import pytest
from test_document_formats import MENU, pdf, run, subtitles, text_of
from test_documents import word_file

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
NAMES = """Summary; Market share; Related work; Share capital; Comments; References; Contents;
    Cookies; Menu; Notes; Social care; Bibliography; Promotion; See also; Footer""".split(";")
SENTENCES = [
    "Never give {n} mg to a 29-year-old who is allergic.",
    "The council met on May 4, 2019 and agreed to item {n}.",
    "Stop at {n}.",
    "{n} people came, and all of the scores lay in [0, 1] or [3].",
    "Dr. Ann Lee signed form {n} in 2019.",
    "Table {n} shows that it costs $$ or more.",
    "DO NOT OPEN VALVE {n}.",
]


class Paragraph(NamedTuple):
    sentences: list[str]
    size: int

    @property
    def text(self):
        return " ".join(self.sentences)


def sections_of(choose):
    numbers = count(choose.randint(1, 99), 37)
    sections = {}
    for name in choose.sample(NAMES, 5):
        paragraphs = sections[name.strip()] = []
        for _ in range(choose.randint(1, 4)):
            patterns = choose.choices(SENTENCES, k=choose.randint(1, 5))
            sentences = [pattern.format(n=next(numbers)) for pattern in patterns]
            paragraphs.append(Paragraph(sentences, choose.choice([4, 7, 9, 10, 10, 10, 14])))
    return sections


def spelt(sections, heading, paragraph, end=""):
    text = ""
    for name, paragraphs in sections.items():
        text += heading.format(name=name, id=name.lower().replace(" ", "-"))
        text += "".join(paragraph.format(text=one.text, size=one.size) for one in paragraphs) + end
    return text


def as_page(sections, choose):
    tag = choose.choice(["section", "div"])
    paragraph = '<p style="font-size: {size}pt">{text}</p>'
    return spelt(sections, f'<{tag} id="{{id}}"><h2>{{name}}</h2>', paragraph, f"</{tag}>")


def as_site(sections, choose):
    return f"<nav><ul>{MENU}</ul></nav><article>{as_page(sections, choose)}</article>"


def as_word(sections, choose):
    style = choose.choice(["Heading1", "Normal"])
    heading = f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{run("{name}")}</w:p>'
    paragraph = run("{text}", '<w:sz w:val="{size}"/>')
    return word_file(spelt(sections, heading, f"<w:p>{paragraph}</w:p>"))


def as_rtf(sections, choose):
    return "{\\rtf1 " + spelt(sections, r"{{\b {name}}}\par ", r"{{\fs{size} {text}}}\par ") + "}"


def as_markdown(sections, choose):
    return spelt(
        sections, "## {name}\n\n", choose.choice(["{text}\n\n", "- {text}\n", "> {text}\n"])
    )


def wrapped(sections, width, at_hyphens=True):
    """Each line, with the size of its type. None parts the paragraphs."""
    for name, paragraphs in sections.items():
        yield from [(name, 14), None]
        for paragraph in paragraphs:
            lines = textwrap.wrap(paragraph.text, width, break_on_hyphens=at_hyphens)
            yield from ((line, paragraph.size) for line in lines)
            yield None


def as_text(sections, choose):
    return "\n".join(line[0] if line else "" for line in wrapped(sections, choose.randint(25, 70)))


def as_subtitles(sections, choose):
    return subtitles(line[0] for line in wrapped(sections, choose.randint(25, 40), False) if line)


def as_pdf(sections, choose):
    columns, height = choose.choice([1, 2]), choose.choice([200, 400, 700])
    pages, column, y = [[]], 0, 80
    for line in wrapped(sections, choose.randint(25, 40)):
        if y > height:
            column, y = (column + 1) % columns, 80
            pages += [[]] * (column == 0)
        y += 1.2 * line[1] if line else 10
        if line:
            pages[-1].append((line[0], y, line[1], 50 + 370 * column))
    if choose.random() < 0.5:
        pages = [[("Report", 30, 9), *page, (str(n), 770, 9)] for n, page in enumerate(pages, 1)]
    return pdf(pages, rotate=choose.choice([0, 0, 90, 180, 270]))


FORMATS = {
    "plain.html": as_page,
    "site.html": as_site,
    "x.docx": as_word,
    "x.rtf": as_rtf,
    "x.md": as_markdown,
    "x.txt": as_text,
    "x.srt": as_subtitles,
    "x.pdf": as_pdf,
}


def check_body(name, seed):
    choose = random.Random(seed)
    sections = sections_of(choose)
    text = f" {text_of(name, FORMATS[name](sections, choose))} "
    body = [one for group in sections.values() for part in group for one in part.sentences]
    assert [one for one in body if text.count(f" {one} ") != 1] == [], seed
    assert sorted(body, key=lambda one: text.index(f" {one} ")) == body, seed


@pytest.mark.parametrize("name", FORMATS)
def test_every_sentence_comes_once_and_in_order(name):
    for seed in range(25):
        check_body(name, seed)
