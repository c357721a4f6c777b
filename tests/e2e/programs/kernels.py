"""Launches kernels that fault or hang, on either driver: kernels.py CASE [ARGUMENT].

A comment names each line that a test expects to be told of.
"""

import os
import sys
import threading
import time
from ctypes import CDLL, Structure, addressof, byref, c_uint, c_uint32, c_uint64, c_void_p

FILL = """(.param .u64 base, .param .u64 count, .param .u64 seed) {
  .reg .u64 %p; .reg .u32 %v; ld.param.u64 %p, [base]; ld.param.u32 %v, [seed];
  st.global.u32 [%p], %v; ret;
}"""
HOLD = """(.param .u64 gate, .param .u64 longest) {
  .reg .u64 %g, %end, %now; .reg .u32 %open; .reg .pred %done;
  ld.param.u64 %g, [gate]; ld.param.u64 %end, [longest];
  mov.u64 %now, %globaltimer; add.u64 %end, %end, %now;
next: ld.volatile.u32 %open, [%g]; setp.ne.u32 %done, %open, 0; @%done ret;
  mov.u64 %now, %globaltimer; setp.lt.u64 %done, %now, %end; @%done bra next; ret;
}"""
ENTRIES = {
    "innocent": ("_Z13innocent_fillPjmm", FILL),
    "guilty": ("_ZN2at6native11guilty_fillIflEEvPjmm", FILL),
    "spin": ("_Z9spin_holdPjm", HOLD),
    "collective": ("_Z28ncclDevKernel_AllReduce_holdPjm", HOLD),
}
PTX = b".version 6.0\n.target sm_50\n.address_size 64\n" + b"".join(
    f".visible .entry {name}{body}\n".encode() for name, body in ENTRIES.values()
)
PER_THREAD, BAD_ADDRESS, NOT_READY = c_void_p(2), 16, 600
MAX_THREADS, STATIC_SHARED, REGISTERS = 0, 1, 4
RANK_SECONDS = 300  # the first of 64 ranks must still be waiting when the last has started

cuda = CDLL("libcuda.so.1")


class Config(Structure):
    _fields_ = [("sizes", c_uint * 7), ("stream", c_void_p), ("rest", c_void_p * 2)]


def must(result):
    if result != 0:
        sys.exit(f"error {result}")


def make(function, *args):
    made = c_void_p()
    must(function(byref(made), *args))
    return made


class Device:
    """Its primary context, with the kernels loaded: loading one lazily waits for the device."""

    def __init__(self, ordinal=0):
        must(cuda.cuInit(0))
        self.context = make(cuda.cuDevicePrimaryCtxRetain, ordinal)
        must(cuda.cuCtxSetCurrent(self.context))
        module = make(cuda.cuModuleLoadData, PTX)
        for key, (name, _) in ENTRIES.items():
            setattr(self, key, make(cuda.cuModuleGetFunction, module, name.encode()))
        self.memory = make(cuda.cuMemAlloc_v2, 4096).value
        self.gate = (c_uint32 * 2).from_address(make(cuda.cuMemAllocHost_v2, 8).value)
        self.gate[0] = 0


def params(*values):
    """The array keeps the values alive."""
    words = (c_uint64 * 3)(*values)
    array = (c_void_p * 3)(*(addressof(words) + 8 * i for i in range(3)))
    array.words = words
    return array


def grid(kernel, stream, *values):
    return kernel, 1, 1, 1, 1, 1, 1, 0, stream, params(*values), None


def bad(stream=None):
    return grid(gpu.guilty, stream, BAD_ADDRESS, 1)


def held(kernel, stream=None, seconds=30.0):
    return grid(kernel, stream, addressof(gpu.gate), int(float(seconds) * 1e9))


def innocents(count=50, stream=None, launch=cuda.cuLaunchKernel):
    for _ in range(count):
        must(launch(*grid(gpu.innocent, stream, gpu.memory, 1)))  # innocent


def new_stream():
    return make(cuda.cuStreamCreate, 1)


def finish():
    must(cuda.cuCtxSynchronize())  # finish


