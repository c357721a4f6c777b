# The stand-in against the driver's pool, with the whole of a real card.

load ../support/helpers

@test "PyTorch's largest workable size is within 2% of that on the driver's pool" {
    needs_module torch
    export PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync
    local theirs ours job
    bare "$PYTHON" "$BATS_TEST_DIRNAME/programs/torch_largest.py"
    exited 0
    read -ra theirs <<<"$output"
    shim CUDAFIX_FIXES=pool-always "$PYTHON" "$BATS_TEST_DIRNAME/programs/torch_largest.py"
    exited 0
    read -ra ours <<<"$output"
    echo "# measured: the driver's pool: ${theirs[*]}; the stand-in: ${ours[*]}" >&3
    for job in 0 1; do
        ((theirs[job] > 0 && ours[job] * 100 >= theirs[job] * 98)) || fail "the driver's: ${theirs[*]}"
    done
}
