"""Each format gives the text that a person would read in it."""

import gzip
import socket
import string
import textwrap
from pathlib import Path
from unicodedata import normalize

import pytest
from helpers import error_of, rows_of, write
from test_documents import word_file

from seqco.__main__ import main
from seqco.app.documents import formats
from seqco.app.documents.formats import read_document
from seqco.app.documents.typesetting import in_font

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))


def text_of(name, content):
    return " ".join(read_document(Path(write(Path(name), content))).text.split())


STORY = [
    "The footbridge over the river reopened on Monday after eight months of repairs.",
    "Engineers replaced the whole deck and both of its handrails, at a cost of 410,000 pounds.",
    "Pupils had been taking a bus to school while it was shut, and that service ends on Friday.",
    "The council says that the new deck should last for at least another sixty years.",
]
ARTICLE = "".join(f"<p>{sentence}</p>" for sentence in STORY)
MENU = "".join(f'<li><a href="/{name}">{name}</a></li>' for name in ("Home", "News", "Sport"))


def test_a_sites_page_is_its_article():
    cited = ARTICLE.replace("repairs.", 'repairs.<sup><a href="#1">[1]</a></sup>')
    page = f"""<div><a href="#main">Skip to content</a><ul>{MENU}</ul></div>
        <article><p>3 May 2031</p><h1>Bridge reopens</h1>{cited}
        <h2>References</h2><ol><li>Lee, A. (2030). On bridges and their decks.</li></ol></article>
        <div class="comments"><p>I have never liked that bridge, and I never will.</p></div>"""
    assert text_of("x.html", page) == " ".join(
        [
            "3 May 2031 Bridge reopens",
            *STORY,
            "References Lee, A. (2030). On bridges and their decks.",
        ]
    )


@pytest.mark.parametrize("frame", ["nav", "aside", "footer", "noscript"])
@pytest.mark.parametrize("menu", ["", f"<nav><ul>{MENU}</ul></nav>"], ids=["plain", "site"])
def test_an_article_inside_a_frame_is_read(frame, menu):
    page = f"{menu}<{frame}>{ARTICLE}</{frame}><footer>All rights reserved.</footer>"
    assert text_of("x.html", page) == " ".join(STORY)


def test_a_plain_page_is_read_whole():
    page = (
        f'<p>To do</p><ul><li>Buy milk<li>See <a href="x.html">the plan</a></ul>{ARTICLE}<div>Bye'
    )
    assert text_of("x.html", page) == f"To do Buy milk See the plan {' '.join(STORY)} Bye"


@pytest.mark.parametrize(
    "notice",
    [
        '<div style="color: red; DISPLAY : none"><p>We store things.</p></div>',
        '<p style="visibility:hidden">We store things.</p>',
        "<p hidden>We store things.</p>",
        '<style>.x {-webkit-backface-visibility: hidden}</style><p class="x">',
        '<style media="print">.x {display: none}</style><p class="x">',
        '<p style="backface-visibility: hidden">',
        '<style>@media print {.x {display: none}}</style><p class="x">',
    ],
)
def test_what_is_hidden_is_not_read(notice):
    assert text_of("x.html", notice + STORY[0]) == STORY[0]


