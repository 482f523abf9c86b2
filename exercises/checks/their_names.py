"""A BART's weights as `transformers` would save them, for a student's `rename` to turn back."""

from torch import Tensor

from seqco.bart import Bart

OUR_WORDS = {
    "shared": "embedding",
    "final_logits_bias": "logits_bias",
    "embed_positions": "positions",
    "layernorm_embedding": "norm",
    "self_attn": "attention",
    "self_attn_layer_norm": "attention_norm",
    "encoder_attn": "cross_attention",
    "encoder_attn_layer_norm": "cross_attention_norm",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "output",
    "fc1": "feed_forward.up",
    "fc2": "feed_forward.down",
    "final_layer_norm": "feed_forward_norm",
}
TIED_COPIES = (
    "model.encoder.embed_tokens.weight",
    "model.decoder.embed_tokens.weight",
    "lm_head.weight",
)


def their_name(our_name: str) -> str:
    if our_name == "logits_bias":
        return "final_logits_bias"
    name = f"model.{our_name}."  # with a dot on both sides of every word
    for theirs, ours in OUR_WORDS.items():
        name = name.replace(f".{ours}.", f".{theirs}.")
    if our_name.endswith(("embedding", "positions")):
        return name + "weight"
    return name.removesuffix(".")


def their_state_dict(bart: Bart) -> dict[str, Tensor]:
    theirs = {their_name(name): tensor for name, tensor in bart.state_dict().items()}
    theirs["final_logits_bias"] = theirs["final_logits_bias"][None]  # (1, V)
    for name in TIED_COPIES:
        theirs[name] = theirs["model.shared.weight"]
    return theirs
