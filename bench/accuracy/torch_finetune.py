#!/usr/bin/env python3
"""Fine-tunes with PyTorch on classify_text's default recipe, and prints one JSON line."""

import argparse
import csv
import json
import math
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from sklearn.metrics import roc_auc_score

BATCH = 32
HEAD_RATE_FACTOR = 10
LAST_LAYERS = ("classifier", "classifier.out_proj", "qa_outputs")
# A batch runs as parts of similar length: the same gradient, with less padding to wait for.
PART = 11


def read_table(path: str, label_column: str) -> tuple[list[str], list[str]]:
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row[label_column] for row in rows]


def logits_of(model: Any, sequences: list[list[int]]) -> Any:
    rows = [torch.tensor(sequence) for sequence in sequences]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=model.config.pad_token_id)
    mask = torch.arange(ids.shape[1]) < torch.tensor([[len(row)] for row in rows])
    return model(input_ids=ids, attention_mask=mask).logits


def make_optimizer(model: Any, rate: float) -> Any:
    groups = [
        {
            "params": [parameter],
            "lr": rate * (HEAD_RATE_FACTOR if name.rpartition(".")[0] in LAST_LAYERS else 1),
            "weight_decay": 0.01 if parameter.ndim > 1 else 0.0,
        }
        for name, parameter in model.named_parameters()
    ]
    return torch.optim.AdamW(groups, fused=True)


def make_schedule(optimizer: Any, steps: int) -> Any:
    warmup = max(1, round(steps / 10))
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda done: (done + 1) / warmup if done < warmup else (steps - done) / (steps - warmup)
    )


def train_timed(
    model: Any, size: int, loss_of: Callable[[list[int]], Any], args: argparse.Namespace, rate: float, epochs: int
) -> float:
    """Trains on `size` rows with our recipe, or for `args.steps`, and returns the rows a second."""
    shuffler = random.Random(1)
    orders = (shuffler.sample(range(size), size) for _ in range(epochs))
    batches = [order[first : first + BATCH] for order in orders for first in range(0, size, BATCH)][: args.steps]
    optimizer = make_optimizer(model.train(), rate)
    schedule = make_schedule(optimizer, len(batches))
    start = time.perf_counter()
    for batch in batches:
        with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
            loss = loss_of(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return sum(map(len, batches)) / (time.perf_counter() - start)


def evaluate(model: Any, sequences: list[list[int]], labels: list[int]) -> dict[str, float]:
    model.eval()
    order = sorted(range(len(labels)), key=lambda i: len(sequences[i]))
    parts = ([sequences[i] for i in order[start : start + BATCH]] for start in range(0, len(order), BATCH))
    with torch.no_grad():
        scores = torch.cat([logits_of(model, part) for part in parts]).double().softmax(-1)
    truth = torch.tensor(labels)[order]
    area = roc_auc_score(truth, scores[:, 1] if scores.shape[1] == 2 else scores, multi_class="ovr")
    return {"accuracy": (scores.argmax(-1) == truth).double().mean().item(), "auc": float(area)}


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    for flag in ("--model", "--train", "--valid"):
        cli.add_argument(flag, required=True)
    cli.add_argument("--label-column", default="label")
    cli.add_argument("--lr", type=float, required=True)
    cli.add_argument("--epochs", type=int, required=True)
    cli.add_argument("--seed", type=int, default=1)
    cli.add_argument("--bf16", action="store_true", help="train under autocast, which is faster where the CPU has bf16")
    args = cli.parse_args()
    torch.manual_seed(args.seed)
    shuffler = random.Random(args.seed)

    train_texts, train_names = read_table(args.train, args.label_column)
    valid_texts, valid_names = read_table(args.valid, args.label_column)
    classes = sorted(set(train_names))
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    train, valid = (
        tokenizer(texts, truncation=True, max_length=128)["input_ids"] for texts in (train_texts, valid_texts)
    )
    labels, valid_labels = ([classes.index(name) for name in names] for names in (train_names, valid_names))

    model = transformers.AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=len(classes))
    optimizer = make_optimizer(model, args.lr)
    steps = args.epochs * math.ceil(len(train) / BATCH)
    schedule = make_schedule(optimizer, steps)
    metrics: dict[str, float] = {}
    for epoch in range(args.epochs):
        model.train()
        order = shuffler.sample(range(len(train)), len(train))
        for start in range(0, len(order), BATCH):
            batch = sorted(order[start : start + BATCH], key=lambda i: len(train[i]))
            for first in range(0, len(batch), PART):
                rows = batch[first : first + PART]
                with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
                    logits = logits_of(model, [train[i] for i in rows]).float()
                targets = torch.tensor([labels[i] for i in rows])
                (torch.nn.functional.cross_entropy(logits, targets, reduction="sum") / len(batch)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        metrics = evaluate(model, valid, valid_labels)
        print(f"epoch {epoch + 1}: {metrics}", file=sys.stderr, flush=True)
    print(json.dumps({"model": args.model, "steps": steps, **metrics, "torch": torch.__version__}))


if __name__ == "__main__":
    main()
