"""Getting a BART ready to be trained."""

import copy
import dataclasses
from collections.abc import Sequence

from seqco.bart import BOS, Bart, BartConfig
from seqco.common.errors import check, notice
from seqco.common.examples import Example
from seqco.decoding import Decoding
from seqco.summarizer import Summarizer
from seqco.thrift import speed_up
from seqco.tokenizer import Tokenizer, learn_tokenizer


def new_summarizer(examples: Sequence[Example], vocab_size: int, width: int, layers: int) -> Summarizer:
    tokenizer = learn_tokenizer((text for one in examples for text in (one.source, one.targets[0])), vocab_size)
    config = BartConfig(len(tokenizer.tokens), width, width // 24, 2 * width, layers, layers)
    return Summarizer(Bart(config), tokenizer, Decoding())


def trainable(start: Summarizer, dropout: float, checkpoint_activations: bool, longest_target: int) -> Summarizer:
    bart = speed_up(copy.deepcopy(start.bart), checkpoint_activations)  # a copy, as loading only maps the file
    bart.set_dropout(dropout)
    too_long = f"this model has {bart.config.positions} positions; lower --max-target-length and --sample-length"
    check(longest_target <= bart.config.positions, too_long)
    # Every target is <s> ... </s>, so decoding says so too. A fine-tuned BART can otherwise repeat <s> for ever.
    decoding = dataclasses.replace(start.decoding, force_bos=True, force_eos=True, banned=(BOS,))
    return Summarizer(bart, start.tokenizer, decoding)


def report_cuts(examples: Sequence[Example], tokenizer: Tokenizer, source_limit: int, target_limit: int) -> None:
    for part, texts, limit in (
        ("source", [example.source for example in examples], source_limit),
        ("target", [example.targets[0] for example in examples], target_limit),
    ):
        if cut := sum(tokenizer.is_over(text, limit) for text in texts):
            notice(f"{cut / len(texts):.1%} of {len(texts):,} sampled {part}s are cut at --max-{part}-length {limit}")
