#!/usr/bin/env python3
"""Has TensorFlow write the tests' records, and a tiny checkpoint with the variables of Google's BERT."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file

DATA = Path(__file__).parents[1] / "data"
OUT = DATA / "tensorflow"


def write_records(name, compression, examples):
    kinds = {bytes: ("bytes_list", tf.train.BytesList), float: ("float_list", tf.train.FloatList)}
    with tf.io.TFRecordWriter(str(OUT / name), compression) as writer:
        for example in examples:
            features = {}
            for key, values in example.items():
                field, kind = kinds.get(type(values[0]) if values else int, ("int64_list", tf.train.Int64List))
                features[key] = tf.train.Feature(**{field: kind(value=values)})
            message = tf.train.Example(features=tf.train.Features(feature=features))
            writer.write(message.SerializeToString(deterministic=True))


def padded(ids, **others):
    padding = [0] * (12 - len(ids))
    return {"input_ids": ids + padding, "input_mask": [1] * len(ids) + padding, "segment_ids": [0] * 12} | others


def google_name(name):
    name = name.replace("layer.", "layer_").replace("_embeddings.weight", "_embeddings")
    name = name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")
    name = name.replace("classifier.weight", "output_weights").replace("classifier.bias", "output_bias")
    return name.replace(".weight", ".kernel").replace(".", "/")


def write_checkpoint():
    """The tiny BERT of the other tests, as run_classifier.py would leave it."""
    graph = tf.Graph()
    with graph.as_default(), tf.compat.v1.Session() as session:
        for name, values in load_file(DATA / "tiny-bert" / "model.safetensors").items():
            name = google_name(name)
            tf.compat.v1.get_variable(name, initializer=values.T if name.endswith("kernel") else values)
        tf.compat.v1.get_variable("bert/pooler/dense/bias/adam_m", initializer=np.zeros(64, np.float32))
        tf.compat.v1.train.get_or_create_global_step()
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.train.Saver().save(
            session, str(OUT / "bert_model.ckpt"), write_meta_graph=False, write_state=False
        )
    config = json.loads((DATA / "tiny-bert" / "config.json").read_text())
    keys = [key for key in config if key.endswith(("_size", "_prob", "_layers", "_heads", "_embeddings", "_act"))]
    keys = [key for key in keys if not isinstance(config[key], bool)]
    (OUT / "bert_config.json").write_text(json.dumps({key: config[key] for key in keys}, indent=2) + "\n")


OUT.mkdir(exist_ok=True)
mixed = [
    {"bytes": [b"", b"\0\xff", "é".encode()], "floats": [0.5, -1e30], "integers": [0, -1, 2**63 - 1], "none": []},
    {"long": list(range(300))},
]
for suffix, compression in (("", ""), (".gz", "GZIP"), (".zz", "ZLIB")):
    write_records("mixed.tfrecord" + suffix, compression, mixed)

# In the tiny vocabulary, [CLS] is 2, [SEP] is 3, and the letters start at 5.
texts = [[(3 * i + j * j) % 8 for j in range(1 + i % 9)] for i in range(24)]
rows = [{"text": [" ".join("abcdefgh"[c] for c in text).encode()], "label": [text[0] % 2]} for text in texts]
write_records("texts.tfrecord", "", rows)
(OUT / "texts.csv").write_text("text,label\n" + "".join(f"{r['text'][0].decode()},{r['label'][0]}\n" for r in rows))
tokens = [[2] + [5 + c for c in text] + [3] for text in texts]
real = [padded(ids, label_ids=row["label"], is_real_example=[1]) for ids, row in zip(tokens, rows, strict=True)]
write_records("tokens.tfrecord.gz", "GZIP", [*real, padded([], label_ids=[0], is_real_example=[0])])
spans = [padded(ids, start_positions=[1], end_positions=[len(ids) - 2]) for ids in tokens]
write_records("spans.tfrecord.gz", "GZIP", [*spans, padded([2, 5, 3], start_positions=[1], end_positions=[3])])
write_checkpoint()
