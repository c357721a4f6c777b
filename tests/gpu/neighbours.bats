# Other tools beside the shim, and other projects' tests under it.

load ../support/helpers

SCRIPTS=$BATS_TEST_DIRNAME/programs

@test "torch.profiler sees the same kernels, and the trace has them too" {
    needs_module torch
    local program=("$PYTHON" -c 'import torch
x = torch.ones(999, device="cuda")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
    print([(x * i).sum().item() for i in range(5)])
print(sorted((event.key, event.count) for event in profile.key_averages() if "kernel" in event.key))')
    bare "${program[@]}"
    local expected=$output
    [[ $expected == *reduce_kernel* ]]
    shim "${program[@]}"
    [[ $output == "$expected" ]] || fail "without the shim: $expected"
    traced 'not findings' 'sum("reduce_kernel" in c.get("kernel", "") for c in calls) == 5'
}

@test "compute-sanitizer passes a clean program, and finds a bad write" {
    command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not installed"
    shim compute-sanitizer "$STEPS" start async=1M compute free-async
    printed "compute 0" "ERROR SUMMARY: 0 errors"
    traced 'named("cuLaunchKernel")'
    shim compute-sanitizer "$STEPS" start fault sync
    [[ $output == *"Invalid __"*"write of size 4"* ]]
    found kernel-fault
}

@test "torchrun: each trace has its rank, and the verdict names the one that failed" {
    needs_module torch
    cat >ranks.py <<'PYTHON'
import torch, torch.distributed as group
group.init_process_group("gloo")
x = torch.ones(4, device="cuda")
group.all_reduce(x)
torch.empty(1 << 40 if group.get_rank() == 1 else 1, device="cuda")
group.barrier()
PYTHON
    bare "$CUDAFIX" run "$PYTHON" -m torch.distributed.run --master-addr 127.0.0.1 --nproc-per-node 2 ranks.py
    failed
    said "(rank 1, pid" "[device-memory]"
    grep -q '"rank":0' traces/*.jsonl
}

# OWN_TESTS may name pytest's arguments for another suite.
@test "Numba's tests of its driver layer end the same without the shim, with it, and with pool-always" {
    needs_module numba_cuda
    needs_module filecheck
    local way
    for way in bare shim pool-always; do
        # shellcheck disable=SC2086 # arguments
        LD_PRELOAD=$([[ $way == bare ]] || echo "$SHIM") CUDAFIX_FIXES=$([[ $way != pool* ]] || echo "$way") \
            timeout 120 "$PYTHON" -m pytest -q -p no:cacheprovider --junit-xml="$way.xml" \
            ${OWN_TESTS:---pyargs numba.cuda.tests.cudadrv} &>"$way.log" 3>&- &
        background+=($!)
    done
    wait
    for way in bare shim pool-always; do "$PYTHON" "$TESTS/support/outcomes.py" "$way.xml" >"$way"; done
    echo "# $(awk '{ print $NF }' bare | sort | uniq -c | xargs)" >&3
    (($(grep -c ' passed$' bare) > 50)) || fail "$(tail -n 20 bare.log)"
    output=$(diff bare shim; diff bare pool-always) || true
    [[ -z $output ]] || fail "$(grep -h '^FAILED\|^E  ' shim.log pool-always.log | head -n 40)"
}
