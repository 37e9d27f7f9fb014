#!/usr/bin/env python3
"""Under mpirun, on one machine: the step of steps.cpp with PyTorch's DistributedDataParallel. Prints a JSON line."""

import argparse
import json
import os
import statistics
import time

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bf16", action="store_true", help="faster only on a CPU that has it")
    parser.add_argument("--steps", type=int, default=5)
    flags = parser.parse_args()
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:29511", rank=rank, world_size=ranks)
    model = transformers.BertForSequenceClassification(transformers.BertConfig()).train()
    replica = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=True)

    seconds = []
    for _ in range(flags.steps + 1):
        ids, labels = torch.randint(30522, (16, 128)), torch.full((16,), rank % 2)
        torch.distributed.barrier()
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=flags.bf16):
            loss = replica(ids, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        torch.distributed.barrier()
        seconds.append(time.perf_counter() - start)
    if rank == 0:
        print(json.dumps({"ranks": ranks, "ms": 1000 * statistics.median(seconds[1:]), "torch": torch.__version__}))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
