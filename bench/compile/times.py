#!/usr/bin/env python3
"""Times the compiler on the two programs beside this file, and prints a Markdown table with its peak memory."""

import argparse
import os
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
TYPES = {"fp32": "float", "fp16": "hs::half", "bf16": "hs::bfloat16"}
BUILDS = {"": ["-O2"], ", kernels compiled apart": ["-O1", "-DHALFSTEP_SEPARATE_KERNELS"]}


def measure(command: list[str]) -> str:
    start = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return f"{time.monotonic() - start:.1f} s, {usage.ru_maxrss >> 10} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compilers", nargs="*", default=["c++"])
    compilers = parser.parse_args().compilers
    print("| Program | Compiler |", " | ".join(TYPES), "|")
    print("|---" * (2 + len(TYPES)) + "|")
    for program in ("sketch", "bert"):
        for title, flags in BUILDS.items():
            for compiler in compilers:
                command = [compiler, "-std=c++20", "-march=native", *flags, f"-I{HERE.parents[1]}/include"]
                command += ["-c", f"{HERE}/{program}.cpp", "-o", os.devnull]
                cells = [measure([*command, f"-DHALFSTEP_BENCH_TYPE={name}"]) for name in TYPES.values()]
                print(f"| `{program}.cpp`{title} | {compiler} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