def plain():
    innocents()
    must(cuda.cuLaunchKernel(*bad()))  # plain
    innocents()


def per_thread():
    innocents(launch=cuda.cuLaunchKernel_ptsz)
    must(cuda.cuLaunchKernel_ptsz(*bad()))  # per_thread
    innocents(stream=PER_THREAD)


def extended():
    config = Config((1, 1, 1, 1, 1, 1, 0), new_stream())
    innocents(stream=c_void_p(config.stream))
    must(cuda.cuLaunchKernelEx(byref(config), gpu.guilty, params(BAD_ADDRESS, 1), None))  # extended
    innocents(stream=c_void_p(config.stream))


def cooperative():
    innocents()
    must(cuda.cuLaunchCooperativeKernel(*bad()[:-1]))  # cooperative
    innocents()


def waiting():
    """The second stream's launches only wait, as do those of a blocking stream for the null one."""
    waiter, blocking, event = (
        new_stream(),
        make(cuda.cuStreamCreate, 0),
        make(cuda.cuEventCreate, 2),
    )
    innocents(1, waiter)
    innocents(1, blocking)
    finish()
    must(cuda.cuLaunchKernel(*bad()))  # waiting
    must(cuda.cuEventRecord(event, None))
    must(cuda.cuStreamWaitEvent(waiter, event, 0))
    innocents(stream=waiter)
    innocents(stream=blocking)


def reused_stream():
    for _ in range(20):
        stream = new_stream()
        innocents(3, stream)
        must(cuda.cuStreamSynchronize(stream))
        must(cuda.cuStreamDestroy_v2(stream))
    stream = new_stream()
    must(cuda.cuLaunchKernel(*bad(stream)))  # reused_stream
    must(cuda.cuStreamDestroy_v2(stream))


def after_reset():
    global gpu
    for _ in range(3):
        innocents()
        must(cuda.cuDevicePrimaryCtxReset_v2(0))
        gpu = Device()
    must(cuda.cuLaunchKernel(*bad()))  # after_reset
    innocents()


def capture(stream, body):
    must(cuda.cuStreamBeginCapture_v2(stream, 0))
    body()
    graph = c_void_p()
    must(cuda.cuStreamEndCapture(stream, byref(graph)))
    executable = make(cuda.cuGraphInstantiateWithFlags, graph, c_uint64(0))
    must(cuda.cuGraphDestroy(graph))
    return executable


def graph():
    def body():
        innocents(stream=stream)
        must(cuda.cuLaunchKernel(*bad(stream)))  # graph
        innocents(stream=stream)

    stream = new_stream()
    faulty, sound = capture(stream, body), capture(stream, lambda: innocents(stream=stream))
    for _ in range(3):
        must(cuda.cuGraphLaunch(sound, stream))
    must(cuda.cuGraphLaunch(faulty, stream))  # replay
    must(cuda.cuGraphLaunch(sound, stream))


def graph_destroyed():
    stream = new_stream()
    executable = capture(stream, lambda: must(cuda.cuLaunchKernel(*bad(stream))))
    must(cuda.cuGraphLaunch(executable, stream))
    must(cuda.cuGraphExecDestroy(executable))


def captured_only():
    """A kernel that is captured and never replayed has not run."""
    stream = new_stream()
    capture(stream, lambda: innocents(stream=stream))
    must(cuda.cuLaunchKernel(*bad()))  # captured_only


def healthy():
    """Prints what kernels have written, in order, through two streams and a graph that forks."""

    def body():
        must(cuda.cuEventRecord(event, stream))
        must(cuda.cuStreamWaitEvent(side, event, 0))
        must(cuda.cuLaunchKernel(*grid(gpu.innocent, side, gpu.memory, 1, 7)))
        must(cuda.cuEventRecord(event, side))
        must(cuda.cuStreamWaitEvent(stream, event, 0))
        must(cuda.cuLaunchKernel(*grid(gpu.innocent, stream, gpu.memory + 4, 1, 8)))

    stream, side, event = new_stream(), new_stream(), make(cuda.cuEventCreate, 2)
    executable = capture(stream, body)
    for _ in range(3):
        innocents(stream=stream)
        must(cuda.cuGraphLaunch(executable, stream))
    must(cuda.cuStreamSynchronize(stream))
    words = (c_uint32 * 2)()
    must(cuda.cuMemcpyDtoH_v2(words, c_uint64(gpu.memory), 8))
    print(*words, cuda.cuStreamQuery(None))


