"""Starts NCCL with one rank, and reduces a tensor."""

import torch
import torch.distributed as distributed

device = torch.device("cuda:0")
distributed.init_process_group(
    "nccl", store=distributed.HashStore(), rank=0, world_size=1, device_id=device
)
values = torch.arange(1024, device=device)
distributed.all_reduce(values)
print(values.sum().item())
distributed.destroy_process_group()
