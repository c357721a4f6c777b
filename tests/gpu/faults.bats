# Real frameworks' faults and hangs. FAULT_RUNS=10 repeats each pinpointed run, side by side.

load ../support/helpers
load ../support/kernels

SCRIPTS=$BATS_TEST_DIRNAME/programs

# finds KERNEL_PATTERN PLACE COMMAND...: by name with pinpoint, and among the suspects without.
finds() {
    local run runs background=()
    runs=$(seq "${FAULT_RUNS:-1}")
    for run in $runs off; do
        env LD_PRELOAD="$SHIM" CUDAFIX_DIR="$PWD/$run" CUDAFIX_PINPOINT="${run/[0-9]*/on}" "${@:3}" &>"$run.log" 3>&- &
        background+=($!)
    done
    wait "${background[@]}" || true
    for run in $runs; do
        CUDAFIX_DIR=$PWD/$run verdict_has "ed at $2"
        [[ $output =~ \)\ in\ [^\ ]*($1).*(launched|captured)\ at\ $2 ]] || fail "run $run: not $1"
    done
    echo "# $output" >&3
    output=$("$CUDAFIX" report --format json off)
    # Without pinpoint a native program records only its calling library.
    holds "any((s['place'] == '$2' or '.cu:' in '$2') and __import__('re').search('$1', s.get('kernel', ''))
        for s in it['processes'][it['verdict']['process']]['suspects'])"
}

in_python() {
    finds "$2" "$(line_of "$1" "$SCRIPTS/faults.py") in $1()" "$PYTHON" "$SCRIPTS/faults.py" "$1"
}

@test "PyTorch: a bad label" {
    needs_module torch
    in_python label nll_loss_forward
}

@test "PyTorch: a bad embedding index" {
    needs_module torch
    in_python index 'index|gather'
}

@test "PyTorch: the same inside a graph" {
    needs_module torch
    in_python graph 'index|gather'
}

@test "PyTorch: a fault in the backward pass" {
    needs_module torch
    bare "$CUDAFIX" run --pinpoint "$PYTHON" "$SCRIPTS/faults.py" backward
    said "scatter" "no Python frames, in the backward pass" "$(line_of backward "$SCRIPTS/faults.py") in backward()"
}

@test "CuPy: a stray write in a RawKernel" {
    needs_module cupy
    in_python raw_kernel stray_write
}

@test "Triton: a stray write" {
    needs_module triton
    in_python triton_kernel stray_store
}

@test "C++: a stray write" {
    command -v nvcc >/dev/null || skip "nvcc is not installed"
    for level in 0 2; do
        mkdir "O$level" && cd "O$level" || return
        nvcc -arch=native -g "-O$level" -o stray_write "$SCRIPTS/stray_write.cu"
        finds stray_write "$(line_of stray "$SCRIPTS/stray_write.cu") in main()" ./stray_write
    done
}

@test "NCCL: the straggler of two ranks" {
    needs_module torch
    # shellcheck disable=SC2016 # the inner shell's
    bare timeout 120 "$CUDAFIX" run --stall 3s --pinpoint sh -c 'RANK=0 "$@" & RANK=1 "$@"; wait' - \
        "$PYTHON" "$SCRIPTS/nccl_straggler.py"
    exited 0
    said "The straggler is rank 1: rank 0 waits in launch " " of ncclDevKernel_AllReduce" \
        "launched at $(line_of all_reduce "$SCRIPTS/nccl_straggler.py")"
}

@test "the default ring holds 30,000 launches of a PyTorch training loop" {
    needs_module torch
    shim "$PYTHON" "$TESTS/bench/transformer.py" small <<<200
    echo "# measured: $(grep -c '"fn":"cuLaunchKernel' traces/*.jsonl) launches" >&3
    traced 'summary["dropped"] > summary["folded"]' 'sum("kernel" in call for call in calls) >= 30000'
}
