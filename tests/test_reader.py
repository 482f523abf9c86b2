import csv
import datetime
import gzip
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from helpers import error_of, pipe, rows_of, write
from hypothesis import given
from hypothesis import strategies as st
from test_commands import MAINS

from seqco.common.reading import lines
from seqco.common.reading.examples import Example
from seqco.common.reading.options import Reading
from seqco.common.reading.reader import read_examples
from seqco.common.training.arguments import Training
from seqco.common.training.corpus import Corpus
from seqco.common.training.splits import load_data

PAIRS = [
    ("Café one, with; marks", "first"),
    ('She said "two"', "2020"),
    ("a\rb\u2028c\x85d\x0ce", "<unk> %s {0}"),
]


@pytest.fixture
def read(tmp_path):
    def read(name, content, answer_field=None, **reading):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(
            read_examples(
                str(tmp_path / name), Reading(**reading), answers=True, answer_field=answer_field
            )
        )

    return read


def pairs_of(examples):
    return [(example.source, *example.targets) for example in examples]


def table(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue().replace("\r\n", "\n")


def json_lines(pairs, names=("source", "target")):
    return "".join(json.dumps(dict(zip(names, pair)), ensure_ascii=False) + "\n" for pair in pairs)


def json_shapes(pairs):
    records, rows = [{"text": x, "summary": y} for x, y in pairs], list(map(list, pairs))
    columns = dict(zip(("text", "summary"), zip(*pairs)))
    return {
        "array": records,
        "columns": columns,
        "pandas": {name: dict(enumerate(column)) for name, column in columns.items()},
        "split": {"columns": list(columns), "index": list(range(len(rows))), "data": rows},
        "ids": {f"a{n}": record for n, record in enumerate(records)},
        "wrapped": {"licence": "CC0", "examples": records},
        "credited": {"source": "a web site", "data": records},
    }


FORMATS = {
    **{f"{shape}.json": json.dumps(value) + "\n" for shape, value in json_shapes(PAIRS).items()},
    "pretty.jsonl": "".join(
        json.dumps(record, indent=1) + "\n" for record in json_shapes(PAIRS)["array"]
    ),
    "blank-first.txt": "\n" + json.dumps(json_shapes(PAIRS)["array"], indent=1) + "\n",
    "title.csv": table([("Source", "council minutes 2025"), ("text", "summary"), *PAIRS]),
    "unicode-text.txt": table([("text", "summary"), *PAIRS], "\t"),
    "x.jsonl": json_lines(PAIRS, ("Article", "HIGHLIGHTS")),
    "lines.json": json_lines(PAIRS),
    "misnamed.txt": json_lines(PAIRS),
    "x.json": json.dumps([{"document": x, "summary": y} for x, y in PAIRS], indent=1) + "\n",
    "x.csv": table([("text", "summary"), *PAIRS]),
    "semicolons.csv": "sep=;\n"
    + table([("Text", ""), (), (" Dialogue ", "summary"), ("", ""), *PAIRS], ";"),
    "quoted.tsv": table([("original", "compressed"), *PAIRS], "\t"),
    "bare.tsv": "".join(f"{x}\t{y}\n" for x, y in [("source", "target"), *PAIRS]),
}
SAVED = {
    "plain": str.encode,
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no final newline": lambda text: text[:-1].encode(),
    "blank lines": lambda text: (text + "\n \n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_however_it_was_saved(read, name):
    for saved, encode in SAVED.items():
        assert pairs_of(read(name + ".gz" * (saved == "gzip"), encode(FORMATS[name]))) == PAIRS, (
            saved
        )


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("names", ["x.source x.target", "x.src x.tgt", "x.article.txt x.title.txt"])
def test_a_source_file_finds_its_targets(read, names, saved):
    source, target = names.split()
    read(target, SAVED[saved]("".join(y + "\n" for _, y in PAIRS)))
    assert pairs_of(read(source, "".join(x + "\n" for x, _ in PAIRS))) == PAIRS


def test_any_files_can_be_paired_if_their_lengths_agree(read, tmp_path):
    for name, content in (("a", "1\n2\n"), ("b", "3\n4\n"), ("c", "5\n6\n7\n\n")):
        read(name, content)
    assert pairs_of(read_examples(f"{tmp_path}/a,{tmp_path}/b")) == [("1", "3"), ("2", "4")]
    with pytest.raises(ValueError, match="a has 2 and .*c has 3"):
        list(read_examples(f"{tmp_path}/a,{tmp_path}/c"))


def test_tagged_files(read):
    for name, content in (("q.target.txt", "who ?"), ("q.bio", "B O"), ("q.pos", "NN VB")):
        read(name, content)
    assert read("q.source.txt", "al ran")[0][:5] == (
        "al ran",
        ("who ?",),
        "",
        -1,
        ("B O", "", "NN VB", ""),
    )


CELLS = st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff\r")
    | st.sampled_from('",;\t\n')
)


@given(
    st.lists(
        st.tuples(CELLS, CELLS).map(lambda pair: tuple(f"a{cell}z" for cell in pair)),
        min_size=1,
        max_size=4,
    )
)
def test_any_text_survives(tmp_path_factory, pairs):
    folder = tmp_path_factory.getbasetemp()
    files = [("p.csv", table([("source", "target"), *pairs])), ("p.jsonl", json_lines(pairs))]
    for name, content in files + [
        ("p.json", json.dumps(shape)) for shape in json_shapes(pairs).values()
    ]:
        (folder / name).write_bytes(content.encode())
        assert pairs_of(read_examples(str(folder / name))) == pairs


@given(st.binary(max_size=40), st.sampled_from(list(FORMATS)), st.integers(0, 150))
def test_a_damaged_file_never_gives_a_traceback(tmp_path_factory, damage, name, position):
    content, path = FORMATS[name].encode(), tmp_path_factory.getbasetemp() / name
    path.write_bytes(content[:position] + damage + content[position + 3 :])
    try:
        assert all(example.source.encode() is not None for example in read_examples(str(path)))
    except ValueError as error:
        assert type(error).__name__ == "UserError" and name in str(error)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("x.tsv", 'source\ttarget\n"Open\tone\nshut"\ttwo\n', [('"Open', "one"), ('shut"', "two")]),
        ("x.tsv", 'source\ttarget\n"Hi," I said\t"one"\n', [('"Hi," I said', '"one"')]),
        ("x.tsv", 'source\ttarget\nx\t"one\ntwo"\n', [("x", "one\ntwo")]),
        ("x.csv", f"source,target\n{'x' * 200_000},y\n", [("x" * 200_000, "y")]),
        ("x.csv", ",source,target,\n0,x,y,\n,source,target,\n1,z\n", [("x", "y"), ("z",)]),
        ("x.jsonl", '{"source": ["a.", "b."], "references": ["c", "d"]}', [("a. b.", "c", "d")]),
        ("x.csv", "source,target\rx,y\rz,w\r", [("x", "y"), ("z", "w")]),
        ("x.jsonl", '{"source": 1.50, "target": null}', [("1.50",)]),
        ("x.jsonl", '{"source": "cnn", "text": "x", "summary": "y"}', [("x", "y")]),
        ("x.txt", "one\n\n{two\n", [("one",), ("",), ("{two",)]),
    ],
    ids=range(10),
)
def test_awkward_content(read, name, content, expected):
    assert pairs_of(read(name, content)) == expected


