import math
import random

import pytest
import torch
from brute_force import all_paths, log_prob, naive_search

from copynet.copying import Actions, SeqCopyNet, span_log_probs
from copynet.decoding import Decoding, ngrams
from copynet.marginal import marginal_loss
from copynet.quiz.asker import Asker
from copynet.search import Beam, search
from copynet.seq2seq import Config
from copynet.spans import build_target, gold_actions, gold_loss
from copynet.text.sources import encode_source
from copynet.text.treebank import split_words
from copynet.vocabulary import CONTROL_WORDS, END, UNKNOWN, Vocabulary, learn_vocabulary
from seqco.common.reading.examples import Example

CPU = torch.device("cpu")
# "a" and "b" can be generated, "c" has only an embedding, and other letters are unknown.
VOCABULARY = Vocabulary([*CONTROL_WORDS, "a", "b", "c"], 4, {"case": ["LOW", "UP"]}, {})
VARIANTS = [{}, {"copy": "word"}, {"copy": "none"}, {"copy": "none", "selective_gate": True}]


def build(seed=0, **changes):
    torch.manual_seed(seed)
    model = SeqCopyNet(Config(5, 4, 6, 8, 5, (3,), longest_span=3, **changes))
    with torch.no_grad():
        for weight in model.parameters():
            weight *= 3  # far from uniform
    return model.eval()


def sources_of(*texts):
    return [encode_source(Example(text), 100, False) for text in texts]


def run(model, texts, targets):
    sources = sources_of(*texts)
    target = build_target(
        [one.tokens for one in sources],
        [t.split() for t in targets],
        VOCABULARY,
        model.config.longest_copy,
    )
    return model(*VOCABULARY.tensors(sources, CPU), target.previous), target


@pytest.mark.parametrize(
    ("longest", "objective", "expected"),
    [(5, marginal_loss, 11.472594), (5, gold_loss, 12.185870), (1, marginal_loss, 12.332469)],
)
def test_uniform_distributions_by_hand(longest, objective, expected):
    vocabulary = Vocabulary([*CONTROL_WORDS, *"abcdef"], 8, {}, {})
    target = build_target([list("abcde")], [list("abfde")], vocabulary, longest)
    pointer = torch.full((1, 6, 5), math.log(1 / 5))
    actions = Actions(
        torch.full((1, 6, 8), math.log(0.5 / 7)),
        math.log(0.5) + span_log_probs(pointer, pointer, longest),
    )
    assert objective(actions, target).item() == pytest.approx(expected, abs=1e-5)


def test_the_gold_path_by_hand():
    target = build_target([list("xyaxyaz")], [list("xyabazbaqz")], VOCABULARY, 3)
    # [x y a] from its leftmost place, b, [a z], b, a (known, so not copied), unknown q, [z], the
    # end.
    assert target.copied[1:].T.tolist() == [[0, 0, 3], [4, 5, 2], [9, 6, 1]]
    assert target.generated[1].tolist() == [3, 6, 7, 8, 10]
    assert [size for _, _, size in gold_actions("xy", "xy", [False, False], longest=0)] == [0, 0, 0]
    assert target.generated.size(1) == 4 + len(target.words) and target.copied[3].sum() == 6


@pytest.mark.parametrize("seed", range(12))
def test_the_marginal_equals_brute_force(seed):
    choose, model = random.Random(seed), build(seed, **VARIANTS[seed % 2])
    source, words = choose.choices("abcx", k=5), choose.choices("aabbcxy", k=2)
    words[1:1] = source[1:4]
    actions, target = run(model, [" ".join(source)], [" ".join(words)])
    paths = all_paths(source, words, {"a", "b"}, model.config.longest_copy)
    scores = torch.stack([log_prob(path, actions, target) for path in paths])
    torch.testing.assert_close(marginal_loss(actions, target)[0], -scores.logsumexp(0))


@pytest.mark.parametrize("variant", VARIANTS)
def test_actions_sum_to_one_and_ignore_padding(variant):
    model, texts, targets = (
        build(**variant),
        ["a X c b b a", "c", "b Y a"],
        ["a x", "b c a a b", "y a"],
    )
    actions, target = run(model, texts, targets)
    total = actions.generate.exp().sum(2) + actions.copy.exp().sum((2, 3))
    torch.testing.assert_close(total, torch.ones_like(total))
    assert actions.copy[1, :, 1:].exp().sum() == 0 and actions.copy[1, :, 0, 1:].exp().sum() == 0
    for objective in (gold_loss, marginal_loss):
        alone = [objective(*run(model, [text], [words])) for text, words in zip(texts, targets)]
        torch.testing.assert_close(objective(actions, target), torch.cat(alone))


