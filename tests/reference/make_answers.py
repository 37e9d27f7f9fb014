#!/usr/bin/env python3
"""Writes tests/data/answers.safetensors and answers.json: span heads on the tiny models, and SQuAD's scores."""

import json
import random
from types import SimpleNamespace

import torch
import transformers
from make_bert import CONFIGS, DATA, gradients_of, run
from safetensors.torch import load_file, save_file
from transformers.data.metrics.squad_metrics import get_raw_scores

EXAMPLES = 6
PIECES = ["the", "The", "a", "AN", "then", "cat", "Cat", "é", "É", "1", "²", "ΟΔΟΣ", "οδος", "İ", "i\u0307", "中"]
JOINTS = [" ", " ", " ", "", "-", "_", ".", "\u2013", "\u00a0", "\n", "\x1c", "\u0301", "\u2019"]


def span_results(name):
    torch.manual_seed(0)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(DATA / name, initializer_range=0.2, num_labels=2)
    torch.nn.init.normal_(model.qa_outputs.bias)
    model.double().eval()
    stored = load_file(DATA / f"{name}.safetensors")
    logits, positions, loss = [], [], 0
    # One at a time, since transformers lets padding take part in the loss.
    for row in range(EXAMPLES):
        real = stored["attention_mask"][row].bool()
        batch = {key: stored[key][row][real].long()[None] for key in ("input_ids", "token_type_ids") if key in stored}
        positions.append(torch.randint(0, int(real.sum()), (2,)))
        output = run(model, batch | {"start_positions": positions[-1][:1], "end_positions": positions[-1][1:]})
        logits.append(torch.stack([output.start_logits[0], output.end_logits[0]], 1))
        loss = loss + output.loss / EXAMPLES
    loss.backward()
    head = {f"qa_outputs.{key}": value for key, value in model.qa_outputs.named_parameters()}
    results = {"logits": torch.cat(logits), "positions": torch.stack(positions), "loss": loss}
    results |= head | {"gradients": gradients_of(model)[::13]}
    return {f"{name}.{key}": value.detach().float().contiguous() for key, value in results.items()}


def score_cases():
    draw = random.Random(0)

    def joined(pieces):
        return "".join(piece + draw.choice(JOINTS) for piece in pieces)

    for _ in range(200):
        pieces = draw.choices(PIECES, k=draw.randint(0, 4))
        references = [joined(p for p in pieces if draw.random() < 0.9) for _ in range(draw.randint(0, 3))]
        example, prediction = SimpleNamespace(qas_id=0, answers=[{"text": text} for text in references]), joined(pieces)
        exact, f1 = get_raw_scores([example], {0: prediction})
        yield [prediction, references, exact[0], f1[0]]


if __name__ == "__main__":
    save_file(
        {key: value for name in CONFIGS for key, value in span_results(name).items()}, DATA / "answers.safetensors"
    )
    (DATA / "answers.json").write_text(json.dumps(list(score_cases())) + "\n")
