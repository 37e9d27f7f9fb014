#!/usr/bin/env python3
"""On a GPU: the CUDA tests, compute-sanitizer, the kernels' times, and steps beside PyTorch. Prints Markdown tables."""

import argparse
import csv
import fcntl
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
START = time.monotonic()
TEXT_LENGTH = 64


@dataclass(frozen=True)
class Workload:
    title: str
    model: str
    batch: int
    length: int  # 0 takes SST-2's texts.
    steps: int
    gib: int  # The most that either side needs.

    def flags(self, texts: Path) -> list[str]:
        shape = ["--length", str(self.length)] if self.length else ["--texts", str(texts)]
        return [self.model, "--batch", str(self.batch), "--steps", str(self.steps), *shape]


TEXT = [
    Workload("BERT-base, 32 × 128", "bert-base", 32, 128, 20, 4),
    Workload("BERT-base, 128 × 128", "bert-base", 128, 128, 8, 9),
    Workload("BERT-base, SST-2", "bert-base", 32, 0, 50, 4),
    Workload("BERT-large, 32 × 384", "bert-large", 32, 384, 4, 18),
]
MORE = [
    Workload("XLM-R-large, 32 × 192", "xlm-r-large", 32, 192, 5, 16),
    Workload("EfficientNet-B0, 128 × 224²", "efficientnet_b0", 128, 224, 8, 8),
    Workload("EfficientNet-B3, 32 × 300²", "efficientnet_b3", 32, 300, 8, 7),
]
SANITIZED = {
    "memcheck": "fused*<*Bf16>,a layer's gradients*<*Bf16>,a table's rows*,graphs change no bit? with*",
    "racecheck": "fused attention*<*Bf16>,a layer's gradients*<*Bf16>",
}

Result = dict[str, Any]