def test_squad_and_parquet(read, tmp_path):
    asked = [
        {"question": "Who?", "answers": [{"text": "Al", "answer_start": 3}]},
        {"question": "Why?", "answers": []},
    ]
    squad = {
        "licence": "CC0",
        "version": "v2.0",
        "data": [{"title": "t", "url": "u", "paragraphs": [{"context": "Hi Al", "qas": asked}]}],
    }
    row = {"context": "Hi Al", "question": "Who?", "answers": {"text": ["Al"], "answer_start": [3]}}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), buffer := io.BytesIO())
    for name, content in (
        ("a.json", json.dumps(squad)),
        ("b.json", json.dumps(squad, indent=1)),
        ("d.csv", "context,question,answer,answer_start\nHi Al,Who?,Al,3.0"),
        ("c.parquet", buffer.getvalue()),
    ):
        assert [example[:4] for example in read(name, content)] == [("Hi Al", ("Who?",), "Al", 3)]


def test_an_encoding_can_be_named(read):
    assert pairs_of(
        read("x.csv", "text,summary\nZoë’s,café".encode("cp1252"), encoding="cp1252")
    ) == [("Zoë’s", "café")]


def test_json_is_recognised_in_a_pipe(monkeypatch):
    for text in ("\n" + json_lines(PAIRS), FORMATS["x.json"], FORMATS["columns.json"]):
        pipe(monkeypatch, text)
        assert pairs_of(read_examples("-")) == PAIRS


