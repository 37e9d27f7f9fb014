#!/usr/bin/env python3
"""Measures reading: TFRecords beside tf.data, a file of 5 GB, and shards that each hold one class."""

import argparse
import csv
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from compare import HERE, output_of


def classify(args: argparse.Namespace, *flags: object) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(output_of([str(args.build / "examples/classify_text"), *map(str, flags)], {}))
    return result


def records(args: argparse.Namespace, scratch: Path) -> None:
    import tensorflow as tf

    program, threads = str(args.build / "bench/records"), len(os.sched_getaffinity(0))
    sums = {
        line.split()[0]: int(line.split()[1]) for line in output_of([program, "write", str(scratch)], {}).splitlines()
    }
    features = {name: tf.io.FixedLenFeature([128], tf.int64) for name in ("input_ids", "input_mask", "segment_ids")}
    features["label_ids"] = tf.io.FixedLenFeature([], tf.int64)

    def their_time(names: list[str], compression: str) -> float:
        start = time.perf_counter()
        data = tf.data.Dataset.from_tensor_slices([str(scratch / name) for name in names]).interleave(
            lambda file: tf.data.TFRecordDataset(file, compression, buffer_size=1 << 20).batch(1024),
            num_parallel_calls=threads,
        )
        data = data.map(lambda batch: tf.io.parse_example(batch, features), num_parallel_calls=threads).prefetch(2)
        total = data.reduce(tf.constant(0, tf.int64), lambda so_far, batch: so_far + tf.reduce_sum(batch["input_ids"]))
        if int(total) != sum(sums[name] for name in names):
            sys.exit(f"TensorFlow read other ids from {names}")
        return time.perf_counter() - start

    for compression in ("GZIP", "ZLIB"):
        their_time([compression], compression)
    plain = [name for name in sums if name.startswith("plain")]
    ours, theirs = [], []
    for _ in range(3):
        seconds, total = output_of([program, "read", str(scratch), str(threads)], {}).split()
        if int(total) != sum(sums[name] for name in plain):
            sys.exit("halfstep read other ids than it wrote")
        ours.append(float(seconds))
        theirs.append(their_time(plain, ""))
    print(f"800,000 records on {threads} threads: {min(ours):.2f} s, tf.data {min(theirs):.2f} s")


def size(args: argparse.Namespace, scratch: Path) -> None:
    header, rows = (args.data / "banking77/train.csv").read_bytes().split(b"\n", 1)
    file = scratch / "large.csv"
    for gigabytes in (0, 0.5, 5):
        with file.open("wb") as out:
            out.writelines([header + b"\n"] + [rows] * max(1, round(gigabytes * 1e9 / len(rows))))
        start = time.perf_counter()
        run = classify(args, "--train", file, "--max-steps", 200, "--no-save")
        before = time.perf_counter() - start - 200 * 32 / run["examples_per_second"]
        print(
            f"{gigabytes} GB, {run['train_examples']} rows: {before:.1f} s before the first step, "
            f"{run['peak_mib']} MiB, waiting for input {run['input_wait']:.2%}",
            flush=True,
        )


def shards(args: argparse.Namespace, scratch: Path) -> None:
    with (args.data / "banking77/train.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    for number, label in enumerate(sorted({row[1] for row in rows})):
        with (scratch / f"class-{number:02}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *(row for row in rows if row[1] == label)])
    with (scratch / "shuffled.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *(rows[i * 7919 % len(rows)] for i in range(len(rows)))])
    for train in ("class-*.csv", "shuffled.csv"):
        run = classify(args, "--train", scratch / train, "--valid", args.data / "banking77/test.csv", "--no-save")
        print(f"{train}: accuracy {run['accuracy']:.2%}", flush=True)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("data", type=Path, help="the folder that holds banking77/")
    cli.add_argument("--only", default="", help="a regular expression for records, size or shards")
    cli.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    args = cli.parse_args()
    for part in (records, size, shards):
        if re.search(args.only, part.__name__):
            with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as scratch:
                part(args, Path(scratch))


if __name__ == "__main__":
    main()
