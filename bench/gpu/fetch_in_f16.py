#!/usr/bin/env python3
"""Downloads a model into a folder, with its weights as F16, which halves their size. pack.sh runs it."""

import argparse
import shutil
from pathlib import Path

import numpy
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file, save_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    flags = parser.parse_args()

    flags.folder.mkdir(parents=True)
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json"]:
        shutil.copyfile(hf_hub_download(flags.model, name), flags.folder / name)
    tensors = load_file(hf_hub_download(flags.model, "model.safetensors"))
    halved = {name: t.astype(numpy.float16) if t.dtype == numpy.float32 else t for name, t in tensors.items()}
    save_file(halved, flags.folder / "model.safetensors", metadata={"format": "pt"})


if __name__ == "__main__":
    main()
