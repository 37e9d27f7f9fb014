#!/usr/bin/env python3
"""Writes tests/data/ops.safetensors: PyTorch's results and gradients, in double, for each op, loss and optimizer."""

import math
import zlib
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import hamming_loss, mean_squared_error, roc_auc_score
from torch.optim import swa_utils

LENGTHS = [3, 1, 5]
KEY_LENGTHS = [2, 4, 3]
LABELS = torch.tensor([2, -100, 0, 10, 2])
CLASS_WEIGHTS = torch.arange(1, 12, dtype=torch.float64) / 4
TARGETS = torch.tensor([0, 1, 0.25, 1, 0.3, 0], dtype=torch.float64)
MASK = torch.tensor([1, 0, 1, 1, 0], dtype=torch.bool)


def attention(q, k, v):
    def heads(x):
        return x.unflatten(1, (2, -1)).transpose(0, 1)

    parts = zip(q.split(LENGTHS), k.split(KEY_LENGTHS), v.split(KEY_LENGTHS), strict=True)
    return torch.cat([F.scaled_dot_product_attention(*map(heads, p)).transpose(0, 1).flatten(1) for p in parts])


OPS: dict[str, tuple[list[list[int]], Callable]] = {
    "relu": ([[3, 11]], F.relu),
    "gelu": ([[3, 11]], F.gelu),
    "gelu_tanh": ([[3, 11]], lambda x: F.gelu(x, approximate="tanh")),
    "silu": ([[3, 11]], F.silu),
    "tanh": ([[3, 11]], torch.tanh),
    "sigmoid": ([[3, 11]], torch.sigmoid),
    "exp": ([[3, 11]], torch.exp),
    "log": ([[3, 11]], lambda x: x.abs().log()),
    "sqrt": ([[3, 11]], lambda x: x.abs().sqrt()),
    "scalars": ([[3, 11]], lambda x: 0.3 - x / 7),
    "reciprocal": ([[3, 11]], lambda x: 3 / x),
    "add": ([[2, 3, 9], [9]], torch.add),
    "subtract": ([[2, 1, 9], [3, 1]], torch.sub),
    "subtract_same": ([[4, 9], [4, 9]], torch.sub),
    "multiply": ([[2, 3, 4, 5], [1, 3, 1, 5]], torch.mul),
    "square": ([[4, 9]], lambda x: x * x),
    "divide": ([[4, 1], [4, 9]], torch.div),
    "sum_middle": ([[2, 37, 3]], lambda x: x.sum(1)),
    "mean_last": ([[4, 19]], lambda x: x.mean(-1, keepdim=True)),
    "sum_all": ([[3, 7]], torch.sum),
    "max": ([[3, 5, 4]], lambda x: x.max(1).values),
    "min": ([[3, 5]], lambda x: x.min(-1).values),
    "reshape": ([[2, 3, 4]], lambda x: x.reshape(4, -1)),
    "transpose": ([[2, 3, 4, 5]], lambda x: x.transpose(0, 2)),
    "transpose_last": ([[2, 3, 9]], lambda x: x.transpose(-2, -1)),
    "broadcast_to": ([[3, 1]], lambda x: x.expand(2, 3, 4)),
    "slice": ([[3, 6, 4]], lambda x: x[:, 2:5]),
    "concatenate": ([[2, 1, 9], [2, 3, 9]], lambda a, b: torch.cat([a, b, a], 1)),
    "gather": ([[2, 5, 3]], lambda x: x[:, torch.tensor([[4, 0], [4, 2]])]),
    "softmax": ([[3, 37]], lambda x: x.softmax(-1)),
    "softmax_first": ([[4, 3, 2]], lambda x: x.softmax(0)),
    "log_softmax": ([[3, 11]], lambda x: x.log_softmax(-1)),
    "masked_softmax": ([[4, 5]], lambda x: x.masked_fill(~MASK, -torch.inf).softmax(-1)),
    "matmul": ([[2, 3, 7], [7, 5]], torch.matmul),
    "matmul_batched": ([[2, 1, 3, 7], [3, 7, 5]], torch.matmul),
    "first_token": ([[9, 5]], lambda x: torch.stack([s[0] for s in x.split(LENGTHS)])),
    "mean_pool": ([[9, 5]], lambda x: torch.stack([s.mean(0) for s in x.split(LENGTHS)])),
    "pad": ([[9, 5]], lambda x: torch.nn.utils.rnn.pad_sequence(x.split(LENGTHS), batch_first=True)),
    "pack": ([[1, 5, 3]], lambda x: x[0, MASK]),
    "attention": ([[9, 12], [9, 12], [9, 12]], attention),
}

