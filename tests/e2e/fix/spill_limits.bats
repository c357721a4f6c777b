# The limits that spill keeps to, on a simulated driver and machine.

load ../../support/helpers

FULL=(start fill-card=32M)
export CUDAFIX_SPILL=64G CUDAFIX_FIXES=spill-at-once

# on_machine AVAILABLE_MIB CGROUP_LINES STEP...: of 8000 MiB, with ./cgroups as /sys/fs/cgroup.
on_machine() {
    unshare -rm true || skip "this user cannot make a mount namespace"
    mkdir -p cgroups
    printf 'MemTotal: %d kB\nMemFree: 1 kB\nMemAvailable: %d kB\n' $((8000 << 10)) $(($1 << 10)) >meminfo
    echo "$2" >cgroup
    rm -rf traces
    # shellcheck disable=SC2016 # the inner shell's
    bare unshare -rm sh -ec 'mount --bind meminfo /proc/meminfo; mount --bind cgroups /sys/fs/cgroup
        mount --bind cgroup /proc/$$/cgroup; exec env "$@"' - LD_PRELOAD="$SHIM" "$STEPS" "${FULL[@]}" "${@:3}"
}

# cgroup FOLDER FILE=TEXT...
cgroup() {
    local file
    mkdir -p "cgroups/$1"
    for file in "${@:2}"; do echo "${file#*=}" >"cgroups/$1/${file%%=*}"; done
}

# refused ID REASON [ROOM_MIB]
refused() {
    traced "findings['$1']['evidence']['not_spilled'] == '$2'" \
        "findings['$1']['evidence'].get('spill_room', 0) == ${3-0} << 20"
}

@test "what the host has available, less a margin" {
    on_machine 1000 0::/ alloc=700M alloc=500M
    printed "alloc 2 alloc 0"
    said "the host's available memory leaves room for only 600 MiB more"
    refused spill-limit host 600
}

@test "the tightest limit of a cgroup and those above it, where the page cache is not in the way" {
    cgroup job/step memory.max=max memory.high=max memory.current=1
    cgroup job memory.max=$((2000 << 20)) memory.current=$((1900 << 20)) \
        "memory.stat=$(printf 'anon 5\ninactive_file %d\nactive_file %d' $((500 << 20)) $((400 << 20)))"
    on_machine 7000 0::/job/step alloc=1000M alloc=800M
    printed "alloc 2 alloc 0"
    said "the memory cgroup's limit leaves room"
    refused spill-limit cgroup 900
    cgroup job/step memory.high=$((1000 << 20)) memory.current=$((850 << 20))
    on_machine 7000 0::/job/step alloc=800M
    refused spill-limit cgroup 100
}

@test "a cgroup of version 1 that a container has as its root, even if the driver's memory is not charged" {
    cgroup memory memory.limit_in_bytes=$((2000 << 20)) memory.usage_in_bytes=$((100 << 20))
    on_machine 7000 $'5:cpu:/docker/a\n4:memory:/docker/a\n0::/' physical=1000M physical=1000M
    printed "physical 0 physical 2"
    refused spill-limit cgroup 900
}

@test "another preload's quota, and that of MPS" {
    bare LD_PRELOAD="$SHIM $PLUGINS/quota.so" "$STEPS" start async=79G alloc=1G
    printed "alloc 2"
    refused spill-refused preload
    shim CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0=1G "$STEPS" "${FULL[@]}" alloc=100M
    printed "alloc 2"
    refused spill-refused mps
}

@test "a GPU that is shared through MPS, whose daemon may have set a quota (injected)" {
    shim CUDAFIX_INJECT=cuDeviceGetAttribute:attribute=133:value=1 "$STEPS" "${FULL[@]}" alloc=100M
    printed "alloc 2"
    refused spill-refused mps
}

@test "without a context, the card is not taken to be full" {
    shim CUDAFIX_WAIT=0 "$STEPS" init physical=79G physical=2G
    printed "physical 0 physical 2"
    traced '"spill" not in findings'
    said "no context on that GPU"
}

@test "a refusal on a card that has room, unless it is injected" {
    shim CUDAFIX_WAIT=0 SIM_PROFILE=quota "$STEPS" start alloc=2G
    printed "alloc 2"
    refused unknown-cause not-full
    shim CUDAFIX_WAIT=0 CUDAFIX_INJECT=cuMemAlloc:error=2,cuMemCreate:error=2 "$STEPS" start alloc=1M compute physical=2M
    printed "alloc 0 compute 0 physical 0"
    said "(out of memory, injected)"
}

