#!/usr/bin/env python3
"""Writes tests/data/vit.safetensors and tests/data/vit/: tiny ViT and DINOv2 folders, and what `transformers` gives."""

import copy
from pathlib import Path

import peft
import torch
import torch.nn.functional as F
import transformers
from make_training import sequence
from PIL import Image
from safetensors.torch import save_file

DATA = Path(__file__).parents[1] / "data"
FOLDERS = DATA / "vit"
# The table's own size, and one that shrinks its rows, stretches its columns and leaves pixels over.
SIZES = {"own": (16, 16), "other": (13, 27)}
REAL = ["google/vit-base-patch16-224", "facebook/dinov2-small"]


def tiny_configs():
    shape = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 16, "patch_size": 4}
    shape |= {"num_labels": 3}
    squashing = transformers.ViTImageProcessorPil(size={"height": 16, "width": 16})
    cropping = transformers.BitImageProcessorPil(size={"shortest_edge": 14}, crop_size={"height": 12, "width": 12})
    yield "vit", transformers.ViTConfig(intermediate_size=40, **shape), squashing
    yield "dinov2", transformers.Dinov2Config(mlp_ratio=2, **shape), cropping
    yield "swiglu", transformers.Dinov2Config(mlp_ratio=2, use_swiglu_ffn=True, qkv_bias=False, **shape), cropping


def randomize(model):
    """With values that bf16 holds exactly, and none that would hide a missing bias or scale."""
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            scale = parameter[0].numel() ** -0.5 if name.endswith("weight") and parameter.ndim > 1 else 0.25
            factor = parameter.ndim == 1 and not name.endswith("bias")
            parameter.data.copy_((scale * torch.randn_like(parameter) + factor).bfloat16())
    return model


def step(model, size):
    images = sequence(3, *size, 3, seed=1).permute(0, 3, 1, 2)
    settings = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
    logits = model(images, **settings).logits
    model.zero_grad()
    F.cross_entropy(logits, torch.tensor([0, 2, 1])).backward()
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for _, p in sorted(model.named_parameters())]
    return {"logits": logits, "gradients": torch.cat([g.flatten() for g in gradients])[::5]}


def pixels_of(folder):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    return processor(Image.open(DATA / "images" / "photo.jpg"), return_tensors="pt").pixel_values


def tiny_models():
    out = {}
    for name, config, processor in tiny_configs():
        model = randomize(transformers.AutoModelForImageClassification.from_config(config))
        model.bfloat16().save_pretrained(FOLDERS / name)
        processor.save_pretrained(FOLDERS / name)
        model.double().eval()
        for label, size in SIZES.items():
            out |= {f"{name}.{label}.{part}": values for part, values in step(model, size).items()}
        out[f"{name}.pixels"] = pixels_of(FOLDERS / name).permute(0, 2, 3, 1).flatten()
        if name != "vit":
            continue
        layers = ["q_proj", "k_proj", "v_proj", "o_proj", "fc1", "fc2"]
        # The usual alpha would make these random adapters several times the weights, and attention all or nothing.
        settings = peft.LoraConfig(r=2, lora_alpha=1, target_modules=layers)
        adapted = randomize(peft.get_peft_model(copy.deepcopy(model), settings))
        adapted.peft_config["default"].base_model_name_or_path = "tests/data/vit/vit"
        out["adapter.logits"] = step(adapted, SIZES["own"])["logits"]
        adapted.bfloat16().save_pretrained(FOLDERS / "adapter")
        (FOLDERS / "adapter" / "README.md").unlink()
    return out


@torch.no_grad()
def real_models():
    out = {}
    for name in REAL:
        pixels = pixels_of(name)
        out[f"{name}.pixels"] = pixels.permute(0, 2, 3, 1).flatten()[::499]
        model = transformers.AutoModelForImageClassification.from_pretrained(name).double()
        out[f"{name}.tokens"] = model.base_model(pixels.double()).last_hidden_state.flatten()[::97].float()
        if model.config.model_type == "vit":
            out[f"{name}.logits"] = model(pixels.double()).logits.float()
    return out


if __name__ == "__main__":
    torch.manual_seed(1)
    tensors = {name: values.detach().contiguous() for name, values in (tiny_models() | real_models()).items()}
    save_file(tensors, DATA / "vit.safetensors")
