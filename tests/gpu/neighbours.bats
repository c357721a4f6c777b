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
    bare "$CUDAFIX" run "$PYTHON" -m torch.distributed.run --master-addr 127.0.0.1 --master-port 29501 --nproc-per-node 2 ranks.py
    failed
    said "(rank 1, pid" "[device-memory]"
    grep -q '"rank":0' traces/*.jsonl
}

# CUPY_TESTS is a folder with test_memory, test_memory_hook, test_pinned_memory, test_stream and
# test_graph from tests/cupy_tests/cuda_tests in CuPy's source. They run in turn: some fill the card.
@test "CuPy's own tests end the same, but for one with pool-reclaim and four with pool-always" {
    [[ -d ${CUPY_TESTS-} ]] || skip "CUPY_TESTS names no folder"
    outcomes() {
        env "$@" "$PYTHON" -m pytest -q -p no:cacheprovider --junit-xml=results.xml "$CUPY_TESTS" &>log || true
        "$PYTHON" "$TESTS/support/outcomes.py" results.xml
    }
    outcomes >bare
    echo "# measured: $(awk '{ print $NF }' bare | sort | uniq -c | xargs)" >&3
    (($(grep -c ' passed$' bare) > 150))
    outcomes LD_PRELOAD="$SHIM" CUDAFIX_FIXES=-pool-reclaim | diff bare -
    # One expects out of memory from cuMemAlloc while the pool holds freed memory, which pool-reclaim
    # and the stand-in give back instead.
    outcomes LD_PRELOAD="$SHIM" | diff <(sed '/AsyncPool.test_free_all_blocks_large_chunk /s/passed/failure/' bare) -
    # Three more take for granted that a pool reserves more than it is asked for.
    local differing='free_bytes2|total_bytes2|total_bytes_stream|free_all_blocks_large_chunk'
    outcomes LD_PRELOAD="$SHIM" CUDAFIX_FIXES=pool-always |
        diff <(sed -E "/AsyncPool.test_($differing) /s/passed/failure/" bare) -
}
