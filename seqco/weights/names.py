"""What transformers calls the weights and the settings of a BART."""

import re

from seqco.bart import BOS, EOS, PAD, BartConfig
from seqco.common.flags import Values

# Ours to theirs, for each dotted part of a weight's name. The other parts are the same in both.
WEIGHT_NAMES = {
    "embedding": "shared.weight",
    "logits_bias": "final_logits_bias",
    "positions": "embed_positions.weight",
    "norm": "layernorm_embedding",
    "attention": "self_attn",
    "attention_norm": "self_attn_layer_norm",
    "cross_attention": "encoder_attn",
    "cross_attention_norm": "encoder_attn_layer_norm",
    "query": "q_proj",
    "key": "k_proj",
    "value": "v_proj",
    "output": "out_proj",
    "feed_forward": "",
    "up": "fc1",
    "down": "fc2",
    "feed_forward_norm": "final_layer_norm",
}
# The weights that BART has, by their names. Any other is one that a reader has added to bart.py.
BARTS_OWN = re.compile(
    r"""  shared\.weight
        | final_logits_bias
        | (encoder|decoder) \.
          ( embed_positions
          | layernorm_embedding
          | layers \. \d+ \. ( (self|encoder)_attn \. (q|k|v|out)_proj
                             | (self|encoder)_attn_layer_norm
                             | fc[12]
                             | final_layer_norm )
          ) \. (weight|bias)
    """,
    re.VERBOSE,
)
CONFIG_NAMES = {
    "vocab_size": "vocab_size",
    "width": "d_model",
    "heads": "encoder_attention_heads",
    "hidden": "encoder_ffn_dim",
    "encoder_layers": "encoder_layers",
    "decoder_layers": "decoder_layers",
    "positions": "max_position_embeddings",
    "scale_embedding": "scale_embedding",
}
TOKEN_IDS: Values = {
    "bos_token_id": BOS,
    "pad_token_id": PAD,
    "eos_token_id": EOS,
    "decoder_start_token_id": EOS,
}


def their_name(name: str) -> str:
    parts = [WEIGHT_NAMES.get(part, part) for part in name.split(".")]
    return ".".join(part for part in parts if part)


def is_barts_own(name: str) -> bool:
    return bool(BARTS_OWN.fullmatch(their_name(name)))


def fixed_settings(config: BartConfig) -> Values:
    """What transformers lets vary, and we do not."""
    return TOKEN_IDS | {
        "decoder_attention_heads": config.heads,
        "decoder_ffn_dim": config.hidden,
        "activation_function": "gelu",
        "tie_word_embeddings": True,
    }
