#!/usr/bin/env python3
"""Writes the tiny models in tests/data, and what `transformers` computes with them.

The arguments name the models to write; by default all.
"""

import copy
import sys
from pathlib import Path
from unittest import mock

import torch
import transformers
from safetensors.torch import save_file

DATA = Path(__file__).parents[1] / "data"
LETTERS = "abcdefghijklmnopqrstuvwxyz"
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *("##" + letter for letter in LETTERS)]
SHARED = {"vocab_size": len(VOCABULARY), "max_position_embeddings": 40, "num_labels": 5}
LIKE_ROBERTA = SHARED | {
    "hidden_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "intermediate_size": 24,
    "type_vocab_size": 1,
    "layer_norm_eps": 1e-5,
}
CONFIGS = {
    # Its heads of 32 reach the tensor-core kernel, and DistilBERT's heads of 8 the general one.
    "tiny-bert": transformers.BertConfig(
        hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=40, **SHARED
    ),
    "tiny-distilbert": transformers.DistilBertConfig(dim=24, n_layers=2, n_heads=3, hidden_dim=40, **SHARED),
    "tiny-roberta": transformers.RobertaConfig(**LIKE_ROBERTA | {"max_position_embeddings": 42}),
    "tiny-xlm-roberta": transformers.XLMRobertaConfig(
        **LIKE_ROBERTA | {"max_position_embeddings": 44, "pad_token_id": 3}
    ),
    "tiny-xlnet": transformers.XLNetConfig(
        vocab_size=len(VOCABULARY), num_labels=5, d_model=24, n_layer=2, n_head=3, d_inner=40
    ),
}
STEPS, STEP_BATCH = 10, 3


def run(model, batch, rows=slice(None)):
    # XLNet makes its sinusoids with float(), whatever its own type.
    widen = torch.Tensor.double if model.dtype == torch.float64 else torch.Tensor.float
    with mock.patch.object(torch.Tensor, "float", widen):
        return model(**{key: value[rows] for key, value in batch.items()}, output_hidden_states=True)


def gradients_of(model):
    parts = [torch.zeros_like(p) if p.grad is None else p.grad for _, p in sorted(model.named_parameters())]
    return torch.cat([part.double().flatten() for part in parts])


def write_xlnet_tokenizer(folder):
    special = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    pieces = ["▁", *LETTERS, *("▁" + letter for letter in LETTERS)][: len(VOCABULARY) - len(special)]
    tokenizer = transformers.XLNetTokenizer(vocab=[(token, -1.0) for token in special + pieces], do_lower_case=True)
    tokenizer.save_pretrained(folder)
    return tokenizer


def results(model, batch, dtype, scale=1.0):
    model = copy.deepcopy(model).to(dtype)
    output = run(model, batch)
    (output.loss * scale).backward()
    return output, gradients_of(model) / scale


def rms(x):
    return x.double().square().mean().sqrt()


def trained_change(model, batch, make_optimizer):
    trained = copy.deepcopy(model).double()
    optimizer = make_optimizer(trained.parameters())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min((done + 1) / 2, (STEPS - done) / 8))
    losses = []
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = run(trained, batch, slice(step * STEP_BATCH, (step + 1) * STEP_BATCH)).loss
        loss.backward()
        norm = torch.nn.utils.get_total_norm([gradients_of(trained)]).item()
        # PyTorch adds 1e-6 to the norm that it divides by; this cancels that.
        torch.nn.utils.clip_grad_norm_(trained.parameters(), (norm + 1e-6) / norm)
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())
    before = dict(model.named_parameters())
    change = torch.cat([(p - before[name]).flatten() for name, p in sorted(trained.named_parameters())])
    return torch.stack(losses), change.float()


def move_relu_edges(model, batch):
    """Puts each of the head's ReLU edges in the widest gap between the examples.

    A rounding that crosses an edge switches a whole gradient on or off, in PyTorch as in any library. That is chance,
    and would drown the rounding errors that the tests compare.
    """
    layer = model.pre_classifier
    with torch.no_grad():
        inputs = layer(run(model, batch).hidden_states[-1][:, 0]).sort(0).values
        widest = inputs.diff(dim=0).argmax(0, keepdim=True)
        layer.bias -= ((inputs.gather(0, widest) + inputs.gather(0, widest + 1)) / 2)[0]


def write(name, config):
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    with torch.no_grad():
        # Far from the usual start, so that biases, scales and attention patterns all matter.
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))

    lengths = torch.tensor([40, 1, *torch.randint(2, 12, (STEPS * STEP_BATCH - 2,))])
    mask = torch.arange(40) < lengths[:, None]
    if config.model_type == "xlnet":
        mask = mask.flip(1)
    batch = {
        "input_ids": torch.randint(config.pad_token_id + 1, len(VOCABULARY), mask.shape).where(
            mask, config.pad_token_id
        ),
        "attention_mask": mask.long(),
        "labels": torch.randint(0, 5, lengths.shape),
    }
    if config.model_type == "bert":
        batch["token_type_ids"] = torch.randint(0, 2, mask.shape) * mask
    if config.model_type == "xlnet":
        batch["token_type_ids"] = torch.randint(0, 3, mask.shape).where(mask, 3)
    if config.model_type == "distilbert":
        move_relu_edges(model, batch)
    model.save_pretrained(DATA / name)
    out = {key: value.half() for key, value in batch.items()}
    if config.model_type == "xlnet":
        tokenizer = write_xlnet_tokenizer(DATA / name)
        pair = tokenizer("a", "b", padding="max_length", max_length=7, return_token_type_ids=True, return_tensors="pt")
        pair["token_type_ids"][pair["attention_mask"] == 0] = 3  # As XLNet's authors pad.
        out |= {f"pair.{key}": value.half() for key, value in pair.items()}
        out["pair.logits"] = run(copy.deepcopy(model).double(), pair).logits
    else:
        (DATA / name / "vocab.txt").write_text("\n".join(VOCABULARY) + "\n")
    if "roberta" in name:
        (DATA / name / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}\n')

    exact, gradients = results(model, batch, torch.float64)
    out |= {"logits": exact.logits, "loss": exact.loss, "gradients": gradients.float()}
    for layer, state in enumerate(exact.hidden_states):
        out[f"hidden{layer}"] = state[mask][:, :8].float()
    single, single_gradients = results(model, batch, torch.float32)
    for precision, dtype, scale in (("fp16", torch.float16, 1024), ("bf16", torch.bfloat16, 1)):
        cast, cast_gradients = results(model, batch, dtype, scale)
        out[f"{precision}.logits_error"] = rms(cast.logits - single.logits)
        out[f"{precision}.gradients_error"] = rms(cast_gradients - single_gradients)
    out["adamw.losses"], out["adamw.change"] = trained_change(model, batch, lambda p: torch.optim.AdamW(p, 1e-3))
    out["sgd.losses"], out["sgd.change"] = trained_change(model, batch, lambda p: torch.optim.SGD(p, 0.05, 0.9))
    save_file({key: value.detach().contiguous() for key, value in out.items()}, DATA / f"{name}.safetensors")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or CONFIGS:
        write(chosen, CONFIGS[chosen])
