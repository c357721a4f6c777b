# Loads that AddressSanitizer's own dlopen hook forbids or changes, so they run only without it.

load ../../support/helpers

# every_call_is_caught IMPORT_ARGUMENTS...
every_call_is_caught() {
    shim "$PROGRAMS/import" "$@"
    printed "13000 13000 13000 13000"
    said_nothing
    traced 'len(named("cuDriverGetVersion")) == 4' 'len(named("cuInit")) == 1'
}

@test "a deep-bound library, bound at once or lazily" {
    every_call_is_caught deep "$PLUGINS/linked.so"
    every_call_is_caught deep-lazy "$PLUGINS/linked.so"
}

@test "a deep-bound library with full RELRO and no PLT" {
    every_call_is_caught deep "$PLUGINS/linked-relro.so"
}

@test "a deep-bound library found by the caller's run path or \$ORIGIN" {
    every_call_is_caught deep linked.so
    # shellcheck disable=SC2016 # the loader expands it
    every_call_is_caught deep '$ORIGIN/../plugins/linked.so'
}

@test "dlopen still searches the caller's run path" {
    every_call_is_caught local linked.so
}

@test "a deep-bound load that fails keeps its dlerror" {
    shim "$PROGRAMS/import" deep ./missing.so
    printed "./missing.so: cannot open shared object file:"
}

@test "Taichi's way: deep-bound, libcuda.so, and 801 injected" {
    export CUDAFIX_INJECT=cuMemAllocAsync:error=801
    shim CUDAFIX_FIXES=-pool "$PROGRAMS/import" deep "$PLUGINS/taichi_way.so"
    said "cuMemAllocAsync failed with error 801"
    shim "$PROGRAMS/import" deep "$PLUGINS/taichi_way.so"
    printed "1 + 2 = 3"
}

# bats test_tags=host
@test "a program built with AddressSanitizer still starts" {
    echo 'int main(void) { return 7; }' | "${CC:-cc}" -fsanitize=address -x c -o sanitized -
    shim ./sanitized
    exited 7
}

# bats test_tags=host
@test "the search for a static runtime does not trip a program's AddressSanitizer" {
    "${CC:-cc}" -fsanitize="address${SANITIZERS:+,$SANITIZERS}" -o sanitized -x c - -ldl <<'C'
#include <dlfcn.h>
int main(void) { return ((int (*)(int *))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDriverGetVersion"))(&(int){0}); }
C
    shim SIM_CLAIMS_VERSION=12020 ./sanitized
    exited 0
    traced 'named("cuDriverGetVersion")'
}

# bats test_tags=host
@test "asan: explained without a wait, and silent once the gap is open" {
    echo 'int cuInit(int); int main(void) { return cuInit(0); }' >start.c
    "${CC:-cc}" -fsanitize="address${SANITIZERS:+,$SANITIZERS}" -o sanitized start.c "$BUILD/tests/sim/libcuda.so.1"
    export SIM_PROFILE=low-addresses
    shim ./sanitized
    exited 2
    found asan
    traced '"attempts" not in calls[0]'
    shim ASAN_OPTIONS=protect_shadow_gap=0 ./sanitized
    exited 0
    found
}

# bats test_tags=host
@test "a program without CUDA runs as it would, and leaves nothing" {
    shim CUDAFIX_WAIT=bad "$PYTHON" -c 'import ctypes, subprocess; subprocess.run("echo ok", shell=True)'
    printed ok
    said_nothing
    file_count '*' 0
}

# bats test_tags=host
@test "make demo shows each failure, and then its repair" {
    run "$TESTS/demo.sh" "$BUILD"
    exited 0
    printed "1 + 2 = 3" "and read back 42" "the kernel wrote 1255"
}

@test "before and after a preload that calls dlopen from close, a fork handler and under its lock" {
    for order in "$SHIM $PLUGINS/lazy_wrapper.so" "$PLUGINS/lazy_wrapper.so $SHIM"; do
        for setting in AT_START=1 LATER=1; do
            bare timeout -s KILL 60 env LD_PRELOAD="$order" $setting "$STEPS" start alloc=1M fork
            exited 0
            printed "alloc 0"
        done
    done
}

@test "a shim that is loaded after libc still explains" {
    shim LD_PRELOAD="libc.so.6 $SHIM" "$STEPS" start alloc=1000G
    exited 0
    said "more than the card has"
}

# bats test_tags=host
@test "main starts with errno 0, also when stderr is closed" {
    LD_PRELOAD=$SHIM "$PROGRAMS/guest" returns_errno 2>&-
}