LOSSES: dict[str, tuple[list[int], Callable]] = {
    "cross_entropy": ([5, 11], lambda x: F.cross_entropy(x, LABELS)),
    "weighted": ([5, 11], lambda x: F.cross_entropy(x, LABELS, CLASS_WEIGHTS)),
    "smoothed": ([5, 11], lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.125)),
    "weighted_smoothed": ([5, 11], lambda x: F.cross_entropy(x, LABELS, CLASS_WEIGHTS, label_smoothing=0.125)),
    "binary_cross_entropy": ([2, 3], lambda x: F.binary_cross_entropy_with_logits(x.flatten(), TARGETS)),
    "mean_squared_error": ([6], lambda x: F.mse_loss(x, TARGETS)),
    "combined": ([6], lambda x: F.mse_loss(x, TARGETS) + 0.25 * x[:2].mean()),
}


class GatedFeedForward(torch.nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.gate = torch.nn.Linear(width, hidden, bias=False)
        self.up = torch.nn.Linear(width, hidden, bias=False)
        self.down = torch.nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))


class TiedHead(torch.nn.Embedding):
    def __init__(self, **options):
        super().__init__(11, 6)
        self.options = options

    def forward(self, x):
        hidden = x + super().forward(torch.tensor([4, 2, 4, 0, 10]))
        return F.cross_entropy(F.linear(hidden, self.weight), LABELS, **self.options)


class GroupNorm(torch.nn.GroupNorm):
    """With the channels last."""

    def forward(self, x):
        return super().forward(x.movedim(-1, 1)).movedim(1, -1)


def share(y):
    """A target in [0, 1] that takes no rounding."""
    return y.abs() / 8


def split_ends(x):
    first, _, last = x.split([2, 1, 4], 1)
    return torch.cat([last, first, last], 1)


# Each of these has a seed of its own, so that a new one changes no other.
LAYERS: dict[str, tuple[list[list[int]], Callable]] = {
    "rms_norm": ([[3, 19]], torch.nn.RMSNorm(19, eps=1e-6)),
    "rms_norm_eights": ([[5, 40]], torch.nn.RMSNorm(40, eps=0.25)),
    "unbiased_norm": ([[3, 19]], torch.nn.LayerNorm(19, bias=False)),
    "unbiased_norm_eights": ([[5, 40]], torch.nn.LayerNorm(40, bias=False)),
    "swiglu": ([[3, 19], [3, 19]], lambda gate, value: F.silu(gate) * value),
    "geglu": ([[2, 2, 38]], lambda x: F.gelu(x[..., :19]) * x[..., 19:]),
    "gated_feed_forward": ([[3, 4]], GatedFeedForward(4, 9)),
    "split_sizes": ([[2, 7, 3]], split_ends),
    "split_parts": ([[3, 8]], lambda x: x.chunk(2, -1)[1] - x.chunk(2, -1)[0]),
    "group_norm": ([[2, 7, 10, 6]], GroupNorm(2, 6)),
    "group_norm_wide": ([[2, 140]], GroupNorm(4, 140, eps=0.25)),
    "maximum": ([[2, 1, 11], [3, 1]], torch.maximum),
    "minimum": ([[3, 11]], lambda x: torch.minimum(x, torch.tensor(0.25))),
    "clamp": ([[3, 11]], lambda x: x.clamp(-0.5, 1).clamp(max=0.75)),
    "where": ([[3, 11], [11]], lambda x, y: torch.where(y > 0, x, y)),
    "where_number": ([[3, 11]], lambda x: torch.where(x <= 0.5, 2.0, x)),
    "pow": ([[3, 11], [11]], lambda x, y: x.abs().pow(y)),
    "pow_square": ([[3, 11]], lambda x: x.pow(2)),
    "pow_cube": ([[3, 11]], lambda x: x.pow(3)),
    "pow_base": ([[3, 11]], lambda x: 2.5**x),
    "rsqrt": ([[3, 11]], lambda x: x.abs().rsqrt()),
    "sin": ([[3, 11]], torch.sin),
    "cos": ([[3, 11]], torch.cos),
    "normalize": ([[3, 37]], lambda x: F.normalize(x, dim=-1)),
    "normalize_first": ([[4, 3, 2]], lambda x: F.normalize(x, dim=0, eps=2.5)),
    "logsumexp": ([[3, 37]], lambda x: x.logsumexp(-1)),
    "logsumexp_first": ([[4, 3, 2]], lambda x: x.logsumexp(0, keepdim=True)),
    "variance": ([[2, 11, 3]], lambda x: x.var(1)),
    "variance_all": ([[3, 11]], torch.var),
    "deviation": ([[3, 37]], lambda x: x.std(-1, correction=0, keepdim=True)),
    "stack": ([[2, 9], [2, 9]], lambda a, b: torch.stack([a, b, a], -2)),
    "permute": ([[2, 3, 1, 5]], lambda x: x.permute(3, 0, -2, 1)),
}


