#!/usr/bin/env python3
"""Times the step of steps.cpp in PyTorch, with the same flags, and prints one JSON line. run.py runs it."""

import argparse
import fcntl
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
from compare.peer import is_image_model, make_image_model, make_model

Step = Callable[[Any], None]


def make_batches(flags: argparse.Namespace, model: Any) -> list[Any]:
    """On the GPU already, which spares PyTorch the upload that our side makes."""
    if is_image_model(flags.model):
        return [torch.randn(flags.batch, 3, flags.length, flags.length).to(memory_format=torch.channels_last)]
    if not flags.texts:
        return list(torch.randint(5, model.config.vocab_size, (flags.steps, flags.batch, flags.length)))
    texts = [torch.tensor(ids) for ids in json.loads(Path(flags.texts).read_text())[: flags.steps * flags.batch]]
    pad = torch.nn.utils.rnn.pad_sequence
    if flags.eager:
        return [pad(texts[i : i + flags.batch], batch_first=True) for i in range(0, len(texts), flags.batch)]
    # A graph has one shape.
    padded = pad(texts, batch_first=True)
    return list(torch.nn.functional.pad(padded, (0, -padded.shape[1] % 8)).split(flags.batch))


def drop_attention_masks() -> None:
    """When it is compiled, transformers masks even unpadded batches, which costs PyTorch its fastest attention."""
    original = torch.nn.functional.scaled_dot_product_attention

    def unmasked(*tensors: Any, attn_mask: Any = None, **options: Any) -> Any:
        return original(*tensors[:3], **options)

    torch.nn.functional.scaled_dot_product_attention = unmasked


def make_step(flags: argparse.Namespace, model: Any) -> Step:
    forward = model if flags.eager else torch.compile(model, dynamic=False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True, capturable=not flags.eager)
    scaler = torch.amp.GradScaler(init_scale=256, enabled=flags.precision == "fp16")
    labels = torch.arange(flags.batch, device="cuda") % 2
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}[flags.precision]

    def step(batch: Any) -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, cache_enabled=flags.eager):
            if is_image_model(flags.model):
                logits = forward(batch)
            else:
                logits = forward(batch, attention_mask=batch.ne(0) if flags.texts else None).logits
            loss = torch.nn.functional.cross_entropy(logits, labels)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()

    return step


def as_graph(step: Step, example: Any) -> Step:
    graph, place = torch.cuda.CUDAGraph(), example.clone()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step(place)

    def replay(batch: Any) -> None:
        place.copy_(batch)
        graph.replay()

    return replay


def mean_ms(step: Step, batches: list[Any], count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for number in range(count):
        step(batches[number % len(batches)])
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start) / count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--precision", choices=["fp16", "bf16"], default="bf16")
    for name, default in {"--batch": 32, "--length": 128, "--steps": 20}.items():
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--texts")
    parser.add_argument("--queue")
    parser.add_argument("--eager", action="store_true", help="neither compiled nor replayed as a graph")
    flags = parser.parse_args()

    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())
    if not flags.texts:
        drop_attention_masks()
    with torch.device("cuda"):
        model = make_image_model(flags.model, 2) if is_image_model(flags.model) else make_model(flags.model)
        batches = make_batches(flags, model)
    step = make_step(flags, model.train())
    first_ms = mean_ms(step, batches, 1)
    torch.cuda.reset_peak_memory_stats()  # cuDNN's trials do not count.
    mean_ms(step, batches, 3)
    peak, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    torch.cuda.empty_cache()
    if flags.queue:
        print("ready", flush=True)
        fcntl.flock(os.open(flags.queue, os.O_RDONLY), fcntl.LOCK_EX)  # Until the process ends.
    if not flags.eager:
        step = as_graph(step, batches[0])
    rounds = [mean_ms(step, batches, flags.steps) for _ in range(4)]
    result = {"version": torch.__version__, "first_step_s": first_ms / 1000, "step_ms": statistics.median(rounds[1:])}
    print(json.dumps(result | {"peak_mib": peak >> 20, "reserved_mib": reserved >> 20}), flush=True)
    os._exit(0)  # Ending PyTorch in order takes seconds, for which the others would wait.


if __name__ == "__main__":
    main()
