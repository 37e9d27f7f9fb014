#!/usr/bin/env python3
"""Times one of the cases of bench/steps.cpp in PyTorch or ONNX Runtime, and prints one JSON line."""

import argparse
import csv
import json
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers

STRIDE = 7919
TEXT_BATCH = 32


def is_image_model(name: str) -> bool:
    return name.startswith(("efficientnet", "resnet", "vit-"))


def is_decoder(name: str) -> bool:
    return name.startswith("smollm2-")


def make_image_model(name: str, side: int, classes: int = 1000) -> Any:
    import timm

    if name.startswith("vit-"):
        size = {"embed_dim": 64, "depth": 1, "num_heads": 1, "mlp_ratio": 1} if name == "vit-tiny" else {}
        return timm.create_model("vit_base_patch16_224", num_classes=classes, img_size=side, **size)
    rate = 0.2 if name.startswith("efficientnet") else 0
    model = timm.create_model(name, num_classes=classes, drop_rate=rate, drop_path_rate=rate)
    return model.to(memory_format=torch.channels_last)


def image_batches(steps: int, shape: str) -> list[dict[str, Any]]:
    batch, side = map(int, shape.split("x"))
    return [{"x": torch.randn(batch, 3, side, side).to(memory_format=torch.channels_last)}] * steps


def make_model(name: str) -> Any:
    large = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    xlm_r = {"vocab_size": 250002, "max_position_embeddings": 514, "type_vocab_size": 1}
    tiny = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 64}
    if is_decoder(name):
        smollm2 = {"hidden_size": 576, "num_hidden_layers": 30, "num_attention_heads": 9, "intermediate_size": 1536}
        size = tiny | {"num_key_value_heads": 1} if name.endswith("-tiny") else smollm2 | {"num_key_value_heads": 3}
        llama = transformers.LlamaConfig(vocab_size=49152, tie_word_embeddings=True, use_cache=False, **size)
        return transformers.AutoModelForCausalLM.from_config(llama)
    config = {
        "modernbert-base": transformers.ModernBertConfig(classifier_pooling="mean"),
        "modernbert-tiny": transformers.ModernBertConfig(classifier_pooling="mean", **tiny),
        "bert-base": transformers.BertConfig(),
        "bert-large": transformers.BertConfig(**large),
        "minilm": transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
        "distilbert": transformers.DistilBertConfig(),
        "xlnet-base": transformers.XLNetConfig(d_model=768, n_layer=12, n_head=12, d_inner=3072),
        "xlm-r-base": transformers.XLMRobertaConfig(**xlm_r),
        "xlm-r-large": transformers.XLMRobertaConfig(**xlm_r, **large),
        "bert-tiny": transformers.BertConfig(**tiny),
        "xlm-r-tiny": transformers.XLMRobertaConfig(**xlm_r | tiny | {"vocab_size": 30522}),
    }[name]
    return transformers.AutoModelForSequenceClassification.from_config(config)


def text_batches(steps: int, grouped: bool) -> list[dict[str, Any]]:
    """The texts that our side takes, padded to each batch's longest."""
    tokenizer = tokenizers.BertWordPieceTokenizer(os.environ["HALFSTEP_BENCH_VOCABULARY"] + "/vocab.txt")
    tokenizer.enable_truncation(128)
    with open(os.environ["HALFSTEP_BENCH_CSV"], newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    rows = [torch.tensor(tokenizer.encode(texts[i * STRIDE % len(texts)]).ids) for i in range(steps * TEXT_BATCH)]
    if grouped:
        rows.sort(key=len)
    parts = (rows[first : first + TEXT_BATCH] for first in range(0, len(rows), TEXT_BATCH))
    padded = (torch.nn.utils.rnn.pad_sequence(part, batch_first=True) for part in parts)
    return [{"input_ids": ids, "attention_mask": ids != 0} for ids in padded]


def drop_attention_masks(name: str) -> None:
    """Where nothing is padded, compiled models still get a mask, which would cost them their fused attention."""
    if name.startswith("modernbert-"):  # Its mask is its window.
        return
    fused = torch.nn.functional.scaled_dot_product_attention

    def without_mask(query: Any, key: Any, value: Any, **options: Any) -> Any:
        return fused(query, key, value, **options | {"attn_mask": None, "is_causal": is_decoder(name)})

    torch.nn.functional.scaled_dot_product_attention = without_mask


def full_batches(name: str, steps: int, shape: str) -> list[dict[str, Any]]:
    drop_attention_masks(name)
    batches = [torch.randint(1, 30522, tuple(map(int, shape.split("x")))) for _ in range(steps)]
    return [{"input_ids": ids} | ({"labels": ids} if is_decoder(name) else {}) for ids in batches]


def loss_of(output: Any) -> Any:
    """A decoder's own loss, or a classifier's for alternating labels."""
    if getattr(output, "loss", None) is not None:
        return output.loss
    logits = getattr(output, "logits", output)
    return torch.nn.functional.cross_entropy(logits.float(), torch.arange(len(logits)) % 2)


def torch_step(model: Any, training: bool, setting: list[str], ragged: bool) -> Callable[[dict[str, Any]], Any]:
    model.train(training)
    forward = torch.compile(model, dynamic=ragged) if "compiled" in setting else model
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)

    def step(batch: dict[str, Any]) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in setting), torch.inference_mode(not training):
            output = forward(**batch)
        if training:
            loss_of(output).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return step


def onnx_step(model: Any, example: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model.eval(), (example["input_ids"],), f"{folder}/model.onnx", verbose=False)
        runner = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    return lambda batch: runner.run(None, {"input_ids": batch["input_ids"].numpy()})


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("case", help="such as train/minilm/32x64")
    cli.add_argument("setting", nargs="*", help="any of bf16, compiled and grouped; or onnx")
    cli.add_argument("--steps", type=int, required=True)
    args = cli.parse_args()
    mode, name, shape = args.case.split("/")
    torch.manual_seed(0)
    torch.set_num_threads(len(os.sched_getaffinity(0)))

    ragged = shape == "text"
    if is_image_model(name):
        batches, model = image_batches(args.steps, shape), make_image_model(name, int(shape.split("x")[1]))
    else:
        batches = (
            text_batches(args.steps, "grouped" in args.setting) if ragged else full_batches(name, args.steps, shape)
        )
        model = make_model(name)
    if "onnx" in args.setting:
        step = onnx_step(model, batches[0])
    else:
        step = torch_step(model, mode == "train", args.setting, ragged)
    for batch in (batches[0], batches[-1]):
        step(batch)
    start = time.perf_counter()
    for batch in batches:
        step(batch)
    seconds = (time.perf_counter() - start) / len(batches)
    peak_kib = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(json.dumps({"ms": 1000 * seconds, "peak_mib": int(peak_kib) / 1024}))


if __name__ == "__main__":
    main()