def arcface(x, scale=8, margin=0.5):
    """From the paper's angles. Past 180 degrees, it continues as its authors' code does."""
    cosines = (x / 4).clamp(-1, 0.875)
    angles = cosines.clamp(min=-0.999).acos()
    widened = torch.where(angles + margin < math.pi, (angles + margin).cos(), cosines - margin * math.sin(margin))
    is_label = torch.arange(x.shape[-1]) == LABELS[:, None]
    return F.cross_entropy(scale * torch.where(is_label, widened, cosines), LABELS)


def weighted_rows(x):
    losses = F.cross_entropy(x, LABELS, weight=CLASS_WEIGHTS, label_smoothing=0.125, reduction="none")
    return (losses * torch.tensor([2, 1, 0, 0.5, 1])).sum() / CLASS_WEIGHTS[LABELS[LABELS >= 0]].sum()


LAYER_LOSSES: dict[str, tuple[list[list[int]], Callable]] = {
    "arcface": ([[5, 41]], arcface),
    "weighted_rows": ([[5, 11]], weighted_rows),
    "weighted_elements": ([[6]], lambda x: F.binary_cross_entropy_with_logits(x, TARGETS, weight=torch.arange(6))),
    "tied_head": ([[5, 6]], TiedHead()),
    "tied_head_weighted": ([[5, 6]], TiedHead(weight=CLASS_WEIGHTS, label_smoothing=0.125)),
    "l1": ([[3, 11], [3, 11]], F.l1_loss),
    "l1_host": ([[6]], lambda x: F.l1_loss(x, TARGETS)),
    "huber": ([[3, 11], [3, 11]], lambda x, y: F.huber_loss(x, y, delta=1.5)),
    "huber_host": ([[6]], lambda x: F.huber_loss(x, TARGETS)),
    "squared_error": ([[3, 11], [3, 11]], F.mse_loss),
    "positive_weights": (
        [[2, 3]],
        lambda x: F.binary_cross_entropy_with_logits(x, TARGETS.view(2, 3), pos_weight=torch.tensor([0.5, 3, 8])),
    ),
    "positive_weight": (
        [[3, 11], [3, 11]],
        lambda x, y: F.binary_cross_entropy_with_logits(x, share(y), pos_weight=torch.tensor(3.0)),
    ),
    "soft_targets": ([[3, 11], [3, 11]], lambda x, y: F.cross_entropy(x, share(y))),
    "soft_weighted": (
        [[3, 11], [3, 11]],
        lambda x, y: F.cross_entropy(x, share(y), CLASS_WEIGHTS, label_smoothing=0.125),
    ),
    "kl": ([[3, 37], [3, 37]], lambda x, y: F.kl_div(x.log_softmax(-1), share(y), reduction="batchmean")),
    "kl_logits": (
        [[3, 37], [3, 37]],
        lambda x, y: F.kl_div(x.log_softmax(-1), y.log_softmax(-1), reduction="batchmean", log_target=True),
    ),
}

# Of every pair of these values.
EDGE_VALUES = torch.tensor([-torch.inf, -2, 0, 0.5, 2, torch.inf, torch.nan], dtype=torch.float64)
EDGES: dict[str, Callable] = {
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "clamp": lambda x, y: x.clamp(0, 2).sqrt(),
    "where": lambda x, y: torch.where(x > 0, y, x),
    "compare": lambda x, y: (x < y) + 2 * (x <= y) + 4 * (x > y) + 8 * (x >= y) + 16 * (x == y) + 32 * (x != y) + 0 * x,
    "pow": torch.pow,
    "rsqrt": lambda x, y: x.rsqrt(),
    "sin": lambda x, y: x.sin() + y.cos(),
    "logsumexp": lambda x, y: torch.stack([x, y], -1).logsumexp(-1),
    "deviation": lambda x, y: torch.stack([x, y], -1).std(-1),
}

OPTIMIZERS: dict[str, Callable] = {
    "adamw": lambda groups: torch.optim.AdamW(groups, lr=0.01, betas=(0.8, 0.99), eps=1e-6, weight_decay=0.1),
    "sgd": lambda groups: torch.optim.SGD(groups, lr=0.01, momentum=0.9, weight_decay=0.1),
    "nesterov": lambda groups: torch.optim.SGD(groups, lr=0.01, momentum=0.9, weight_decay=0.1, nesterov=True),
}