@pytest.mark.parametrize(
    ("label", "encoding", "text"),
    [
        ("iso-8859-1", "cp1252", "The mayor’s plan costs €5 million…"),
        ("gb2312", "gbk", "朱镕基总理今天访问了上海。"),
        ("iso-8859-1", "utf-16", "Zoë left."),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(label, encoding, text):
    page = f'<meta charset="{label}"><p>{text}'.encode(encoding)
    assert text_of("x.html", page) == text_of("x.html.gz", gzip.compress(page)) == text


def test_a_page_with_no_label_is_never_garbled():
    path = Path(write(Path("x.html"), "<p>Zoë left.".encode("cp1252")))
    with pytest.raises(ValueError, match="names no encoding.*--encoding"):
        read_document(path)
    assert read_document(path, "cp1252").text == "Zoë left."


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def cells(*texts):
    row = "".join(f"<w:tc><w:p>{run(text)}</w:p></w:tc>" for text in texts)
    return f"<w:tbl><w:tr>{row}</w:tr></w:tbl>"


LETTER = word_file(
    f"<w:p>{run('It ends on ')}<w:fldSimple>{run('1 May')}</w:fldSimple>{run('. ')}"
    f"{run('Hidden. ', '<w:vanish/>')}<w:del>{run('Deleted. ')}</w:del>"
    f"<w:moveFrom>{run('Moved. ')}</w:moveFrom><w:ins>{run('We go.')}</w:ins>"
    '<w:r><w:footnoteReference w:id="2"/><w:br w:type="page"/><w:instrText>PAGE</w:instrText></w:r>'
    f"<w:moveTo>{run('Moved.')}</w:moveTo></w:p>"
)
BOX = f"<w:txbxContent><w:p>{run('In a box.')}</w:p></w:txbxContent>"
EQUATION = (
    f"{run('2')}<w:f><w:num>{run('1')}</w:num><w:den>{run('3')}</w:den></w:f>{run(' = ')}"
    f"<w:rad><w:deg/><w:e>{run('x+1')}</w:e></w:rad>{run(' - ')}"
    f"<w:d><w:e>{run('a+b')}</w:e></w:d><w:sup>{run('2')}</w:sup>{run(' + ')}"
    f'<w:d><w:dPr><w:begChr w:val="|"/><w:endChr w:val="|"/></w:dPr><w:e>{run("y")}</w:e></w:d>'
)
ROLLING = ["Today we mend a", "very", "very", "small hole."]


def subtitles(cues):
    return "".join(f"{n}\n0:0{n} --> 0:0{n + 1}\n{cue}\n\n" for n, cue in enumerate(cues))


DOCUMENTS = {
    "coloured.txt": ("It is \x1b[1;32mdone\x1b[0m.", "It is done."),
    "letter.docx": (LETTER, "It ends on 1 May. We go. Moved."),
    "box.docx": (
        word_file(f"<w:p>{run('Out.')}<w:r>{BOX}<w:Fallback>{BOX}</w:Fallback></w:r></w:p>"),
        "Out. In a box.",
    ),
    "title.docx": (
        word_file(f"<w:p>{run('Duck')}</w:p><w:p>{run('It swims.')}</w:p>"),
        "Duck It swims.",
    ),
    "minutes.docx": (
        word_file(cells("Library", "It will close.", "4,100", "Agreed to mend the roof in June")),
        "Library It will close. 4,100 Agreed to mend the roof in June",
    ),
    "cells.html": (
        "<table><tr><th>Decision<td>It will close.<td>May 4, 1975 in Ohio, U.S.<td>3.5</table>",
        "Decision It will close. May 4, 1975 in Ohio, U.S. 3.5",
    ),
    "open.html": ("<b>It rained.\n" * 8000, " ".join(["It rained."] * 8000)),
    "tag.md": ("One.\n\nSet the <title> of it.\n\nThree.", "One. Set the <title> of it. Three."),
    "block.md": ("<script> starts one.\n\nTwo.", "<script> starts one. Two."),
    "nest.md": (
        "".join(f"{'  ' * n}- a{n}\n" for n in range(30)) + "\nAfter.",
        " ".join(f"a{n}" for n in range(30)) + " After.",
    ),
    "ligature.txt": ("Four of the ﬁve oﬃcers\x1b.", "Four of the five officers."),
    "deleted.rtf": (
        r"{\rtf1 The fee is {\deleted 100}{\revised 250} euros. {\v No. }\strike No.\strike0 Yes.}",
        "The fee is 250 euros. Yes.",
    ),
    "link.rtf.gz": (
        gzip.compress(rb'{\rtf1 See {\field{\*\fldinst{HYPERLINK "u"}}{\fldrslt the plan}} now.}'),
        "See the plan now.",
    ),
    "emoji.rtf": (r"{\rtf1 We won \u-10179?\u-8704? it.{\pict\bin3 }}}}}", "We won 😀 it."),
    "table.rtf": (
        r"{\rtf1\intbl Pool\cell It will close.\cell 12\cell\row}",
        "Pool It will close. 12",
    ),
    "bytes.rtf": (b"{\\rtf1\\ansi\\ansicpg1252 Al\x92s plan costs \x805.}", "Al’s plan costs €5."),
    "russian.rtf": (r"{\rtf1\ansicpg1251 Да, 5.}".encode("cp1251"), "Да, 5."),
    "japanese.rtf": (r"{\rtf1\ansicpg932 テストする。}".encode("cp932"), "テストする。"),
    "up.rtf": (r"{\rtf1 10\up6 6\up0  l}", "10^6 l"),
    "chinese.rtf": ("{\\rtf1\\ansicpg936 \\'c7\r\n\\'c5}", "桥"),
    "prompt.docx": (
        word_file(
            f"<w:p>{run('We met.')}<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>"
            f"{run('Click here.')}</w:sdtContent></w:sdt><w:sdt><w:sdtPr/><w:sdtContent>"
            f"{run(' We left.')}</w:sdtContent></w:sdt></w:p>"
        ),
        "We met. We left.",
    ),
    "styles.docx": (
        word_file(
            "".join(
                f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{run(style)}</w:p>'
                for style in ("Title", "TOC1", "Heading2", "Caption", "Bibliography")
            )
        ),
        "Heading2 Bibliography",
    ),
    "equation.docx": (word_file(f"<w:p>{EQUATION}</w:p>"), "2 1/3 = √(x+1) - (a+b)^2 + |y|"),
    "lowered.rtf": (r"{\rtf1 log{\sub 2}8 of H\sub 2\nosupersub O}", "log_2 8 of H2O"),
    "reference.docx": (
        word_file(f"<w:p>{run('Reference')}</w:p><w:p>{run('In March, 2015, she left.')}</w:p>"),
        "Reference In March, 2015, she left.",
    ),
    "reference.html": (
        "<p>Reference:<p>Order 5512 ended in June, 2023, and you owe us.",
        "Reference: Order 5512 ended in June, 2023, and you owe us.",
    ),
    "tickets.html": (
        "<table><tr><th>Reference<tr><td>Server B is lost, see https://wiki.example/b</table>",
        "Reference Server B is lost, see https://wiki.example/b",
    ),
    "heading.html": (
        "<title>Shop</title><h1>Recall</h1><h2>Do not eat</h2><ul><li>Batch 14</ul>",
        "Recall Do not eat Batch 14",
    ),
    "after.html": ("<html><body>Hello,</body></html><p>It is off.", "Hello, It is off."),
    "two.html": ("<html><body>Monday</body></html><html>Tuesday</html>", "Monday Tuesday"),
    "control.html": ("<p>One\ftwo\x01&#2;<sup>2</sup>\x1b[0m", "One two^2"),
    "math.html": (
        "<math><msqrt><mn>16</mn></msqrt></math>, 1<sup>1</sup>/<sub>2</sub>, 2<sup>n+1</sup>, "
        "log<sub>2</sub>8, $19<sup>99</sup>, 80 sq. m.<sup>2</sup>, <math><mn>2</mn>"
        "<mfrac><mn>1</mn><mn>2</mn></mfrac></math>",
        "√16, 1 1/2, 2^(n+1), log_2 8, $19^99, 80 sq. m.^2, 2 1/2",
    ),
    "nested.html": (
        "<math><mfrac><msqrt><mi>x</mi><mo>+</mo><mn>1</mn></msqrt>"
        "<msup><mi>a</mi><mrow><mn>2</mn><mi>n</mi></mrow></msup></mfrac></math>",
        "(√(x+1))/(a^(2n))",
    ),
    "rule.md": (
        "---\nWarning: it is shut.\n\nDo not cross.\n\n---\n\nMore.",
        "Warning: it is shut. Do not cross. More.",
    ),
    "colons.md": ("---\nNote: do this: now\n---\nMore.", "Note: do this: now More."),
    "yaml.md": ("---\ntags:\n- a\nabout: >\n  b\n\n  c\nby: 'd: e'\n---\nMore.", "More."),
    "toml.md": ('+++\ntitle = "a"\n[more]\nn = 1\n+++\nMore.', "More."),
    "typed.md": (
        "    Indented.\n\n- [x] Use `[^1]`, `2*3` or x[[1]].[^1]\n\n42. <https://a.example>",
        "Indented. [x] Use [^1], 2*3 or x[[1]]. 42. https://a.example",
    ),
    "brackets.md": ("[" * 30 + "a [![b](c)](d) [e [f]](g)", "[" * 30 + "a e [f]"),
    "times.txt": ("We met.\n0:0:5.3 --> 0:0:5.9\nWe left.", "We met. We left."),
    "times.md": ("We met.\n\n00:01,000 --> 00:02,000\n\nWe left.", "We met. We left."),
    "hyphen.txt": ("She will re-\nsign, as a hy\xad\nphen.", "She will re-sign, as a hyphen."),
    "minus.srt": (
        subtitles(["It fell to", "- 5 degrees [sic]", "42", "1:00 --> 2:00 lunch", "a\n\nNOTE b"]),
        "It fell to - 5 degrees [sic] 42 1:00 --> 2:00 lunch a NOTE b",
    ),
    "again.srt": (
        subtitles(["Al: go", "Al: go", "No way.", "No way.\nI stay."]),
        "Al: go Al: go No way. No way. I stay.",
    ),
    "linked.html": ("<p>See <a href=x>10<sup>6</sup> cells</a>.", "See 10^6 cells."),
    "unknown.txt": ("\uf0a7 Give 5 \uf06dg.", "Give 5 \ufffdg."),
    "pre.html": ("<pre>We met.</pre><pre><code>x = 1</code></pre>", "We met."),
    "unclosed.html": (
        "<nav><div><a href=/>Home</a></nav><p>We met on Monday.",
        "Home We met on Monday.",
    ),
    "wrapped.html": (
        "<p>A well-\nknown dose for those\n&gt; 65.",
        "A well-known dose for those > 65.",
    ),
    "prices.md": ("- A is $$ and good.\n- B is $$\n\n$$\nx = 1\n$$", "A is $$ and good. B is $$"),
    "numbers.md": ("Cut 2*3*4 cm.\n\n1986. It shut.", "Cut 2*3*4 cm. 1986. It shut."),
    "reference.md": (
        "# References\n\nDr. Ann Lee taught her from May 4, 2015.\n\nLee, A. (2030). On decks.",
        "References Dr. Ann Lee taught her from May 4, 2015. Lee, A. (2030). On decks.",
    ),
    "tabs.vtt": ("WEBVTT\n\n1\t\n00:01.000\t-->\t00:02.000\nWe met.\n", "We met."),
    "less.srt": (
        subtitles(["If x <y then stop.", "No.", "No.", "42", "{\\an8}<i>Go</i> [Music]"]),
        "If x <y then stop. No. No. 42 Go [Music]",
    ),
    "rolling.srt": (
        subtitles(f"{a}\n{b}" for a, b in zip(["", *ROLLING], ROLLING)),
        "Today we mend a very very small hole.",
    ),
    "rolling.vtt": (
        "WEBVTT\n\nNOTE no\n\nfirst\n0:01 --> 0:02\n \nyes<0:01.5><c> yes</c>\n\n"
        "0:02 --> 0:03\nyes yes\n \n\nthird\n0:03 --> 0:04\nyes yes\nyes &amp; no\n",
        "yes yes yes & no",
    ),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_no_prose_is_lost_and_nothing_hidden_is_added(name):
    content, expected = DOCUMENTS[name]
    assert text_of(name, content) == expected


def pdf(pages, rotate=0):
    """Each page is a list of (text, y from the top, size), and then perhaps x and a font."""
    fonts = "/F<</Type/Font/Subtype/Type1/BaseFont/Courier>>"
    fonts += "/Symbol<</Type/Font/Subtype/Type1/BaseFont/Symbol>>"
    # A bitmap font as TeX makes it: its glyphs are many units high, and their names mean nothing.
    names = "".join(f"/a{code}" for code in range(128))
    fonts += (
        "/Bitmap<</Type/Font/Subtype/Type3/FontBBox[0 0 40 60]/FontMatrix[1 0 0 1 0 0]"
        f"/FirstChar 0/LastChar 127/Widths[{'50 ' * 128}]/Encoding<</Differences[0{names}]>>"
        f"/CharProcs<<{names.replace('/', ' 3 0 R/')[6:]} 3 0 R>>>>"
    )
    glyph = "<</Length 32>>stream\n50 0 0 0 40 60 d1 0 0 40 60 re f\nendstream"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", glyph]
    turn = {0: "1 0 0 1 0 0", 90: "0 1 -1 0 800 0", 180: "-1 0 0 -1 800 800", 270: "0 -1 1 0 0 800"}
    for lines in pages:
        shown = f"{turn[rotate]} cm " + "".join(drawn(*line) for line in lines)
        objects.append(f"<</Length {len(shown)}>>stream\n{shown}\nendstream")
        page = f"/Type/Page/Parent 2 0 R/MediaBox[0 0 800 800]/Rotate {rotate}"
        objects.append(f"<<{page}/Resources<</Font<<{fonts}>>>>/Contents {len(objects)} 0 R>>")
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


def drawn(text, y, size, x=50, font="F"):
    return f"BT/{font} {size} Tf {x} {800 - y} Td<{text.encode('latin-1').hex()}>Tj ET "


def page_of(*texts, size=10):
    return [(text, 100 + 12 * n, size) for n, text in enumerate(texts)]


def test_a_pdf_loses_its_headers_and_keeps_the_same_words_in_its_body():
    bodies = [
        ["The trust dredged the basin, so that the island ferry can"],
        [
            "leave at any state of the tide. All of this is told in the",
            "Annual Review",
            "of the trust.",
        ],
        ["The fuel pontoon is the next job, and its rotten piles are rot-", "ten to the core."],
        ["The trustees will meet again in February."],
    ]
    pages = []
    for n, body in enumerate(bodies, 1):
        header = "Annual Review" if n % 2 else "Harbour Trust"
        pages.append([(header, 30, 10), *page_of(*body), (f"Page {n} of 4", 770, 10)])
    expected = " ".join(sum(bodies, [])).replace("- ", "")
    assert text_of("x.pdf", pdf(pages)) == expected
    chapters = [
        [(name, 30, 10), (str(n), 30, 10, 500), *page_of(text)]
        for n, (name, text) in enumerate(zip(("Decks", "Rails", "Buses", "Costs"), STORY), 17)
    ]
    assert text_of("x.pdf", pdf(chapters)) == " ".join(STORY)


def test_a_pdf_loses_its_contents_and_unseen_text_and_keeps_its_references():
    contents = page_of("1 What we set out to do . . . . . 2", "2 Results ...... 3")
    references = ["References", "A. Lee. 2030. Watson is a", "computer system."]
    last = [*page_of(*references), ("unseen text", 350, 0.1)]
    found = text_of("x.pdf", pdf([contents, page_of(STORY[0]), last]))
    assert found == " ".join([STORY[0], *references])


def test_a_pdfs_sentence_goes_on_in_the_next_column_and_a_heading_stands_alone():
    first = [("Results", 80, 14), *page_of("We went to ask the mayor of")]
    second = [("Oslo, who was out that day.", 100, 10, 420), ("We then went home.", 130, 10, 420)]
    found = read_document(Path(write(Path("x.pdf"), pdf([first + second])))).text
    sentence = "We went to ask the mayor of Oslo, who was out that day."
    assert found.split("\n\n") == ["Results", sentence, "We then went home."]


@pytest.mark.parametrize("footer", ["none", "page"])
def test_a_slide_that_is_built_up_gives_each_point_once(footer):
    slides = [["Where it comes from", "- Demand grows", "- Oil"], ["How it ends", "- Rates rise"]]
    slides.append(["What it costs", "- Jobs", "- Never raise rates twice"])
    pages = []
    for title, *points in slides:
        for shown in range(1, len(points) + 1):
            lines = [(point, 100 + 30 * n, 12 - n) for n, point in enumerate(points[:shown])]
            label = {"none": "", "page": f"{len(pages) + 1} / 5"}[footer]
            pages.append([(title, 50, 20), *lines, (label, 770, 8)])
    assert text_of("x.pdf", pdf(pages)) == " ".join(sum(slides, []))


SHORT_PAGES = {
    "figures": [["Invoice for repairs", f"Total due {total}"] for total in (4100, 350, 72)],
    "letters": [[f"Dear {name},", "Your lease ends.", "Yours, Al."] for name in ("Ann", "Bob")],
    "results": [["North", "Stores closed: 4", STORY[0]], ["South", "Stores closed: 5", STORY[1]]],
    "numbered": [[f"Invoice {1001 + n}", STORY[n]] for n in range(3)],
    "copies": [["Pay by Friday."]] * 3,
    "numbers": [["1"], ["2"]],
    "prices": [["Contents", "Soup ...... 4", "Stew ...... 7"]],
}


@pytest.mark.parametrize("top", [40, 80])
@pytest.mark.parametrize("name", SHORT_PAGES)
def test_the_body_of_a_short_page_is_no_header(name, top):
    pages = SHORT_PAGES[name]
    placed = [[(text, top + 20 * n, 11) for n, text in enumerate(page)] for page in pages]
    assert text_of("x.pdf", pdf(placed)) == " ".join(sum(pages, []))


def test_what_recurs_in_a_margin_stays_if_it_is_most_of_its_page():
    pages = [[(STORY[0], 30, 10), (name, 200, 10)] for name in ("Ann", "Bob")]
    assert text_of("x.pdf", pdf(pages)) == f"{STORY[0]} Ann {STORY[0]} Bob"


@pytest.mark.parametrize("step", [1, 5])
@pytest.mark.parametrize("x", [20, 400], ids=["left", "right"])
@pytest.mark.parametrize("stored", ["before", "after", "apart"])
def test_line_numbers_go_and_the_numbers_of_the_text_stay(step, x, stored):
    text = " ".join(f"We sowed {n} strips in 14 orchards and {n + 1} died." for n in range(12))
    lines = page_of(*textwrap.wrap(text, 30))
    numbers = [(f"{n:03}" * (n % step == 0), y, 8, x) for n, (_, y, _) in enumerate(lines, 1)]
    pairs = zip(numbers, lines) if stored == "before" else zip(lines, numbers)
    page = numbers + lines if stored == "apart" else list(sum(pairs, ()))
    assert text_of("x.pdf", pdf([page])) == text


@pytest.mark.parametrize(
    ("first", "names"), [(1, ["Oslo"] * 14), (2019, ["wet"] * 14), (1, ["egg", "figs", "pears"])]
)
def test_a_column_of_a_table_is_no_line_numbers(first, names):
    rows = [(str(first + n), name) for n, name in enumerate(names)]
    page = []
    for n, (number, name) in enumerate(rows):
        page += [(number, 100 + 12 * n, 10), (name, 100 + 12 * n, 10, 120)]
    assert text_of("x.pdf", pdf([page])) == " ".join(sum(rows, ()))


def test_a_bitmap_font_is_read_with_its_ligatures():
    page = [("The o\x1ece saw \x1cve to 10\x1520.", 100, 0.12, 50, "Bitmap")]
    assert text_of("x.pdf", pdf([page])) == "The office saw five to 10–20."


# Plain, raised and Symbol text by turns, and how it must be read.
TYPESET = [
    (["It holds 10", "^6", " litres, since 2019.", "^12"], "It holds 10^6 litres, since 2019.^12"),
    (["Its 1", "^st", " is 10", "^-", "^3", " m", "^2", "."], "Its 1st is 10^-3 m^2."),
    (["It rose,", "^3,4", " to (x+1)", "^2", " in all."], "It rose,^3,4 to (x+1)^2 in all."),
    (
        ["Give 5 ", "@m", "g, if p ", "@\xa3", " 0.05 ", "@\xb1", " 1."],
        "Give 5 µg, if p ≤ 0.05 ± 1.",
    ),
]
RAISING = '<w:vertAlign w:val="superscript"/>'
SPELLINGS = {
    "x.html": ("{}", "<sup>{}</sup>", '<font face="Symbol, serif">{}</font>'),
    "style.html": (
        "{}",
        '<span style="vertical-align: super">{}</span>',
        "<span style='font-family:\"Symbol\"'>{}</span>",
    ),
    "x.docx": (
        run("{}"),
        run("{}", RAISING),
        '<w:r><w:sym w:font="Symbol" w:char="F0{1:X}"/></w:r>',
    ),
    "font.docx": (run("{}"), run("{}", RAISING), run("{}", '<w:rFonts w:ascii="Symbol"/>')),
    "x.rtf": ("{}", r"{{\super {}}}", r"{{\f3 \'{1:x}}}"),
    "unicode.rtf": ("{}", r"\super {}\nosupersub ", r"{{\f3\u{2}\'3f}}"),
    "field.rtf": (
        "{}",
        r"\super {}\plain ",
        r'{{\field{{\*\fldinst SYMBOL {1} \\f "Symbol" \\s 12}}{{\fldrslt\f3\fs24}}}}',
    ),
}


@pytest.mark.parametrize(("pieces", "expected"), TYPESET)
@pytest.mark.parametrize("name", [*SPELLINGS, "x.pdf"])
def test_raised_text_and_symbols_change_no_number(name, pieces, expected):
    spelt, page, x = "", [], 50
    for piece in pieces:
        kind, text = "^@".find(piece[0]) + 1, piece.lstrip("^@")
        size = 7 if kind == 1 else 10
        page.append((text, 96 if kind == 1 else 100, size, x, "Symbol" if kind == 2 else "F"))
        x += 0.6 * size * len(text)
        if name in SPELLINGS:
            spelt += SPELLINGS[name][kind].format(text, ord(text[0]), ord(text[0]) - 4096)
    content = {
        ".html": spelt,
        ".docx": word_file(f"<w:p>{spelt}</w:p>"),
        ".rtf": r"{\rtf1{\fonttbl{\f0 Segoe UI Symbol;}{\f3\fcharset2 Symbol;}}\f0 " + spelt + "}",
        ".pdf": pdf([page]),
    }[Path(name).suffix]
    assert text_of(name, content).replace("μ", "µ") == expected


def test_the_symbol_font_is_read_as_pdfium_reads_it():
    codes = string.ascii_letters + "\xa3\xa5\xab\xac\xae\xb0\xb1\xb3\xb4\xb8\xb9\xbb\xd6\xe5"
    theirs = text_of("x.pdf", pdf([[(codes, 100, 10, 50, "Symbol")]])).replace("∆", "Δ")
    assert normalize("NFKC", in_font(codes, "Symbol")) == normalize("NFKC", theirs)


def test_subtitles_have_a_line_for_each_turn():
    cues = ["<v Al>We start", "<v Al>at 10:30", "<v Jo Lee>Good.", "[Al]: Go\non.", "- No.\n- Yes."]
    timed = [f"a/{n}\n00:0{n}.1 --> 00:0{n}.9 align:start\n{cue}" for n, cue in enumerate(cues)]
    path = Path(write(Path("x.vtt"), "\n\n".join(["WEBVTT", *timed])))
    turns = ["Al: We start at 10:30", "Jo Lee: Good.", "[Al]: Go on.", "- No.", "- Yes."]
    assert read_document(path).text.split("\n") == turns


@pytest.mark.parametrize(
    "text",
    [
        "Morphine (08:00): 5 mg.\nMorphine (12:00): 5 mg.\nInsulin (13:00): 4 units.",
        "00:05:10 Alarm: pump 2 is low.\n00:47:31 Operator: restarted it.",
        "Mira Okafor  0:04\nThanks.\n\nMira Okafor  0:09\nBye.\nMira stopped transcription",
        "Plan\n\n9:00 --> 10:30 Budget vote\n\nLunch.",
        ">$5,000 needs the director.\n\n<$5,000 does not.\n\n>.05 is no result.",
        "WebVTT is a format.",
    ],
)
def test_in_plain_text_only_white_space_changes(text):
    assert text_of("x.txt", text) == " ".join(text.split())


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("x.pdf", lambda: pdf([[]] * 2001), "2,000 pages"),
        ("x.html", lambda: "<i>" * 400_001, "400,000 tags"),
        ("x.html", lambda: "<div>a" * 3000, "2,000 elements"),
        ("x.html", lambda: "a" * 10_000_001, "10,000,000 bytes"),
        ("x.md", lambda: "> " * 300 + "a", "100 lists"),
        ("x.docx", lambda: word_file(" " * 50_000_001), "50,000,000 bytes of XML"),
    ],
)
def test_each_limit_is_named(name, content, limit):
    with pytest.raises(ValueError, match=f"{name} is over the limit of {limit}"):
        text_of(name, content())


def test_one_file_never_stops_a_folder(runs, monkeypatch, capsys):
    def panic(file):
        raise BaseException("as a library in Rust does")

    monkeypatch.setitem(formats.READERS, ".md", panic)
    skipped = ["~$port.docx", "desktop.ini", "Thumbs.db", "__MACOSX/a.txt", "a_files/ad.html"]
    for name in ["a.html", "b.md", *skipped]:
        write(Path("in", name), "the cat sat")
    write(Path("in/c.rtf"), r"{\rtf1 the cat \u-10179? sat}")
    assert "1 of the files" in error_of(main, "generate", runs["seqco"], "in", "--out", "t.csv")
    found = {row["file"]: bool(row["output"]) for row in rows_of("t.csv")}
    assert found == {"a.html": True, "b.md": False, "c.rtf": True}
    assert "in/b.md is damaged" in capsys.readouterr().err


def test_text_prints_what_a_model_gets(capsys):
    main(["text", write(Path("x.md"), "# Rain\nIt **rained**\nhard.\x1b\n\nIt hailed.")])
    assert capsys.readouterr().out == "Rain\n\nIt rained hard.\n\nIt hailed.\n"
    main(["text", write(Path("x.csv"), "text,summary\nIt rained.\x1b[0m,a\n")])
    assert capsys.readouterr().out == "It rained.\ufffd\n\n"
    assert "does not exist" in error_of(main, "text", "absent.pdf")
