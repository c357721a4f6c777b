"""Trains a small transformer, and prints its losses. With "graph", on streams and in a graph."""

import os
import sys

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch  # noqa: E402

torch.use_deterministic_algorithms(True)
torch.manual_seed(1)
layer = torch.nn.TransformerEncoderLayer(128, 4, 256, dropout=0.0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
inputs = torch.randn(8, 32, 128, device="cuda")
targets = torch.randn(8, 32, 128, device="cuda")


def step():
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    return loss.detach()


def train_eagerly(steps):
    for _ in range(steps):
        optimizer.zero_grad(set_to_none=True)
        print(step().item())


def pass_between_streams():
    streams = [torch.cuda.Stream() for _ in range(4)]
    value = torch.randn(512, 512, device="cuda")
    previous = torch.cuda.current_stream()
    for index in range(200):
        stream = streams[index % len(streams)]
        stream.wait_stream(previous)
        value.record_stream(stream)
        with torch.cuda.stream(stream):
            value = torch.tanh(value @ value.T / 16 + value)
        previous = stream
    torch.cuda.synchronize()
    print(value.double().sum().item())


def train_in_a_graph():
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        train_eagerly(3)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    optimizer.zero_grad(set_to_none=True)
    with torch.cuda.graph(graph):
        loss = step()
    for _ in range(5):
        graph.replay()
        print(loss.item(), torch.ones(8, 32, 128, device="cuda").sum().item())


if sys.argv[1:] == ["graph"]:
    pass_between_streams()
    train_in_a_graph()
else:
    train_eagerly(10)
print(torch.cuda.max_memory_allocated() > 0)
