#!/usr/bin/env bash
# Says which suites run where: run.sh BUILD_FOLDER simulated|real|dist [SANITIZERS].
# support/runner.bash has the variables that choose among them.
set -uo pipefail

BUILD=$(realpath "$1")
export BUILD CMOCKA_MESSAGE_OUTPUT=TAP
driver=$2
export DRIVER=${driver/dist/simulated}
export SANITIZERS=${3-}
tests=$(dirname "$(realpath "$0")")
scratch=$(mktemp -d)
# shellcheck source=tests/support/driver.bash
source "$tests/support/driver.bash"
# shellcheck source=tests/support/runner.bash
source "$tests/support/runner.bash"
trap 'stop_suites; stop_display; rm -rf "$scratch"' EXIT
ulimit -c 0

# For each mark, the titles that have it. A suite's first comment says why a sanitizer rules it out.
declare -A marks=(
    # Of the end-to-end files, those that run on the real driver too.
    [real]='e2e/(cli/hangs|explain/(causes|faults|ipc_open|mistakes)|fix/(fit|reclaim|sharing|spill)|hook/(exit|threads))'
    [no-asan]='e2e/(fix/libcuda_loader|hook/(exit|loader|threads)|random)|traits'
    [no-sanitizer]='e2e/hook/library'
    # They race threads against each other, or keep every processor busy themselves.
    [needs-processors]='e2e/(hook/(exit|threads)|random|suites/kills)|dist/harmless'
    # On the real driver the rest run alone: they fill the card, or read its free memory or users.
    [shares-card]='e2e/(explain/(faults|ipc_open|mistakes)|hook/(exit|threads))|gpu/(bundle|diff|errors|faults|frameworks|jobs|libcuda)|gl/.*, Mesa.*'
)

# has_mark TITLE MARK
has_mark() {
    [[ $1 =~ ^(${marks[$2]})$ ]]
}

must_run_alone() {
    if [[ $driver == real ]]; then
        ! has_mark "$1" shares-card
    else
        has_mark "$1" needs-processors
    fi
}

# unless_ruled_out TITLE COMMAND...
unless_ruled_out() {
    if { [[ -n $SANITIZERS ]] && has_mark "$1" no-sanitizer; } ||
        { [[ $SANITIZERS == *address* ]] && has_mark "$1" no-asan; }; then
        ! is_chosen "$1" || echo "n/a                $1, with $SANITIZERS"
    else
        suite "$@"
    fi
}

# titles FOLDER EXTENSION: of each such file below tests/FOLDER, as in e2e/hook/exit.
titles() {
    (cd "$tests" && find "$1" -name "*.$2" | sed "s/\.$2\$//" | sort)
}

bats_suite() {
    unless_ruled_out "$1" bats --tap "$tests/$1.bats"
}

# stand_in_suites TITLE SETTING: the stand-in must keep the driver's contract, and promises more.
stand_in_suites() {
    local program
    for program in contract/{pools,release,graphs,contexts,peers} e2e/suites/stand_in; do
        suite "$program, $1" env LD_PRELOAD="$BUILD/libcudafix.so" CUDAFIX_DUMP=never "$2" \
            "$BUILD/tests/$program"
    done
}

# gl_suites TITLE VARIABLE=VALUE...
gl_suites() {
    local program
    for program in buffers images layers ordering state; do
        if [[ -n ${DISPLAY-} ]]; then
            seconds=120 suite "gl/$program, $1" env SIM_PROFILE=mesa CUDAFIX_DUMP=never "${@:2}" \
                "$BUILD/tests/gl/$program"
        else
            skip_suite "gl/$program, $1" "Xvfb, Mesa or the GL headers are not installed"
        fi
    done
}

run_bridge() {
    local way
    for way in {glx,egl}-{compat,core}; do
        gl_suites "Mesa, $way" LD_PRELOAD="$BUILD/libcudafix.so" GL_WAY="$way"
    done
}

