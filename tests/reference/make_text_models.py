#!/usr/bin/env python3
"""Writes the tiny ModernBERTs, MPNets and Llamas in tests/data, and what `transformers` computes with them."""

import copy
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from make_bert import DATA, LETTERS, VOCABULARY, gradients_of
from safetensors.torch import save_file

# Beyond ModernBERT's window, MPNet's last bucket of distances and Llama 3's original positions.
LENGTHS = [100, 1, 9, 4, 17, 2]
SHAPE: dict[str, Any] = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "max_position_embeddings": 128,
}
MODERNBERT = SHAPE | {"local_attention": 8, "pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
MODERNBERT |= {"cls_token_id": 2, "sep_token_id": 3}
LLAMA = SHAPE | {"num_attention_heads": 4, "num_key_value_heads": 2, "bos_token_id": 0, "eos_token_id": 0}
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
BIASES = {"attention_bias": True, "mlp_bias": True}
MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "tiny-modernbert": (
        transformers.ModernBertForSequenceClassification,
        MODERNBERT | {"num_hidden_layers": 4, "classifier_pooling": "mean", "num_labels": 5},
    ),
    "tiny-modernbert-reader": (
        transformers.ModernBertForQuestionAnswering,
        MODERNBERT | BIASES | {"norm_bias": True, "classifier_bias": True},
    ),
    "tiny-mpnet": (transformers.MPNetForSequenceClassification, SHAPE | {"num_labels": 5}),
    "tiny-llama": (
        transformers.LlamaForSequenceClassification,
        LLAMA | {"head_dim": 8, "pad_token_id": 0, "num_labels": 5},
    ),
    "tiny-llama-tied": (transformers.LlamaForCausalLM, LLAMA | {"tie_word_embeddings": True}),
    "tiny-llama-3": (
        transformers.LlamaForCausalLM,
        LLAMA | BIASES | {"num_attention_heads": 2, "num_key_value_heads": 1, "rope_parameters": LLAMA_3},
    ),
}


def write_tokenizer(model_type: str, folder: Path) -> None:
    if model_type == "llama":  # As SmolLM2's, it adds no token of its own.
        pieces = ["<|endoftext|>", "<unk>", "▁", *LETTERS, *("▁" + letter for letter in LETTERS)]
        merges = [("▁", letter) for letter in LETTERS]
        model = tokenizers.models.BPE({piece: i for i, piece in enumerate(pieces)}, merges, unk_token="<unk>")
        tokenizer = tokenizers.Tokenizer(model)
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
        tokenizer.add_special_tokens(pieces[:1])
        tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        return
    special = ["<s>", "<pad>", "</s>", "[UNK]", "<mask>"] if model_type == "mpnet" else VOCABULARY[:5]
    (folder / "vocab.txt").write_text("\n".join(special + VOCABULARY[5:]) + "\n")


def results(model: Any, batch: dict[str, Any], dtype: torch.dtype, scale: float = 1) -> tuple[Any, Any]:
    """The logits without padding, and the gradients."""
    model = copy.deepcopy(model)
    for parameter in model.parameters():  # Not the buffers, whose rotary frequencies must keep their digits.
        parameter.data = parameter.data.to(dtype)
    real = batch["attention_mask"].bool()
    output = model(batch["input_ids"], attention_mask=batch["attention_mask"])
    if "start_logits" in output:
        logits = torch.stack([output.start_logits, output.end_logits], -1)
        scores, labels = logits.masked_fill(~real[..., None], -torch.inf), batch["labels"]
    elif output.logits.ndim == 3:
        logits = output.logits
        scores, labels = logits[:, :-1].transpose(1, 2), batch["input_ids"].where(real, -100)[:, 1:]
    else:
        logits = scores = output.logits
        labels = batch["labels"]
    (torch.nn.functional.cross_entropy(scores.double(), labels) * scale).backward()
    return (logits[real] if logits.ndim == 3 else logits).detach().double(), gradients_of(model) / scale


def write(name: str, kind: Any, settings: dict[str, Any]) -> dict[str, Any]:
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings)).eval()
    with torch.no_grad():
        # Far from the usual start, so that biases, scales and attention patterns all matter.
        for path, parameter in model.named_parameters():
            parameter.add_((1 if "relative" in path else 0.2) * torch.randn_like(parameter))
    model.save_pretrained(DATA / name)
    (DATA / name / "generation_config.json").unlink(missing_ok=True)
    write_tokenizer(model.config.model_type, DATA / name)

    lengths = torch.tensor(LENGTHS)
    mask = torch.arange(max(LENGTHS)) < lengths[:, None]
    ids = torch.randint(5, len(VOCABULARY), mask.shape).where(mask, model.config.pad_token_id or 0)
    if name == "tiny-llama":
        ids[2, LENGTHS[2] - 2 :] = 0  # The classifier must pass over padding that a text ends with.
    labels = (torch.rand(len(LENGTHS), 2) * lengths[:, None]).long() if "reader" in name else lengths % 5
    batch = {"input_ids": ids, "attention_mask": mask.long(), "labels": labels}
    logits, gradients = results(model, batch, torch.float64)
    out = {key: value.half() for key, value in batch.items()}
    out |= {
        "logits": logits.flatten()[:: 7 if "Causal" in kind.__name__ else 1].float(),
        "gradients": gradients.float(),
    }
    for precision, dtype, scale in (("fp16", torch.float16, 1024), ("bf16", torch.bfloat16, 1)):
        pairs = zip(results(model, batch, dtype, scale), (logits, gradients), strict=True)
        out[f"{precision}.errors"] = torch.stack([(cast - exact).norm() / exact.norm() for cast, exact in pairs])
    return {f"{name}.{key}": value.contiguous() for key, value in out.items()}


if __name__ == "__main__":
    tensors = {key: value for name, model in MODELS.items() for key, value in write(name, *model).items()}
    save_file(tensors, DATA / "text-models.safetensors")
