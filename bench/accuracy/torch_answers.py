#!/usr/bin/env python3
"""The PyTorch side of the question answering comparisons. Each command prints one JSON line.

start MODEL DATA FOLDER          writes MODEL with a new head and no dropout, and DATA shuffled as FOLDER/train.jsonl
train FOLDER VALID RATE          one epoch from there, in that order, on the default recipe of answer_questions
compare MODEL DATA PREDICTIONS…  counts the predictions.jsonl files' answers that are not those of transformers
"""

import json
import math
import random
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from torch_finetune import BATCH, PART, make_optimizer, make_schedule
from transformers.data.metrics.squad_metrics import get_raw_scores

LENGTH, OVERLAP, ANSWER_LENGTH = 384, 128, 30
Question = dict[str, Any]
Window = dict[str, Any]


def read_squad(path: str) -> list[Question]:
    articles = json.loads(Path(path).read_text(encoding="utf-8"))["data"]
    return [qa | {"context": p["context"]} for a in articles for p in a["paragraphs"] for qa in p["qas"]]


def windows_of(tokenizer: Any, questions: list[Question]) -> list[Window]:
    encoded = tokenizer(
        [question["question"].strip() for question in questions],
        [question["context"] for question in questions],
        truncation="only_second",
        max_length=LENGTH,
        stride=OVERLAP,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    windows = []
    for i, owner in enumerate(encoded["overflow_to_sample_mapping"]):
        own = [at for at, text in enumerate(encoded.sequence_ids(i)) if text == 1]
        offsets, answer = encoded["offset_mapping"][i], questions[owner]["answers"][0]
        begin, end = answer["answer_start"], answer["answer_start"] + len(answer["text"])
        inside = [at for at in own if offsets[at][1] > begin and offsets[at][0] < end]
        held = offsets[own[0]][0] <= begin and offsets[own[-1]][1] >= end
        inputs = {name: encoded[name][i] for name in tokenizer.model_input_names}
        target = (inside[0], inside[-1]) if held else (0, 0)
        windows.append({"inputs": inputs, "owner": owner, "own": own, "offsets": offsets, "target": target})
    return windows


def logits_of(model: Any, tokenizer: Any, windows: list[Window]) -> Any:
    """[windows, tokens, 2]. Padding takes no part in a softmax, so the loss does not depend on a batch's other rows."""
    batch = tokenizer.pad([window["inputs"] for window in windows], return_tensors="pt")
    output = model(**batch)
    logits = torch.stack([output.start_logits, output.end_logits], -1)
    return logits.masked_fill(batch["attention_mask"][..., None] == 0, -math.inf)


def answer(model: Any, tokenizer: Any, questions: list[Question]) -> list[str]:
    best = [(-math.inf, "")] * len(questions)
    windows = sorted(windows_of(tokenizer, questions), key=lambda window: len(window["offsets"]))
    for first in range(0, len(windows), PART):
        part = windows[first : first + PART]
        with torch.no_grad():
            all_logits = logits_of(model.eval(), tokenizer, part).double()
        for window, logits in zip(part, all_logits, strict=True):
            own, offsets, owner = window["own"], window["offsets"], window["owner"]
            sums = logits[own, 0, None] + logits[None, own, 1]
            sums[~torch.ones_like(sums, dtype=torch.bool).triu().tril(ANSWER_LENGTH - 1)] = -math.inf
            start, end = divmod(sums.argmax().item(), len(own))
            text = questions[owner]["context"][offsets[own[start]][0] : offsets[own[end]][1]]
            best[owner] = max(best[owner], (sums.max().item(), text.strip()))
    return [text for _, text in best]


def official_scores(questions: list[Question], answers: list[str]) -> dict[str, float]:
    examples = [SimpleNamespace(qas_id=i, answers=question["answers"]) for i, question in enumerate(questions)]
    exact, f1 = get_raw_scores(examples, dict(enumerate(answers)))
    return {"exact_match": sum(exact.values()) / len(exact), "f1": sum(f1.values()) / len(f1)}


def load(name: str, **settings: float) -> tuple[Any, Any]:
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name, **settings)
    return model, transformers.AutoTokenizer.from_pretrained(name)


def start(name: str, data: str, folder: str) -> None:
    torch.manual_seed(1)
    for part in load(name, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0):
        part.save_pretrained(folder)
    questions = read_squad(data)
    random.Random(1).shuffle(questions)
    (Path(folder) / "train.jsonl").write_text("".join(json.dumps(question) + "\n" for question in questions))
    print(json.dumps({"questions": len(questions)}))


def train(folder: str, valid: str, rate: str) -> None:
    model, tokenizer = load(folder)
    lines = (Path(folder) / "train.jsonl").read_text().splitlines()
    windows = windows_of(tokenizer, [json.loads(line) for line in lines])
    optimizer = make_optimizer(model.train(), float(rate))
    steps = math.ceil(len(windows) / BATCH)
    schedule = make_schedule(optimizer, steps)
    total = 0.0
    for first in range(0, len(windows), BATCH):
        batch = sorted(windows[first : first + BATCH], key=lambda window: len(window["offsets"]))
        for at in range(0, len(batch), PART // 2):
            part = batch[at : at + PART // 2]
            targets = torch.tensor([window["target"] for window in part])
            loss = torch.nn.functional.cross_entropy(logits_of(model, tokenizer, part), targets, reduction="sum") / 2
            (loss / len(batch)).backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if first // BATCH % 20 == 0:
            print(f"step {first // BATCH + 1}/{steps}", file=sys.stderr, flush=True)
    questions = read_squad(valid)
    scores = official_scores(questions, answer(model, tokenizer, questions))
    print(json.dumps({"train_windows": len(windows), "steps": steps, "train_loss": total / len(windows), **scores}))


def compare(name: str, data: str, *files: str) -> None:
    questions = read_squad(data)
    theirs = answer(*load(name), questions)
    report: dict[str, Any] = {"questions": len(questions), "transformers": official_scores(questions, theirs)}
    for file in files:
        with open(file, encoding="utf-8") as lines:
            ours = [json.loads(line)["answer"] for line in lines]
        other = sum(a != b for a, b in zip(ours, theirs, strict=True))
        report[Path(file).parent.name] = {"other_answers": other, **official_scores(questions, ours)}
    print(json.dumps(report))


if __name__ == "__main__":
    commands: dict[str, Any] = {"start": start, "train": train, "compare": compare}
    if len(sys.argv) < 5 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
