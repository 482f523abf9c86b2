"""transformers' generation settings, to and from our `Decoding`."""

from seqco.bart import BOS, EOS
from seqco.common.flags import Values
from seqco.decoding import Decoding
from seqco.weights.names import TOKEN_IDS

NAMES = {
    "beam": "num_beams",
    "length_penalty": "length_penalty",
    "min_length": "min_length",
    "max_length": "max_length",
    "no_repeat_ngram": "no_repeat_ngram_size",
    "repetition_penalty": "repetition_penalty",
    "early_stopping": "early_stopping",
}
HONOURED = {
    *NAMES.values(),
    "min_new_tokens",
    "max_new_tokens",
    "bad_words_ids",
    "force_bos_token_to_be_generated",
}
# Settings whose names start so change no token of the best output.
HARMLESS = (
    *("_", "transformers_version", "output_", "return_dict", "num_return_sequences"),
    *("pad_token_id", "remove_invalid_values"),
    "diversity_penalty",  # for groups of beams, which `num_beam_groups` asks for
    # For speed and memory.
    *("use_cache", "cache_", "max_cache_len", "low_memory", "prefill_", "continuous_batching"),
    *("compile_", "disable_compile"),
    # For a model that samples, which `do_sample` says.
    *("temperature", "top_", "typical_p", "min_p", "epsilon_cutoff", "eta_cutoff"),
    # For speculative decoding.
    *("assistant_", "num_assistant_", "is_assistant", "target_lookbehind"),
    *("prompt_lookup_", "max_matching_ngram", "speculation_", "use_mtp"),
)
# The one value that we support for each of these. For any other setting, that is "off".
ONLY_VALUE = TOKEN_IDS | {
    "forced_bos_token_id": BOS,
    "forced_eos_token_id": EOS,
    "num_beam_groups": 1,
    "encoder_repetition_penalty": 1,
    "guidance_scale": 1,
}
# The generation settings that an older config.json may hold, among those of the model itself.
IN_CONFIG = {
    *HONOURED,
    *ONLY_VALUE,
    "do_sample",
    "encoder_no_repeat_ngram_size",
    "suppress_tokens",
    "begin_suppress_tokens",
    "exponential_decay_length_penalty",
    "sequence_bias",
    "renormalize_logits",
}


def unsupported_settings(theirs: Values) -> list[str]:
    """The settings that we lack, and that would change the tokens."""
    names = []
    for name, value in theirs.items():
        if value is None or name in HONOURED or name.startswith(HARMLESS):
            continue
        if name in ONLY_VALUE:
            is_supported = value in (ONLY_VALUE[name], [ONLY_VALUE[name]])
        else:
            is_supported = not value
        if not is_supported:
            names.append(name)
    if any(len(ids) > 1 for ids in theirs.get("bad_words_ids") or []):
        names.append("bad_words_ids of several tokens")
    if theirs.get("early_stopping") == "never":
        names.append('early_stopping="never"')
    return names


def read_decoding(theirs: Values, positions: int) -> Decoding:
    theirs = {name: value for name, value in theirs.items() if value is not None}
    ours = {field: theirs[name] for field, name in NAMES.items() if name in theirs}
    if "min_new_tokens" in theirs:
        ours["min_length"] = theirs["min_new_tokens"] + 1  # with the start token
    if "max_new_tokens" in theirs:
        ours["max_length"] = theirs["max_new_tokens"] + 1
    ours["max_length"] = min(ours.get("max_length", Decoding.max_length), positions)
    ours["max_source_length"] = positions
    ours["early_stopping"] = ours.get("early_stopping") is True

    forces_bos = theirs.get("forced_bos_token_id") == BOS
    ours["force_bos"] = forces_bos or theirs.get("force_bos_token_to_be_generated", False)
    ours["force_eos"] = theirs.get("forced_eos_token_id") in (EOS, [EOS])
    single_tokens = [ids[0] for ids in theirs.get("bad_words_ids", []) if len(ids) == 1]
    ours["banned"] = tuple(token for token in single_tokens if token != EOS)
    return Decoding(**ours)


def generation_config(decoding: Decoding) -> Values:
    theirs = {name: getattr(decoding, field) for field, name in NAMES.items()}
    theirs.update(TOKEN_IDS)
    if decoding.beam == 1:  # transformers rejects these without a beam
        del theirs["length_penalty"], theirs["early_stopping"]
    theirs["forced_bos_token_id"] = BOS if decoding.force_bos else None
    theirs["forced_eos_token_id"] = EOS if decoding.force_eos else None
    if decoding.banned:  # not as suppress_tokens, which would also ban the forced first <s>
        theirs["bad_words_ids"] = [[token] for token in decoding.banned]
    return theirs
