"""Makes driver calls that fail, on either driver: errors.py STEP[=ARGUMENT]...

A step that fails ends the program with status 1, unless it is written ?STEP. A comment names each
line that a test expects to be told of.
"""

import os
import struct
import sys
import threading
import time
from ctypes import CDLL, Structure, addressof, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from ctypes import create_string_buffer as buffer
from pathlib import Path

PTX = b""".version 7.0
.target sm_70
.address_size 64
.visible .entry fill(.param .u64 base, .param .u64 count, .param .u64 seed) { ret; }
"""
MAX_DYNAMIC_SHARED, FABRIC, NO_TIMING, INTERPROCESS = 8, 8, 2, 4
REGISTERS = 4

cuda = CDLL("libcuda.so.1")
made = {}


class Handle(Structure):
    _fields_ = [("bytes", c_uint64 * 8)]


class Refused(Exception):
    pass


def must(result):
    if result != 0:
        raise Refused(result)


def make(function, *args):
    result = c_void_p()
    must(function(byref(result), *args))
    return result


def init():
    must(cuda.cuInit(0))  # init


def start(ordinal="0"):
    init()
    made["peer"] = made.get("context")
    made["context"] = make(cuda.cuDevicePrimaryCtxRetain, int(ordinal))
    must(cuda.cuCtxSetCurrent(made["context"]))
    made["kernel"] = make(cuda.cuModuleGetFunction, make(cuda.cuModuleLoadData, PTX), b"fill")
    made["memory"] = make(cuda.cuMemAlloc_v2, c_size_t(4096))


def launch(shape="1,1,1,1,1,1,0"):
    words = (c_uint64 * 3)(made["memory"].value, 1, 0)
    params = (c_void_p * 3)(*(addressof(words) + 8 * i for i in range(3)))
    sizes = map(int, shape.split(","))
    must(cuda.cuLaunchKernel(made["kernel"], *sizes, made.get("stream"), params, None))  # launch


def work(count="20"):
    for _ in range(int(count)):
        launch()


def sync():
    must(cuda.cuCtxSynchronize())  # sync


def copy(size="8"):
    must(cuda.cuMemcpyHtoD_v2(made["memory"], bytes(int(size)), c_size_t(int(size))))  # copy


def alloc(size="8"):
    must(cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(int(size))))  # alloc


def free():
    must(cuda.cuMemFree_v2(made["memory"]))  # free


def managed():
    make(cuda.cuMemAllocManaged, c_size_t(4096), 1)


def register():
    must(cuda.cuMemHostRegister_v2(buffer(4096), c_size_t(4096), 0))


def device(ordinal):
    must(cuda.cuDeviceGet(byref(c_int()), int(ordinal)))  # device


def retain(ordinal):
    make(cuda.cuDevicePrimaryCtxRetain, int(ordinal))


def peers(ordinal):
    make(cuda.cuDeviceCanAccessPeer, 0, int(ordinal))


def count():
    make(cuda.cuDeviceGetCount)


def which():
    make(cuda.cuCtxGetDevice)


def pointer(times="1"):
    for _ in range(int(times)):
        result = cuda.cuPointerGetAttribute(byref(c_void_p()), 2, c_void_p(4096))
    must(result)


def peer():
    must(cuda.cuCtxEnablePeerAccess(made["peer"], 0))


def shared(size):
    must(cuda.cuFuncSetAttribute(made["kernel"], MAX_DYNAMIC_SHARED, int(size)))


def kernel_shared(size):
    must(cuda.cuKernelSetAttribute(MAX_DYNAMIC_SHARED, int(size), made["kernel"], 0))


def create(handle_type=FABRIC, size=2 << 20, location=1):
    properties = (c_int * 8)(1, int(handle_type), location, 0)
    make(cuda.cuMemCreate, c_size_t(size), properties, c_uint64(0))


def create_odd():
    create(0, 6912)


def create_on_host():
    create(1, location=3)


def kernel(name):
    make(cuda.cuModuleGetFunction, make(cuda.cuModuleLoadData, PTX), name.encode())


def release():
    must(cuda.cuDevicePrimaryCtxRelease_v2(0))  # release


def stream():
    made["stream"] = make(cuda.cuStreamCreate, 1)


def current():
    make(cuda.cuCtxGetCurrent)


def multicast():
    make(cuda.cuMulticastCreate, (c_uint64 * 4)(2, 2 << 20))


def fatbin(*entries):
    """Each entry is a kind, a version and an architecture, with no code. PTX is for one GPU."""
    body = b"".join(
        struct.pack("<HHIQQHHI8xQ16x", kind, 0x101, 64, 0, 0, minor, major, arch, (kind == 1) << 20)
        for kind, major, minor, arch in entries
    )
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def cubin(abi, flags):
    start = b"\x7fELF" + bytes([2, 1, 1, 0x41, abi]).ljust(12, b"\0")
    return start + struct.pack("<HHIQQQIHHHHHH", 2, 190, 1, 0, 0, 4096, flags, 64, 0, 0, 64, 3, 1)


