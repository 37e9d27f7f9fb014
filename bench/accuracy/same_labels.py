#!/usr/bin/env python3
"""Loads an --output folder of classify_text in transformers, in fp32, and compares with its predictions.jsonl."""

import argparse
import csv
import json
import sys
from pathlib import Path

import torch
import transformers

BATCH = 32


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("folder", type=Path)
    cli.add_argument("texts", help="the CSV file that was given to --predict")
    args = cli.parse_args()
    with open(args.texts, newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with open(args.folder / "predictions.jsonl", encoding="utf-8") as file:
        ours = [json.loads(line) for line in file]

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.folder)
    model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
        args.folder, output_loading_info=True
    )
    if any(loading.values()):
        sys.exit(f"the model did not load whole: {loading}")

    differing: list[dict[str, float]] = []
    largest = 0.0
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    for start in range(0, len(order), BATCH):
        rows = order[start : start + BATCH]
        batch = tokenizer([texts[i] for i in rows], truncation=True, max_length=128, padding=True, return_tensors="pt")
        with torch.no_grad():
            probabilities = model(**batch).logits.softmax(-1).tolist()
        for row, theirs in zip(rows, probabilities, strict=True):
            chosen = theirs[model.config.label2id[ours[row]["label"]]]
            largest = max(largest, abs(chosen - ours[row]["scores"][ours[row]["label"]]))
            if chosen < max(theirs):
                differing.append({"row": row, "margin": round(max(theirs) - chosen, 5)})
    print(json.dumps({"texts": len(texts), "other_labels": differing, "largest_score_difference": round(largest, 6)}))


if __name__ == "__main__":
    main()