@pytest.mark.parametrize("shape", json_shapes(PAIRS))
def test_many_records_in_any_shape(read, shape):
    pairs = [(f"x{n}", "y") for n in range(5000)]
    assert pairs_of(read("x.json", json.dumps(json_shapes(pairs)[shape], indent=0))) == pairs


def test_fields_can_be_named(read):
    [example] = read(
        "x.csv",
        "Body,Gist,Key\nx,y,z\n",
        source_field="body",
        target_field=("GIST",),
        answer_field="key",
    )
    assert example[:3] == ("x", ("y",), "z")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", "body,gist\nx,y\n", "fields are body, gist.*--source-field"),
        ("x.csv", "text,document,summary\nx,y,z\n", "several could be the source"),
        ("x.csv", "text,text,summary\nx,y,z\n", "two columns"),
        ("x.csv", "text,summary\nx,y\nx,y,z\n", "line 3: 3 cells"),
        ("x.csv", "id,text,summary\n1,x,y\n2\n", "line 3: 1 cells"),
        ("x.csv", 'text,summary\nx,y\n"x,y\nx,y\n', "line 3: .*close the quote"),
        ("x.txt", "ok\ncafé\n".encode("cp1252"), "line 2: not UTF-8"),
        ("x.txt", "has a \0", "line 1: a NUL"),
        ("x.txt", "one\rtwo\r", "CRs and no LF"),
        ("x.txt", b"\xff\xfe\x00\xd8a\x00", "broken UTF-16"),
        ("x.txt", b"x" * (lines.MAX_RECORD + 2), "line 1: over the limit"),
        ("x.txt.gz", gzip.compress(b"some text" * 99)[:-9], "damaged or unfinished gzip"),
        ("x.txt.gz", gzip.compress(b"\n" * (lines.MAX_RECORD + 2)), "100 times its size"),
        ("x.jsonl", '{"source": "x"}\n{"source": \n', "line 2: broken JSON"),
        ("x.jsonl", '{"source": "x"}\n{"other": "x"}\n', "line 2 has no field source"),
        ("x.jsonl", '{"source": "\\ud83d"}', "line 1: .*surrogate"),
        ("x.jsonl", '{"source": {"a": "b"}}', "neither text"),
        ("x.jsonl", "[" * 100_000, "nested too deeply"),
        ("x.parquet", "text", "not a whole Parquet"),
        ("x.xlsx", "PK", "save it as CSV"),
        ("x.csv", "text,summary\ncafé,x".encode("cp1252"), "line 2: not UTF-8.*--encoding cp1252"),
        (
            "x.csv",
            "source,content,summary\nThe Post,The mill shut in May.,Mill shut.",
            "--source-field content",
        ),
        (
            "x.csv",
            "source,body\nhttps://example.org/a/very/long/link,It shut.",
            "--source-field body",
        ),
        ("x.csv", "sentence,answer,answer_start\nx,x,0.5", "line 2: answer_start is not a count"),
        ("x.json", '{"0": {"body": "x"}, "1": {"body": "y"}}', "fields are id, body"),
        ("x.json", '{"train": [{"text": "x"}], "test": [{"text": "y"}]}', "fields are train, test"),
    ],
    ids=range(26),
)
def test_mistakes_name_the_file_and_the_cause(read, name, content, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(name, content)


def test_unusable_training_pairs_are_counted_and_some_are_held_out(capsys):
    good = [Example(f"x{n}", (f"y{n}", "z")) for n in range(30)]
    examples = [*good, Example(" ", ("y",), place="line 31"), Example("x"), Example("x")]
    data = load_data(Training(train=("file",)), lambda _: examples)
    assert len(data.valid) == 3 and sorted([*data.train, *data.valid]) == sorted(good)
    told = capsys.readouterr().err
    assert (
        "1 where the source is empty (first: line 31); 2 where the target" in told
        and "holding out 3" in told
    )


@given(st.text(), st.text(), st.integers(-1, 99))
def test_the_corpus_gives_back_what_it_took(source, target, start):
    corpus, example = Corpus(), Example(source, (target, ""), target, start, ("B", "", "", ""))
    corpus.append(Example("other", ("other",)))
    corpus.append(example)
    assert corpus[1] == example


def pairs_in(name, content):
    return [(one.source, *one.targets) for one in read_examples(write(Path(name), content))]


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize("title", ["", "Minutes of the council\t\t\r\n\t\t\r\n"])
def test_excels_unicode_text_is_a_table(title):
    text = f"{title}Date of meeting\ttext\tsummary\r\n3 May\tThe council met.\tIt met.\r\n"
    assert pairs_in("x.txt", text.encode("utf-16")) == [("The council met.", "It met.")]


@pytest.mark.usefixtures("in_a_new_folder")
def test_tabbed_lines_with_no_known_name_are_an_error_that_names_both_readings(capsys):
    path = write(Path("x.txt"), "Date of meeting\tBody\n3 May\tThe council met. Yes.\n")
    told = error_of(MAINS["seqco"], "generate", "lead-1", path)
    assert "--source-field" in told and "--lines" in told
    MAINS["seqco"](["generate", "lead-1", path, "--source-field", "body"])
    assert capsys.readouterr().out == "The council met.\n"


STRAY = "The council met, and agreed.,Roads,\n"


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize(
    ("rows", "line"),
    [(STRAY, 2), (STRAY + "It met.,Met,\n", 2), ("It met.,Met,\n" + STRAY, 3)],
)
def test_a_stray_comma_is_an_error_with_its_line(rows, line):
    with pytest.raises(ValueError, match=f"line {line}: 4 cells under 3 names"):
        pairs_in("x.csv", "text,summary,notes\n" + rows)


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize("count", [1, 3])
def test_an_extra_empty_cell_in_every_row_is_harmless(count):
    assert (
        pairs_in("x.csv", "text,summary\n" + "It met.,Met,\n" * count)
        == [("It met.", "Met")] * count
    )


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize(
    ("later", "names"),
    [
        ({"text": "It met.", "highlights": "Met"}, "summary, and has highlights"),
        ({"text": "It met.", "abstract": "Met"}, "summary, and has abstract"),
        ({"text": "It met.", "summary": None, "highlights": "Met"}, "summary, and has highlights"),
        ({"body": "It met.", "summary": "Met"}, "text, and has body"),
    ],
)
def test_a_key_that_changes_is_an_error_with_its_line_and_both_keys(later, names):
    records = [{"text": "It met.", "summary": "Met"}] * 12 + [later]
    with pytest.raises(ValueError, match=f"line 13 has no field {names}"):
        pairs_in("x.jsonl", "\n".join(map(json.dumps, records)))


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ({"text": "It met.", "note": "Ask Al"}, ("It met.", ())),
        ({"text": "It met.", "summary": "", "references": ["Lee 2030"]}, ("It met.", ())),
        ({"text": "", "source": "Reuters"}, ("", ())),
        ({"text": None, "summary": "Met", "document": "a.pdf"}, ("", ("Met",))),
    ],
)
def test_an_optional_field_beside_an_empty_one_is_no_changed_key(later, expected):
    records = [{"text": "It met.", "summary": "Met"}] * 12 + [later]
    *_, last = read_examples(write(Path("x.jsonl"), "\n".join(map(json.dumps, records))))
    assert (last.source, last.targets) == expected


