#!/usr/bin/env python3
"""Fine-tunes a ViT or DINOv2 with PyTorch on classify_images's default recipe, and prints one JSON line."""

import argparse
import json
import math
import random
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch_finetune import BATCH, make_optimizer, make_schedule

MIN_AREA = 0.35
MAX_ASPECT = 4 / 3
# A batch runs in parts, which gives the same gradient in less memory.
PART = 8


def list_images(folder: Path, classes: list[str]) -> list[tuple[Path, int]]:
    return [(path, label) for label, name in enumerate(classes) for path in sorted((folder / name).iterdir())]


def random_crop(image: Any, chance: random.Random) -> Any:
    area = image.width * image.height * chance.uniform(MIN_AREA, 1)
    aspect = MAX_ASPECT ** chance.uniform(-1, 1)
    width = min(image.width, round(math.sqrt(area * aspect)))
    height = min(image.height, round(math.sqrt(area / aspect)))
    left, top = chance.randint(0, image.width - width), chance.randint(0, image.height - height)
    return image.crop((left, top, left + width, top + height))


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--model", required=True)
    for flag in ("--train", "--valid"):
        cli.add_argument(flag, type=Path, required=True)
    cli.add_argument("--lr", type=float, required=True)
    cli.add_argument("--epochs", type=int, required=True)
    cli.add_argument("--seed", type=int, default=1)
    cli.add_argument("--bf16", action="store_true", help="use autocast")
    args = cli.parse_args()
    torch.manual_seed(args.seed)
    chance = random.Random(args.seed)

    classes = sorted(folder.name for folder in args.train.iterdir() if folder.is_dir())
    train, valid = list_images(args.train, classes), list_images(args.valid, classes)
    processor = transformers.AutoImageProcessor.from_pretrained(args.model, backend="pil")
    model = transformers.AutoModelForImageClassification.from_pretrained(
        args.model, num_labels=len(classes), ignore_mismatched_sizes=True
    )
    deviation = model.config.initializer_range / 10
    torch.nn.init.trunc_normal_(model.classifier.weight, std=deviation, a=-2 * deviation, b=2 * deviation)
    side = (processor.crop_size if processor.do_center_crop else processor.size)["height"]

    def logits_of(examples: list[tuple[Path, int]]) -> Any:
        images = [Image.open(path).convert("RGB") for path, _ in examples]
        settings = {}
        if model.training:
            images = [random_crop(image, chance) for image in images]
            settings = {"size": {"height": side, "width": side}, "do_center_crop": False}
        with torch.autocast("cpu", enabled=args.bf16):
            return model(**processor(images, return_tensors="pt", **settings)).logits.float()

    optimizer = make_optimizer(model, args.lr)
    for group, (name, _) in zip(optimizer.param_groups, model.named_parameters(), strict=True):
        if name.endswith(("cls_token", "position_embeddings")):
            group["weight_decay"] = 0.0
    steps = args.epochs * math.ceil(len(train) / BATCH)
    schedule = make_schedule(optimizer, steps)
    model.train()
    for epoch in range(args.epochs):
        order = chance.sample(train, len(train))
        total = 0.0
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            for first in range(0, len(batch), PART):
                part = batch[first : first + PART]
                targets = torch.tensor([label for _, label in part])
                loss = torch.nn.functional.cross_entropy(logits_of(part), targets, reduction="sum")
                (loss / len(batch)).backward()
                total += loss.item()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        print(f"epoch {epoch + 1}: loss {total / len(train):.4f}", file=sys.stderr, flush=True)

    model.eval()
    with torch.no_grad():
        logits = torch.cat([logits_of(valid[start : start + PART]) for start in range(0, len(valid), PART)])
    right = (logits.argmax(-1) == torch.tensor([label for _, label in valid])).sum().item()
    result = {"model": args.model, "steps": steps, "right": right, "accuracy": right / len(valid)}
    print(json.dumps(result | {"torch": torch.__version__}))


if __name__ == "__main__":
    main()
