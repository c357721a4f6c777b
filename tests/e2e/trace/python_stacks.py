"""Launches kernels from Python in the way that a case says: python_stacks.py CASE [ARGUMENT].

Each launch has a number of its own for a grid, and expect() writes to expected.jsonl what Python
itself says that its stack is. check_stacks.py holds the trace to that.
"""

import _thread
import atexit
import ctypes
import itertools
import json
import marshal
import os
import sys
import threading
import time

PTX = b".version 6.0\n.visible .entry fill(.param .u64 a, .param .u64 b, .param .u64 c) { ret; }"
UNCHECKED = 1

cuda = ctypes.CDLL("libcuda.so.1")
context, module, kernel, memory, zero = (ctypes.c_void_p() for _ in range(5))
params = (ctypes.c_void_p * 3)(*map(ctypes.addressof, [memory, zero, zero]))
grids = itertools.count(UNCHECKED + 1)
grids_lock = threading.RLock()
expected = os.open("expected.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
launch = cuda.cuLaunchKernel


def start():
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == cuda.cuModuleLoadData(ctypes.byref(module), PTX) == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"fill") == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(memory), 4) == 0


def arguments(grid=UNCHECKED):
    return kernel, grid, 1, 1, 1, 1, 1, 0, None, params, None


def expect():
    """The arguments of a launch that is on the same line as this call."""
    frames = []
    frame = sys._getframe(1)
    while frame:
        frames.append([frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name])
        frame = frame.f_back
    with grids_lock:
        grid = next(grids)
    os.write(expected, json.dumps([os.getpid(), grid, frames]).encode() + b"\n")
    return arguments(grid)


def step():
    launch(*expect())


def descend(depth, work=step):
    return descend(depth - 1, work) if depth else work()


def in_context(work):
    cuda.cuCtxSetCurrent(context)
    work()


