import random
from collections import Counter

import pytest
import torch
from helpers import defined_in, our_copy, our_logits, random_batch, reference_bart, until_end
from transformers import GenerationConfig

from seqco.bart import BOS, EOS, PAD
from seqco.decoding import Decoding
from seqco.search import beam_search, ranked_hypotheses, sample
from seqco.speed.fast_cache import FastCache
from seqco.weights.beam_settings import generation_config


@pytest.mark.parametrize("seed", range(60))
def test_beam_search_equals_transformers_at_any_batch_size(seed):
    choose = random.Random(seed)
    theirs = reference_bart(seed, vocab_size=24)
    theirs.final_logits_bias[0, EOS] += choose.choice(
        [0, 1, 2]
    )  # so that hypotheses end at many lengths
    decoding = Decoding(
        beam=choose.choice([1, 2, 3, 5]),
        length_penalty=choose.choice([0.0, 0.6, 1.0, 2.0]),
        min_length=choose.choice([0, 4, 7]),
        max_length=choose.choice([8, 14]),
        no_repeat_ngram=choose.choice([0, 1, 2, 3]),
        early_stopping=choose.random() < 0.5,
        force_bos=choose.random() < 0.5,
        force_eos=choose.random() < 0.5,
        banned=choose.choice([(), (BOS,)]),
        repetition_penalty=1.0 if seed < 40 else choose.choice([0.7, 1.3, 2.5]),
    )
    source = random_batch([11, 2, 6, 9], 24)
    theirs.generation_config = GenerationConfig(**generation_config(decoding))
    expected = until_end(theirs.generate(source, attention_mask=source != PAD))
    ours = our_copy(theirs)
    assert beam_search(ours, source, decoding) == expected
    minima = torch.full((4,), decoding.min_length)
    assert [
        ranked[0][1] for ranked in ranked_hypotheses(ours, source, decoding, minima, FastCache)
    ] == expected
    assert [beam_search(ours, row[row != PAD][None], decoding)[0] for row in source] == expected


@pytest.mark.parametrize("seed", range(10))
def test_beam_search_equals_the_naive_one(seed):
    bart, source = our_copy(reference_bart(seed, vocab_size=8)), random_batch([7, 2, 4], 8)
    beam, penalty = 1 + seed % 4, seed % 3
    naive = defined_in("seqco")["naive_beam_search"]
    expected = [naive(bart, row[row != PAD][None], beam, 9, penalty) for row in source]
    decoding = Decoding(beam, penalty, max_length=9, early_stopping=True, banned=(PAD,))
    assert beam_search(bart, source, decoding) == expected


@torch.no_grad()
def test_samples_follow_the_model():
    bart = our_copy(reference_bart(vocab_size=8))
    source = random_batch([5], 8)
    first = Counter(
        row[1]
        for row in sample(bart, source.expand(1000, -1), torch.linspace(0, 0.9999, 1000)[:, None])
    )
    expected = our_logits(bart, source, torch.tensor([[BOS, EOS]]))[1, EOS:].softmax(0)
    assert [first[token] / 1000 for token in range(EOS, 8)] == pytest.approx(
        expected.tolist(), abs=0.002
    )


def test_a_sample_is_shaped_like_a_target_and_ignores_its_batch():
    bart = our_copy(reference_bart(vocab_size=8))
    source, noise = random_batch([5, 1, 9, 3] * 5, 8), torch.rand(20, 6)
    noise[0] = 0
    samples = sample(bart, source, noise)
    assert samples == [
        sample(bart, row[row != PAD][None], draws[None])[0] for row, draws in zip(source, noise)
    ]
    assert samples == sample(bart, source, noise, FastCache)
    assert all(
        ids[0] == BOS and ids[-1] == EOS and min(ids[1:-1], default=3) > EOS for ids in samples
    )
    assert len({len(ids) for ids in samples}) > 2 and max(map(len, samples)) <= 8


def test_each_document_may_have_its_own_minimum_length():
    theirs = reference_bart(vocab_size=24)
    theirs.final_logits_bias[0, EOS] += 9
    bart, source, minima = our_copy(theirs), random_batch([11, 2, 6], 24), [2, 9, 5]
    found = [
        ranked[0][1]
        for ranked in ranked_hypotheses(bart, source, Decoding(2), torch.tensor(minima))
    ]
    assert found == [
        beam_search(bart, row[None], Decoding(2, min_length=n))[0] for row, n in zip(source, minima)
    ]
    assert list(map(len, found)) == minima
