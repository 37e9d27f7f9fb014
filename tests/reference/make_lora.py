#!/usr/bin/env python3
"""Writes tests/data/tiny-adapter with PEFT, for the tiny DistilBERT, and in lora.safetensors what it computes."""

import peft
import torch
import transformers
from make_bert import DATA
from safetensors.torch import save_file

if __name__ == "__main__":
    torch.manual_seed(0)
    base = transformers.AutoModelForSequenceClassification.from_pretrained(DATA / "tiny-distilbert")
    config = peft.LoraConfig(r=3, lora_alpha=5, target_modules=["q_lin", "lin1"], modules_to_save=["pre_classifier"])
    model = peft.get_peft_model(base, config).eval()
    trained = sorted((name, p) for name, p in model.named_parameters() if p.requires_grad)
    with torch.no_grad():
        for _, parameter in trained:
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.peft_config["default"].base_model_name_or_path = "tiny-distilbert"
    model.save_pretrained(DATA / "tiny-adapter", save_embedding_layers=False)
    (DATA / "tiny-adapter" / "README.md").unlink()

    output = model.double()(input_ids=torch.tensor([[2, 9, 30, 7, 3]]), labels=torch.tensor([1]))
    output.loss.backward()
    gradients = torch.cat([p.grad.flatten() for name, p in trained if "lora_" in name])
    save_file({"logits": output.logits.detach(), "gradients": gradients}, DATA / "lora.safetensors")
