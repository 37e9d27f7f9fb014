"""Compares ids, type ids and offsets with the `tokenizers` library's, or with --speed the throughput."""

import argparse
import csv
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import unicodedata
from pathlib import Path
from typing import Any

import huggingface_hub
import make_tokenizers as small
import tokenizers
from make_unicode_tables import CHARACTERS

FILES = ["config.json", "tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt"]
# For these, transformers 5 drops stages of tokenizer.json, and we do not.
AS_THE_FILE = ["GPT2Tokenizer", "LlamaTokenizer"]
NEW_TOKENS, NEW_SPECIAL_TOKENS = ["halfstep", "Whole Step", "the", "ﬁn", "中文"], ["<Tag>", "[Table]"]


class Ours:
    def __init__(self, program: Path) -> None:
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")

    def __call__(self, **request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline() or sys.exit("our program has stopped"))


def read_data(folder: Path) -> tuple[list[str], list[tuple[str, str]]]:
    """Every text, and every question with its passage."""
    texts, pairs = [], []
    for path in sorted(folder.glob("*/*.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            texts += [row["text"] for row in csv.DictReader(file)]
    for path in sorted(folder.glob("*quad/*.json")):
        for paragraph in (p for article in json.loads(path.read_bytes())["data"] for p in article["paragraphs"]):
            questions = [entry["question"] for entry in paragraph["qas"]]
            answers = [answer["text"] for entry in paragraph["qas"] for answer in entry["answers"]]
            texts += [paragraph["context"], *questions, *answers]
            pairs += [(question, paragraph["context"]) for question in questions]
    for path in sorted(folder.glob("tokenizer-bert/*.inp")):
        texts += path.read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    if not pairs:
        sys.exit(f"{folder} has no questions in squad/ or xquad/")
    return texts, pairs


def random_texts(count: int) -> list[str]:
    """Each category of Unicode is equally likely, so that marks and controls meet often."""
    categories: dict[str, list[str]] = {}
    for c in CHARACTERS:
        categories.setdefault(unicodedata.category(c), []).append(c)
    pools = [*categories.values(), *[small.PARTS + NEW_TOKENS + NEW_SPECIAL_TOKENS] * 20]
    generator = random.Random(5)
    return ["".join(map(generator.choice, generator.choices(pools, k=generator.randint(0, 30)))) for _ in range(count)]


def differing(ours: Ours, peer: tokenizers.Tokenizer, texts: list[str]) -> list[str]:
    rows = zip(texts, ours(texts=texts)["rows"], small.rows(peer, texts), strict=True)
    return [text for text, our_row, their_row in rows if our_row != their_row]


def check(name: str, ours: Ours, peer: tokenizers.Tokenizer, texts: list[str], **request: Any) -> bool:
    our_rows, their_rows = ours(texts=texts, **request)["rows"], small.rows(peer, texts, **request)
    wrong = [i for i, row in enumerate(their_rows) if our_rows[i : i + 1] != [row]]
    print(f"  {name}: {len(wrong)} of {len(their_rows)} differ", flush=True)
    for i in wrong[:2]:
        text = "" if "overlap" in request else ascii(texts[i])
        print(f"    row {i} {text}\n    ours   {our_rows[i : i + 1]}\n    theirs {[their_rows[i]]}")
    return not wrong and len(our_rows) == len(their_rows)


def check_code_points(ours: Ours, peer: tokenizers.Tokenizer) -> bool:
    """Each code point after a letter and before a digit. Only groups that differ are tried one by one."""
    groups = {}
    for i in range(0, len(CHARACTERS), 64):
        words = [f"a{c}1" for c in CHARACTERS[i : i + 64]]
        groups[" ".join(words)] = words
    texts = list(groups)
    wrong = [text for i in range(0, len(texts), 500) for text in differing(ours, peer, texts[i : i + 500])]
    points = [f"U+{ord(word[1]):04X}" for word in differing(ours, peer, [w for text in wrong for w in groups[text]])]
    print(f"  code points: {len(wrong)} groups and {len(points)} of {len(CHARACTERS)} differ", *points, flush=True)
    return not wrong


def compare(ours: Ours, folder: Path, args: argparse.Namespace, noise: list[str]) -> bool:
    ours(load=str(folder))
    peer = small.load(folder)
    settings = folder / "tokenizer_config.json"
    if settings.exists() and json.loads(settings.read_bytes()).get("tokenizer_class") in AS_THE_FILE:
        peer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if args.code_points:
        return check_code_points(ours, peer)
    some = noise[: len(noise) // 10]
    results = [
        check("random texts", ours, peer, noise),
        check("random pairs, cut", ours, peer, some, seconds=some[::-1], max_length=41),
        check("random windows", ours, peer, ["a?"] * len(some), seconds=some, max_length=24, overlap=5),
    ]
    if args.data:
        texts, pairs = read_data(args.data)
        questions, passages = map(list, zip(*pairs, strict=True))
        results.append(check("texts", ours, peer, texts))
        results.append(check("windows", ours, peer, questions, seconds=passages, max_length=192, overlap=64))
    with tempfile.TemporaryDirectory() as saved:
        ours(add=NEW_TOKENS, add_special=NEW_SPECIAL_TOKENS)
        ours(save=saved)
        peer.add_tokens(NEW_TOKENS)
        peer.add_special_tokens(NEW_SPECIAL_TOKENS)
        results.append(check("with new tokens", ours, peer, some))
        shutil.copy(folder / "config.json", saved)
        results.append(check("saved, in transformers", ours, small.load(Path(saved)), some))
        file = tokenizers.Tokenizer.from_file(f"{saved}/tokenizer.json")
        results.append(check("saved, in tokenizers", ours, file, some))
    return all(results)


def time_both(ours: Ours, folder: Path, texts: list[str], threads: int) -> None:
    """Medians of three turns each, after one that warms the caches."""
    print(f"  we load in {ours(load=str(folder))['elapsed']:.2f} s")
    peer = small.load(folder)
    peer.no_padding()
    peer.no_truncation()
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    for name, encode in (("ids", peer.encode_batch_fast), ("offsets", peer.encode_batch)):
        our_times, their_times = [], []
        for _ in range(4):
            our_times.append(ours(texts=texts, offsets=name == "offsets", threads=threads, quiet=True)["elapsed"])
            start = time.perf_counter()
            encodings = encode(texts)
            their_times.append(time.perf_counter() - start)
            del encodings
        we, they = (megabytes / statistics.median(times[1:]) for times in (our_times, their_times))
        print(f"  {name}, {threads} threads: ours {we:.1f} MB/s, theirs {they:.1f} MB/s, {we / they:.1f}x", flush=True)


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("program", type=Path, help="built from compare_tokenizers.cpp")
    cli.add_argument("models", nargs="*", help="names on the hub, or folders; by default the tests' small tokenizers")
    cli.add_argument("--data", type=Path, help="the folder of public data sets")
    cli.add_argument("--random", type=int, default=50_000, help="how many random texts")
    cli.add_argument("--code-points", action="store_true", help="try every code point instead")
    cli.add_argument("--speed", type=int, metavar="THREADS", help="time the texts of --data instead")
    args = cli.parse_args()
    if args.speed and not args.data:
        cli.error("--speed needs --data")
    if args.speed:
        os.environ.update(RAYON_NUM_THREADS=str(args.speed), TOKENIZERS_PARALLELISM=str(args.speed > 1).lower())
    ours, noise, same = Ours(args.program), random_texts(args.random), True
    with tempfile.TemporaryDirectory() as scratch:
        folders = {
            name: Path(name if Path(name).is_dir() else huggingface_hub.snapshot_download(name, allow_patterns=FILES))
            for name in args.models
        } or small.write_folders(Path(scratch))
        for name, folder in folders.items():
            print(name)
            if args.speed:
                time_both(ours, folder, read_data(args.data)[0], args.speed)
            else:
                same = compare(ours, folder, args, noise) and same
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
