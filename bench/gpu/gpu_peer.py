#!/usr/bin/env python3
"""Times the step of steps.cpp in PyTorch: eagerly, and compiled and replayed as a CUDA graph. The kit runs it.

Compiling takes far longer than timing, so as many workloads as fit the GPU are prepared side by side, each in a process
of its own. They are timed one at a time, while the others wait.
"""

import argparse
import contextlib
import csv
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import tokenizers
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
from compare.peer import STRIDE, drop_attention_masks, is_decoder, is_image_model, make_image_model, make_model

Step = Callable[[Any], None]
TEXT_LENGTH = 64
# The rest is for what the estimates miss: contexts, cuDNN's trials and the compiler's.
USABLE_SHARE = 0.8


@dataclass(frozen=True)
class Workload:
    precision: str
    title: str
    model: str
    batch: int
    length: int  # 0 takes SST-2's texts.
    steps: int
    gib: int


def read_workloads(file: Path) -> list[Workload]:
    rows = (line.split("|") for line in file.read_text().splitlines())
    return [Workload(row[0], row[1], row[2], int(row[3]), int(row[4]), int(row[5]), int(row[6])) for row in rows]


class Trainer:
    """One workload's model and batches."""

    def __init__(self, work: Workload, data: Path, device: str) -> None:
        self.work = work
        self.device = device
        self.on_gpu = device == "cuda"
        self.takes_images = is_image_model(work.model)
        if self.on_gpu:
            torch.backends.cudnn.benchmark = True
            torch.cuda.set_stream(torch.cuda.Stream())
        with torch.device(device):
            self.model = make_image_model(work.model, work.length, 2) if self.takes_images else make_model(work.model)
            self.labels = torch.arange(work.batch) % 2
            # On the GPU already, which spares PyTorch the upload that our side makes.
            if self.takes_images:
                images = torch.randn(work.batch, 3, work.length, work.length)
                self.batches = [images.to(memory_format=torch.channels_last)]
            elif work.length > 0:
                self.batches = list(
                    torch.randint(5, self.model.config.vocab_size, (work.steps, work.batch, work.length))
                )
                drop_attention_masks(work.model)
            else:
                texts = [torch.tensor(ids) for ids in read_texts(data, work.steps * work.batch)]
                parts = (texts[first : first + work.batch] for first in range(0, len(texts), work.batch))
                self.batches = [torch.nn.utils.rnn.pad_sequence(part, batch_first=True) for part in parts]
        self.model.train()
        self.first_step_s = 0.0
        self.peak_mib = 0

    def prepare(self, compiled: bool) -> Step:
        """Takes the first steps, and gives back the memory that the others need meanwhile."""
        if compiled and self.work.length == 0:  # A graph has one shape.
            longest = max(batch.shape[1] for batch in self.batches)
            width = longest + -longest % 8
            self.batches = [torch.nn.functional.pad(batch, (0, width - batch.shape[1])) for batch in self.batches]
        step = self.make_step(compiled)
        self.first_step_s = self.mean_ms(step, 1) / 1000
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()  # cuDNN's trials do not count.
            self.mean_ms(step, 3)
            self.peak_mib = torch.cuda.max_memory_allocated() >> 20
        self.release()
        return step

    def measure(self, step: Step, compiled: bool) -> dict[str, Any]:
        timed = as_graph(step, self.batches[0]) if compiled and self.on_gpu else step
        rounds = [self.mean_ms(timed, self.work.steps) for _ in range(4)]
        del timed
        self.release()
        return {
            "step_ms": statistics.median(rounds[1:]),
            "first_step_s": self.first_step_s,
            "peak_mib": self.peak_mib,
            "version": torch.__version__,
        }

    def release(self) -> None:
        self.model.zero_grad()
        torch.cuda.empty_cache()

    def make_step(self, compiled: bool) -> Step:
        # A rehearsal traces the model, but generates no code.
        backend = "inductor" if self.on_gpu else "eager"
        forward = torch.compile(self.model, dynamic=False, backend=backend) if compiled else self.model
        parameters = list(self.model.parameters())
        optimizer = torch.optim.AdamW(parameters, lr=2e-5, fused=True, capturable=compiled and self.on_gpu)
        scaler = torch.amp.GradScaler(self.device, init_scale=256, enabled=self.work.precision == "fp16")
        dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}[self.work.precision]

        def loss_of(batch: Any) -> Any:
            if is_decoder(self.work.model):
                return forward(batch, labels=batch).loss
            if self.takes_images:
                logits = forward(batch)
            else:
                logits = forward(batch, attention_mask=batch.ne(0) if self.work.length == 0 else None).logits
            return torch.nn.functional.cross_entropy(logits, self.labels)

        def step(batch: Any) -> None:
            optimizer.zero_grad()
            with torch.autocast(self.device, dtype, cache_enabled=not compiled):
                loss = loss_of(batch)
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(parameters, 1)
            scaler.step(optimizer)
            scaler.update()

        return step

    def mean_ms(self, step: Step, count: int) -> float:
        synchronize = torch.cuda.synchronize if self.on_gpu else torch.cpu.synchronize
        synchronize()
        start = time.perf_counter()
        for number in range(count):
            step(self.batches[number % len(self.batches)])
        synchronize()
        return 1000 * (time.perf_counter() - start) / count


