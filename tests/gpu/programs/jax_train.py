"""Fits a small network with JAX, and prints its losses."""

import os

os.environ["XLA_FLAGS"] = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["JAX_PLATFORMS"] = "cuda"

import jax  # noqa: E402
import numpy as np  # noqa: E402

random = np.random.default_rng(1)
inputs, targets, first, second = (random.standard_normal((256, 256), np.float32) for _ in range(4))


def loss_of(weights):
    return ((jax.nn.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2).mean()


@jax.jit
def step(weights):
    loss, gradients = jax.value_and_grad(loss_of)(weights)
    return loss, jax.tree.map(lambda weight, gradient: weight - 0.1 * gradient, weights, gradients)


weights = [first / 16, second / 16]
for _ in range(10):
    loss, weights = step(weights)
    print(float(loss))
