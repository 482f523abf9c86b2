"""Fine-tune T5 from transformers with SeqCo's x-y loss, and again with negatives.

    python examples/t5.py PAIRS.jsonl [STEPS]      each line has a "document" and a "summary"

Nothing of our BART is involved.
"""

import copy
import json
import random
import sys
from collections.abc import Iterator

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from seqco import SimilarityLoss, check_collapse

NAME = "google-t5/t5-small"
WEIGHT = 0.5  # λ
BATCH_SIZE = 8
IGNORED = -100  # the label that transformers leaves out of the loss


def train(pairs: list[dict[str, str]], steps: int, negatives: int) -> Iterator[dict[str, float]]:
    torch.manual_seed(0)
    rng = random.Random(0)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = AutoModelForSeq2SeqLM.from_pretrained(NAME).train()

    # SeqCo adds a slowly moving copy of the encoder, and a loss that has weights of its own.
    encoder = model.get_encoder()
    target_encoder = copy.deepcopy(encoder).requires_grad_(False).eval()
    config = model.config
    similarity_loss = SimilarityLoss(config.d_model, config.num_heads, negatives=negatives)
    optimizer = torch.optim.AdamW([*model.parameters(), *similarity_loss.parameters()], lr=3e-4)

    options = dict(padding=True, truncation=True, max_length=128, return_tensors="pt")
    for _ in range(steps):
        batch = rng.sample(pairs, min(BATCH_SIZE, len(pairs)))
        x = tokenizer([f"summarize: {pair['document']}" for pair in batch], **options)
        y = tokenizer([pair["summary"] for pair in batch], **options)
        labels = y["input_ids"].masked_fill(y["attention_mask"] == 0, IGNORED)
        output = model(**x, labels=labels)

        # The summary goes through the encoder too, as if it were a document.
        online = output.encoder_last_hidden_state, encoder(**y).last_hidden_state
        target = target_encoder(**x).last_hidden_state, target_encoder(**y).last_hidden_state
        masks = x["attention_mask"], y["attention_mask"]
        contrast = similarity_loss(online, target, masks).mean()
        figures = check_collapse(similarity_loss, online, target, masks)

        (output.loss + WEIGHT * contrast).backward()
        optimizer.step()
        optimizer.zero_grad()
        similarity_loss.update_target(encoder, target_encoder)
        yield {"nll": output.loss.item(), "x-y": contrast.item(), **figures}


def listing(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in figures.items())


def main(path: str, steps: int) -> None:
    with open(path, encoding="utf-8") as file:
        pairs = [json.loads(line) for line in file if line.strip()]
    # A loss that tells meanings apart keeps matched above mismatched, and retrieval far above
    # 1 / BATCH_SIZE.
    runs = zip(train(pairs, steps, negatives=0), train(pairs, steps, negatives=BATCH_SIZE - 1))
    for step, (paper, with_negatives) in enumerate(runs, start=1):
        print(f"update {step}: {listing(paper)} | with negatives: {listing(with_negatives)}")


if __name__ == "__main__":
    main(sys.argv[1], steps=int(sys.argv[2]) if len(sys.argv) > 2 else 30)
