# The ring as a flight recorder: what it survives, and what it says about a call.

load ../../support/helpers

@test "a segfault, an abort and an exec each leave every call in the ring" {
    export ASAN_OPTIONS=handle_segv=0
    for ending in raise=11:died raise=6:died exec=true:exec; do
        rm -rf traces
        bare LD_PRELOAD="$SHIM" "$STEPS" start alloc=4321 "${ending%:*}"
        run "$CUDAFIX" show
        printed "bytesize=4321) = CUDA_SUCCESS" "0 dropped; ${ending#*:}"
    done
}

@test "a recorded call makes no system call, even as the ring wraps" {
    shim CUDAFIX_RING=64K "$STEPS" start calls=1 callback calls-without-system-calls=100000
    exited 42
}

@test "ten million later calls leave the findings, the counts and the first failure" {
    shim "$STEPS" init gl kernels alloc=0 calls=10000000
    traced '"gl-context" in findings' 'summary["functions"]["cuThreadExchangeStreamCaptureMode"]["calls"] == 10**7' \
        'named("cuMemAlloc_v2")' 'named("cuLaunchKernel")[0]["kernel"] == "fill"'
}

@test "a launch has its kernel's name, with grid and block in either form" {
    shim "$STEPS" start launch-ex
    traced '[c["kernel"] for c in named("cuLaunchKernel")] == ["fill", "check", "hold"]' \
        'calls[-1]["kernel"] == "fill"' \
        'list(calls[-1]["args"]["config"].values()) == [1, 2, 3, 4, 5, 6, 7, "0x2"]' \
        'calls[-1]["args"] == calls[-2]["args"]'
}

@test "a handle that comes back for another kernel renames only later launches" {
    shim "$STEPS" start alloc=1M launches=1 rename=fill2 launches=1
    traced '[c["kernel"] for c in named("cuLaunchKernel")[-2:]] == ["fill", "fill2"]'
}

@test "a failing call names the library that made it" {
    shim "$STEPS" start alloc=0 alloc=1M
    traced '[c.get("caller") for c in calls[-2:]] == ["steps", None]'
    shim "$PROGRAMS/import" local "$PLUGINS/pycuda_way.so"
    traced 'named("cuGLCtxCreate_v2")[0]["caller"] == "pycuda_way.so"'
}

@test "times are on the monotonic clock, also in a dead process's ring" {
    now() { "$PYTHON" -c 'import time; print(time.monotonic_ns())'; }
    local before
    before=$(now)
    shim "$STEPS" init sleep-ms=200 init
    traced "$before < calls[0]['t_ns'] < calls[1]['t_ns'] - 199e6 < $(now) - 199e6"
    before=$(now)
    shim "$STEPS" init sleep-ms=200 init raise=9
    "$CUDAFIX" show | awk -v most="$(($(now) - before))" \
        '/cuInit/ { time = $1 } END { exit !(time > 0.19 && time * 1e9 < most) }'
}

@test "a full disk or a read-only folder costs one line" {
    mkdir traces
    unshare -rm true || skip "this user cannot make a mount namespace"
    for options in size=64k ro; do
        # shellcheck disable=SC2016 # for the inner shell
        bare unshare -rm sh -c 'mount -t tmpfs -o "$1" none traces && shift && exec "$@"' - "$options" \
            env LD_PRELOAD="$SHIM" "$STEPS" calls=100000
        exited 0
        said_once cudafix
    done
}

# header_works FLAG...
header_works() {
    ${CC:-cc} "$@" -Wall -Wextra -pedantic -Werror -I"$TESTS/../include" -o marks "$TESTS/e2e/programs/marks.c" \
        ${SANITIZERS:+-fsanitize=$SANITIZERS}
    bare ./marks
    printed "none -1"
    shim ./marks
    printed "$("$CUDAFIX" --version | cut -d' ' -f2) 0"
    said_nothing
    traced 'summary["calls"] == 0'
    "$CUDAFIX" show | grep -qF -- '--- epoch "1" ---'
}

@test "cudafix.h marks, dumps from a signal handler, and does nothing without the shim" {
    header_works -std=c99 -fpie -pie
    header_works -fno-pie -no-pie
    shim CUDAFIX_DUMP=never ./marks
    printed -1
}

@test "cudafix.h works from C++" {
    ${CC:-cc} -x c++ -E /dev/null &>/dev/null || skip "g++ is not installed"
    header_works -x c++ -O2
}
