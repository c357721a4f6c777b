# Real failures that need the toolkit or a framework, replay, and doctor. e2e/causes.bats has the rest.

load ../support/helpers

# compile NVCC_FLAGS...
compile() {
    command -v nvcc >/dev/null || skip "nvcc is not installed"
    nvcc "$@" -o program "$BATS_TEST_DIRNAME/programs/runtime_sum.cu"
}

@test "a stub in the driver's place" {
    compile -arch=native
    ln -s "$(dirname "$(command -v nvcc)")/../lib64/stubs/libcuda.so" libcuda.so.1
    shim CUDAFIX_FIXES=-libcuda-choice LD_LIBRARY_PATH="$PWD" ./program
    failed
    found driver-library
    said "stubs/libcuda.so is a stub"
}

@test "a compat library that is older than the kernel module" {
    local compat=/usr/local/cuda/compat
    bare LD_LIBRARY_PATH=$compat "$STEPS" init
    [[ $output == "init 80"[34] ]] || skip "there is no such library in $compat"
    shim CUDAFIX_FIXES=-libcuda-choice LD_LIBRARY_PATH=$compat "$STEPS" init
    found driver-library
    said "forward-compatibility library" "the kernel module, which is $(nvidia-smi --query-gpu=driver_version --format=csv,noheader | head -n 1)"
}

@test "a binary for another GPU, and its replay on one for this" {
    local other=75
    [[ $(nvidia-smi --query-gpu=compute_cap --format=csv,noheader) != 7.* ]] || other=90
    compile -gencode "arch=compute_$other,code=sm_$other"
    shim ./program
    failed
    found no-kernel-image
    mv traces theirs
    compile -arch=native
    ./program
    run ! "$CUDAFIX" run --replay theirs ./program
    found no-kernel-image
}

@test "AddressSanitizer's shadow gap" {
    compile -arch=native -Xcompiler -fsanitize=address
    shim ./program
    found asan
    shim ASAN_OPTIONS=protect_shadow_gap=0:detect_leaks=0 ./program
    exited 0
}

@test "PyTorch: a full card and a bad index" {
    needs_module torch
    local start='import torch; x = torch.ones(8, device="cuda")'
    bare "$CUDAFIX" run "$PYTHON" -c "$start; torch.empty(1 << 40, device='cuda')"
    [[ ${stderr#*Traceback} == *"verdict: "*"[device-memory]"* ]] || fail "no verdict"
    bare "$CUDAFIX" run "$PYTHON" -c "$start; print(x[torch.tensor([99], device='cuda')])"
    [[ ${stderr#*Traceback} == *"verdict: "*index*"[kernel-fault]"* ]] || fail "no verdict"
}

# PyTorch notices a fork itself, before it calls the driver.
@test "CuPy in a forked child" {
    needs_module cupy
    bare "$CUDAFIX" run "$PYTHON" -c 'import cupy, os; cupy.cuda.runtime.getDeviceCount()
os.wait() if os.fork() else cupy.ones(1)'
    said "[fork-after-init]"
}

@test "PyTorch's failure under ulimit -v replays without the limit, in the same call" {
    needs_module torch
    local program=(env PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync "$PYTHON" -c 'import torch; torch.ones(1, device="cuda")')
    run ! bash -c 'ulimit -v 67108864 && exec "$@"' - "$CUDAFIX" run --fixes none "${program[@]}"
    found address-space
    "$CUDAFIX" report --bundle bundle.jsonl
    rm -r traces
    "${program[@]}"
    run ! "$CUDAFIX" run --replay bundle.jsonl "${program[@]}"
    failures() { "$CUDAFIX" show --failed "$1" | grep -o '] cu[A-Za-z]*.* = CUDA_ERROR_OUT[A-Z_]*' | sed 's/(.*)//'; }
    [[ -n $(failures traces) && $(failures traces) == "$(failures bundle.jsonl)" ]]
}

@test "asking NVML leaves one descriptor at most, and no thread" {
    local steps=("$STEPS" start fill-card=1G alloc=2G alloc=2G entries=/proc/self/fd entries=/proc/self/task)
    bare "${steps[@]}"
    local expected=("${lines[@]}")
    shim "${steps[@]}"
    said "No other process uses the card"
    ((${lines[4]#* } <= ${expected[4]#* } + 1 && ${lines[5]#* } == ${expected[5]#* }))
}

@test "doctor finds a healthy GPU usable" {
    bare "$CUDAFIX" doctor --format json
    exited 0
    holds '[p["status"] for p in it["probes"]] == ["works"] * 8 + ["repaired"]'
}
