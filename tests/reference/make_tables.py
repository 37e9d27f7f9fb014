#!/usr/bin/env python3
"""Has pandas, `datasets` and pyarrow write the same small tables in each of their formats."""

import datetime
import decimal
from pathlib import Path
from typing import Any

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

DATA = Path(__file__).parents[1] / "data"
OUT = DATA / "tables"


def write_all(name: str, columns: dict[str, Any], features: dict[str, Any]) -> None:
    frame = pd.DataFrame(columns)
    frame.index = pd.Index([7 * i % 31 for i in range(len(frame))])  # As after a shuffle, so that it is saved.
    frame.to_csv(OUT / f"{name}.pandas.csv")
    frame.to_json(OUT / f"{name}.pandas.jsonl", orient="records", lines=True)
    frame.to_parquet(OUT / f"{name}.pandas.parquet", row_group_size=5)
    dataset = datasets.Dataset.from_dict(columns, features=datasets.Features(features))
    dataset.to_csv(OUT / f"{name}.datasets.csv")
    dataset.to_json(OUT / f"{name}.datasets.jsonl")
    dataset.to_parquet(OUT / f"{name}.datasets.parquet")


def write_texts() -> None:
    texts = ['a, "b"', "d\ne", "é c", "NA", " g h", "b c f c", "k\\l", "007", "e e", "f 😀", "h", "c/d"]
    text = datasets.Value("string")
    labels = [i % 3 for i in range(len(texts))]
    names = datasets.ClassLabel(names=["good", "bad", "fair"])
    write_all("texts", {"text": texts, "label": labels}, {"text": text, "label": names})

    reordered = datasets.Features({"text": text, "label": datasets.ClassLabel(names=["bad", "fair", "good"])})
    columns = {"text": texts, "label": [(label + 2) % 3 for label in labels]}
    datasets.Dataset.from_dict(columns, features=reordered).to_parquet(OUT / "reordered.parquet")

    lists = {"text": texts, "labels": [[0, 2], [1], []] * 4}
    tags = datasets.Dataset.from_dict(lists, features=datasets.Features({"text": text, "labels": datasets.List(names)}))
    tags.to_parquet(OUT / "lists.parquet")
    tags.to_json(OUT / "lists.jsonl")
    tags.to_csv(OUT / "lists.csv")
    named = pd.DataFrame({"text": texts, "labels": [["a, b", "d's"], ['c "é"'], []] * 4})
    named.to_csv(OUT / "named_lists.csv")
    named.to_parquet(OUT / "named_lists.parquet")


def write_questions() -> None:
    passage = 'é a "b\'s" c\nd \\ e\u00a0f \U000e0067 g'
    texts = [["a"], ['"b\'s"', "c\nd"], [], ["\\ e\u00a0f"], ["\U000e0067 g"]]
    answers = [{"text": own, "answer_start": [passage.index(text) for text in own]} for own in texts]
    text = datasets.Value("string")
    columns = {"id": list("vwxyz"), "context": [passage] * 5, "question": list("hklmn"), "answers": answers}
    answer = {"text": datasets.List(text), "answer_start": datasets.List(datasets.Value("int32"))}
    features = {"id": text, "context": text, "question": text, "answers": answer}
    write_all("questions", columns, features)
    flat = datasets.Dataset.from_dict(columns, features=datasets.Features(features)).flatten()
    flat.to_csv(OUT / "questions.flattened.csv")
    flat.to_json(OUT / "questions.flattened.jsonl")


def write_images() -> None:
    files = ["alpha.png", "plain.jpg", "turned6.jpg", "deep_grey.png", "grey.jpg", "grey_alpha.png"]
    images = [{"bytes": (DATA / "images/formats" / name).read_bytes(), "path": name} for name in files]
    labels = [0, 0, 0, 1, 1, 1]
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=["colour", "grey"])})
    datasets.Dataset.from_dict({"img": images, "label": labels}, features=features).to_parquet(OUT / "images.parquet")
    frame = pd.DataFrame({"image": [image["bytes"] for image in images], "label": ["colour"] * 3 + ["grey"] * 3})
    frame.to_parquet(OUT / "images.pandas.parquet")


def write_types() -> None:
    """One row of values, and one of nulls."""
    values = {
        "large": pa.array(["é"], pa.large_string()),
        "view": pa.array(["a text of more than twelve bytes"], pa.string_view()),
        "category": pa.array(["b"]).dictionary_encode(),
        "small": pa.array([-8], pa.int8()),
        "huge": pa.array([2**64 - 1], pa.uint64()),
        "single": pa.array([0.1], pa.float32()),
        "whole": pa.array([100000.0]),
        "nan": pa.array([float("nan")]),
        "flag": pa.array([True]),
        "day": pa.array([datetime.date(2020, 2, 29)]),
        "price": pa.array([decimal.Decimal("1.50")]),
        "bytes": pa.array([b"\xff\x00"]),
        "words": pa.array([['a"', None]]),
        "pairs": pa.array([[[1, 2], [3, 4]]], pa.large_list(pa.list_(pa.int16(), 2))),
        "spans": pa.array([[{"at": 1, "in": ["x"]}]]),
        "outer": pa.array([{"inner": {"n": 3}}]),
    }
    table = pa.table({name: pa.concat_arrays([own, pa.nulls(1, own.type)]) for name, own in values.items()})
    pq.write_table(table, OUT / "types.parquet", compression="zstd", write_statistics=False)

    invalid = pa.array([b"fine", b"caf\xe9", b"fine too"]).view(pa.string())
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    pq.write_table(pa.table({"text": invalid}), OUT / "invalid.parquet", **options)


OUT.mkdir(exist_ok=True)
write_texts()
write_questions()
write_images()
write_types()