@test "when the driver will not pin, the program gets its first error" {
    shim CUDAFIX_INJECT=cuMemHostAlloc:error=999 "$STEPS" "${FULL[@]}" alloc=100M
    printed "alloc 2"
    refused spill-refused driver
}

@test "a context, code and managed memory are not spilled" {
    shim CUDAFIX_INJECT=cuMemAllocManaged:error=2 CUDAFIX_WAIT=0 "$STEPS" "${FULL[@]}" create managed=1M
    printed "create 2 managed 2"
    refused spill-refused kind
    shim CUDAFIX_INJECT=cuModuleLoadData:error=2:when=2 "$STEPS" "${FULL[@]}" future-ptx
    said CUDA_MODULE_LOADING=EAGER
}

@test "a NUMA node's handle can be exported, and where nodes are refused the failure is named" {
    export CUDAFIX_SPILL=256M CUDAFIX_FIXES=
    shim "$PROGRAMS/spill" export_segment
    exited 0
    shim SIM_PROFILE=no-numa "$PROGRAMS/spill" expandable
    exited 0
    shim SIM_PROFILE=no-numa "$PROGRAMS/spill" export_segment
    exited 1
    said "cuMemExportToShareableHandle failed" "was spilled to host memory"
}

@test "exported memory still counts after its handle is released" {
    shim CUDAFIX_SPILL=256M "$PROGRAMS/spill" export_and_release
    exited 0
    said "CUDAFIX_SPILL, which counts exported memory until the process ends, leaves"
    refused spill-limit setting
}

@test "on a device without pools, and on the smallest stack" {
    local small=(on-smallest-stack)
    [[ $SANITIZERS != *address* ]] || small=() # Its larger frames do not fit.
    shim SIM_PROFILE=no-pools "$STEPS" "${small[@]}" "${FULL[@]}" async=100M compute free-async \
        alloc=100M compute free-async sync sync
    printed "async 0 compute 0 free-async 0 alloc 0 compute 0 free-async 0"
    found spill pool
}

@test "each of two devices has its own failures, and they share the limit" {
    shim SIM_PROFILE=two-devices CUDAFIX_FIXES= CUDAFIX_SPILL=150M "$STEPS" "${FULL[@]}" alloc=100M \
        retain=1 kernels fill-card=32M alloc=100M alloc=100M compute retain=0 alloc=100M
    printed "alloc 2 retain 0 kernels 0 fill-card 0 alloc 2 alloc 0 compute 0 retain 0 alloc 2"
    said "GPU 1 is full"
    refused spill-limit setting 50
}

@test "waiting for a neighbour comes first" {
    in_background "$STEPS" start alloc=70G touch=ready await=go sleep-ms=1000
    shim CUDAFIX_WAIT=1m "$STEPS" start touch=go async=12G
    found wait
}

@test "a forked child has spilled nothing" {
    shim "$STEPS" "${FULL[@]}" alloc=100M child-goes-on free alloc=100M
    printed "alloc 0 child-goes-on 0 free 3 alloc 3"
}

@test "a size without its unit, and spill-at-once without a size, are refused" {
    bare "$CUDAFIX" run --spill 16 true
    failed
    said "--spill: '16' is not a size of 1M or more"
    bare CUDAFIX_SPILL= "$CUDAFIX" run true
    failed
    said "spill-at-once: it needs a size in CUDAFIX_SPILL"
}

# bats test_tags=host
@test "the line that spilled is named" {
    cat >train.py <<'PYTHON'
from ctypes import CDLL, byref, c_uint64 as word
cu, context = CDLL("libcuda.so.1"), word()
cu.cuInit(0), cu.cuDevicePrimaryCtxRetain(byref(context), 0), cu.cuCtxSetCurrent(context)
def step():
    assert cu.cuMemAlloc_v2(byref(word()), word(79 << 30)) == 0
    assert cu.cuMemAlloc_v2(byref(word()), word(1 << 29)) == 0
step()
PYTHON
    shim "$PYTHON" -S train.py
    exited 0
    said "so 512 MiB for train.py:6 in step() is in host memory"
}