def read_texts(data: Path, count: int) -> list[list[int]]:
    """The texts that our side takes."""
    tokenizer = tokenizers.BertWordPieceTokenizer(str(data / "tokenizer-bert/vocab.txt"))
    tokenizer.enable_truncation(TEXT_LENGTH)
    with (data / "sst2/train.csv").open(newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    return [tokenizer.encode(texts[i * STRIDE % len(texts)]).ids for i in range(count)]


def as_graph(step: Step, example: Any) -> Step:
    graph = torch.cuda.CUDAGraph()
    place = example.clone()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        step(place)

    def replay(batch: Any) -> None:
        place.copy_(batch)
        graph.replay()

    return replay


def serve(work: Workload, data: Path, device: str, parent: Connection) -> None:
    """For each setting: prepares when told to, and says so; then times when told to, and sends the result."""
    trainer = Trainer(work, data, device)
    for compiled in (False, True):
        parent.recv()
        step = trainer.prepare(compiled)
        parent.send("ready")
        parent.recv()
        parent.send(trainer.measure(step, compiled))
        del step  # With its optimizer's state.


class Worker:
    """A process that serves a workload. Once it has failed, it answers None."""

    def __init__(self, work: Workload, data: Path, device: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.work = work
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(work, data, device, theirs))
        self.process.start()
        theirs.close()

    def go(self) -> None:
        with contextlib.suppress(ConnectionError):
            self.connection.send("go")

    def answer(self) -> Any:
        # The compiler's own processes may hold the pipe open after the worker has died.
        wait([self.connection, self.process.sentinel])
        try:
            return self.connection.recv() if self.connection.poll() else None
        except (EOFError, ConnectionError):
            return None


def time_wave(wave: list[Workload], data: Path, device: str) -> bool:
    workers = [Worker(work, data, device) for work in wave]
    complete = True
    for setting in ("eager", "compiled"):
        for worker in workers:
            worker.go()
        for worker in workers:
            worker.answer()
        for worker in workers:
            worker.go()
            result = worker.answer()
            name = f"{worker.work.title}|{worker.work.precision}|{setting}"
            print(f"step|{name}|{json.dumps(result)}" if result else f"FAILED: {name}", flush=True)
            complete &= bool(result)
    for worker in workers:
        worker.process.join()
    return complete


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", type=Path, help="lines of the kit's workloads.txt, each after a precision")
    parser.add_argument("data", type=Path, help="the folder that holds sst2/ and tokenizer-bert/")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu is for a rehearsal")
    parser.add_argument("--free-mib", type=int, required=True)
    flags = parser.parse_args()

    waves: list[list[Workload]] = []
    for work in read_workloads(flags.workloads):
        if waves and 1024 * sum(other.gib for other in [*waves[-1], work]) <= USABLE_SHARE * flags.free_mib:
            waves[-1].append(work)
        else:
            waves.append([work])
    outcomes = [time_wave(wave, flags.data, flags.device) for wave in waves]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
