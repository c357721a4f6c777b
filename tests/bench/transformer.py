"""Trains a four-layer transformer. For each line read, prints a step's time and the memory used."""

import statistics
import sys
import time

import torch

torch.manual_seed(1)
layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.Sequential(
    torch.nn.Embedding(8192, 512), torch.nn.TransformerEncoder(layer, 4), torch.nn.Linear(512, 8192)
).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
tokens = torch.randint(8192, (16, 257), device="cuda")


def timed_step():
    start = time.perf_counter_ns()
    optimizer.zero_grad(set_to_none=True)
    logits = model(tokens[:, :-1]).flatten(0, 1)
    torch.nn.functional.cross_entropy(logits, tokens[:, 1:].flatten()).backward()
    optimizer.step()
    torch.cuda.synchronize()
    return time.perf_counter_ns() - start


for line in sys.stdin:
    step_ns = statistics.median(timed_step() for _ in range(int(line)))
    print(step_ns, torch.cuda.max_memory_reserved(), flush=True)
