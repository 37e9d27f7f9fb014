#!/usr/bin/env python3
"""Works a run's metrics out again from the files that it wrote, and fails if any differs from its line of JSON."""

import argparse
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn
from transformers.data.metrics.squad_metrics import squad_evaluate

Metrics = dict[str, float]


def by_class(report: dict[str, Any], names: list[str]) -> Metrics:
    keys = {"precision": "precision", "recall": "recall", "f1": "f1-score", "examples": "support"}
    return {f"classes.{name}.{ours}": report[name][theirs] for name in names for ours, theirs in keys.items()}


def of_classes(rows: Any, names: list[str]) -> Metrics:
    truth, labels, scores = rows["true_label"], rows["label"], rows[names].astype(float)
    binary = len(names) == 2
    return {
        "accuracy": sklearn.accuracy_score(truth, labels),
        "auc": sklearn.roc_auc_score(truth, scores[names[1]] if binary else scores, multi_class="ovr"),
        "valid_loss": sklearn.log_loss(truth, scores),
        "macro_f1": sklearn.f1_score(truth, labels, average="macro"),
    } | ({"f1": sklearn.f1_score(truth, labels, pos_label=names[1])} if binary else {})


def of_classifier(stem: Path, result: dict[str, Any]) -> Metrics:
    rows = pd.read_csv(stem.with_suffix(".csv"), dtype=str, keep_default_na=False)
    names = sorted(result["classes"])
    found = of_classes(rows, names)
    parts = {f"groups.{name}": own for name, own in (rows.groupby("group") if "group" in rows else [])}
    parts |= {f"folds.{int(fold) - 1}": own for fold, own in (rows.groupby("fold") if "fold" in rows else [])}
    for part, own in parts.items():
        found |= {f"{part}.{name}": value for name, value in of_classes(own, names).items()}
    return found | by_class(sklearn.classification_report(rows["true_label"], rows["label"], output_dict=True), names)


def of_tagger(stem: Path, result: dict[str, Any]) -> Metrics:
    rows = pd.read_json(stem.with_suffix(".jsonl"), lines=True)
    report = seqeval.classification_report(
        list(rows["true_tags"]), list(rows["tags"]), output_dict=True, zero_division=0
    )
    total = report["micro avg"]
    found = {"f1": total["f1-score"], "entity_precision": total["precision"], "entity_recall": total["recall"]}
    return found | {"macro_f1": report["macro avg"]["f1-score"]} | by_class(report, list(result["classes"]))


def of_reader(folder: Path, questions: Path) -> Metrics:
    """By the copy of SQuAD 2.0's official script in `transformers`. The folder's answers are for these questions."""
    articles = json.loads(questions.read_text(encoding="utf-8"))["data"]
    examples = [
        SimpleNamespace(qas_id=qa["id"], answers=qa["answers"])
        for a in articles
        for p in a["paragraphs"]
        for qa in p["qas"]
    ]
    answers, silences = (
        json.loads((folder / name).read_text(encoding="utf-8")) for name in ("official.json", "na_prob.json")
    )
    official = squad_evaluate(examples, answers, silences)
    names = {"exact_match": "exact", "f1": "f1", "answerable_exact_match": "HasAns_exact", "answerable_f1": "HasAns_f1"}
    # Its best_f1 is left out: the search may cut between questions whose scores tie, which no threshold can.
    names |= {"unanswerable_exact_match": "NoAns_exact"}
    return {ours: official[theirs] / 100 for ours, theirs in names.items()}


def look_up(result: Any, path: str) -> Any:
    for key in path.split("."):
        result = result[int(key) if isinstance(result, list) else key]
    return result


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("result", type=Path, help="a file with the run's line of JSON")
    cli.add_argument("--questions", type=Path, help="the SQuAD file that was given to both --valid and --predict")
    args = cli.parse_args()
    result = json.loads(args.result.read_text(encoding="utf-8"))
    stem = Path(result["output"]) / ("out_of_fold" if "folds" in result else "valid_predictions")
    if args.questions:
        theirs = of_reader(stem.parent, args.questions)
    else:
        theirs = (of_tagger if "entity_recall" in result else of_classifier)(stem, result)
    differences = {name: abs(look_up(result, name) - value) for name, value in theirs.items()}
    print(json.dumps({"metrics": len(differences), "largest_difference": max(differences.values())}))
    if wrong := [name for name, difference in differences.items() if not difference < 1e-8]:
        sys.exit(f"these differ: {wrong}")


if __name__ == "__main__":
    main()
