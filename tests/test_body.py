"""Each word and sign of a generated document comes out once and in order, in every format."""

import html
import random
import re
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
    "References",
    "Lee, A. (2019). On decks, pp. {n}. Retrieved from https://a.example/b?c=1&region=2",
    "Write to ann@a.example or 12 Mill Road, by March, 2015.",
    "00:05:10 Alarm: pump {n} is low.",
    "Morphine (08:00): refused.",
    "9:00 --> 10:30 Vote {n}",
    ">$5,000 needs the director, and <$5,000 does not.",
    "- 5 degrees, or -{n} +/- 2%",
    "She will re-sign the long-term lease [sic]",
    "[Music]",
    "Soup ...... 45",
    "1986. It shut.",
    "1984",
    "{n}",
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
            patterns = choose.choices(SENTENCES, k=choose.choice([1, 1, 2, 5]))
            sentences = [pattern.format(n=next(numbers)) for pattern in patterns]
            paragraphs.append(Paragraph(sentences, choose.choice([4, 7, 9, 10, 10, 10, 14])))
    return sections


def spelt(sections, heading, paragraph, end="", escape=html.escape):
    text = ""
    for name, paragraphs in sections.items():
        text += heading.format(name=name, id=name.lower().replace(" ", "-"))
        for one in paragraphs:
            text += paragraph.format(text=escape(one.text), size=one.size)
        text += end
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
    body = spelt(sections, r"{{\b {name}}}\par ", r"{{\fs{size} {text}}}\par ", escape=str)
    return "{\\rtf1 " + body + "}"


def as_markdown(sections, choose):
    def escape(text):
        return re.sub("^(?=[->])", r"\\", text)  # there, these signs are Markdown's own

    paragraph = choose.choice(["{text}\n\n", "- {text}\n", "> {text}\n"])
    return spelt(sections, "## {name}\n\n", paragraph, escape=escape)


def wrapped(sections, width, at_hyphens=True):
    """Each line, with the size of its type. None parts the paragraphs."""
    for name, paragraphs in sections.items():
        yield from [(name, 14), None]
        for paragraph in paragraphs:
            lines = textwrap.wrap(
                paragraph.text, width, break_long_words=False, break_on_hyphens=at_hyphens
            )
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
    # A header recurs, and is a small part of its page.
    if len(pages) > 1 and len(pages[-1]) > 2 and choose.random() < 0.7:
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


@pytest.mark.parametrize("name", FORMATS)
def test_each_word_and_sign_comes_once_and_in_order(name):
    for seed in range(25):
        choose = random.Random(seed)
        sections = sections_of(choose)
        expected = spelt(sections, "{name} ", "{text} ", escape=str)
        found = text_of(name, FORMATS[name](sections, choose))
        # No space follows a hyphen that ended a line.
        assert found.replace("- ", "-").split() == expected.replace("- ", "-").split(), seed
