#!/usr/bin/env bash
# The three failures that cudafix was made for, without and with it: demo.sh BUILD_FOLDER.
set -uo pipefail

BUILD=$(realpath "$1")
# shellcheck source=tests/support/driver.bash
source "$(dirname "$(realpath "$0")")/support/driver.bash"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
ulimit -c 0
unset DISPLAY
export CUDAFIX_DIR=$BUILD/demo
rm -rf "$CUDAFIX_DIR"
programs=$BUILD/tests/e2e/programs
plugins=$BUILD/tests/e2e/plugins
surprises=0

choose_driver "$scratch"
if [[ $DRIVER == real ]]; then
    echo "Using this machine's real driver."
else
    echo "No GPU here: using the simulated driver."
fi

# attempt TITLE fails|works COMMAND...
attempt() {
    local title=$1 expected=$2 outcome=works
    shift 2
    printf '\n  %s\n' "$title"
    "$@" 2>&1 | sed 's/^/    /' || outcome=fails
    echo "    => it $outcome"
    [[ $outcome == "$expected" ]] || surprises=$((surprises + 1))
} 2>/dev/null

# demonstrate TITLE FAULTS FUNCTION COMMAND...: injection needs the shim, so it has no fixes then.
demonstrate() {
    local faults=$2 function=$3
    printf '\n%s\n' "$1"
    shift 3
    if [[ -n $faults ]]; then
        attempt "Without repairs (only the fault is preloaded):" fails \
            "$BUILD/cudafix" run --inject "$faults" --fixes none,libcuda-name --log quiet --dump never "$@"
    else
        attempt "Without cudafix:" fails "$@"
    fi
    attempt "With cudafix:" works "$BUILD/cudafix" run --inject "$faults" --wait 200ms "$@"
    printf '\n  From its trace (cudafix show):\n'
    "$BUILD/cudafix" show | grep -v -e '^#' -e cuGetProcAddress | grep -m1 -B2 -A2 "] $function"
}

demonstrate "1. A program that allocates as Taichi does. Injected: cuMemAllocAsync is unsupported." \
    cuMemAllocAsync:error=801 cuMemAllocAsync "$programs/import" deep "$plugins/taichi_way.so"
demonstrate "2. One that starts as Legate does. Injected: cuIpcGetMemHandle is out of memory." \
    wsl2-ipc cuIpcGetMemHandle "$programs/realm_way"
demonstrate "3. One that makes a GL context as PyCUDA does. Not injected: there is no display." \
    "" cuGLCtxCreate "$programs/import" local "$plugins/pycuda_way.so"

printf '\nThe whole traces: %s show %s\n' "$1/cudafix" "$1/demo"
((surprises == 0)) || echo "Something above did not go as it should." >&2
((surprises == 0))