def on_threads(count, work):
    threads = [threading.Thread(target=in_context, args=[work]) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_source(source, file):
    exec(compile(source, file, "exec"), dict(globals()))


class Launcher:
    def __init__(self):
        launch(*expect())

    @property
    def attribute(self):
        return launch(*expect())

    def __getitem__(self, index):
        return launch(*expect())

    def __del__(self):
        launch(*expect())


def generate():
    yield launch(*expect())
    try:
        yield from (launch(*expect()) for _ in range(2))
    finally:
        launch(*expect())


def case_shapes():
    """Often enough for the interpreter to specialize each call."""
    for _ in range(70):
        step()
        launcher = Launcher()
        assert launcher.attribute == launcher[0] == 0
        del launcher
        assert list(generate()) == [0, 0, 0]
        unfinished = generate()
        next(unfinished), next(unfinished), unfinished.close()
        sorted([1], key=lambda _: [launch(*expect()) for _ in range(2)])

    class Body:
        launch(*expect())


def case_lines():
    """Steps of every size, forwards and backwards, and long lines."""
    call = "launch(*expect())"
    for gap in 0, 1, 2, 3, 31, 32, 127, 128, 255, 256, 3000, 70000:
        blank = "\n" * gap
        padding = "x = [" + "id(0), " * min(gap, 300) + "]; "
        body = f"for _ in range(2):\n{blank} {padding}{call}\n{blank} max({blank}step() or 0, 1)\n"
        run_source(f"{body}{blank}id({blank}{call}\n{blank})\n(step(\n{blank}))", "/app/lines.py")


def case_coroutines():
    import asyncio

    async def stream():
        for _ in range(2):
            await asyncio.sleep(0)
            yield launch(*expect())

    async def consume():
        async for _ in stream():
            step()

    async def gather():
        await asyncio.gather(consume(), consume())

    # In debug mode, which -X dev turns on, asyncio warns of any step that takes 0.1 s.
    asyncio.run(gather(), debug=False)


def case_traced():
    def trace(frame, event, argument):
        if frame.f_code.co_name == "descend":
            launch(*expect())
            return trace

    for install in sys.settrace, sys.setprofile:
        install(trace)
        descend(2)
        install(None)
    if hasattr(sys, "monitoring"):
        monitoring = sys.monitoring
        monitoring.use_tool_id(3, "test")
        monitoring.register_callback(3, monitoring.events.LINE, lambda code, line: step())
        monitoring.set_local_events(3, descend.__code__, monitoring.events.LINE)
        descend(2)


def case_reuse():
    """Each round frees its code, and the next differs from it in one thing only."""
    addresses = []
    for i in range(400):
        file, name, line, gap = (i // 4 if i % 4 == part else 0 for part in range(4))
        source = "\n" * line + f"def f{name:03}():\n" + "\n" * gap + " launch(*expect())"
        code = compile(source, f"/lib/site-packages/m{file:03}.py", "exec")
        if i % 8 >= 4:
            code = marshal.loads(marshal.dumps(code))
        names = {}
        exec(code, globals(), names)
        function = names.popitem()[1]
        addresses.append(id(function.__code__))
        function()
        del code, function
    assert len(set(addresses)) < len(addresses), "no address was used again"


def case_names():
    class Text(str):
        pass

    home = os.environ["HOME"]
    odd = "é", "训练", "🙂", "x\udcff", "\ud800", "a\0b", 'q"\\\n'
    files = [f"/app/{text}.py" for text in odd] + [
        f"{home}/a.py",
        f"{home}x/a.py",
        f"/x{home}/a",
        "",
    ]
    for file, name in zip(files, itertools.cycle(odd)):
        for kind in str, Text:
            code = step.__code__.replace(co_filename=kind(file), co_name=kind(name))
            type(step)(code, globals())()


def case_deep():
    for depth in *range(120, 130), 900:
        descend(depth)


def case_threads():
    on_threads(20, lambda: [descend(depth % 5) for depth in range(30)])


def case_repeats():
    for _ in range(200):
        descend(3)


def case_full():
    for i in range(401):
        if i % 400 == 0:
            step()
        else:
            run_source("descend(100, lambda: launch(*arguments()))", f"/app/{i}.py")


def case_failure():
    assert cuda.cuDeviceGetCount(None) != 0


def case_native_thread(plugin):
    """As in a backward pass, a thread of a library's own calls the driver, and a Python hook."""
    libc = ctypes.CDLL(None)
    routine = ctypes.CDLL(plugin).call_around
    hook = ctypes.CFUNCTYPE(None)(lambda: in_context(cuda.cuCtxSynchronize))
    thread = ctypes.c_void_p()
    for work in step, lambda: descend(1):
        work()
        assert libc.pthread_create(ctypes.byref(thread), None, routine, hook) == 0
        libc.pthread_join(thread, None)


def case_callbacks(count):
    """How many atexit functions the shim adds, once that many threads have called."""
    before = atexit._ncallbacks(), set(sys.modules) | {"atexit"}
    step()
    on_threads(int(count), step)
    time.sleep(0.01)
    assert set(sys.modules) == before[1]
    print(atexit._ncallbacks() - before[0])


def case_exit():
    class Last:
        def __del__(self, launch=launch, arguments=arguments()):  # noqa: B008
            launch(*arguments)

    atexit.register(step)
    on_threads(1, step)
    sys.last = Last()


def case_daemons(plugin):
    """They are still launching when the interpreter frees their states.

    Their loop is native. Before 3.14, CPython itself may read the freed state of a thread that is
    entering or leaving a native call (gh-124878).
    """
    routine = ctypes.CDLL(plugin).launch_forever
    started, starting = os.pipe()

    def launch_forever():
        routine(kernel, starting)

    for _ in range(6):
        _thread.start_new_thread(in_context, (lambda: descend(100, launch_forever),))
        os.read(started, 1)


def work_in_child(method):
    """The driver refuses a forked child's calls, but they have stacks too."""
    if method == "spawn":
        start()
    step()
    on_threads(2, step)
    ctypes.CDLL(None).cudafix_dump()


def case_children():
    import multiprocessing

    step()
    on_threads(2, step)
    for method in "fork", "spawn":
        child = multiprocessing.get_context(method).Process(target=work_in_child, args=[method])
        child.start()
        child.join()
        assert child.exitcode == 0
    on_threads(2, step)


if __name__ == "__main__":
    start()
    globals()["case_" + sys.argv[1]](*sys.argv[2:])
