"""Changes GL buffers through both of PyCUDA's families: pycuda_gl.py WINDOW_LIBRARY."""

import ctypes
import sys

window = ctypes.CDLL(sys.argv[1])
window.window_open(None)

import pycuda.gl.autoinit  # noqa: E402
from pycuda.compiler import SourceModule  # noqa: E402

KERNEL = (
    "__global__ void add(unsigned *to, unsigned *from) { to[threadIdx.x] += from[threadIdx.x]; }"
)
add = SourceModule(KERNEL).get_function("add")
add.prepare("PP")

buffers = [window.buffer_of_words(256, seed) for seed in (1000, 50)]
modern = pycuda.gl.RegisteredBuffer(buffers[0])
legacy = pycuda.gl.BufferObject(buffers[1])
for step in range(3):
    first, second = modern.map(), legacy.map()
    pointers = [first.device_ptr_and_size()[0], second.device_ptr()]
    add.prepared_call((1, 1), (128, 1, 1), *(pointers[::-1] if step == 2 else pointers))
    first.unmap()
    second.unmap()
print(*(window.word_of_buffer(buffer, index) for buffer in buffers for index in (1, 200)))
modern.unregister()
legacy.unregister()
