# pool-reclaim and spill, with real frameworks and the whole of a real card.

load ../support/helpers

SCRIPTS=$BATS_TEST_DIRNAME/programs

@test "CuPy gets back what it has freed in stream order" {
    needs_module cupy
    bare "$PYTHON" "$SCRIPTS/cupy_pending_free.py"
    failed
    said "out of memory"
    shim CUDAFIX_FIXES=-pool-reclaim "$PYTHON" "$SCRIPTS/cupy_pending_free.py"
    failed
    shim "$PYTHON" "$SCRIPTS/cupy_pending_free.py"
    printed "done"
    found pool-reclaim
}

# finishes_by_spilling ALLOCATOR_SETTING
finishes_by_spilling() {
    needs_module torch
    local train=(PYTORCH_CUDA_ALLOC_CONF="$1" "$PYTHON" "$SCRIPTS/torch_spill.py")
    shim CUDAFIX_SPILL=8G "${train[@]}" 1.5
    exited 0
    traced '"spill" not in findings'
    local losses=${lines[0]} fitting_ms=${lines[1]} peak
    shim "${train[@]}" 0.9
    failed
    said OutOfMemoryError
    shim CUDAFIX_SPILL=8G "${train[@]}" 0.9
    exited 0
    [[ ${lines[0]} == "$losses" ]] || fail "with room enough: $losses"
    said_once "is in host memory instead"
    peak=$(sed -n '/"id":"spill"/s/.*"peak_bytes":\([0-9]*\).*/\1/p' traces/*.jsonl)
    awk -v a="$fitting_ms" -v b="${lines[1]}" -v name="$1" -v peak="$peak" 'BEGIN {
        printf "# measured: %s: a step takes %d ms, and %d ms with 90%% of the room: %.1f times, with %.1f GiB spilled\n",
            name, a, b, b / a, peak / 2 ^ 30 }' >&3
}

@test "PyTorch finishes with 90% of the room that it needs: the default allocator" {
    finishes_by_spilling backend:native
}

@test "the same with expandable segments" {
    finishes_by_spilling expandable_segments:True
}

@test "the same with cudaMallocAsync" {
    finishes_by_spilling backend:cudaMallocAsync
}
