# ipc, gl-context, hints and headroom.

load ../../support/helpers

@test "ipc: Realm's start-up, with 2 injected" {
    export CUDAFIX_INJECT=wsl2-ipc CUDAFIX_WAIT=50ms
    shim CUDAFIX_FIXES=none "$PROGRAMS/realm_way"
    said "cuIpcGetMemHandle failed with error 2"
    shim "$PROGRAMS/realm_way"
    printed "and read back 42"
    said "a block of 76 GiB, with 3.5 GiB of 80 GiB free" \
        "cudafix:   Reserving less device memory is known to help: try CUDAFIX_HEADROOM=50%" \
        "Turn off: CUDAFIX_FIXES=-ipc"
    traced 'list(findings) == ["ipc"]' 'findings["ipc"]["outcome"] == "deferred"' \
        'named("cuIpcGetMemHandle")[0]["attempts"] > 1'
}

@test "ipc: a retry that works gives a real handle, with or without wait" {
    for fixes in wait -wait; do
        shim CUDAFIX_FIXES=$fixes CUDAFIX_INJECT=cuIpcGetMemHandle:error=2:when=1 \
            "$STEPS" start alloc=1M export import
        printed "export 0 import 201"
    done
}

@test "ipc: only the first of many exports waits" {
    shim CUDAFIX_WAIT=1s CUDAFIX_INJECT=wsl2-ipc "$STEPS" start alloc=1M export export export
    traced '[c["attempts"] > 2 for c in calls[-3:]] == [True, False, False]'
}

@test "ipc: a marked handle never opens, and a peer with the shim says why" {
    shim CUDAFIX_WAIT=0 CUDAFIX_INJECT=wsl2-ipc "$STEPS" start alloc=1M export save=handle
    bare "$STEPS" start load=handle import
    printed "import 1"
    shim "$STEPS" start load=handle import
    printed "import 1"
    said "this is a marked handle" CUDA_ERROR_OUT_OF_MEMORY
}

@test "ipc: other errors pass through, explained" {
    shim CUDAFIX_INJECT=cuIpcGetMemHandle:error=801 "$STEPS" start alloc=1M export
    printed "export 801"
    said "CUDAFIX_FIXES=ipc-unsupported"
    shim "$STEPS" start managed=1M export
    printed "export 1"
    traced 'findings["ipc-memory-kind"]["evidence"]["origin"] == "cuMemAllocManaged"'
    shim "$STEPS" start alloc=1M free export
    said "in no device allocation"
}

@test "ipc-unsupported defers 801" {
    shim CUDAFIX_FIXES=ipc-unsupported CUDAFIX_INJECT=cuIpcGetMemHandle:error=801 \
        "$STEPS" start alloc=1M export import
    printed "export 0 import 1"
    traced 'findings["ipc-unsupported"]["outcome"] == "deferred"'
}

@test "gl-context: PyCUDA's way with no display, with Mesa, and on driver 418" {
    for world in SIM_PROFILE= SIM_PROFILE=mesa "LD_LIBRARY_PATH=$BUILD/tests/sim-418"; do
        bare "$world" "$PROGRAMS/import" lazy "$PLUGINS/pycuda_way.so"
        said "cuGLCtxCreate failed"
        shim "$world" "$PROGRAMS/import" lazy "$PLUGINS/pycuda_way.so"
        printed "the kernel wrote 1255"
        said_once "Turn off: CUDAFIX_FIXES=-gl-context"
    done
}

@test "gl-context: both versions, four injected codes, and the context is current" {
    for code in 304 999 801 219; do
        shim SIM_PROFILE=nvidia-gl CUDAFIX_INJECT=cuGLCtxCreate:error=$code \
            "$STEPS" init gl current gl-v1 current
        printed "gl 0 current 1 gl-v1 0 current 1"
    done
}

@test "gl-context: other errors and working GL are left alone" {
    shim "$STEPS" init gl=5
    printed "gl 101"
    said_nothing
    shim SIM_PROFILE=nvidia-gl "$STEPS" init gl
    said_nothing
}

@test "gl-context: when the fallback fails too, both codes are reported" {
    shim CUDAFIX_INJECT=cuCtxCreate:error=999 "$STEPS" init gl current
    printed "gl 304 current 0"
    said "error 304" "error 999"
    traced 'findings["gl-context"]["evidence"] == {"error": 304, "fallback_error": 999}'
}

@test "hints are skipped where the device has none, and misuse stays an error" {
    export SIM_PROFILE=no-hints
    bare "$STEPS" start managed=1M prefetch advise
    printed "prefetch 101 advise 101"
    shim "$STEPS" start managed=1M prefetch advise prefetch=5 alloc=1M prefetch
    printed "prefetch 0 advise 0 prefetch 101 alloc 0 prefetch 101"
    said_once "Turn off: CUDAFIX_FIXES=-hints"
}

@test "headroom works before a context exists, and whatever the fixes" {
    shim CUDAFIX_FIXES=none CUDAFIX_HEADROOM=25% "$STEPS" init total-mib retain free-mib
    printed "total-mib 61440" "free-mib 60920"
    shim CUDAFIX_HEADROOM=100G "$STEPS" init total-mib
    printed "total-mib 0"
    shim CUDAFIX_HEADROOM=50% "$PROGRAMS/realm_way"
    printed "started with 38911 MiB,"
}
