#!/usr/bin/env python3
"""Writes tests/data/real-models.safetensors: what `transformers` gives for public models.

The argument is the folder that holds sst2/dev.csv.
"""

import csv
import sys
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

ENCODERS = [
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "google-bert/bert-base-cased",
    "google-bert/bert-large-uncased",
    "FacebookAI/roberta-large",
    "FacebookAI/xlm-roberta-large",
]
SENSITIVE = "FacebookAI/xlm-roberta-large"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["Half the bits, twice the speed?", "Un café, s'il vous plaît.", "The gradient underflowed at step 4096."]


def encoder_outputs(name):
    """The outputs in double, and for SENSITIVE the lowest relative error of PyTorch's model cast to bf16."""
    batch = transformers.AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    model, loading = transformers.AutoModel.from_pretrained(name, output_loading_info=True)

    def outputs(dtype):
        output = model.to(dtype)(**batch)
        parts = {"tokens": output.last_hidden_state[batch["attention_mask"].bool()][:, :64]}
        if not loading["missing_keys"]:
            parts["pooled"] = output.pooler_output
        return {f"{name}.{part}": value.double() for part, value in parts.items()}

    out = outputs(torch.float64)
    if name == SENSITIVE:
        errors = []
        for attention in ("eager", "sdpa"):
            model.set_attn_implementation(attention)
            exact = out[f"{name}.tokens"]
            errors.append((outputs(torch.bfloat16)[f"{name}.tokens"] - exact).norm() / exact.norm())
        print(f"{name} in bf16: {errors}")
        out[f"{name}.bf16_error"] = min(errors).reshape(1)
    return out


def main():
    torch.set_grad_enabled(False)
    out = {}
    for name in ENCODERS:
        out |= encoder_outputs(name)

    with open(Path(sys.argv[1]) / "sst2" / "dev.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    tokenizer = transformers.AutoTokenizer.from_pretrained(SENTIMENT)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(SENTIMENT)
    positive = torch.cat(
        [model(**tokenizer(row["text"], return_tensors="pt")).logits.softmax(-1)[:, 1] for row in rows]
    )
    correct = (positive > 0.5) == torch.tensor([row["label"] == "1" for row in rows])
    out |= {"sst2.positive": positive, "sst2.correct": correct.sum()}
    print(f"{SENTIMENT}: {correct.sum()} of {len(rows)} correct")
    tensors = {name: value.float().contiguous() for name, value in out.items()}
    save_file(tensors, Path(__file__).parents[1] / "data" / "real-models.safetensors")


if __name__ == "__main__":
    main()