def say(text: str) -> None:
    print(f"[{time.monotonic() - START:3.0f} s] {text}", file=sys.stderr, flush=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    lines = ["| " + " | ".join(cells) + " |" for cells in [header, *rows]]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    passed = done.returncode == 0 and "assertions: 0 " not in done.stdout
    say(("passed: " if passed else f"{done.stdout[-4000:]}\nFAILED: ") + " ".join(command[1:]))
    return passed


def run_checks(build: Path, has_bf16: bool) -> bool:
    os.environ["HALFSTEP_TEST_LARGE"] = "1"
    program = str(build / "tests/cuda_tests")
    files = sorted((HERE.parents[1] / "tests").glob("*/*_device_test.cpp"))
    commands = [[program, f"--source-file=*/{file.name}"] for file in files]
    for tool, cases in SANITIZED.items():
        chosen = cases if has_bf16 else cases.replace("Bf16", "Fp16")
        commands.insert(
            0,
            [
                "compute-sanitizer",
                "--tool",
                tool,
                "--error-exitcode=1",
                "--report-api-errors=no",
                program,
                f"--test-case={chosen}",
            ],
        )
    with ThreadPoolExecutor(6) as pool:
        return all(list(pool.map(passes, commands)))


def time_kernels(build: Path, precisions: list[str]) -> None:
    flags = ["--benchmark_format=json", f"--benchmark_filter=^({'|'.join(precisions)})/"]
    output = subprocess.run([build / "bench/gpu_kernels", *flags], stdout=subprocess.PIPE, check=True).stdout
    rows: dict[str, list[str]] = {}
    for case in json.loads(output)["benchmarks"]:
        name = case["name"].split("/")[1]
        if "error_message" in case:
            sys.exit(f"{name}: {case['error_message']}")
        rate = f"{case['FLOP'] / 1e12:.0f} TFLOP/s" if "FLOP" in case else f"{case['byte'] / 1e12:.2f} TB/s"
        rows.setdefault(name, [name]).append(f"{case['real_time']:.0f} µs, {rate}")
    print_table(["Kernel", *sorted(precisions, reverse=True)], list(rows.values()))


def write_texts(data: Path, file: Path) -> None:
    import transformers

    tokenizer = transformers.BertTokenizer.from_pretrained(data / "tokenizer-bert")
    with (data / "sst2/train.csv").open(newline="", encoding="utf-8") as table:
        texts = [row["text"] for row in csv.DictReader(table)]
    random.Random(0).shuffle(texts)
    file.write_text(json.dumps(tokenizer(texts, truncation=True, max_length=TEXT_LENGTH)["input_ids"]))


def measure(jobs: list[tuple[list[str], int]], free_gib: float, queue: Path) -> list[Result]:
    """As many commands as fit load and compile side by side, and are then timed one at a time."""
    results: list[Result] = []
    while len(results) < len(jobs):
        wave, left = [], 0.9 * free_gib
        with queue.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for command, gib in jobs[len(results) :]:
                if (left := left - gib) < 0:
                    break
                wave.append(subprocess.Popen([*command, "--queue", queue], stdout=subprocess.PIPE, text=True))
            for process in wave:
                assert process.stdout is not None
                process.stdout.readline()
            say(f"timing {len(wave)} cases")
        for process in wave:
            assert process.stdout is not None
            line = process.stdout.read()
            failed = process.wait() != 0
            say(f"{' '.join(jobs[len(results)][0][1:])}: {'FAILED' if failed else line.strip()}")
            results.append({} if failed else json.loads(line))
    return results


def compare(build: Path, data: Path, cases: list[tuple[Workload, str]], free_gib: float) -> bool:
    ours, theirs = [str(build / "bench/gpu_steps")], [sys.executable, str(HERE / "gpu_peer.py")]
    with tempfile.TemporaryDirectory() as scratch:
        texts = Path(scratch, "texts.json")
        write_texts(data, texts)
        sides = {"compiled": theirs, "eager": [*theirs, "--eager"], "ours": ours}
        keys = [(side, *case) for side in sides for case in cases]
        keys += [("ours", work, "tf32") for work, precision in cases if work in MORE and precision == "bf16"]
        jobs = [
            ([*sides[side], *work.flags(texts), "--precision", precision], work.gib * (2 if precision == "tf32" else 1))
            for side, work, precision in keys
        ]
        results = dict(zip(keys, measure(jobs, free_gib, Path(scratch, "queue")), strict=True))

    rows = []
    for work, precision in cases:
        compiled, eager, own = (results[side, work, precision] for side in sides)
        if not (eager and own):
            continue
        compiled = compiled or {"step_ms": math.inf, "first_step_s": math.inf}  # PyTorch compiles for no P100.
        ratio = min(compiled["step_ms"], eager["step_ms"]) / own["step_ms"]
        times = [f"{result['step_ms']:.2f}" for result in (own, compiled, eager)]
        memory = [f"{own['peak_mib']} ({own['peak_mib'] / eager['peak_mib']:.2f})", str(eager["peak_mib"])]
        firsts = [f"{own['first_step_s']:.2f}", f"{compiled['first_step_s']:.0f}"]
        rows.append([work.title, precision, *times, f"{ratio:.2f}×", *memory, *firsts])
    header = ["Workload", "In", "halfstep, ms", "Compiled", "Eager", "Ratio", "Our MiB", "Eager's", "First step, s"]
    print_table([*header, "Compiled's"], rows)
    for (_, work, precision), result in results.items():
        if precision == "tf32" and result:
            print(f"{work.title} takes {result['step_ms']:.2f} ms in our tf32.")
    return all(results.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds sst2/ and tokenizer-bert/")
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--more", action="store_true", help="also XLM-R and EfficientNet, which needs timm")
    parser.add_argument("--skip", nargs="*", choices=["checks", "kernels", "steps"], default=[])
    flags = parser.parse_args()

    query = ["nvidia-smi", "--query-gpu=name,compute_cap,memory.free", "--format=csv,noheader,nounits", "--id=0"]
    name, capability, free_mib = subprocess.check_output(query, text=True).strip().split(", ")
    precisions, free_gib = ["bf16", "fp16"] if float(capability) >= 8 else ["fp16"], int(free_mib) / 1024
    print(f"{name}, compute capability {capability}\n")
    cases = [(work, precision) for work in TEXT for precision in precisions]
    cases += [(work, precisions[0]) for work in MORE if flags.more]
    for work in {work for work, _ in cases if 2 * work.gib > free_gib}:
        say(f"{work.title} is left out, since it may not fit")

    passed = "checks" in flags.skip or run_checks(flags.build, "bf16" in precisions)
    if "kernels" not in flags.skip:
        time_kernels(flags.build, precisions)
    if "steps" not in flags.skip:
        passed &= compare(flags.build, flags.data, [case for case in cases if 2 * case[0].gib <= free_gib], free_gib)
    say("all passed" if passed else "something FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
