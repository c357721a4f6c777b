# The repairs against the real driver. Only what says so is injected.

load ../support/helpers

@test "a program that starts while another is about to release the whole card" {
    in_background "$STEPS" start fill-card=16M touch=ready await=go sleep-ms=700
    bare "$STEPS" init retain
    printed "retain 2"
    shim "$STEPS" init touch=go retain kernels alloc=1G compute
    printed "retain 0 kernels 0 alloc 0 compute 0"
    traced 'findings["wait"]["outcome"] == "repaired"'
}

@test "with no display, cuGLCtxCreate gives a context that runs a kernel" {
    unset DISPLAY
    bare "$PROGRAMS/import" local "$PLUGINS/pycuda_way.so"
    said "cuGLCtxCreate failed with error 304"
    shim "$PROGRAMS/import" local "$PLUGINS/pycuda_way.so"
    printed "the kernel wrote 1255"
}

@test "Realm's start-up, with 2 injected into cuIpcGetMemHandle" {
    export CUDAFIX_INJECT=cuIpcGetMemHandle:error=2
    shim CUDAFIX_FIXES=none "$PROGRAMS/realm_way"
    said "cuIpcGetMemHandle failed with error 2"
    shim "$PROGRAMS/realm_way"
    printed "and read back 42"
    traced 'findings["ipc"]["outcome"] == "deferred"'
}

@test "the real driver refuses a marked handle" {
    shim CUDAFIX_WAIT=0 CUDAFIX_INJECT=wsl2-ipc "$STEPS" start alloc=1M export save=handle
    bare "$STEPS" start load=handle import
    printed "import 1"
}

@test "with pool-always, a second process reads stream-ordered memory" {
    bare "$STEPS" start async=1M export
    printed "export 1"
    in_background LD_PRELOAD="$SHIM" CUDAFIX_FIXES=pool-always \
        "$STEPS" start async=1M async=1M compute export save=handle touch=ready await=over
    bare "$STEPS" start load=handle import verify touch=over
    printed "import 0 verify 0"
}

@test "a context that ends leaves no stale block" {
    shim CUDAFIX_FIXES=pool-always "$STEPS" init create pool keep async=1M async=1M free-async detach \
        retain kernels async=1M compute free-async reset retain kernels async=1M compute
    [[ $(grep -c '^compute 0' <<<"$output") == 2 ]] || fail "should have computed twice"
    traced 'findings["pool-context-lost"]["count"] == 1'
}

@test "100,000 seeded random operations keep every pattern, under an address limit" {
    run bash -c 'ulimit -v 67108864 && exec "$@"' - env LD_PRELOAD="$SHIM" "$PROGRAMS/stress" 1 100000
    exited 0
    printed "0 wrong words, 0 bytes leaked"
    traced '"pool" in findings'
}
