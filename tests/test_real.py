"""Real weights, which are downloaded, and real data, from the folder that SEQCO_DATA names."""

import gzip
import json
import re

import pytest
import torch
from helpers import defined_in, our_logits, their_logits, until_end, write
from hypothesis import given
from test_tokenizer import TEXTS
from transformers import AutoTokenizer, BartForConditionalGeneration

import seqco
from copynet.text.sources import checked, encode_source
from copynet.text.treebank import tokens_of
from examples import t5
from seqco.__main__ import main
from seqco.bart import PAD, Bart, BartConfig
from seqco.common.batching import pad
from seqco.common.reading.reader import read_examples
from seqco.summaries.agreement import ROUNDING, cache_gap
from seqco.toy import toy_splits

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def tokenizers():
    theirs = AutoTokenizer.from_pretrained("facebook/bart-base", split_special_tokens=True)
    return seqco.load("facebook/bart-base", device="cpu").tokenizer, theirs


@pytest.fixture(scope="module")
def articles(data):
    return list(read_examples(str(data / "cnndm/test-200.jsonl")))


def test_known_ids(tokenizers):
    assert tokenizers[0].encode("Hello world") == [0, 31414, 232, 2]
    assert tokenizers[0].encode("café") == [0, 438, 2001, 1140, 2]


@given(TEXTS)
def test_ids_equal_transformers_on_unicode(tokenizers, text):
    assert tokenizers[0].encode(text) == tokenizers[1](text).input_ids


def test_ids_equal_transformers_on_all_the_data(tokenizers, data):
    def strings(value):
        items = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
        )
        return (
            [value]
            if isinstance(value, str)
            else [text for item in items for text in strings(item)]
        )

    texts = set()
    for path in filter(lambda path: path.is_file(), data.rglob("*")):
        if path.suffix in (".pdf", ".docx"):  # not text
            continue
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = [line for line in content.decode().split("\n") if line]
        texts.update(
            strings([json.loads(line) for line in lines]) if ".json" in path.name else lines
        )
    assert len(texts) > 100_000
    ours, theirs = tokenizers
    assert [
        text for text in texts if ours.encode(text) != theirs(text, verbose=False).input_ids
    ] == []


@torch.no_grad()
@pytest.mark.parametrize("name", ["facebook/bart-base", "facebook/bart-large-cnn"])
def test_logits_equal_transformers(name, articles):
    ours, theirs = (
        seqco.load(name, device="cpu"),
        BartForConditionalGeneration.from_pretrained(name),
    )
    batch = [max(articles, key=lambda one: len(one.source)), articles[3]]
    source = pad([ours.tokenizer.encode(one.source, 1024) for one in batch], PAD)
    target = pad([ours.tokenizer.encode(one.targets[0]) for one in batch], PAD)
    found, expected = our_logits(ours.bart, source, target), their_logits(theirs, source, target)
    assert (found - expected).abs().max() < 1e-4 * expected.abs().max()


def test_summaries_equal_transformers(articles):
    name, texts = "facebook/bart-large-cnn", [one.source for one in articles[16:20]]
    ours, theirs = (
        seqco.load(name, device="cpu"),
        BartForConditionalGeneration.from_pretrained(name),
    )
    inputs = AutoTokenizer.from_pretrained(name)(
        texts, padding=True, truncation=True, max_length=1024, return_tensors="pt"
    )
    assert [ranked[0][1] for ranked in ours.search(texts, 4)] == until_end(
        theirs.generate(**inputs)
    )


def test_words_equal_the_posters(data):
    ours = {
        " ".join(tokens_of(line))
        for line in (data / "squad/dev-questions-raw.txt").read_text().splitlines()
    }
    lines = (data / "squad/nqg/dev.txt.shuffle.dev.target.txt").read_text().splitlines()
    assert sum(line in ours for line in lines) >= 0.98 * len(lines)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("train-v1.1.json.gz", 87_599),
        ("nqg/dev.txt.shuffle.dev.source.txt", 8965),
        ("nqg/dev.txt.shuffle.test.source.txt", 8964),
    ],
)
def test_every_question_has_its_answer_tagged(data, name, count):
    examples = read_examples(str(data / "squad" / name), answers=True)
    assert (
        sum("B" in encode_source(checked(one, True), 100, False).tags["answer"] for one in examples)
        == count
    )


@pytest.mark.parametrize(
    ("system", "expected"), [("lead", [16.01, 1.58, 11.79]), ("ptgen", [29.34, 9.17, 23.04])]
)
def test_xsum_scores(data, system, expected, capsys):
    main(
        [
            "score",
            f"{data}/xsum/{system}-test-output.txt",
            f"{data}/xsum/gold-test-sentences.txt",
            "--json",
        ]
    )
    report = json.loads(capsys.readouterr().out)
    assert [report[name] for name in ("rouge1", "rouge2", "rougeL")] == pytest.approx(
        expected, abs=0.05
    )


def test_the_loss_trains_another_model(tmp_path, capsys):
    pairs = [
        {"document": f"The mill in town {n} shut after a flood.", "summary": f"Mill {n} shut."}
        for n in range(4)
    ]
    t5.main(write(tmp_path / "pairs.jsonl", "\n".join(map(json.dumps, pairs))), 5)
    first, *_, last = (
        list(map(float, re.findall(r"-?\d+\.\d+", line)))
        for line in capsys.readouterr().out.splitlines()
    )
    assert all(last[n] < first[n] for n in (0, 1, 5, 6))  # both runs' NLL and contrast
    assert (
        last[7] - last[8] > 5 * abs(last[2] - last[3]) and last[9] == 1
    )  # only negatives open the gap


def test_german_is_quoted_and_english_is_not(articles):
    model = seqco.load("facebook/bart-large-cnn", device="cpu")
    sentences = [
        "Der Gemeinderat hat am Montagabend den Haushalt für das kommende Jahr beraten.",
        "Die Bücherei soll künftig sonntags geschlossen bleiben, um Kosten zu sparen.",
        "Mehrere Anwohner widersprachen dieser Entscheidung während der Sitzung.",
    ]
    with pytest.warns(UserWarning, match="not in English"):
        summary = model.summarize("Sitzungsbericht\n\n" + " ".join(sentences))
    assert summary == " ".join(sentences)
    assert not any(model.must_quote(article.source) for article in articles)


@torch.no_grad()
def test_the_loader_of_the_page_on_scale_loads_bart_base():
    theirs = BartForConditionalGeneration.from_pretrained("facebook/bart-base").eval()
    ours = Bart(BartConfig(50265, 768, 12, 3072, 6, 6))
    defined_in("scale")["load_weights"](ours, theirs.state_dict())
    x = y = torch.tensor([[0, 31414, 232, 2]])
    torch.testing.assert_close(ours(x, y), theirs(x, labels=y).logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["facebook/bart-base", "facebook/bart-large-cnn"])
def test_a_pretrained_model_is_far_from_the_dry_runs_error(name):
    model = seqco.load(name, device="cpu")
    text = " ".join(story for story, _ in toy_splits()["test"][:20])
    x, y = (torch.tensor([model.tokenizer.encode(text, limit)]) for limit in (600, 60))
    assert cache_gap(model.bart, x, y) < ROUNDING / 30
