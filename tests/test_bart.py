import gc
import math
import weakref

import pytest
import torch
from helpers import our_copy, our_logits, random_batch, reference_bart, their_logits

from seqco.bart import EOS, PAD, Attention, Bart, BartConfig
from seqco.cache import Cache
from seqco.speed.fast_cache import FastCache
from seqco.speed.kernels import faster_kernels
from seqco.speed.recomputing import checkpoint_activations
from seqco.weights.names import their_name


def test_a_new_bart_can_be_called():
    torch.manual_seed(0)
    bart, source, target = (
        Bart(BartConfig(300, 16, 2, 32, 1, 1)),
        random_batch([9, 3], 300),
        random_batch([2, 6], 300),
    )
    loss = torch.nn.functional.cross_entropy(
        bart(source, target).transpose(1, 2), target, ignore_index=PAD
    )
    assert loss.item() == pytest.approx(math.log(300), abs=0.5)


@pytest.mark.parametrize(
    "changes", [{}, {"scale_embedding": True, "encoder_layers": 1, "decoder_layers": 3}]
)
def test_logits_and_gradients_equal_transformers(changes):
    theirs = reference_bart(**changes).double()
    ours = our_copy(theirs).double()
    source, target = random_batch([30, 4, 17], 300), random_batch([3, 12, 7], 300)
    found, expected = our_logits(ours, source, target), their_logits(theirs, source, target)
    torch.testing.assert_close(found, expected)
    for logits in (found, expected):
        torch.nn.functional.cross_entropy(logits, target[target != PAD]).backward()
    for name, weight in ours.named_parameters():
        torch.testing.assert_close(weight.grad, theirs.model.get_parameter(their_name(name)).grad)


@torch.no_grad()
def test_steps_with_a_cache_equal_one_pass():
    bart = our_copy(reference_bart())
    source, target = random_batch([9, 3], 300), random_batch([6, 6], 300)
    cache = Cache(bart, source, 1, 8)
    previous = torch.nn.functional.pad(target[:, :-1], (1, 0), value=EOS)
    stepped = torch.cat([cache.step(token[:, None]) for token in previous.T], dim=1)
    torch.testing.assert_close(stepped.flatten(0, 1), our_logits(bart, source, target))


@pytest.mark.parametrize("width", [16, 128], ids=["torch's kernels", "faster kernels"])
def test_activation_checkpointing_saves_fewer_tensors_and_changes_no_gradient(width):
    bart = our_copy(reference_bart(d_model=width)).train()
    bart.set_dropout(0.2)
    source, target = random_batch([9, 3], 300), random_batch([2, 6], 300)
    gradients, saved = {}, {False: [], True: []}
    for checkpointing in (False, True):
        if checkpointing:
            checkpoint_activations(bart)
        torch.manual_seed(0)
        kept = saved[checkpointing]
        with (
            torch.autograd.graph.saved_tensors_hooks(
                lambda t, kept=kept: kept.append(t) or t, lambda t: t
            ),
            faster_kernels(bart),
        ):
            loss = our_logits(bart, source, target).square().mean()
        gradients[checkpointing] = torch.autograd.grad(loss, list(bart.parameters()))
    torch.testing.assert_close(gradients[True], gradients[False])
    assert len(saved[True]) < len(saved[False]) / 2


@torch.no_grad()
def test_documents_that_stay_in_a_cache_keep_their_own_keys():
    bart = our_copy(reference_bart())
    source, tokens = random_batch([9, 3, 5, 7], 300), random_batch([4] * 4, 300)[:, 1:3]
    whole = Cache(bart, source, 2, 2)
    expected = [whole.step(tokens) for _ in range(2)][1]
    for going in torch.cartesian_prod(*[torch.tensor([False, True])] * 4)[1:]:
        cache = FastCache(bart, source, 2, 2)
        cache.step(tokens)
        assert cache.should_continue(going)
        assert sorted(cache.rows.tolist()) == going.nonzero()[:, 0].tolist()
        torch.testing.assert_close(cache.step(tokens)[going], expected[going])


@torch.no_grad()
@pytest.mark.parametrize("checkpointing", [False, True])
def test_a_cache_leaves_its_model_and_other_caches_alone(checkpointing):
    bart = our_copy(reference_bart())
    if checkpointing:
        checkpoint_activations(bart)
    source, target = random_batch([9, 3], 300), random_batch([2, 2], 300)
    expected = bart(source, target)
    caches = [Cache(bart, source, 1, 4), Cache(bart, source.flip(0), 1, 4)]
    previous = torch.nn.functional.pad(target[:, :-1], (1, 0), value=EOS)
    for step in range(4):
        caches[1].step(previous[:, step, None])
        torch.testing.assert_close(caches[0].step(previous[:, step, None])[:, 0], expected[:, step])
        assert torch.equal(bart(source, target), expected)


@torch.no_grad()
def test_a_cache_gives_its_memory_back_without_the_garbage_collector():
    cache = FastCache(our_copy(reference_bart()), random_batch([9], 300), 1, 4)
    cache.step(torch.tensor([[EOS]]))
    keys = weakref.ref(cache.decoder.layers[0].attention.keys_values.keys)
    gc.disable()
    del cache
    is_freed = keys() is None
    gc.enable()
    assert is_freed


@torch.no_grad()
def test_attention_sees_a_mask_that_was_edited_in_place():
    attention, x, mask = (
        Attention(8, 2),
        torch.randn(1, 3, 8),
        torch.ones(1, 1, 3, dtype=torch.bool),
    )
    attention(x, x, mask)
    mask[:, :, 2] = False
    torch.testing.assert_close(attention(x, x, mask), attention(x, x[:, :2], mask[:, :, :2]))


def test_a_new_bart_of_the_usual_width_starts_near_barts_own_spread():
    torch.manual_seed(0)
    bart = Bart(BartConfig(50, width=768, heads=12, hidden=8, encoder_layers=1, decoder_layers=0))
    for weight in (bart.embedding, bart.encoder.layers[0].attention.query.weight):
        assert weight.std().item() == pytest.approx(0.02, rel=0.15)
