#!/usr/bin/env python3
"""Does embed_texts's work with sentence-transformers, and prints one JSON line."""

import argparse
import csv
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from torch_finetune import BATCH, train_timed


def read_column(path: Path, name: str) -> list[str]:
    with open(path, newline="", encoding="utf-8") as file:
        return [row[name] for row in csv.DictReader(file)]


def retrieval(model: Any, path: Path) -> dict[str, float]:
    positives = read_column(path, "positive")
    passages = sorted(set(positives))
    anchors, candidates = (
        model.encode(texts, normalize_embeddings=True) for texts in (read_column(path, "anchor"), passages)
    )
    scores = anchors @ candidates.T
    own = scores[np.arange(len(positives)), [passages.index(text) for text in positives]]
    ranks = (scores >= own[:, None]).sum(1)
    return {"recall_at_1": float((ranks == 1).mean()), "mrr": float((1 / ranks).mean())}


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("model")
    for flag in ("--train", "--valid", "--predict"):
        cli.add_argument(flag, type=Path)
    cli.add_argument("--ours", type=Path, help="the embeddings.npy of --predict, to compare with")
    cli.add_argument("--steps", type=int, help="end early, to time it")
    cli.add_argument("--bf16", action="store_true", help="train under autocast, or without --train, cast the model")
    args = cli.parse_args()
    torch.manual_seed(1)
    model = SentenceTransformer(args.model)
    result: dict[str, float] = {}
    if args.train:
        columns = [read_column(args.train, name) for name in ("anchor", "positive")]
        loss = MultipleNegativesRankingLoss(model)
        result["examples_per_second"] = train_timed(
            model,
            len(columns[0]),
            lambda rows: loss([model.preprocess([texts[i] for i in rows]) for texts in columns], None),
            args,
            8e-5,
            1,
        )
    elif args.bf16:
        model.bfloat16()
    if args.valid:
        result |= retrieval(model, args.valid)
    if args.predict:
        texts = read_column(args.predict, "text")
        start = time.perf_counter()
        embeddings = model.encode(texts, batch_size=BATCH)
        result["embedding_seconds"] = time.perf_counter() - start
    if args.ours:
        result["largest_difference"] = float(np.abs(np.load(args.ours) - embeddings).max())
    print(json.dumps(result))


if __name__ == "__main__":
    main()