@pytest.mark.parametrize("objective", [gold_loss, marginal_loss])
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("word", ["a", "x", "q"], ids=["vocabulary", "source", "neither"])
def test_every_weight_gets_a_finite_gradient(objective, variant, word):
    model = build(**variant)
    loss = objective(*run(model, ["x y", "b"], [word, f"{word} {word} {word}"])).sum()
    loss.backward()
    assert loss < 100 and all(weight.grad.isfinite().all() for weight in model.parameters())


@torch.no_grad()
def test_the_span_copier_follows_the_poster():
    model = build()
    source, _ = model.encode(*VOCABULARY.tensors(sources_of("a b c x"), CPU))
    copier, m, h = model.copier, torch.randn(22), source.states[0]

    def alpha(q):
        return torch.cat(
            [
                copier.pointer.score((copier.pointer.query(q) + copier.pointer.key(h_i)).tanh())
                for h_i in h
            ]
        ).softmax(0)

    start = alpha(copier.start_query(m).tanh())
    end = alpha(copier.transducer(input=start @ h, hx=copier.transducer_state(m).tanh()))
    p_c = copier.gate[2](copier.gate[0](m).tanh()).sigmoid()[0]
    found = model.actions(m[None, None], None, source).copy[0, 0].exp()
    torch.testing.assert_close(found[0, 1], p_c * start[0] * end[1] / end[:3].sum())
    torch.testing.assert_close(found[2, 1], p_c * start[2] * end[3] / end[2:].sum())


@torch.no_grad()
@pytest.mark.parametrize("variant", VARIANTS[:3])
def test_an_unpruned_beam_equals_the_marginal(variant):
    model, text = build(**variant), "a x c a x"
    [found] = search(model, VOCABULARY, sources_of(text), Decoding(beam=10_000, max_length=3))
    targets = [
        " ".join("q" if word == CONTROL_WORDS[UNKNOWN] else word for word in one.words[:-1])
        for one in found
    ]
    spellable = 3 if variant.get("copy") == "none" else 5
    assert len(set(targets)) == len(targets) == spellable + spellable**2 + spellable**3
    expected = -marginal_loss(*run(model, [text] * len(targets), targets))
    torch.testing.assert_close(
        torch.tensor([one.log_prob for one in found]), expected, atol=1e-4, rtol=1e-5
    )


@torch.no_grad()
@pytest.mark.parametrize("seed", range(24))
def test_the_search_equals_the_naive_one(seed, monkeypatch):
    model = build(seed, **VARIANTS[seed % 3])
    sources = sources_of("a x y b c", "x y x y", "c")
    beam, penalty = 2 + seed % 4, seed % 5 / 2
    if penalty:  # stopping early can then miss a longer and better output
        monkeypatch.setattr(Beam, "stop_if_beaten", lambda *_: None)
    found = search(model, VOCABULARY, sources, Decoding(beam, penalty, max_length=6))
    expected = [naive_search(model, VOCABULARY, one, beam, 6, penalty) for one in sources]
    assert [ranked[0].words[:-1] for ranked in found] == expected


def test_the_state_after_a_span_is_the_state_after_its_words():
    model, sources = build(), sources_of("c x a b")
    [found] = search(model, VOCABULARY, sources, Decoding(beam=30, max_length=4))
    assert any(len(action.words) > 1 for one in found for action in one.path)
    source, memory = model.encode(*VOCABULARY.tensors(sources, CPU))
    for one in found:
        written = torch.tensor([[END, *VOCABULARY.ids_of(one.words[:-1])]])
        torch.testing.assert_close(one.memory, model.read(written, memory, source)[0][0, -1])


@torch.no_grad()
@pytest.mark.parametrize("seed", range(8))
def test_greedy_takes_the_gate_then_the_start_then_the_end(seed):
    model, text, words = build(seed), "a x c b y z", []
    [[found]] = search(model, VOCABULARY, sources_of(text), Decoding(beam=1, max_length=40))
    for action in found.path:
        if not 0 < len(words) < 37:  # where the length limits have a say
            words += action.words
            continue
        actions, _ = run(model, [text], [" ".join(word.replace(" ", "") for word in words)])
        generate, copy = actions.generate[0, -1].exp(), actions.copy[0, -1].exp()
        start = int(copy.sum(1).argmax())
        span = text.split()[start : start + int(copy[start].argmax()) + 1]
        assert list(action.words) == (
            span if copy.sum() > 0.5 else [VOCABULARY.words[generate.argmax()]]
        )
        words += action.words
    assert len(found.path) > 1


@pytest.mark.parametrize("beam", [1, 4])
def test_batching_changes_no_output(beam):
    model, sources, decoding = (
        build(),
        sources_of("a X c b b a y", "c", "b Y a"),
        Decoding(beam=beam, max_length=9),
    )
    alone = [search(model, VOCABULARY, [source], decoding)[0][0].path for source in sources]
    assert [ranked[0].path for ranked in search(model, VOCABULARY, sources, decoding)] == alone


