#!/usr/bin/env python3
"""Writes tests/data/real-text-models.safetensors: what `transformers` gives for ModernBERT, MPNet and SmolLM2."""

from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

# With the number of long texts for each.
MODELS = {
    "answerdotai/ModernBERT-base": 5,
    "sentence-transformers/all-mpnet-base-v2": 1,
    "HuggingFaceTB/SmolLM2-135M": 1,
}
ROOT = Path(__file__).parents[2]
SHORT_TEXT = "Un café, s'il vous plaît:  4096 bits."
SAMPLE = 97


def long_text(first_step: int) -> str:
    """Several times ModernBERT's window, and MPNet's largest distance."""
    return " ".join(f"Step {first_step + i * i} overflowed, so its scale halved." for i in range(24))


def outputs(name: str) -> dict[str, torch.Tensor]:
    # AutoTokenizer would drop a stage of SmolLM2's.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    texts = [SHORT_TEXT, *map(long_text, range(MODELS[name]))]
    rows = [torch.tensor([tokenizer(text)["input_ids"]]) for text in texts]
    kind = transformers.AutoModelForCausalLM if "SmolLM2" in name else transformers.AutoModel
    model = kind.from_pretrained(name, dtype=torch.float64)

    def tokens() -> torch.Tensor:
        return torch.cat([model.base_model(row).last_hidden_state.flatten() for row in rows])[::SAMPLE].double()

    out = {"ids": torch.cat(rows, 1), "tokens": tokens()}
    if "SmolLM2" in name:
        out["loss"] = model(rows[1], labels=rows[1]).loss.reshape(1)
    # Not the buffers, whose rotary frequencies must keep their digits.
    exact = [(parameter, parameter.data) for parameter in model.parameters()]
    size = out["tokens"].square().mean().sqrt()
    for precision, dtype in (("fp16", torch.float16), ("bf16", torch.bfloat16)):
        for parameter, values in exact:
            parameter.data = values.to(dtype)
        out[f"{precision}_error"] = ((tokens() - out["tokens"]).abs().median() / size).reshape(1)
    print(name, out["ids"].shape, {key: value.item() for key, value in out.items() if value.numel() == 1})
    return {f"{name}.{key}": value.float().contiguous() for key, value in out.items()}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    tensors = {key: value for name in MODELS for key, value in outputs(name).items()}
    save_file(tensors, ROOT / "tests/data/real-text-models.safetensors")