def beside_spin():
    """Two streams are running."""
    first, second = new_stream(), new_stream()
    must(cuda.cuLaunchKernel(*held(gpu.spin, first)))  # beside
    while cuda.cuStreamQuery(first) == NOT_READY and time.monotonic() < started + 0.05:
        pass
    must(cuda.cuLaunchKernel(*bad(second)))  # beside_spin
    must(cuda.cuStreamSynchronize(second))


def other_device():
    global gpu
    must(cuda.cuLaunchKernel(*held(gpu.spin)))
    cuda.cuStreamQuery(None)
    gpu = Device(1)
    innocents()
    finish()
    must(cuda.cuLaunchKernel(*bad()))  # other_device


def finished(way):
    """The innocent launches are known to have finished, in that way."""
    first, second, event = new_stream(), new_stream(), make(cuda.cuEventCreate, 2)
    innocents(stream=first)
    must(cuda.cuEventRecord(event, first))
    if way == "stream":
        must(cuda.cuStreamSynchronize(first))
    elif way == "event":
        must(cuda.cuEventSynchronize(event))
    elif way == "query":
        while cuda.cuEventQuery(event) == NOT_READY:
            pass
    elif way == "wait":
        must(cuda.cuStreamWaitEvent(second, event, 0))
        must(cuda.cuStreamSynchronize(second))
    elif way == "other-stream":
        must(cuda.cuStreamSynchronize(second))
    elif way == "same-event":
        must(cuda.cuEventDestroy_v2(event))
        must(cuda.cuEventSynchronize(make(cuda.cuEventCreate, 2)))
    elif way == "other-context":
        must(cuda.cuCtxDestroy_v2(make(cuda.cuCtxCreate_v2, 0, 0)))
        must(cuda.cuCtxSetCurrent(gpu.context))
    elif way == "same-handle":
        must(cuda.cuStreamDestroy_v2(first))
        first = new_stream()
        must(cuda.cuStreamSynchronize(first))
    must(cuda.cuLaunchKernel(*bad(first)))  # finished


def copy():
    must(cuda.cuMemcpyHtoDAsync_v2(c_uint64(gpu.memory), gpu.gate, 4, None))  # copy
    must(cuda.cuLaunchKernel(*bad()))


def many_lines(count):
    source = "must(cuda.cuLaunchKernel(*grid(gpu.innocent, None, gpu.memory, 1)))\n" * int(count)
    exec(compile(source, "many.py", "exec"))
    plain()


def long_queue(count):
    innocents(int(count))
    must(cuda.cuLaunchKernel(*bad()))  # long_queue