@pytest.mark.usefixtures("in_a_new_folder")
def test_losing_most_of_a_file_is_an_error():
    good = [Example(f"x{n}", ("y",)) for n in range(5)]
    settings = replace(Training(), train=("file",))
    assert (
        len(load_data(settings, lambda _: good + [Example("x")] * 5 + [Example("")] * 9).train) == 4
    )
    with pytest.raises(ValueError, match="most of file cannot be used: 6 where the target"):
        load_data(settings, lambda _: good + [Example("x")] * 6)
    records = [
        {"context": "Al ran.", "question": "Who?", "answers": one} for one in ([], [], [], "Al")
    ]
    path = write(Path("x.json"), json.dumps(records))
    with pytest.raises(ValueError, match="3 of its 4 questions have no answer"):
        list(read_examples(path, answers=True))


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize("shape", ["repeated", "in a list", "plain", "delta", "many rows"])
def test_a_parquet_file_that_unpacks_too_far_is_refused_in_little_memory(shape):
    words = pyarrow.array(["a " * 500_000])
    column = pyarrow.DictionaryArray.from_arrays([0] * 2000, words)  # 2 GB, unpacked
    options = {}
    if shape == "in a list":
        column = pyarrow.ListArray.from_arrays([0, 2000], column)
    elif shape == "many rows":
        column = pyarrow.nulls(20_000_000, pyarrow.int8())
    elif shape != "repeated":
        column = column[:100].cast("string")
        encoding = "PLAIN" if shape == "plain" else "DELTA_BYTE_ARRAY"
        options = {"use_dictionary": False, "column_encoding": encoding}
    table = pyarrow.table({"text": column})
    pyarrow.parquet.write_table(
        table, "x.parquet", compression="zstd", store_schema=False, **options
    )
    usual, pool = (
        pyarrow.default_memory_pool(),
        pyarrow.proxy_memory_pool(pyarrow.default_memory_pool()),
    )
    pyarrow.set_memory_pool(pool)
    try:
        with pytest.raises(ValueError, match="over 100 times its size"):
            list(read_examples("x.parquet"))
    finally:
        pyarrow.set_memory_pool(usual)
        POOLS.append(pool)  # what was allocated from it must not outlive it
    assert pool.max_memory() < 100_000_000