run_contract() {
    local title
    for title in $(titles contract c); do
        suite "$title, $driver driver" env SIM_CARD="$scratch/${title##*/}.card" "$BUILD/tests/$title"
    done
    suite "contract/lookup, under the shim" env LD_PRELOAD="$BUILD/libcudafix.so" CUDAFIX_DUMP=never \
        "$BUILD/tests/contract/lookup"
    stand_in_suites "pool-always" CUDAFIX_FIXES=pool-always
    stand_in_suites "801 injected" "CUDAFIX_INJECT=$(printf '%s:error=801,' cuMemAllocAsync \
        cuMemAllocFromPoolAsync cuMemFreeAsync cuDeviceGetDefaultMemPool cuMemPoolCreate \
        cuDeviceGraphMemTrim cuDevice{Get,Set}GraphMemAttribute)"
}

run_without_gpu() {
    local title
    use_simulated_driver
    for title in $(titles unit c); do
        suite "$title" "$BUILD/tests/$title"
    done
    # No sanitizer sees into the scripts.
    for title in $([[ -n $SANITIZERS ]] || titles unit py); do
        suite "$title" "$PYTHON" -B "$tests/$title.py" "$BUILD" "${DEPS:-build/deps}"
    done
    unless_ruled_out traits "$PYTHON" -B "$tests/traits/main.py"
    for title in $(titles e2e bats); do
        bats_suite "$title"
    done
    run_contract
    stand_in_suites "no pools" SIM_PROFILE=no-pools
    run_bridge
    gl_suites "Mesa as GL 3.3" LD_PRELOAD="$BUILD/libcudafix.so" MESA_GL_VERSION_OVERRIDE=3.3COMPAT
    gl_suites "Mesa as GL 2.1" LD_PRELOAD="$BUILD/libcudafix.so" MESA_GL_VERSION_OVERRIDE=2.1 \
        MESA_EXTENSION_MAX_YEAR=2012
    mkdir "$scratch/kills"
    suite e2e/suites/kills env LD_PRELOAD="$BUILD/libcudafix.so" CUDAFIX_DIR="$scratch/kills" CUDAFIX_RING=64K \
        "$BUILD/tests/e2e/suites/kills"
    unless_ruled_out e2e/random "$PYTHON" "$tests/e2e/random/compare.py" "$BUILD"
}

# ThreadSanitizer has its own ideas of address space, signals and fork, so it gets the threaded tests.
run_threaded() {
    local title
    use_simulated_driver
    export TSAN_OPTIONS=halt_on_error=1
    for title in e2e/{cli/parallel,trace/trace,fix/{pool,reclaim,sharing,spill}}; do
        suite "$title, the threaded tests" bats --tap --filter 'threads|thread.s last|seeded random' \
            "$tests/$title.bats"
    done
    stand_in_suites "no pools" SIM_PROFILE=no-pools
}

run_with_gpu() {
    local title
    if ! has_gpu; then
        echo "make test-gpu needs an NVIDIA GPU, and no driver here can start one." >&2
        exit 1
    fi
    run_contract
    for title in $(titles e2e bats) $(titles gpu bats); do
        if [[ $title == gpu/* ]] || has_mark "$title" real; then bats_suite "$title"; fi
    done
    run_bridge
    # Last, since these misuse the driver's own interop, which does not always survive that.
    gl_suites "NVIDIA's GL without the shim" __GLX_VENDOR_LIBRARY_NAME=nvidia
}

# Mesa's own leaks, at exit and in its unloaded drivers, are not ours to find.
printf 'leak:%s\n' window_open _dri.so libGLX_mesa.so >"$scratch/leaks"
export LSAN_OPTIONS=suppressions=$scratch/leaks:print_suppressions=0
start_display "$scratch"
if [[ $driver == real ]]; then
    JOBS=$((JOBS > 8 ? 8 : JOBS))
    run_with_gpu
elif [[ $driver == dist ]]; then
    # shellcheck source=tests/dist/suites.bash
    source "$tests/dist/suites.bash"
    run_dist
elif [[ $SANITIZERS == thread ]]; then
    run_threaded
else
    run_without_gpu
fi
finish_suites