def threads():
    """Four threads launch on one stream at once."""

    def work():
        must(cuda.cuCtxSetCurrent(gpu.context))
        innocents(300, stream)

    stream = new_stream()
    workers = [threading.Thread(target=work) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    must(cuda.cuLaunchKernel(*bad(stream)))  # threads


def say_ready():
    open(f"ready{os.environ.get('RANK', '')}", "w").close()


def spin(seconds=30):
    innocents()
    must(cuda.cuLaunchKernel(*held(gpu.spin, seconds=seconds)))  # spin
    innocents()
    say_ready()


def spin_until(*paths):
    """Hangs once for each, until that file exists."""

    def open_gate(path):
        while not os.path.exists(path):
            time.sleep(0.01)
        gpu.gate[0] = 1

    for path in paths:
        gpu.gate[0] = 0
        spin()
        threading.Thread(target=open_gate, args=(path,), daemon=True).start()
        finish()
    open("finished", "w").close()


def spin_in_graph():
    def body():
        innocents(stream=stream)
        must(cuda.cuLaunchKernel(*held(gpu.spin, stream)))  # spin_in_graph

    stream = new_stream()
    must(cuda.cuGraphLaunch(capture(stream, body), stream))
    say_ready()


def poll(seconds=30):
    spin(seconds)
    while cuda.cuStreamQuery(None) == NOT_READY:  # poll
        must(cuda.cuCtxGetDevice(byref(c_uint())))


def poll_after_look(seconds):
    """Another thread queues the work."""
    stream = new_stream()

    def launch():
        must(cuda.cuCtxSetCurrent(gpu.context))
        must(cuda.cuLaunchKernel(*held(gpu.spin, stream)))

    def queue():
        thread = threading.Thread(target=launch)
        thread.start()
        thread.join()

    queue()
    assert cuda.cuStreamQuery(stream) == NOT_READY
    gpu.gate[0] = 1
    must(cuda.cuStreamSynchronize(stream))
    gpu.gate[0] = 0
    time.sleep(float(seconds))
    queue()
    say_ready()
    while cuda.cuStreamQuery(stream) == NOT_READY:
        time.sleep(0.01)


def watch_events(seconds):
    """As a watchdog does, it asks of every event that is left."""
    events = []
    for _ in range(int(float(seconds) / 0.1)):
        must(cuda.cuLaunchKernel(*held(gpu.spin, seconds=0.1)))
        events.append(make(cuda.cuEventCreate, 2))
        must(cuda.cuEventRecord(events[-1], None))
    while events:
        events[:3] = [event for event in events[:3] if cuda.cuEventQuery(event) == NOT_READY]


def idle(seconds):
    """A server that has looked at a stream once, and goes on asking the driver trifles."""
    must(cuda.cuLaunchKernel(*held(gpu.spin, seconds=0.02)))
    cuda.cuStreamQuery(None)
    say_ready()
    while time.monotonic() < started + float(seconds):
        must(cuda.cuMemGetInfo_v2(byref(c_uint64()), byref(c_uint64())))
        time.sleep(0.01)


def slow(seconds):
    """One long wait, in which many short kernels finish."""
    for _ in range(int(float(seconds) / 0.02)):
        must(cuda.cuLaunchKernel(*held(gpu.spin, seconds=0.02)))


def rank(fate, kernel="collective"):
    """Three collectives pass. The fourth waits for a rank whose fate is other than to join it."""
    for _ in range(3):
        must(cuda.cuLaunchKernel(*held(getattr(gpu, kernel), seconds=0)))
    must(cuda.cuCtxSynchronize())  # rank_last
    if fate == "stuck":
        must(cuda.cuLaunchKernel(*held(gpu.spin)))
    if fate == "ahead":
        must(cuda.cuLaunchKernel(*held(gpu.collective, seconds=0)))
        finish()
    if fate in ("join", "stuck"):
        must(cuda.cuLaunchKernel(*held(getattr(gpu, kernel), seconds=RANK_SECONDS)))  # rank
    say_ready()
    if fate in ("sleep", "ahead"):
        time.sleep(RANK_SECONDS)
    elif fate == "die":
        os.kill(os.getpid(), 9)
    elif fate == "spin":
        spin()


def train(steps):
    """As PyTorch does, each launch comes with ten getters."""
    device, flags, active = c_uint(), c_uint(), c_uint()
    launch = grid(gpu.innocent, None, gpu.memory, 1)
    for step in range(int(steps)):
        for _ in range(5):
            cuda.cuCtxGetDevice(byref(device))
            cuda.cuDevicePrimaryCtxGetState(0, byref(flags), byref(active))
        must(cuda.cuLaunchKernel(*launch))  # train
        if step % 500 == 0:
            finish()


def ask_about_kernel(times):
    """As the runtime's cudaFuncGetAttributes does."""
    for _ in range(int(times)):
        make(cuda.cuKernelGetFunction, gpu.innocent)
        for attribute in MAX_THREADS, STATIC_SHARED, REGISTERS:
            must(cuda.cuKernelGetAttribute(byref(c_uint()), attribute, gpu.innocent, 0))


gpu = Device()
started = time.monotonic()
globals()[sys.argv[1]](*sys.argv[2:])
finish()
