"""Runs out of memory on the simulated driver, in the ways that frameworks do: memory.py CASE.

No framework is here: copies of plugins/allocating.c, and one-line modules, have their file names.
A comment names each line that a test expects to be told of.
"""

import mmap
import os
import resource
import shutil
import signal
import sys
import time
from ctypes import CDLL, byref, c_size_t, c_uint32, c_uint64, c_void_p, cast
from pathlib import Path

MIB, GIB = 1 << 20, 1 << 30
NO_LOCATION, DEVICE, HOST_NUMA = 0, 1, 3
PINNED, MANAGED = 1, 2
cuda = CDLL("libcuda.so.1")


def must(result):
    if result != 0:
        sys.exit(1)


def start(device=0):
    must(cuda.cuInit(0))
    must(cuda.cuDevicePrimaryCtxRetain(byref(context := c_uint64()), device))
    must(cuda.cuCtxSetCurrent(context))


def library(name):
    path = Path("site-packages", name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(os.environ["BUILD"], "tests/e2e/plugins/allocating.so"), path)
    loaded = CDLL(str(path))
    loaded.allocate.argtypes = loaded.reserve.argtypes = [c_size_t]
    return loaded


def installed(path, name):
    """A function of a package, which calls its first argument with the rest."""
    scope = {}
    source = f"def {name}(function, *args): return function(*args)"
    exec(compile(source, f"/venv/site-packages/{path}", "exec"), scope)
    return scope[name]


def pytorch():
    """It allocates through a shared runtime."""
    library("torch/lib/libc10_cuda.so")
    return library("nvidia/libcudart.so.13").allocate


def mark(label):
    CDLL(None).cudafix_mark(label.encode())


def plain(size):
    must(cuda.cuMemAlloc_v2(byref(address := c_uint64()), c_size_t(size)))  # plain
    return address


def leak(pause="0"):
    """Each step is over 5% of the leak, or a preemption near its end would look like a plateau."""
    allocate = pytorch()
    must(library("nvidia/libcublas.so.13").allocate(GIB))  # workspace
    must(allocate(10 * GIB))  # weights
    for step in range(1000):
        if step % 2 == 0:
            mark(f"epoch {step // 2}")
        must(cuda.cuMemFree_v2(plain(2 * MIB)))
        must(allocate(4 * GIB))  # leak
        time.sleep(float(pause))


def dump_then_free():
    address = plain(GIB)
    must(CDLL(None).cudafix_dump() or cuda.cuMemFree_v2(address))


def killed():
    allocate = pytorch()
    must(allocate(9 * GIB))  # before the flood
    mark("before the flood")
    for step in range(20000):
        must(cuda.cuMemFree_v2(plain(20 * GIB if step == 7777 else MIB)))
        mark(f"step {step}")
    os.kill(os.getpid(), signal.SIGKILL)


def two_paths():
    allocate = pytorch()

    def layer(through):
        must(through(allocate, GIB))  # layer

    layer(installed("torch/a.py", "forward"))
    layer(installed("torch/b.py", "forward"))


def many_lines():
    allocate = pytorch()
    exec("allocate(2 << 20)\n" * 1500, {"allocate": allocate})


def load():
    allocate, apply = pytorch(), installed("torch/nn/modules/module.py", "_apply")
    while True:
        must(apply(allocate, GIB))


def load_then_ask():
    allocate = pytorch()
    for _ in range(78):
        must(allocate(GIB))
    must(allocate(2 * GIB))


def peak_from_nothing():
    allocate = pytorch()
    must(cuda.cuMemFree_v2(plain(GIB)))
    time.sleep(0.7)
    must(allocate(50 * GIB))
    must(allocate(40 * GIB))


def peak():
    allocate = pytorch()
    must(allocate(20 * GIB))
    time.sleep(2)
    while True:
        must(allocate(2 * GIB))


def preallocate(name):
    must(library(name).allocate(60 * GIB))
    must(pytorch()(30 * GIB))


def jax_alone():
    allocate = library("jax_plugins/xla_cuda13/xla_cuda_plugin.so").allocate
    must(allocate(60 * GIB) or allocate(30 * GIB))


def vllm():
    allocate, cache = pytorch(), installed("vllm/worker.py", "allocate_kv_cache")
    for _ in range(36):
        must(cache(allocate, 2 * GIB))
    must(library("nvidia/libnccl.so.2").allocate(8 * GIB))


