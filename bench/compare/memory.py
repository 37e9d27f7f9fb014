#!/usr/bin/env python3
"""Trains large models under memory limits, beside PyTorch, and prints the plans and peaks as Markdown tables."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

from compare import HERE, find_tcmalloc, output_of, peer_settings, time_peer

LONG = "--answers --length 384 --batch 32"
# A title, the flags of bench/memory.cpp, and the limit in MiB.
LIMITED = [
    ("BERT-large, bf16", "--model bert-large", 6144),
    ("BERT-large, pure bf16", "--model bert-large --precision pure-bf16", 3584),
    ("BERT-large, LoRA", "--model bert-large --lora 8", 1536),
    ("XLM-R-large, bf16", "--model xlm-r-large", 9216),
    ("XLNet-large, bf16", "--model xlnet-large", 7168),
]


def run(args: argparse.Namespace, flags: str) -> dict[str, Any]:
    line = output_of([args.program, "--device", args.device, *flags.split()], {})
    print(flags, line, end="", file=sys.stderr, flush=True)
    result: dict[str, Any] = json.loads(line)
    if result.get("arena_peak") != result.get("planned_arena_peak") or result.get("late_allocations"):
        sys.exit("the arena did not follow the plan")
    return result


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def peer_peak(case: str, setting: str) -> int:
    """With whichever allocator takes less."""
    return round(min(time_peer(case, setting, 1, env).peak_mib for env in ({}, {"LD_PRELOAD": find_tcmalloc()})))


def precisions(args: argparse.Namespace) -> None:
    header("BERT-base, 16 × 128", "Activations", "Planned", "Peak")
    for precision in ("fp32", "bf16", "pure-bf16"):
        result = run(args, f"--precision {precision}")
        row(precision, result["activations_mib"], result["planned_mib"], result["peak_mib"])
    if args.device == "cpu":
        for setting in peer_settings(Path("/proc/cpuinfo").read_text(), eager_only=True):
            row(f"PyTorch, {setting}", "", "", peer_peak("train/bert-base/16x128", setting))


def limits(args: argparse.Namespace) -> None:
    header("32 × 384", "Limit", "Planned", "Peak", "Chosen", "Seconds a step", "Of the time without a limit")
    for title, flags, limit in LIMITED:
        tight = run(args, f"{LONG} {flags} --steps 1 --memory-limit {limit}")
        chosen = f"{tight['micro_batch']} at a time" + (", recomputing" if tight["recompute"] else "")
        cost = f"{tight['ms'] / run(args, f'{LONG} {flags} --steps 1')['ms']:.2f}" if title.startswith("BERT") else ""
        row(title, limit, tight["planned_mib"], tight["peak_mib"], chosen, f"{tight['ms'] / 1000:.1f}", cost)
    if args.device == "cpu":
        setting = peer_settings(Path("/proc/cpuinfo").read_text(), eager_only=True)[-1]
        row(f"BERT-large in PyTorch, {setting}", "", "", peer_peak("train/bert-large/2x384", setting), "2", "", "")


def embeddings(args: argparse.Namespace) -> None:
    result = run(args, "--model xlm-r-base --batch 8 --beside-frozen --warm-steps 300 --steps 30")
    header("XLM-R-base, 8 × 128, after 300 steps", "Milliseconds a step", "Of the time with frozen words")
    row("bf16", f"{result['ms']:.0f}", f"{result['of_frozen']:.3f}")


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("--only", default="", help="a regular expression for precisions, limits or embeddings")
    cli.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="PyTorch runs only beside cpu")
    cli.add_argument("--program", default=str(HERE.parents[1] / "build" / "bench" / "memory"))
    args = cli.parse_args()
    for table in (precisions, limits, embeddings):
        if re.search(args.only, table.__name__):
            table(args)


if __name__ == "__main__":
    main()