@pytest.mark.parametrize("seed", range(4))
def test_no_ngram_repeats(seed):
    decoding = Decoding(beam=8, max_length=12, no_repeat_ngram=2, length_penalty=3)
    [ranked] = search(build(seed), VOCABULARY, sources_of("a b a b c"), decoding)
    bigrams = list(zip(ranked[0].words, ranked[0].words[1:]))
    assert len(set(bigrams)) == len(bigrams)


def test_the_output_layer_goes_to_words_that_cannot_be_copied():
    pairs = [(source, split_words("What x x y")) for source in sources_of("x y z Rome", "x y z z")]
    copying = learn_vocabulary(pairs, 6, 4, ["case", "pos"], copies=True)
    assert copying.words[2:] == ["what", "x", "y", "z"] and copying.output_size == 4
    assert copying.tags == {"case": ["LOW", "UP"]}
    plain = learn_vocabulary(pairs, 9, 3, [], copies=False)
    assert plain.words[2 : plain.output_size] == ["x", "y", "what"] and plain.spellings == {
        "rome": "Rome"
    }


@pytest.mark.parametrize("variant", VARIANTS[:3])
@pytest.mark.parametrize("n", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_greedy_repeats_no_ngram_even_through_the_unknown_word(seed, n, variant):
    generator = Asker(build(seed, **variant), VOCABULARY, Decoding(beam=1, max_length=30), False)
    words = generator.generate("a b x b c", no_repeat_ngram=n).lower().split()
    ngrams = list(zip(*(words[start:] for start in range(n))))
    assert words and len(set(ngrams)) == len(ngrams)
    assert generator.generate("a b x", no_repeat_ngram=10**9) == generator.generate("a b x")


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_a_tidy_question(seed, beam):
    source = encode_source(Example("a x c b y", answer="c", answer_start=4), 100, False)
    [ranked] = search(build(seed), VOCABULARY, [source], Decoding(beam, 3, max_length=9, tidy=True))
    for words in (one.words for one in ranked):
        assert not {"c", CONTROL_WORDS[UNKNOWN]} & set(words) and all(
            map(str.__ne__, words, words[1:])
        )
    assert ranked


@pytest.mark.parametrize("penalty", [0, 2])
def test_finished_hypotheses_are_ranked_by_the_length_penalty(penalty):
    [found] = search(build(), VOCABULARY, sources_of("a x c"), Decoding(50, penalty, max_length=3))
    scores = [one.log_prob / len(one.words) ** penalty for one in found]
    assert scores == sorted(scores, reverse=True) and len({len(one.words) for one in found}) == 3


@pytest.mark.parametrize("copy", ["span", "word", "none"])
@pytest.mark.parametrize("seed", range(6))
def test_a_beam_repeats_no_ngram_even_through_the_unknown_word(seed, copy):
    generator = Asker(
        build(seed, copy=copy), VOCABULARY, Decoding(4, 3, max_length=12, no_repeat_ngram=2), False
    )
    found = ngrams(tuple(generator.generate("a b a b x", tidy=False).lower().split()), 2)
    assert len(set(found)) == len(found)


@pytest.mark.parametrize(
    ("copy", "expected"),
    [("span", [END, 4, 2, UNKNOWN]), ("none", [END, UNKNOWN, 2, UNKNOWN])],
)
def test_the_decoder_reads_a_word_only_if_an_action_can_write_it(copy, expected):
    """Here "c" has an embedding but can only be copied, and only the first source has it."""
    _, target = run(build(copy=copy), ["c a", "a b"], ["c a z", "c a z"])
    assert target.previous.tolist() == [expected, [END, UNKNOWN, 2, UNKNOWN]]


def test_the_gate_of_single_word_copying_reads_the_state_and_the_context():
    copier = build(copy="word").copier
    word, state, context = torch.randn(1, 2, 6), torch.randn(1, 2, 8), torch.randn(1, 2, 8)
    gate, _ = copier(torch.cat([word, state, context], dim=-1), torch.zeros(1, 2, 3), None)
    torch.testing.assert_close(gate, copier.gate(torch.cat([state, context], dim=-1)))


@pytest.mark.parametrize(
    ("readout_only", "widths"),
    [(False, [6, 6, 22]), (True, [4])],  # both embeddings and the memory; or the maxout layer
)
def test_where_dropout_falls(readout_only, widths, monkeypatch):
    seen = []
    monkeypatch.setattr(
        torch.nn.functional, "dropout", lambda x, p, *_: seen.extend([x.size(-1)] * (p > 0)) or x
    )
    model = build().train()
    model.set_dropout(0.3, readout_only)
    run(model, ["a b"], ["a"])
    assert seen == widths