def draw(shape):
    """Values that every precision holds exactly, so that only the op's own rounding is measured."""
    return (1.5 * torch.randn(shape)).bfloat16().half().double()


def record(name, shapes, op, is_loss=False):
    parameters = dict(op.double().named_parameters()) if isinstance(op, torch.nn.Module) else {}
    for parameter in parameters.values():
        parameter.data = draw(parameter.shape) / (4 if parameter.dim() > 1 else 1)
    inputs = [draw(shape).requires_grad_() for shape in shapes]
    result = op(*inputs)
    out = {f"{name}.result": result}
    if is_loss:
        result.backward()
    else:
        out[f"{name}.weights"] = draw(result.shape)
        (result * out[f"{name}.weights"]).mean().backward()
    for i, x in enumerate(inputs):
        out |= {f"{name}.input{i}": x, f"{name}.gradient{i}": x.grad}
    for path, parameter in parameters.items():
        out |= {f"{name}.parameter.{path}": parameter, f"{name}.gradient.{path}": parameter.grad}
    return out


def main():
    out = {}
    for name, (shapes, op) in (LAYERS | LAYER_LOSSES).items():
        torch.manual_seed(zlib.crc32(name.encode()))
        out |= record(name, shapes, op, is_loss=name in LAYER_LOSSES)

    for name, op in EDGES.items():
        x, y = (column.clone().requires_grad_() for column in torch.cartesian_prod(EDGE_VALUES, EDGE_VALUES).T)
        result = op(x, y)
        gradients = torch.autograd.grad(result.sum(), [x, y], materialize_grads=True)
        out |= {"edges.input0": x, "edges.input1": y, f"edges.{name}": torch.stack([result, *gradients])}

    torch.manual_seed(0)
    for name, (shapes, op) in OPS.items():
        out |= record(name, shapes, op)

    for name, (shape, loss) in LOSSES.items():
        out |= record(name, [shape], loss, is_loss=True)

    out["optimizer.start"], out["optimizer.gradients"] = draw([2, 19]), draw([10, 2, 19])
    for name, make in OPTIMIZERS.items():
        first, second = (row.clone().requires_grad_() for row in out["optimizer.start"])
        optimizer = make([{"params": [first]}, {"params": [second], "lr": 0.03, "weight_decay": 0.0}])
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=10)
        for step, gradients in enumerate(out["optimizer.gradients"]):
            # The second tensor starts late, as a thawed layer does.
            first.grad, second.grad = gradients[0].clone(), gradients[1].clone() if step >= 3 else None
            norm = torch.nn.utils.get_total_norm([p.grad for p in (first, second) if p.grad is not None])
            # PyTorch adds 1e-6 to the norm that it divides by; this cancels that.
            torch.nn.utils.clip_grad_norm_([first, second], 8 * (norm.item() + 1e-6) / norm.item())
            optimizer.step()
            schedule.step()
        out[f"{name}.end"] = torch.stack([first, second])

    layer = torch.nn.Linear(19, 2, bias=False).double()
    layer.weight.data = out["optimizer.start"].clone()
    average = swa_utils.AveragedModel(layer, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.75))
    average.update_parameters(layer)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.25)
    for gradient in out["optimizer.gradients"]:
        layer.weight.grad = gradient
        optimizer.step()
        average.update_parameters(layer)
    out["average.end"] = average.module.weight

    for classes in (2, 4):
        scores = torch.randint(0, 3, (60, classes)).double().softmax(-1).float().round(decimals=6)
        labels = torch.randint(0, classes, (60,))
        area = roc_auc_score(labels, scores[:, 1] if classes == 2 else scores, multi_class="ovr")
        out |= {f"auc{classes}.scores": scores, f"auc{classes}.labels": labels}
        out[f"auc{classes}.result"] = torch.tensor(area, dtype=torch.float64)

    targets = torch.randint(0, 5, (60, 3)).double() / 4
    scores = (targets + torch.randint(0, 9, (60, 3)) / 8) / 2
    columns = list(zip(scores.T, targets.T, strict=True))
    results = [
        1 - hamming_loss(targets >= 0.5, scores >= 0.5),
        roc_auc_score(targets >= 0.5, scores),
        mean_squared_error(targets, scores) ** 0.5,
        *(sum(measure(*column).statistic for column in columns) / 3 for measure in (pearsonr, spearmanr)),
    ]
    out |= {"targets.scores": scores, "targets.targets": targets}
    out["targets.result"] = torch.tensor(results, dtype=torch.float64)

    tensors = {name: value.detach().double().contiguous().clone() for name, value in out.items()}
    save_file(tensors, Path(__file__).parents[1] / "data" / "ops.safetensors")


if __name__ == "__main__":
    main()