IMAGES = {
    "zeros": b"\x7fELF" + bytes(60),
    "page": b"<html>404</html>",
    "host": b"\x7fELF" + bytes(12) + struct.pack("<HH", 3, 62) + bytes(44),
    "typo": PTX.replace(b"ret;", b"rte;"),
    "newer_gpu": PTX.replace(b"7.0", b"8.7").replace(b"sm_70", b"sm_120"),
    "newer_ptx": PTX.replace(b"7.0", b"99.0"),
    "cubin": cubin(8, 75 << 8 | 4),
    "old_cubin": cubin(7, 52 << 16 | 0x500 | 52),
    "every_gpu": fatbin(*((2, 1, 7, arch) for arch in range(50, 89))),
    "fatbin": fatbin((2, 1, 7, 70), (2, 1, 7, 75), (2, 1, 7, 75), (1, 8, 7, 120)),
}


def load(name):
    image = IMAGES[name] if name in IMAGES else Path(name).read_bytes()
    must(cuda.cuModuleLoadData(byref(c_void_p()), image))  # load


def load_other_ways(name):
    cuda.cuModuleLoadDataEx(byref(c_void_p()), IMAGES[name], 0, None, None)
    must(cuda.cuModuleLoadFatBinary(byref(c_void_p()), IMAGES[name]))


def save(name):
    Path(name).write_bytes(IMAGES[name])


def load_file(path):
    make(cuda.cuModuleLoad, path.encode())


def load_lazily(kernel_name):
    """As the CUDA runtime does."""
    image = buffer(IMAGES["fatbin"])
    wrapper = buffer(struct.pack("<IIQQ", 0x466243B1, 1, addressof(image), 0))
    library = make(cuda.cuLibraryLoadData, wrapper, None, None, 0, None, None, 0)
    result = cuda.cuLibraryGetKernel(byref(c_void_p()), library, c_char_p(kernel_name.encode()))
    cuda.cuLibraryUnload(library)
    must(result)


def begin(mode="0"):
    stream()
    must(cuda.cuStreamBeginCapture_v2(made["stream"], int(mode)))


def wait():
    must(cuda.cuStreamSynchronize(made["stream"]))  # wait


def join():
    """Another stream joins the capture, and is asked about."""
    joined, event = make(cuda.cuStreamCreate, 1), make(cuda.cuEventCreate, NO_TIMING)
    must(cuda.cuEventRecord(event, made["stream"]))
    must(cuda.cuStreamWaitEvent(joined, event, 0))
    must(cuda.cuStreamQuery(joined))


def library_kernel():
    library = make(cuda.cuLibraryLoadData, PTX, None, None, 0, None, None, 0)
    return make(cuda.cuLibraryGetKernel, library, b"fill")


def registers():
    must(cuda.cuKernelGetAttribute(byref(c_int()), REGISTERS, library_kernel(), 0))


def function():
    make(cuda.cuKernelGetFunction, library_kernel())


def end():
    must(cuda.cuStreamEndCapture(made["stream"], byref(c_void_p())))  # end


def export(path):
    handle = Handle()
    must(cuda.cuIpcGetMemHandle(byref(handle), made["memory"]))  # export
    Path(path).write_bytes(handle)


def export_event(path):
    handle = Handle()
    made["event"] = make(cuda.cuEventCreate, INTERPROCESS | NO_TIMING)
    must(cuda.cuIpcGetEventHandle(byref(handle), made["event"]))
    Path(path).write_bytes(handle)


def open_memory(path):
    handle = Handle.from_buffer_copy(Path(path).read_bytes())
    made["opened"] = make(cuda.cuIpcOpenMemHandle_v2, handle, 1)


def close_memory():
    must(cuda.cuIpcCloseMemHandle(made["opened"]))


def open_event(path):
    make(cuda.cuIpcOpenEventHandle, Handle.from_buffer_copy(Path(path).read_bytes()))


def new_context():
    make(cuda.cuCtxCreate_v2, 0, 0)


def linger():
    Path("ready").touch()
    time.sleep(60)


def elsewhere(step):
    def run_in_thread():
        must(cuda.cuCtxSetCurrent(made["context"]))
        run(step)

    thread = threading.Thread(target=run_in_thread)
    thread.start()
    thread.join()


def fork(is_ignored=False):
    """The child goes on, and the parent ends as it does, unless it ignores that."""
    if os.fork() != 0:
        status = os.waitstatus_to_exitcode(os.wait()[1])
        sys.exit(0 if is_ignored else status)


def sleep(seconds):
    time.sleep(float(seconds))


def terminate():
    os.kill(os.getpid(), 15)


def swap():
    made["stream"], made["other"] = made.get("other"), made["stream"]


def fail():
    sys.exit("for a reason of its own")


def run(step):
    name, *arguments = step.lstrip("?").split("=", 1)
    try:
        globals()[name](*arguments)
    except Refused as error:
        print(name, error, flush=True)
        if not step.startswith("?"):
            sys.exit(1)


for word in sys.argv[1:]:
    run(word)
