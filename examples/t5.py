"""Fine-tune T5 from transformers with SeqCo's x-y loss, and again with negatives. Nothing of our BART is involved.

python examples/t5.py PAIRS.jsonl [STEPS]      each line has a "document" and a "summary"
"""

import copy
import json
import random
import sys
from collections.abc import Iterator

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from seqco import SimilarityLoss, check_collapse

NAME, WEIGHT, BATCH_SIZE = "google-t5/t5-small", 0.5, 8


def train(pairs: list[dict[str, str]], steps: int, negatives: int) -> Iterator[dict[str, float]]:
    torch.manual_seed(0)
    choose = random.Random(0)
    tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForSeq2SeqLM.from_pretrained(NAME).train()

    # SeqCo adds two things to a network: a slowly moving copy of its encoder, and a loss with weights of its own.
    encoder = model.get_encoder()
    target_encoder = copy.deepcopy(encoder).requires_grad_(False).eval()
    similarity_loss = SimilarityLoss(model.config.d_model, model.config.num_heads, negatives=negatives)
    trained = [weight for part in (model, similarity_loss) for weight in part.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=3e-4)

    def tokens(texts: list[str]) -> dict[str, torch.Tensor]:
        return dict(tokenizer(texts, padding=True, truncation=True, max_length=128, return_tensors="pt"))

    for _ in range(steps):
        batch = choose.sample(pairs, min(BATCH_SIZE, len(pairs)))
        x = tokens([f"summarize: {pair['document']}" for pair in batch])
        y = tokens([pair["summary"] for pair in batch])
        output = model(**x, labels=y["input_ids"].masked_fill(y["attention_mask"] == 0, -100))

        # The summary goes through the encoder too, as if it were a document.
        online = output.encoder_last_hidden_state, encoder(**y).last_hidden_state
        target = target_encoder(**x).last_hidden_state, target_encoder(**y).last_hidden_state
        masks = x["attention_mask"], y["attention_mask"]
        contrast = similarity_loss(online, target, masks).mean()
        found = check_collapse(similarity_loss, online, target, masks)

        (output.loss + WEIGHT * contrast).backward()
        optimizer.step()
        optimizer.zero_grad()
        similarity_loss.update_target(encoder, target_encoder)
        yield {"nll": output.loss.item(), "x-y": contrast.item(), **found}


def main(path: str, steps: int) -> None:
    with open(path, encoding="utf-8") as file:
        pairs = [json.loads(line) for line in file if line.strip()]
    # A loss that tells meanings apart keeps matched above mismatched, and retrieval far above 1 / BATCH_SIZE.
    for step, both in enumerate(zip(train(pairs, steps, 0), train(pairs, steps, BATCH_SIZE - 1)), 1):
        paper, negatives = (", ".join(f"{name} {value:.2f}" for name, value in found.items()) for found in both)
        print(f"update {step}: {paper} | with negatives: {negatives}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 30)
