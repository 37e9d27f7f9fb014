#!/usr/bin/env python3
"""Writes tests/data/tasks.json: seqeval's entities for random tags, and Pillow's changes of colour."""

import json
import random
from pathlib import Path

from PIL import Image, ImageEnhance
from seqeval.metrics.sequence_labeling import get_entities

TAGS = ["O", "O", "B-x", "I-x", "E-x", "S-x", "B-y-z", "I-y-z"]


def chunk_case():
    tags = random.choices(TAGS, k=10)
    return {"tags": " ".join(tags), "entities": [[first, last + 1, kind] for kind, first, last in get_entities(tags)]}


def colour_case(factors):
    before = random.randbytes(4 * 4 * 3)
    image = Image.frombytes("RGB", (4, 4), before)
    for change, factor in zip(
        (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color), factors, strict=True
    ):
        image = change(image).enhance(factor)
    return {"factors": factors, "before": list(before), "after": list(image.tobytes())}


if __name__ == "__main__":
    random.seed(1)
    cases = {"chunks": [chunk_case() for _ in range(60)]}
    cases["colours"] = [colour_case(factors) for factors in ([0.75, 1.25, 0.5], [1.375, 0.625, 1.5])]
    (Path(__file__).parents[1] / "data" / "tasks.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