def vllm_gives_up():
    library("vllm/_C.abi3.so")
    must(cuda.cuMemGetInfo_v2(byref(free := c_size_t()), byref(total := c_size_t())))
    must(free.value < 0.9 * total.value)


def full(name):
    allocate = library(name).allocate
    must(allocate(78 * GIB) or allocate(2 * GIB))


def reserve(name):
    must(library(name).reserve(32 * GIB))


def reserve_for_ever():
    while True:
        must(cuda.cuMemAddressReserve(byref(c_uint64()), c_size_t(1 << 40), c_size_t(0), None, 0))


def new_stream():
    must(cuda.cuStreamCreate(byref(stream := c_uint64()), 1))
    return stream


def ordered(size, stream):
    must(cuda.cuMemAllocAsync(byref(c_uint64()), c_size_t(size), stream))


def capture(size):
    stream, other = new_stream(), new_stream()
    must(cuda.cuStreamBeginCapture_v2(stream, 2))
    ordered(size, stream)
    must(cuda.cuDeviceGetDefaultMemPool(byref(pool := c_uint64()), 0))
    must(cuda.cuMemAllocFromPoolAsync(byref(c_uint64()), c_size_t(size), pool, stream))
    ordered(GIB, other)
    must(cuda.cuStreamEndCapture(stream, byref(graph := c_uint64())))
    must(cuda.cuGraphDestroy(graph))


def captured():
    capture(15 * GIB)
    plain(70 * GIB)
    plain(20 * GIB)


def layers():
    for _ in range(32):
        plain(GIB)


def small_then_large():
    for size in [100 * MIB] * 10 + [79 * GIB]:
        plain(size)


def refused_then(success):
    plain(70 * GIB)
    cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(20 * GIB))
    if success == "managed":
        must(cuda.cuMemAllocManaged(byref(c_uint64()), c_size_t(3 * GIB), 1))
    elif success == "captured":
        capture(3 * GIB)
    else:
        start(1)
        plain(3 * GIB)
    sys.exit(1)


def other_stream(last):
    start(1)
    stream = new_stream()
    must(cuda.cuDeviceGetDefaultMemPool(byref(pool := c_uint64()), 1))
    start(0)
    ordered(40 * GIB, stream)
    must(cuda.cuMemAllocFromPoolAsync(byref(c_uint64()), c_size_t(20 * GIB), pool, stream))
    if last == "ordered":
        ordered(30 * GIB, stream)
    start(1)
    plain(30 * GIB)


def only_stream_on_gpu_1(context="primary"):
    """Leaves no context current."""
    if context == "primary":
        start(1)
    else:
        must(cuda.cuInit(0) or cuda.cuCtxCreate_v2(byref(c_uint64()), 0, 1))
    stream = new_stream()
    must(cuda.cuCtxSetCurrent(None))
    return stream


def stream_alone_on_gpu_1(context):
    stream = only_stream_on_gpu_1(context)
    cuda.cuMemAllocAsync(byref(c_uint64()), c_size_t(1000 * GIB), stream)
    for _ in range(3):
        ordered(30 * GIB, stream)


def graph_alone_on_gpu_1(held):
    stream = only_stream_on_gpu_1()
    ordered(int(held) * GIB, stream)
    must(cuda.cuStreamBeginCapture_v2(stream, 2))
    ordered(40 * GIB, stream)
    must(cuda.cuStreamEndCapture(stream, byref(graph := c_uint64())))
    start(1)
    must(cuda.cuGraphInstantiateWithFlags(byref(executable := c_uint64()), graph, c_uint64()))
    must(cuda.cuCtxSetCurrent(None))
    must(cuda.cuGraphLaunch(executable, stream))


def limited_alone_on_gpu_1():
    stream = only_stream_on_gpu_1()
    ordered(79 * GIB, stream)
    limit = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE + 100 * GIB
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    ordered(600 * MIB, stream)


def physical(size, device):
    props = (c_uint32 * 8)(PINNED, 0, DEVICE, device)
    return cuda.cuMemCreate(byref(c_uint64()), c_size_t(size), props, c_uint64())


def idle_alone_on_gpu_1():
    stream = only_stream_on_gpu_1("created")
    must(cuda.cuMemAllocAsync(byref(address := c_uint64()), c_size_t(60 * GIB), stream))
    must(cuda.cuMemFreeAsync(address, stream))
    must(physical(30 * GIB, 1))


