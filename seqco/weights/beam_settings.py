"""transformers' generation settings, to and from our `Decoding`."""

import warnings
from typing import Any

from seqco.bart import BOS, EOS, PAD
from seqco.decoding import Decoding

NAMES = {
    "beam": "num_beams",
    "length_penalty": "length_penalty",
    "min_length": "min_length",
    "max_length": "max_length",
    "no_repeat_ngram": "no_repeat_ngram_size",
    "early_stopping": "early_stopping",
}
TOKEN_IDS = {"bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": EOS}
HONOURED = {*NAMES.values(), "min_new_tokens", "max_new_tokens", "bad_words_ids", "force_bos_token_to_be_generated"}
# These change no token, or only where the model samples.
HARMLESS = """_ transformers_version use_cache cache_ output_ return_dict low_memory compile_ temperature top_ typical_p
    min_p epsilon_cutoff eta_cutoff assistant_ num_assistant_ target_lookbehind""".split()
# The one value of each that we have. For any other setting, that is "off".
FIXED = TOKEN_IDS | {"forced_bos_token_id": BOS, "forced_eos_token_id": EOS, "num_beam_groups": 1}
FIXED |= {"repetition_penalty": 1, "encoder_repetition_penalty": 1, "num_return_sequences": 1, "guidance_scale": 1}
# What an older config.json may hold of these, among the model's own settings.
IN_CONFIG = {*FIXED, "do_sample", "encoder_no_repeat_ngram_size", "suppress_tokens", "begin_suppress_tokens"}
IN_CONFIG |= {"exponential_decay_length_penalty", "sequence_bias", "renormalize_logits", "diversity_penalty"}


def read_decoding(theirs: dict[str, Any], is_apart: bool, positions: int) -> Decoding:
    """`theirs` is generation_config.json if that file `is_apart`, and config.json otherwise."""
    given = {key: value for key, value in theirs.items() if value is not None}
    given |= {f"{end}_length": given[f"{end}_new_tokens"] + 1 for end in ("min", "max") if f"{end}_new_tokens" in given}
    ours = {field: given[key] for field, key in NAMES.items() if key in given}
    banned = given.get("bad_words_ids", [])
    others = (key for key in given if (is_apart or key in IN_CONFIG) and key not in HONOURED)
    others = (key for key in others if not key.startswith(tuple(HARMLESS)))
    ignored = [key for key in others if (given[key] not in (FIXED[key], [FIXED[key]]) if key in FIXED else given[key])]
    ignored += ["bad_words_ids of several tokens"] * any(len(ids) > 1 for ids in banned)
    ignored += ['early_stopping="never"'] * (ours.get("early_stopping") == "never")
    if ignored:
        warnings.warn(f"these decoding settings of the model are ignored: {', '.join(ignored)}", stacklevel=1)
    ours |= {
        "early_stopping": ours.get("early_stopping") is True,
        "max_length": min(ours.get("max_length", Decoding.max_length), positions),
        "max_source_length": positions,
        "force_bos": given.get("forced_bos_token_id") == BOS or given.get("force_bos_token_to_be_generated", False),
        "force_eos": given.get("forced_eos_token_id") in (EOS, [EOS]),
        "banned": tuple(ids[0] for ids in banned if len(ids) == 1 and ids != [EOS]),
    }
    return Decoding(**ours)


def generation_config(decoding: Decoding) -> dict[str, Any]:
    theirs = {key: getattr(decoding, field) for field, key in NAMES.items()} | TOKEN_IDS
    if decoding.beam == 1:  # transformers rejects beam settings without a beam
        del theirs["length_penalty"], theirs["early_stopping"]
    theirs["forced_bos_token_id"] = BOS if decoding.force_bos else None
    theirs["forced_eos_token_id"] = EOS if decoding.force_eos else None
    # Not suppress_tokens, which would also ban the forced first <s>.
    return theirs | ({"bad_words_ids": [[token] for token in decoding.banned]} if decoding.banned else {})
