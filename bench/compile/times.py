#!/usr/bin/env python3
"""Times the compiler at -O2 on the two programs beside this file, and prints a table of CPU time and peak memory.

Each is built from the headers alone, and as it is when the kernels and the plain layer have been compiled once.
"""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
TYPES = {"fp32": "float", "fp16": "hs::half", "bf16": "hs::bfloat16"}
COMPILED_ONCE = [f"-DHALFSTEP_SEPARATE_{part}" for part in ("KERNELS", "CORE", "FILES", "TEXT")]


@dataclass(order=True)
class Cost:
    seconds: float
    mib: int


def measure(compiler: str, checkout: Path, program: str, flags: list[str]) -> Cost:
    command = [compiler, "-std=c++20", "-O2", "-march=native", *flags, f"-I{checkout}/include"]
    command += ["-c", f"{checkout}/bench/compile/{program}.cpp", "-o", os.devnull]
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compilers", nargs="*", default=["c++"])
    parser.add_argument("--precision", choices=TYPES, default="fp16")
    parser.add_argument("--turns", type=int, default=1, help="the builds take turns, and the best of each counts")
    parser.add_argument("--baseline", type=Path, help="another checkout; the others are given as shares of its time")
    options = parser.parse_args()

    precision = [f"-DHALFSTEP_BENCH_TYPE={TYPES[options.precision]}"]
    builds = {"Baseline": (options.baseline, precision)} if options.baseline else {}
    builds |= {"Headers alone": (CHECKOUT, precision), "Compiled once": (CHECKOUT, precision + COMPILED_ONCE)}
    print("| Program | Compiler |", " | ".join(builds), "|")
    print("|---" * (2 + len(builds)) + "|")
    for program in ("sketch", "bert"):
        for compiler in options.compilers:
            turns = [
                [measure(compiler, checkout, program, flags) for checkout, flags in builds.values()]
                for _ in range(options.turns)
            ]
            best = [min(costs) for costs in zip(*turns, strict=True)]
            cells = [f"{cost.seconds:.1f} s, {cost.mib} MiB" for cost in best]
            if options.baseline:
                cells[1:] = [
                    f"{cell} ({cost.seconds / best[0].seconds:.2f})"
                    for cell, cost in zip(cells[1:], best[1:], strict=True)
                ]
            print(f"| `{program}.cpp` | {compiler} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
