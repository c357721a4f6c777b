"""Computes on arrays of changing size with CuPy. With "async", on the driver's memory pool."""

import sys

import cupy

if sys.argv[1:] == ["async"]:
    cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)
for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
    with stream:
        for size in (1_000, 3_000_000, 50_000, 20_000_000):
            values = cupy.arange(size, dtype=cupy.int64)
            print(int((values * values % 1009).sum()))
