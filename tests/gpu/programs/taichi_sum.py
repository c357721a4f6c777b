"""Passes host arrays to Taichi kernels, which stages each in stream-ordered memory."""

import numpy as np
import taichi as ti

ti.init(arch=ti.cuda, enable_fallback=False, offline_cache=False, log_level=ti.ERROR)


@ti.kernel
def square_and_sum(values: ti.types.ndarray(dtype=ti.i64, ndim=1)) -> ti.i64:
    total = ti.i64(0)
    for index in values:
        values[index] *= values[index]
        total += values[index]
    return total


for size in range(1000, 50_000, 1000):
    values = np.arange(size, dtype=np.int64)
    expected = values * values
    assert square_and_sum(values) == expected.sum()
    assert (values == expected).all()
print("correct")
