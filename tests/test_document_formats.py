"""Each format gives the text that a person would read in it."""

import gzip
import io
import socket
from pathlib import Path

import pytest
from helpers import error_of, rows_of, write
from test_documents import word_file

from seqco.__main__ import main
from seqco.app.documents import formats
from seqco.app.documents.formats import read_document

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
        '<style>a {color: red} .x, #y {display: none}</style><p class="z x">We store things.</p>',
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
        "It swims.",
    ),
    "minutes.docx": (
        word_file(cells("Library", "It will close.", "4,100", "Agreed to mend the roof in June")),
        "It will close. Agreed to mend the roof in June",
    ),
    "cells.html": (
        "<table><tr><th>Decision<td>It will close.<td>May 4, 1975 in Ohio, U.S.<td>3.5</table>",
        "It will close.",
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
    "table.rtf": (r"{\rtf1\intbl Pool\cell It will close.\cell 12\cell\row}", "It will close."),
    "less.srt": (
        subtitles(["If x <y then stop.", "No.", "No.", "42", "{\\an8}<i>Go</i> [Music]"]),
        "If x <y then stop. No. No. 42 Go",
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


def pdf(pages):
    """Each page is a list of (text, y from the top, size)."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Courier>>"]
    for lines in pages:
        shown = "".join(f"BT/F {size} Tf 50 {800 - y} Td({text})Tj ET " for text, y, size in lines)
        objects.append(f"<</Length {len(shown)}>>stream\n{shown}\nendstream")
        page = "/Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>"
        objects.append(f"<<{page}/Contents {len(objects)} 0 R>>")
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode()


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
        ["The fuel pontoon is the next job, and its piles are rot-", "ten below the waterline."],
        ["The trustees will meet again in February."],
    ]
    pages = []
    for n, body in enumerate(bodies, 1):
        header = "Annual Review" if n % 2 else "Harbour Trust"
        pages.append([(header, 30, 10), *page_of(*body), (f"Page {n} of 4", 770, 10)])
    expected = " ".join(sum(bodies, [])).replace("- ", "")
    assert text_of("x.pdf", pdf(pages)) == expected


def test_a_pdf_loses_its_contents_footnotes_captions_and_references():
    first, second = "We set out to measure how a dual-encoder ranks", "passages, and we did."
    contents = page_of("Contents", "1 What we set out to do here . . . . . 2", "2 What we found 3")
    body = [*page_of(STORY[0], first), ("1 We thank the council for its help.", 700, 8)]
    more = [
        ("Figure 1: The deck is shown here.", 60, 10),
        *page_of(second, "A dual-", "encoder won."),
    ]
    references = [("References", 80, 14), *page_of("A. Lee. 2030. Watson is a", "computer system.")]
    appendix = [("More results", 300, 14), (STORY[3], 330, 10), ("unseen text", 350, 0.1)]
    found = text_of("x.pdf", pdf([contents, body, more, references + appendix]))
    assert found == f"{STORY[0]} {first} {second} A dual-encoder won. {STORY[3]}"


def test_slides_and_prose_under_a_heading_of_references_are_kept():
    slides = [page_of("Costs", "Up 5%"), page_of("Plans", "New roof")]
    assert text_of("x.pdf", pdf(slides)) == "Costs Up 5% Plans New roof"
    assert text_of("x.pdf", pdf([page_of(STORY[0], "References", STORY[2])])).endswith(STORY[2])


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
    monkeypatch.setitem(formats.READERS, ".md", lambda file: io.nothing)
    skipped = ["~$port.docx", "desktop.ini", "Thumbs.db", "__MACOSX/a.txt", "a_files/ad.html"]
    for name in ["a.html", "b.md", *skipped]:
        write(Path("in", name), "the cat sat")
    write(Path("in/c.rtf"), r"{\rtf1 the cat \u-10179? sat}")
    assert "1 of the files" in error_of(main, "generate", runs["seqco"], "in", "--out", "t.csv")
    found = {row["file"]: bool(row["output"]) for row in rows_of("t.csv")}
    assert found == {"a.html": True, "b.md": False, "c.rtf": True}
    assert "in/b.md is damaged" in capsys.readouterr().err


def test_text_prints_what_a_model_gets(capsys):
    main(["text", write(Path("x.md"), "# No\nIt **rained**\nhard.\x1b\n\nIt hailed.")])
    assert capsys.readouterr().out == "It rained hard.\n\nIt hailed.\n"
    main(["text", write(Path("x.csv"), "text,summary\nIt rained.\x1b[0m,a\n")])
    assert capsys.readouterr().out == "It rained.\ufffd\n\n"
    assert "does not exist" in error_of(main, "text", "absent.pdf")
