"""What the headers' types do not say about how to record a call."""

import re

# Input strings worth their room in the ring, by family. Paths are left out: traces get published.
TEXT_PARAMS: dict[str, str] = {
    "cuGetProcAddress": "symbol",
    "cuLibraryGetGlobal": "name",
    "cuLibraryGetKernel": "name",
    "cuModuleGetFunction": "name",
    "cuModuleGetGlobal": "name",
}

# Getters and the calls of a training loop get the fast path compiled into their wrappers.
FREQUENT = re.compile(
    r"cu(Launch(Cooperative)?Kernel(Ex)?|GraphLaunch|Event\w+|Stream(WaitEvent|Query)|Mem(cpy|set)\w*Async"
    r"|Ctx(Set|Push|Pop)Current|(Kernel|Func)[GS]etAttribute|Occupancy\w+|DeviceGet(Count)?)"
)

# Families whose wrappers call something else in place of dispatch.
OWN_PATHS: dict[str, str] = {
    "cuMemAllocAsync": "pool_path_allocate",
    "cuMemFreeAsync": "pool_path_free",
}

# Others that never block, and that programs call too often for a stack to be worth its time.
QUICK = re.compile(r"cu(GetProcAddress|MemFreeAsync|TensorMap\w+)")

# A pointer to a scalar is an output, read on success, unless it may be an empty array. In a
# function that takes a length, that is every plural name, so a new release is safe by default.
LENGTH_PARAM = re.compile(r"count|num[A-Z]\w*|nb[A-Z]\w*|\w+Count")

# Pointers to scalars that the rule above would wrongly read.
NOT_OUTPUTS: frozenset[str] = frozenset(
    {
        # Arrays.
        "data",
        "extra",
        "from",
        "kernelParams",
        "pBorderColor",
        "to",
        # Not always written on success, so that reading would publish stray bytes.
        "dependencies_out",
        "edgeData_out",
        "errorIndex",
        "failIdx",
        "graph_out",
        "hErrorNode_out",
        "id_out",
        "numDependencies_out",
        "phErrorNode",
    }
)

# Integer types that hold an address or a handle.
ADDRESS_TYPES = re.compile(r"CUdeviceptr|CUmemGenericAllocationHandle")

# The structs that decide a call, whose fields are recorded. None has a name or a secret.
STRUCTS = re.compile(
    r"(CUmem(AllocationProp|PoolProps|AccessDesc|Location)|CUmulticastObjectProp"
    r"|CUDA_(MEMCPY[23]D(_PEER|_BATCH_OP)?|ARRAY(3D)?_DESCRIPTOR|MEM_ALLOC_NODE_PARAMS))(_v\d)?"
)

# Such parameters that are read though they are not const, by family.
WRITABLE_INPUTS: dict[str, str] = {
    "cuGraphAddMemAllocNode": "nodeParams",
    "cuMemGetDefaultMemPool": "location",
    "cuMemGetMemPool": "location",
    "cuMemSetMemPool": "location",
    "cuMemcpy3DBatchAsync": "opList",
    "cuMemcpy3DWithAttributesAsync": "op",
}

# Those that are arrays, with the parameter that has their length, where the function has one.
STRUCT_ARRAYS: dict[str, str] = {"desc": "count", "map": "count", "opList": "numOps"}

UNUSED_FIELD = re.compile(r"reserved\d*|pad")

# A launch attribute's value is the member of the union that is spelled as its id, or else this.
ATTRIBUTE_MEMBERS: dict[str, str] = {
    "CLUSTER_DIMENSION": "clusterDim",
    "PREFERRED_CLUSTER_DIMENSION": "preferredClusterDim",
    "PREFERRED_SHARED_MEMORY_CARVEOUT": "sharedMemCarveout",
    "PROGRAMMATIC_STREAM_SERIALIZATION": "programmaticStreamSerializationAllowed",
    "SYNCHRONIZATION_POLICY": "syncPolicy",
}

# Recorded only as a digest, since one may hold a secret.
IPC_HANDLE = re.compile(r"CUipc(Mem|Event)Handle")

# Getters that return at once. Two clock reads would cost several times the call.
UNTIMED = re.compile(
    r"cu(CtxGet(Current|Device|Flags|Id|ApiVersion)|DevicePrimaryCtxGetState|GetError(Name|String)"
    r"|Stream(IsCapturing|GetCaptureInfo|GetCtx|GetDevice|GetId|GetFlags|GetPriority)"
    r"|ThreadExchangeStreamCaptureMode|KernelGetAttribute)"
)
