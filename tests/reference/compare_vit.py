#!/usr/bin/env python3
"""Checks that `transformers` and PEFT give the probabilities that classify_images does, for a ViT or DINOv2 it saved.

The arguments are the program, an image, and output folders of its runs.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from PIL import Image

Classifier = transformers.AutoModelForImageClassification


def our_scores(program, folder, image):
    with tempfile.TemporaryDirectory() as output:
        flags = ["--model", folder, "--predict", image, "--output", output, "--precision", "fp32"]
        subprocess.run([program, *flags], check=True, capture_output=True)
        return json.loads((Path(output) / "predictions.jsonl").read_text())["scores"]


def check(model, folder, image, ours, labels, **settings):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    logits = model.eval()(**processor(Image.open(image), return_tensors="pt"), **settings).logits
    theirs = dict(zip(labels.values(), logits.softmax(-1)[0].tolist(), strict=True))
    difference = max(abs(theirs[label] - score) for label, score in ours.items())
    print(f"{folder}: the probabilities differ by at most {difference:.1e}")
    assert difference < 1e-5


def main():
    torch.set_grad_enabled(False)
    program, image, *folders = sys.argv[1:]
    for folder in map(Path, folders):
        ours = our_scores(program, folder, image)
        model, loading = Classifier.from_pretrained(folder, output_loading_info=True)
        assert not any(loading.values()), loading
        labels = model.config.id2label
        check(model, folder, image, ours, labels)
        if (adapter := folder / "adapter").is_dir():
            name = peft.PeftConfig.from_pretrained(adapter).base_model_name_or_path
            base = Classifier.from_pretrained(
                name, num_labels=len(labels), ignore_mismatched_sizes=True, dtype=torch.float32
            )
            settings = {"interpolate_pos_encoding": True} if base.config.model_type == "vit" else {}
            check(peft.PeftModel.from_pretrained(base, adapter), adapter, image, ours, labels, **settings)


if __name__ == "__main__":
    main()
