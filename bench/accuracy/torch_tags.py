#!/usr/bin/env python3
"""Tags a CoNLL file with `transformers`, perhaps after fine-tuning on tag_tokens's recipe, and prints one JSON line."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from seqeval.metrics import f1_score
from torch_finetune import BATCH, train_timed

Sentence = tuple[list[str], list[str]]


def read_conll(path: Path) -> list[Sentence]:
    blocks = re.split(r"\n\s*\n", path.read_text(encoding="utf-8").strip())
    rows = ([line.split("\t") for line in block.split("\n")] for block in blocks)
    return [([row[0] for row in own], [row[-1] for row in own]) for own in rows]


def encode(tokenizer: Any, sentences: list[Sentence]) -> tuple[Any, list[dict[int, int]]]:
    """A padded batch, and for each sentence the position of each word's first token."""
    batch = tokenizer([words for words, _ in sentences], is_split_into_words=True, padding=True, return_tensors="pt")
    owners = (reversed(list(enumerate(batch.word_ids(i)))) for i in range(len(sentences)))
    return batch, [{word: at for at, word in own if word is not None} for own in owners]


def predict(model: Any, tokenizer: Any, sentences: list[Sentence]) -> list[list[str]]:
    tags = [["O"] * len(words) for words, _ in sentences]
    order = sorted(range(len(sentences)), key=lambda i: len("".join(sentences[i][0])))
    for first in range(0, len(order), BATCH):
        rows = order[first : first + BATCH]
        batch, positions = encode(tokenizer, [sentences[i] for i in rows])
        with torch.no_grad():
            best = model.eval()(**batch).logits.argmax(-1).tolist()
        for row, own, places in zip(rows, best, positions, strict=True):
            for word, at in places.items():
                tags[row][word] = model.config.id2label[own[at]]
    return tags


def loss_of(model: Any, tokenizer: Any, sentences: list[Sentence]) -> Any:
    batch, positions = encode(tokenizer, sentences)
    labels = torch.full_like(batch["input_ids"], -100)
    for row, places in enumerate(positions):
        labels[row, list(places.values())] = torch.tensor(
            [model.config.label2id[sentences[row][1][word]] for word in places]
        )
    return model(**batch, labels=labels).loss


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("model")
    cli.add_argument("--train", type=Path)
    cli.add_argument("--valid", type=Path)
    cli.add_argument("--ours", type=Path, help="predictions for --valid, whose differing tags are counted")
    cli.add_argument("--steps", type=int, help="end early, to time it")
    cli.add_argument("--bf16", action="store_true", help="train under autocast")
    args = cli.parse_args()
    torch.manual_seed(1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model, add_prefix_space=True)
    load = transformers.AutoModelForTokenClassification.from_pretrained
    result: dict[str, float] = {}
    if args.train:
        train = read_conll(args.train)
        names = dict(enumerate(sorted({tag for _, tags in train for tag in tags})))
        model = load(args.model, id2label=names, label2id={name: number for number, name in names.items()})
        result["examples_per_second"] = train_timed(
            model, len(train), lambda rows: loss_of(model, tokenizer, [train[i] for i in rows]), args, 5e-5, 3
        )
    else:
        model, loading = load(args.model, output_loading_info=True)
        result["missing_weights"] = len(loading["missing_keys"])
    if args.valid:
        valid = read_conll(args.valid)
        theirs = predict(model, tokenizer, valid)
        result["f1"] = f1_score([tags for _, tags in valid], theirs)
    if args.ours:
        ours = [
            tag for line in args.ours.read_text(encoding="utf-8").split("\n")[:-1] for tag in json.loads(line)["tags"]
        ]
        result["words"] = len(ours)
        result["other_tags"] = sum(a != b for a, b in zip(ours, (tag for tags in theirs for tag in tags), strict=True))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