def physical_elsewhere(*sizes):
    must([physical(int(size) * GIB, 1) for size in sizes][-1])


def full_then_elsewhere():
    plain(70 * GIB)
    must(physical(70 * GIB, 1))
    physical(20 * GIB, 0)
    must(physical(30 * GIB, 1))


def pool_of_other_gpu():
    start(1)
    plain(70 * GIB)
    start(0)
    must(cuda.cuDeviceGetDefaultMemPool(byref(pool := c_uint64()), 1))
    from_pool(20 * GIB, pool)


def from_pool(size, pool):
    must(cuda.cuMemAllocFromPoolAsync(byref(c_uint64()), c_size_t(size), pool, new_stream()))


def new_pool(location_type, allocation_type=PINNED):
    props = (c_uint32 * 22)(allocation_type, 0, location_type)
    must(cuda.cuMemPoolCreate(byref(pool := c_uint64()), props))
    return pool


def pool_without_context(last):
    must(cuda.cuDeviceGetDefaultMemPool(byref(pool := c_uint64()), 1))
    from_pool(70 * GIB, pool)
    plain(60 * GIB)
    plain(30 * GIB) if last == "plain" else from_pool(30 * GIB, pool)


def host_pool():
    plain(2 * MIB)
    from_pool(64 * MIB, new_pool(HOST_NUMA))


def managed_pool():
    plain(2 * MIB)
    from_pool(64 * MIB, new_pool(NO_LOCATION, MANAGED))


def replaced_pool():
    stream = new_stream()
    must(cuda.cuMemAllocAsync(byref(address := c_uint64()), c_size_t(60 * GIB), stream))
    must(cuda.cuMemFreeAsync(address, stream))
    must(cuda.cuDeviceSetMemPool(0, new_pool(DEVICE)))
    plain(30 * GIB)


def graph_allocates():
    must(cuda.cuMemGetInfo_v2(byref(c_size_t()), byref(total := c_size_t())))
    stream = new_stream()
    must(cuda.cuStreamBeginCapture_v2(stream, 2))
    ordered(total.value // 4 * 3, stream)
    must(cuda.cuStreamEndCapture(stream, byref(graph := c_uint64())))
    must(cuda.cuGraphInstantiateWithFlags(byref(executable := c_uint64()), graph, c_uint64(0)))
    must(cuda.cuGraphLaunch(executable, stream) or cuda.cuStreamSynchronize(stream))
    plain(total.value // 2)


def refused_free():
    address = c_uint64()
    must(cuda.cuMemAllocAsync(byref(address), c_size_t(60 * GIB), new_stream()))  # not freed
    time.sleep(0.3)
    cuda.cuCtxSetCurrent(None)
    must(cuda.cuMemFreeAsync(address, None) == 0)
    start()
    plain(30 * GIB)


def reopened():
    """Another mapping may take the address first. Prints the GiB of liba.so, one for each try."""
    for tries in range(1, 9):
        first = library("liba.so")
        address = cast(first.allocate, c_void_p).value
        must(first.allocate(GIB))
        CDLL(None).dlclose(c_void_p(first._handle))
        second = library("libb.so")
        if cast(second.allocate, c_void_p).value == address:
            print(tries)
            must(second.allocate(70 * GIB))
            plain(30 * GIB)
        CDLL(None).dlclose(c_void_p(second._handle))


def sliding_window():
    window = []
    for _ in range(40):
        if len(window) == 20:
            must(cuda.cuMemFree_v2(window.pop(0)))
        window.append(plain(3 * GIB))
        time.sleep(0.02)
    must(cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(25 * GIB)))


def leak_then_ask():
    allocate = pytorch()
    for _ in range(70):
        must(allocate(GIB))  # kept
        time.sleep(0.01)
    must(allocate(10 * GIB))


def under_parent():
    held = os.pipe()
    if os.fork() == 0:
        os.read(held[0], 1)
        start()
        plain(50 * GIB)
    start()
    plain(40 * GIB)
    os.write(held[1], b".")
    os.wait()


if sys.argv[1] != "under_parent" and not sys.argv[1].endswith("_alone_on_gpu_1"):
    start()
globals()[sys.argv[1]](*sys.argv[2:])
