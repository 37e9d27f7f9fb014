#!/usr/bin/env python3
"""usage: contest_files.py DATA FOLDER. Writes there the files that contest.sh makes from the public data."""

import json
import sys
from pathlib import Path
from typing import Any

import pandas as pd


def articles_of(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))["data"]


def write_pairs(source: Path, target: Path, per_passage: int | None) -> None:
    passages = (passage for article in articles_of(source) for passage in article["paragraphs"])
    rows = [(qa["question"], passage["context"]) for passage in passages for qa in passage["qas"][:per_passage]]
    pd.DataFrame(rows, columns=["anchor", "positive"]).to_csv(target, index=False)


def main() -> None:
    data, folder = map(Path, sys.argv[1:])
    # sentence-transformers would take a copy of a passage in one batch for a negative, so each passage comes once.
    write_pairs(data / "squad/train-subset-v1.1.json", folder / "pairs.csv", 1)
    write_pairs(data / "xquad/xquad.en.json", folder / "queries.csv", None)

    articles = articles_of(data / "squad2/dev-half.json")
    for name, part in (("squad2-train", articles[4:]), ("squad2-valid", articles[:4])):
        (folder / f"{name}.json").write_text(json.dumps({"data": part}))

    test = pd.read_csv(data / "toxic-multilingual/valid.csv", keep_default_na=False)
    test.insert(0, "id", [f"c{number}" for number in range(len(test))])
    test[["id", "text"]].to_csv(folder / "test.csv", index=False)
    test[["id"]].assign(toxic=0.5).to_csv(folder / "sample_submission.csv", index=False)


if __name__ == "__main__":
    main()
