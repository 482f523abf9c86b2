import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from transformers import BartTokenizer

from seqco.bart import BOS, EOS
from seqco.weights.tokenizer import learn_tokenizer

TRICKY = st.sampled_from(
    [
        " ",
        "  ",
        "\n",
        "\t",
        "\x1c",
        "\x85",
        "\xa0",
        "'s",
        "'S",
        "</s>",
        "<mask>",
        "the",
        "eee",
        "12",
    ]
)
TEXTS = st.lists(
    TRICKY | st.text(st.characters(exclude_categories=["Cs", "Cn"]), max_size=5), max_size=12
).map("".join)


@pytest.fixture(scope="module")
def ours():
    return learn_tokenizer(
        [
            (ROOT / "LICENSE").read_text(),
            "eeee   é é日本 日本 12 12 \x1c\x1c \x1c\x1c \xa0\xa0" * 9,
        ],
        500,
    )


@pytest.fixture(scope="module")
def theirs(ours):
    return BartTokenizer(
        ours.ids, [tuple(merge.split()) for merge in ours.merges], split_special_tokens=True
    )


def test_learning_by_hand():
    # "ab" occurs four times; then "ab ab" twice and " ab" once.
    tokenizer = learn_tokenizer(["abab abab"], 1000)
    assert tokenizer.merges == ["a b", "ab ab"]
    assert [tokenizer.tokens[n] for n in tokenizer.encode("ababab b")] == [
        "<s>",
        "abab",
        "ab",
        "Ġ",
        "b",
        "</s>",
    ]
    assert learn_tokenizer(["abab abab"], 262).merges == ["a b"]


@given(TEXTS, st.integers(3, 40))
def test_ids_equal_transformers(ours, theirs, text, limit):
    assert ours.encode(text) == theirs(text).input_ids
    assert ours.encode(text, limit) == theirs(text, truncation=True, max_length=limit).input_ids


@given(TEXTS)
def test_text_survives_and_is_never_a_control_token(ours, text):
    first, *middle, last = ids = ours.encode(text)
    assert ours.decode(ids) == text
    assert (first, last) == (BOS, EOS) and all(3 < token < len(ours.tokens) - 1 for token in middle)


def test_a_long_text_with_no_space(ours):
    text = "thee" * 50_000  # a quadratic merge would never finish
    assert ours.decode(ours.encode(text)) == text
