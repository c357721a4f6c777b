# Real frameworks on a real GPU. A test's runs are independent, so they go side by side.

load ../support/helpers

SCRIPTS=$BATS_TEST_DIRNAME/programs
POOL_CALLS=$(printf '%s:error=801,' cuMemAllocAsync cuMemAllocFromPoolAsync cuMemFreeAsync \
    cuDeviceGetDefaultMemPool cuDeviceGetMemPool cuDeviceSetMemPool cuMemPoolCreate)

compile() {
    command -v nvcc >/dev/null || skip "nvcc is not installed"
    nvcc -arch=native "$@" -o runtime_sum "$SCRIPTS/runtime_sum.cu"
}

# start NAME [VARIABLE=VALUE...] COMMAND...: with the shim unless NAME starts with bare, and under
# ulimit -v 64 GiB if it ends with limited.
start() {
    local name=$1 preload=$SHIM
    [[ $name != bare* ]] || preload=
    (
        [[ $name != *limited ]] || ulimit -v 67108864
        timeout 200 env LD_PRELOAD="$preload" CUDAFIX_DIR="$PWD/$name" "${@:2}" \
            >"$name.out" 2>"$name.err" && echo 0 || echo $?
    ) >"$name.status" 3>&- &
    background+=($!)
}

# look_at NAME: once all have ended, makes it the run that the checks are about.
look_at() {
    wait "${background[@]}"
    status=$(<"$1.status") output=$(<"$1.out") stderr=$(tail -n 30 "$1.err")
    CUDAFIX_DIR=$PWD/$1
}

gives_the_bare_result() {
    look_at bare
    exited 0
    look_at "$1"
    exited 0
    [[ -n $output && $output == "$(<bare.out)" ]] || fail "without the shim: $(<bare.out)"
    traced 'summary["unknown_entry_points"] == 0' 'summary["ended"] == "exit"' "${@:2}"
}

is_unchanged() {
    start bare "$@"
    start shim "$@"
    gives_the_bare_result shim 'not findings' \
        'any(c["fn"].startswith("cuLaunchKernel") for c in calls)'
    [[ $stderr != *cudafix:* ]]
}

# survives_without_pools VGPU_OUTCOME ADVERTISED_OUTCOME [VARIABLE=VALUE...] COMMAND...
survives_without_pools() {
    local run=("${@:3}")
    start bare "${run[@]}"
    start bare-limited "${run[@]}"
    start limited "${run[@]}"
    start unrepaired CUDAFIX_INJECT="$POOL_CALLS" CUDAFIX_FIXES=none "${run[@]}"
    start injected CUDAFIX_INJECT="$POOL_CALLS" "${run[@]}"
    on_a_vgpu "$@"
    look_at bare-limited
    failed
    gives_the_bare_result limited 'list(findings) == ["pool"]' \
        'findings["pool"]["evidence"]["cause"] == "address-space"'
    look_at unrepaired
    failed
    gives_the_bare_result injected 'list(findings) == ["pool"]'
}

# An outcome is "works", or what the failure says.
on_a_vgpu() {
    start vgpu CUDAFIX_INJECT=vgpu "${@:3}"
    start advertised CUDAFIX_INJECT=vgpu CUDAFIX_FIXES=pool-advertise "${@:3}"
    local pair
    for pair in "vgpu $1" "advertised $2"; do
        if [[ ${pair#* } == works ]]; then
            gives_the_bare_result "${pair%% *}"
        else
            look_at "${pair%% *}"
            failed
            said "${pair#* }"
        fi
    done
}

@test "PyTorch trains to the same losses" {
    needs_module torch
    is_unchanged "$PYTHON" "$SCRIPTS/torch_train.py"
}

@test "JAX trains to the same losses" {
    needs_module jax
    is_unchanged "$PYTHON" "$SCRIPTS/jax_train.py"
}

@test "CuPy computes the same sums" {
    needs_module cupy
    is_unchanged "$PYTHON" "$SCRIPTS/cupy_sum.py"
}

@test "Triton computes the same sum" {
    needs_module triton
    is_unchanged "$PYTHON" "$SCRIPTS/triton_add.py"
}

@test "an nvcc program with the static runtime and per-thread streams, also without pools" {
    compile -cudart static --default-stream per-thread
    is_unchanged ./runtime_sum
    printed 9382284476416000
    traced 'len(named("cuLaunchKernel_ptsz")) == 200'
    survives_without_pools works works ./runtime_sum
}

@test "an nvcc program with the shared runtime" {
    compile -cudart shared -Xlinker -rpath="$(dirname "$(command -v nvcc)")/../lib64"
    is_unchanged ./runtime_sum
    traced 'len(named("cuLaunchKernel")) == 200'
}

@test "PyTorch on cudaMallocAsync, with streams and a graph, survives without pools" {
    needs_module torch
    survives_without_pools works works PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync \
        "$PYTHON" "$SCRIPTS/torch_train.py" graph
}

@test "JAX on cuda_async survives without pools, though not without VMM" {
    needs_module jax
    survives_without_pools "VMM is required" "VMM is required" \
        XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async "$PYTHON" "$SCRIPTS/jax_train.py"
}

@test "CuPy on MemoryAsyncPool survives without pools" {
    needs_module cupy
    survives_without_pools "does not support malloc_async" works "$PYTHON" "$SCRIPTS/cupy_sum.py" async
}

@test "NCCL starts with one rank under the vgpu preset" {
    needs_module torch
    start bare "$PYTHON" "$SCRIPTS/nccl_start.py"
    on_a_vgpu works works "$PYTHON" "$SCRIPTS/nccl_start.py"
}

@test "Taichi survives an injected 801" {
    needs_module taichi
    export CUDAFIX_INJECT=cuMemAllocAsync:error=801
    start unrepaired CUDAFIX_FIXES=none "$PYTHON" "$SCRIPTS/taichi_sum.py"
    start shim "$PYTHON" "$SCRIPTS/taichi_sum.py"
    look_at unrepaired
    failed
    said CUDA_ERROR_NOT_SUPPORTED
    look_at shim
    printed correct
    traced 'sum(c.get("fix") == "pool" for c in named("cuMemAllocAsync")) >= 49'
}

# Where the device has VMM, Realm uses that and exports nothing.
@test "Legate survives an injected IPC failure" {
    needs_module legate
    export CUDAFIX_INJECT=wsl2-ipc,cuDeviceGetAttribute:attribute=102:value=0
    start unrepaired CUDAFIX_FIXES=none "$PYTHON" "$SCRIPTS/legate_fill.py"
    start shim "$PYTHON" "$SCRIPTS/legate_fill.py"
    look_at unrepaired
    failed
    traced 'named("cuIpcGetMemHandle")[0]["result"] == "CUDA_ERROR_OUT_OF_MEMORY"'
    look_at shim
    printed "1 7168"
    traced 'findings["ipc"]["outcome"] == "deferred"'
}