POOLS = []


@pytest.mark.usefixtures("in_a_new_folder")
def test_the_limit_of_a_record_holds_over_its_cells_and_lines():
    cell = ("a" * 99_999 + "\n") * 40
    with open("x.csv", "w", newline="") as file:
        csv.writer(file).writerows([["text", "summary", "notes"], [cell] * 3])
    write(Path("x.json"), json.dumps([{"text": cell * 2, "summary": cell}]))
    for name in ("x.csv", "x.json"):
        with pytest.raises(ValueError, match="over the limit of 10,000,000"):
            list(read_examples(name))


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize(
    "spell", [repr, json.dumps, lambda items: str(np.array(items))], ids=["pandas", "json", "numpy"]
)
def test_a_list_in_a_cell_is_a_list(spell, tmp_path):
    items = [
        "The town's pier closed after the long winter storm.",
        'A "big" one,\nthey say in Zoë’s café on the quay.',
    ]
    with open("x.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [["text", "summary"], [spell(items), spell(items)], ["['a'] or ['b']", "[1]"]]
        )
    found = [one[:2] for one in read_examples("x.csv")]
    assert found == [(" ".join(items), ("\n".join(items),)), ("['a'] or ['b']", ("[1]",))]


@pytest.mark.usefixtures("in_a_new_folder")
def test_a_list_with_curly_quotes_is_an_error(tmp_path):
    path = write(tmp_path / "x.tsv", "text\tsummary\nIt rained so hard.\t[‘a’, ‘b’]\n")
    assert "curly quotes" in error_of(MAINS["seqco"], "evaluate", "lead-1", path)


@pytest.mark.usefixtures("in_a_new_folder")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_outranks_the_flag(encoding, tmp_path):
    [example] = read_examples(
        write(tmp_path / "x.txt", "Zoë".encode(encoding)), Reading(encoding="cp1252")
    )
    assert example.source == "Zoë"


@pytest.mark.usefixtures("in_a_new_folder")
def test_an_unused_parquet_column_stops_nothing(tmp_path):
    times = pyarrow.array([1_700_000_000_000_000_001], pyarrow.timestamp("ns"))
    columns = {"text": ["It rained."], "at": times, "far": pyarrow.array([10**7], pyarrow.date32())}
    columns |= {
        "nested": pyarrow.StructArray.from_arrays([times], ["at"]),
        "day": [datetime.date(2020, 1, 2)],
    }
    columns |= {"broken": pyarrow.array([b"\xff"]).view(pyarrow.string())}
    pyarrow.parquet.write_table(pyarrow.table(columns), "x.parquet")
    MAINS["seqco"](["generate", "lead-1", "x.parquet", "--out", "t.csv"])
    [row] = rows_of(tmp_path / "t.csv")
    assert (row["output"], row["at"], row["day"]) == (
        "It rained.",
        "2023-11-14 22:13:20.000000001",
        "2020-01-02",
    )
