#!/usr/bin/env python3
"""Opens what the programs save with PEFT, transformers and tokenizers, and runs the conversions that they advise.

usage: compare_loaders.py PROGRAMS [MODEL...], where PROGRAMS is a folder such as build/examples. Each MODEL gets an
adapter; by default they are the tiny ones of tests/data.
"""

import csv
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import peft
import tokenizers
import torch
import transformers
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
PROGRAMS = Path(sys.argv[1]).resolve()
TEXTS = ["a good film", "the plot is bad", "it was not very good or bad"]


def run(program, *flags, check=True):
    command = [PROGRAMS / program, "--threads", "1", "--precision", "fp32", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=check)


def same_outputs(adapted, merged, folder):
    """The adapter, on its base model and with its own tokenizer, against the merged model that was saved beside it."""
    batch = transformers.AutoTokenizer.from_pretrained(folder / "adapter")(TEXTS, padding=True, return_tensors="pt")
    torch.testing.assert_close(adapted(**batch)[0], merged.from_pretrained(folder)(**batch)[0], atol=1e-4, rtol=1e-4)


def check_adapters(model, scratch):
    with (scratch / "texts.csv").open("w") as file:
        csv.writer(file).writerows([("text", "label"), *zip(TEXTS, ["good", "bad", "neither"], strict=True)])
    folder = scratch / "classifier"
    training = ["--model", model, "--lora", "2", "--max-steps", "3", "--overwrite", "--output"]
    run("classify_text", "--train", scratch / "texts.csv", *training, folder)
    labels = json.loads((folder / "adapter/adapted_config.json").read_text())["id2label"]
    adapted = peft.AutoPeftModelForSequenceClassification.from_pretrained(
        folder / "adapter", id2label=labels, ignore_mismatched_sizes=True
    )
    same_outputs(adapted, transformers.AutoModelForSequenceClassification, folder)
    check_vocabulary(folder)

    question = {"question": "what", "context": TEXTS[0], "answers": {"text": ["good"], "answer_start": [2]}}
    (scratch / "questions.jsonl").write_text(json.dumps(question))
    folder = scratch / "reader"
    run("answer_questions", "--train", scratch / "questions.jsonl", *training, folder)
    # transformers would size the span head by the labels of a base model that is a classifier.
    adapted = peft.AutoPeftModelForQuestionAnswering.from_pretrained(folder / "adapter", num_labels=2)
    # PEFT 0.18's wrapper for this task drops token_type_ids; the model inside it has the adapters too.
    same_outputs(adapted.get_base_model(), transformers.AutoModelForQuestionAnswering, folder)


def check_vocabulary(folder):
    whole = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if isinstance(whole.model, tokenizers.models.WordPiece):
        plain = tokenizers.BertWordPieceTokenizer(str(folder / "vocab.txt"))
    elif isinstance(whole.model, tokenizers.models.BPE):
        plain = tokenizers.ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
    else:
        return
    assert plain.get_vocab() == whole.get_vocab()
    for text in TEXTS:
        assert plain.encode(text, add_special_tokens=False).ids == whole.encode(text, add_special_tokens=False).ids


def check_conversion(program, source, scratch, *data):
    """Stores a model's weights as pytorch_model.bin, and follows the error's advice."""
    folder = scratch / "someone's model"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder)
    weights = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    refusal = run(program, "--model", folder, *data, "--output", scratch / "refused", check=False)
    advice = refusal.stderr.split("with: python ")[1]
    subprocess.run(f"{sys.executable} {advice}", shell=True, check=True)
    predictions = set()
    for model in (source, folder):
        run(program, "--model", model, *data, "--output", scratch / "predicted", "--overwrite")
        predictions.add((scratch / "predicted/predictions.csv").read_text())
    assert len(predictions) == 1


def check_conversions(scratch):
    check_conversion("classify_text", scratch / "classifier", scratch, "--predict", scratch / "texts.csv")
    images = scratch / "images"
    for kind in ("png", "jpg"):
        (images / kind).mkdir(parents=True)
        for file in (DATA / "images/formats").glob(f"*.{kind}"):
            shutil.copy(file, images / kind)
    for name in ("resnet18", "hf_resnet"):
        training = ["--from-scratch", "--train", images, "--max-steps", "1", "--image-size", "32"]
        run("classify_images", "--model", DATA / "images" / name, *training, "--output", scratch / name)
        check_conversion("classify_images", scratch / name, scratch, "--predict", images)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[2:] or [DATA / f"tiny-{family}" for family in ("xlnet", "distilbert", "bert")]:
            check_adapters(name, Path(temporary))
            print(f"{name}: the adapters and the vocabulary load, and agree")
        check_conversions(Path(temporary))
        print("The advised conversions work")
