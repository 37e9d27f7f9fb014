#!/usr/bin/env python3
"""Writes tests/data/training.safetensors: PyTorch's BatchNorm and reduce-on-plateau, and timm's LAMB, in double."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from timm.optim import Lamb


def sequence(*shape, seed):
    """What the tests' `sequence` gives: multiples of 1/32 in [-2, 2], which need not be stored."""
    i = torch.arange(torch.Size(shape).numel(), dtype=torch.int64) + 1000 * seed
    return ((i * i * 7 + i * 3) % 1009 % 129 / 32 - 2).double().reshape(shape)


def batch_norm():
    norm = torch.nn.BatchNorm1d(131, eps=1e-3, momentum=0.25).double()
    norm.weight.data, norm.bias.data = sequence(131, seed=1), sequence(131, seed=2)
    out = {}
    for mode in ("train", "eval"):
        norm.train(mode == "train").zero_grad()
        inputs = [(sequence(45, 3, 131, seed=3) + 4).requires_grad_(), sequence(5, 131, seed=4).requires_grad_()]
        outputs = [norm(x.flatten(0, -2)) for x in inputs]
        (sum((y * sequence(*y.shape, seed=5)).sum() for y in outputs) / sum(y.numel() for y in outputs)).backward()
        out[f"{mode}.outputs"] = outputs[0].flatten()[::11]
        out[f"{mode}.input_gradient"] = inputs[0].grad.flatten()[::11]
        out[f"{mode}.weight_gradient"], out[f"{mode}.bias_gradient"] = norm.weight.grad.clone(), norm.bias.grad.clone()
    return out | {"running_mean": norm.running_mean, "running_var": norm.running_var}


def lamb(decay_vectors):
    tensors = [sequence(70, 61, seed=1), sequence(9, seed=2), torch.zeros(2, 3, dtype=torch.float64)]
    before = torch.cat([tensor.flatten() for tensor in tensors])
    groups = [{"params": [t], "weight_decay": 0.1 if decay_vectors or t.ndim > 1 else 0} for t in tensors]
    optimizer = Lamb(groups, lr=0.05, max_grad_norm=1)
    for step in range(5):
        for i, tensor in enumerate(tensors):
            tensor.grad = sequence(*tensor.shape, seed=10 + 3 * step + i) / 4**step
        optimizer.step()
    change = torch.cat([tensor.flatten() for tensor in tensors]) - before
    return torch.cat([change[:-15][::11], change[-15:]])


def plateau(mode):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, mode, factor=0.5, patience=2, threshold=0.25, threshold_mode="abs", cooldown=2, min_lr=0.01
    )
    rates = []
    for value in sequence(80, seed=1) + torch.arange(80) / (16 if mode == "max" else -16):
        schedule.step(value)
        rates.append(optimizer.param_groups[0]["lr"])
    return torch.tensor(rates, dtype=torch.float64)


if __name__ == "__main__":
    results = {f"batch_norm.{name}": value for name, value in batch_norm().items()}
    results |= {"lamb.all": lamb(True), "lamb.matrices": lamb(False)}
    results |= {f"plateau.{mode}": plateau(mode) for mode in ("min", "max")}
    tensors = {name: value.detach().contiguous() for name, value in results.items()}
    save_file(tensors, Path(__file__).parents[1] / "data" / "training.safetensors")
