"""What the model computes for one fixed input, by which we notice that it has been edited.

Checkpoints have stored these values, so the input and the choice of values must never change.
"""

from itertools import cycle, islice

from copynet.copying import SeqCopyNet
from copynet.seq2seq import IMPOSSIBLE
from copynet.tokens import Source, Word
from copynet.vocabulary import END, Vocabulary, pad
from seqco.common.stored.probes import Probe, in_fp32


def probe(model: SeqCopyNet, vocabulary: Vocabulary) -> Probe:
    """The log-probabilities of some words, and of all the spans, at eight steps."""
    known = vocabulary.words[2:9]
    tokens = [*known, "one unknown", "another unknown"]
    sources = [fixed_source(tokens, length, model, vocabulary) for length in (24, 13)]
    written = [END, *vocabulary.ids_of(islice(cycle(tokens), 4, 11))]
    device = model.embedding.weight.device
    previous = pad([written, written], END).to(device)
    with in_fp32(device):
        actions = model.eval()(*vocabulary.tensors(sources, device), previous)
    words = actions.generate[..., :16].cpu().clone()
    spans = actions.copy[actions.copy > IMPOSSIBLE / 2].cpu()
    return [words, spans] if len(spans) else [words]


def fixed_source(
    tokens: list[str], length: int, model: SeqCopyNet, vocabulary: Vocabulary
) -> Source:
    words = [Word(token, token) for token in islice(cycle(tokens), length)]
    tags = {name: list(islice(cycle(values), length)) for name, values in vocabulary.tags.items()}
    origins = (5, 2) if model.config.base_forms else ()  # of its last two words
    return Source(words, tags, was_cut=False, origins=origins)
