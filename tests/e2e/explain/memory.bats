# Who holds a full card, why, and what to do. The card, NVML and the frameworks are simulated.

load ../../support/helpers
load ../../support/kernels
load ../../support/memory

export CUDAFIX_WAIT=0

line() {
    line_of "$1" "$MEMORY_PY"
}

neighbour() {
    in_background "${@:2}" "$STEPS" start "alloc=$1" touch=ready await=x
}

# on_wsl COMMAND...: as shim, in a /dev that has WSL2's node.
on_wsl() {
    unshare -rm true || skip "this user cannot make a mount namespace"
    rm -rf traces
    bare unshare -rm sh -c 'mount -t tmpfs none /dev && touch /dev/null /dev/dxg && exec "$@"' \
        - env LD_PRELOAD="$SHIM" "$@"
}

@test "a leak is named by its line, and the card by line and by library" {
    shim "${MEMORY[@]}" leak
    said "grew steadily from $(line leak) in leak() (PyTorch), as in a leak: 17 allocations" "loss.item()"
    reason_is leak
    report_has "68 GiB $(line leak) in leak() (PyTorch): 17 allocations" "10 GiB $(line weights) in leak() (PyTorch): 1 allocation" \
        "1 GiB $(line workspace) in leak() (cuBLAS)" "520 MiB this process's contexts" "504 MiB free" \
        "By library: PyTorch 78 GiB, cuBLAS 1 GiB." "where memory was first asked for"
}

@test "a slow leak has its age" {
    shim "${MEMORY[@]}" leak 0.042
    reported_json '(holders := evidence["holders"])[1]["age_ns"] > 690e6' \
        '0.2 < holders[0]["age_ns"] / holders[1]["age_ns"] < 0.8' 'evidence["reason"] == "leak"'
}

@test "a native leak gets its source line from the command" {
    shim "$PROGRAMS/leak"
    reason_is leak "What grew was allocated at $(line_of leak "$TESTS/e2e/programs/leak.c") in main()."
}

@test "without stacks there are still the libraries" {
    shim CUDAFIX_STACKS=off "${MEMORY[@]}" leak
    said "78 GiB of it from PyTorch."
}

@test "loading a model is no leak, and neither is a sudden rise" {
    shim "${MEMORY[@]}" load
    reason_is full "torch.autocast"
    shim "${MEMORY[@]}" load_then_ask
    reason_is full
    shim "${MEMORY[@]}" peak
    reason_is peak "from 20 GiB, the need rose at once to 80 GiB"
    shim "${MEMORY[@]}" peak_from_nothing
    reason_is peak "This is a peak: the need rose at once to 90 GiB"
}

@test "fragmentation is advised on only where PyTorch's own cache could hold the request" {
    shim "${MEMORY[@]}" load_then_ask
    said 'If PyTorch'\''s message shows over 520 MiB "reserved but unallocated"' expandable_segments:True
    shim "${MEMORY[@]}" full cupy_backends/runtime.so
    reason_is full "smaller arrays"
    [[ $output != *fragment* ]]
    shim "${MEMORY[@]}" full libggml-cuda.so
    reason_is full "--n-gpu-layers"
}

@test "idle memory in the driver's pool is this process's own, and no neighbour to wait for" {
    shim CUDAFIX_WAIT=100ms CUDAFIX_FIXES=-pool-reclaim "$STEPS" start async=60G free-async alloc=40G exit=1
    reason_is fragmented "The driver's pools keep 60 GiB more, idle."
    [[ $output != *waited* ]]
    shim CUDAFIX_FIXES=-pool-reclaim "$STEPS" start new-pool from-pool=60G free-async alloc=40G exit=1
    reason_is fragmented "keep 60 GiB more"
}

@test "idle memory in the stand-in is shown" {
    shim CUDAFIX_FIXES=pool-always "$STEPS" start pool keep async=3G async=1G free-async raise=9
    report_has "1 GiB of these, idle in the pool fix's cache"
}

@test "a framework that took the card at its start is named, with its setting" {
    shim "${MEMORY[@]}" preallocate jax_plugins/xla_cuda13/xla_cuda_plugin.so
    reason_is preallocated "JAX took 60 GiB" XLA_PYTHON_CLIENT_PREALLOCATE=false
    [[ $output != *"smaller batch"* ]]
    shim "${MEMORY[@]}" preallocate tensorflow/libtensorflow_cc.so.2
    reason_is preallocated "TensorFlow took 60 GiB" TF_FORCE_GPU_ALLOW_GROWTH=true
    shim "${MEMORY[@]}" vllm
    reason_is preallocated "vLLM took 72 GiB" --gpu-memory-utilization
}

@test "it is not blamed once that is set, nor for its own failure" {
    shim XLA_PYTHON_CLIENT_PREALLOCATE=false "${MEMORY[@]}" preallocate jax_plugins/xla_cuda13/xla_cuda_plugin.so
    reason_is peak
    shim "${MEMORY[@]}" jax_alone
    reason_is peak jax.checkpoint
}

@test "a neighbour, whether it computes or draws, and under MIG or in a container" {
    neighbour 40G
    for profile in "" graphics mig host-pids; do
        shim SIM_PROFILE=$profile "$STEPS" start alloc=2G alloc=50G exit=1
        reason_is neighbour "1 other process holds 40.5 GiB."
        reported_json 'evidence["unaccounted"] == 0 and evidence["contexts"] == 520 << 20' \
            "evidence.get('mig', False) == ('$profile' == 'mig')"
    done
    shim SIM_PROFILE=graphics "$STEPS" start alloc=50G exit=1
    report_has "40.5 GiB pid ${background[0]} steps, for graphics"
}

@test "a neighbour that NVML hides, or has no figure for, is unaccounted for" {
    neighbour 40G
    shim SIM_PROFILE=hidden "$STEPS" start alloc=50G exit=1
    reason_is unaccounted "40.5 GiB is unaccounted for." "other containers"
    [[ $output != *"No other process"* ]]
    shim SIM_PROFILE=unsized "$STEPS" start alloc=50G exit=1
    reason_is unaccounted "NVML lists 1 process without a figure." "41 GiB is unaccounted for"
    [[ $stderr != *"holds 0 bytes"* ]]
}

@test "a neighbour that is too small to matter is not the reason" {
    neighbour 4G
    shim "$STEPS" start alloc=70G alloc=30G exit=1
    reason_is peak "1 other process holds 4.5 GiB."
}

@test "every rank on GPU 0, but not with one GPU, and not another job's rank" {
    neighbour 40G RANK=0 SLURM_JOB_ID=7
    shim SIM_PROFILE=two-devices RANK=1 SLURM_JOB_ID=7 "${MEMORY[@]}" full torch/lib/libc10_cuda.so
    reason_is ranks-share-gpu "all of it in 1 other rank of this job" "2 ranks use GPU 0" torch.cuda.set_device
    report_has "pid ${background[0]} steps, rank 0 of this job"
    shim RANK=1 SLURM_JOB_ID=7 "$STEPS" start alloc=50G exit=1
    reason_is neighbour "run fewer of the job's processes"
    shim SIM_PROFILE=two-devices RANK=1 SLURM_JOB_ID=8 "$STEPS" start alloc=50G exit=1
    reason_is neighbour "end the other processes"
}

@test "the process's parent" {
    shim "${MEMORY[@]}" under_parent
    reason_is neighbour "all of it in this process's parent" "have the parent free its memory"
}

@test "the verdict has the failure that ended the program, and the finding keeps its first" {
    neighbour 1G
    shim "$STEPS" start alloc=1000G alloc=77G alloc=3G alloc=2G exit=1
    said "asked for 1000 GiB" "more than the card has" "asked for 3 GiB"
    [[ $stderr != *"asked for 2 GiB"* ]]
    reason_is full "asked for 2 GiB" "1 other process holds 1.5 GiB"
    [[ $output != *"1000 GiB"* ]]
    traced 'findings["device-memory"]["evidence"]["asked"] == 1000 << 30' 'findings["device-memory"]["count"] == 3'
    "$CUDAFIX" report --format markdown --bundle bundle.jsonl >report.md
    run ! grep -iwE "pid[\": ]+${background[0]}" report.md bundle.jsonl
    "$CUDAFIX" report bundle.jsonl | grep -q "asked for 2 GiB"
}

@test "a neighbour that has ended since NVML's reading is not named" {
    neighbour 40G
    LD_PRELOAD="$SHIM" "$STEPS" start alloc=50G touch=failed await=replaced alloc=50G exit=1 &>/dev/null 3>&- &
    local program=$!
    "$STEPS" await=failed
    kill "${background[0]}" && wait "${background[0]}" || true
    neighbour 45G
    touch replaced
    wait "$program" || true
    reason_is unaccounted "46 GiB is unaccounted for"
}

@test "small successes of a dying program are no recovery, and a smaller batch is" {
    shim "$STEPS" start alloc=70G alloc=20G alloc=512 alloc=2M async=20M exit=1
    reason_is peak "out of memory"
    shim "$STEPS" start alloc=70G alloc=20G alloc=2G alloc=2G exit=1
    traced 'findings["device-memory"]["recovered"]'
}

@test "an allocation that is only captured is not held, and one beside the capture is" {
    shim "${MEMORY[@]}" captured
    reason_is peak "has allocated 71 GiB"
}

@test "a quick run of allocations is no leak beside a larger request or neighbour" {
    shim "${MEMORY[@]}" small_then_large
    reason_is peak
    neighbour 50G
    shim "${MEMORY[@]}" layers
    reason_is neighbour "1 other process holds 50.5 GiB."
}

@test "memory on another GPU, managed or only captured is no recovery" {
    for success in elsewhere managed captured; do
        shim SIM_PROFILE=two-devices "${MEMORY[@]}" refused_then "$success"
        reason_is peak "asked for 20 GiB"
    done
}

# between_failures COMMAND...: it runs after NVML's reading, and before the last failure.
between_failures() {
    LD_PRELOAD="$SHIM" "$STEPS" start alloc=80G touch=failed await=changed alloc=50G exit=1 &>/dev/null 3>&- &
    local program=$!
    "$STEPS" await=failed
    "$@"
    touch changed
    wait "$program" || true
}

@test "a reading from before the failure has its age" {
    neighbour 40G
    between_failures true
    reason_is neighbour "1 other process holds 40.5 GiB." "NVML was read" "before this failure"
    report_has "pid ${background[0]} steps, as read"
    shim "$STEPS" start alloc=50G exit=1
    reported_json '"NVML was read" not in text and "reading_age_ns" not in evidence'
}

@test "nobody is blamed, nor a container, once others' use has changed since the reading" {
    neighbour 35G
    between_failures neighbour 10G
    reason_is unaccounted "NVML was read" "out of date" "nvidia-smi"
    reported_json '"container" not in text and "processes" not in evidence'
}

@test "stream-ordered memory is on its stream's GPU, whichever is current" {
    for last in plain ordered; do
        shim CUDAFIX_WAIT=100ms SIM_PROFILE=two-devices "${MEMORY[@]}" other_stream "$last"
        reason_is peak "GPU 1 has" "has allocated 60 GiB"
        [[ $output != *waited* ]]
    done
}

@test "stream-ordered memory is on its stream's GPU when no context is current" {
    for context in primary created; do
        shim SIM_PROFILE=two-devices "${MEMORY[@]}" stream_alone_on_gpu_1 "$context"
        reason_is peak "asked for 30 GiB" "GPU 1 has" "has allocated 60 GiB"
    done
}

@test "a graph's launch is out of its stream's GPU's memory" {
    neighbour 79G
    shim SIM_PROFILE=two-devices "${MEMORY[@]}" graph_alone_on_gpu_1 79
    reported_json '"cuGraphLaunch" in text' 'evidence["device"] == 1' '"held_by_others" not in evidence'
    shim SIM_PROFILE=two-devices "${MEMORY[@]}" graph_alone_on_gpu_1 70
    said "GPU 1 has 9.5 GiB of 80 GiB free" "graph's own allocations"
}

@test "a trace that the program asked for is finished at exit, also where none was due" {
    shim CUDAFIX_DUMP=problem "${MEMORY[@]}" dump_then_free
    traced 'summary["ended"] == "exit"' 'summary["held_bytes"] == 0'
}

@test "under an address limit, the pool that is looked at is the stream's" {
    shim SIM_PROFILE=two-devices CUDAFIX_SPILL=1G "${MEMORY[@]}" limited_alone_on_gpu_1
    exited 0
    found spill
}

@test "idle pool memory is known as such when no context is at hand" {
    shim SIM_PROFILE=two-devices CUDAFIX_FIXES=-pool-reclaim "${MEMORY[@]}" idle_alone_on_gpu_1
    reason_is fragmented "keep 60 GiB more, idle"
}

@test "a failure on a GPU that cannot be read is not given an earlier failure's text" {
    for sizes in "1000 70 20" "70 1000 20"; do
        # shellcheck disable=SC2086 # one word each
        shim SIM_PROFILE=two-devices "${MEMORY[@]}" physical_elsewhere $sizes
        reported_json 'evidence["asked"] == 20 << 30' '"GPU 1, where this process has allocated 70 GiB" in text'
    done
    shim SIM_PROFILE=two-devices "${MEMORY[@]}" physical_elsewhere 70 20 20
    reason_is peak "GPU 1 has" "has allocated 70 GiB"
}

@test "a full GPU is not given as the cause of a later failure on another" {
    shim SIM_PROFILE=two-devices "${MEMORY[@]}" full_then_elsewhere
    reported_json 'evidence["device"] == 1' 'evidence["asked"] == 30 << 30'
}

@test "a stand-in pool's failure is on the pool's GPU, whichever the stream's" {
    shim SIM_PROFILE=two-devices CUDAFIX_FIXES=pool-always "${MEMORY[@]}" pool_of_other_gpu
    reason_is peak "GPU 1 has" "has allocated 70 GiB"
}

@test "a pool's memory is on its own GPU, also where the process has no context" {
    shim SIM_PROFILE=two-devices "${MEMORY[@]}" pool_without_context plain
    reason_is peak "GPU 0 has" "has allocated 60 GiB"
    shim SIM_PROFILE=two-devices "${MEMORY[@]}" pool_without_context pool
    reason_is peak "GPU 1 has" "has allocated 70 GiB"
}

@test "memory from a pool on the host, or a managed one with no location, is not the card's" {
    local case
    for case in host_pool managed_pool; do
        shim SIM_PROFILE=two-devices,host-pools "${MEMORY[@]}" $case
        exited 0
        traced 'summary["peak_bytes"] == 2 << 20'
    done
}

@test "a host pool's failures are not blamed on the card, nor spilled (injected)" {
    local inject
    for inject in cuMem{PoolCreate:error=801,AllocFromPoolAsync:error={801,2}}; do
        shim SIM_PROFILE=two-devices,host-pools CUDAFIX_FIXES=-pool \
            CUDAFIX_SPILL=1G CUDAFIX_INJECT="$inject" "${MEMORY[@]}" host_pool
        traced "summary['functions']['${inject%%:*}']['errors'] == 1" \
            'not {"no-pools", "device-memory", "spill"} & set(findings)'
    done
}

@test "the default pool's idle memory still counts once another pool is the current one" {
    shim CUDAFIX_FIXES=-pool-reclaim "${MEMORY[@]}" replaced_pool
    reason_is fragmented "keep 60 GiB more"
}

@test "what the driver holds for the process beyond its allocations is no peak" {
    shim CUDAFIX_WAIT=100ms "${MEMORY[@]}" graph_allocates
    reason_is driver-held "The driver holds 60.5 GiB more for this process" "cuDeviceGraphMemTrim"
    [[ $output != *CUDAFIX_WAIT=10m* ]]
}

@test "memory whose free was refused keeps its line and its age" {
    # With pinpoint a free takes the general path.
    for pinpoint in off on; do
        shim CUDAFIX_PINPOINT=$pinpoint "${MEMORY[@]}" refused_free
        reason_is peak "all of it from $(line 'not freed') in refused_free()"
        reported_json 'evidence["holders"][0]["age_ns"] >= 3e8'
    done
}

@test "a library at a closed library's address has its own name" {
    shim "${MEMORY[@]}" reopened
    [[ $output ]] || fail "the address was not used again"
    report_has "By library: libb.so 70 GiB, liba.so $output GiB"
}

@test "memory that has stopped growing is no leak" {
    shim "${MEMORY[@]}" sliding_window
    reason_is peak "from 60 GiB, the need rose at once to 85 GiB"
}

@test "a steady leak is the reason when another line's request fails" {
    shim "${MEMORY[@]}" leak_then_ask
    reason_is leak "grew steadily from $(line kept) in leak_then_ask()"
}

@test "too little free at the start is a fact, and no finding" {
    neighbour 12G
    shim "${MEMORY[@]}" vllm_gives_up
    said_nothing
    reported_json 'it["verdict"]["kind"] == "unexplained" and not it["findings"]' \
        '"had 67 GiB of 80 GiB free. 1 other process holds 12.5 GiB" in text' \
        '"only its own output can tell" in text and "--gpu-memory-utilization" in text'
    report_has "at the start:" "12.5 GiB pid ${background[0]} steps"
    shim "$STEPS" start reading alloc=50G exit=1
    reported_json '"first asked" not in text'
    shim "$STEPS" start reading
    traced 'not header["problem"]'
}

@test "holders, peaks and marks survive the ring's wrapping and SIGKILL" {
    shim CUDAFIX_RING=64K "${MEMORY[@]}" killed
    exited 137
    reported_json "process['holders'][0]['place'] == '$(line "before the flood") in killed()'" \
        'process["holders"][0]["bytes"] == 9 << 30' '8 < len(samples := process["memory"]["samples"]) <= 257' \
        'samples == sorted(samples) and max(s[2] for s in samples) == 29 << 30' \
        '(marks := process["memory"]["marks"])[0]["label"] == "before the flood"' \
        '32 <= len(marks) <= 64 and int(marks[-1]["label"].split()[1]) > 19000'
}

@test "one line is one holder by whatever path, and lines past the table are still counted" {
    shim "${MEMORY[@]}" two_paths
    report_has "2 GiB $(line layer) in layer() (PyTorch): 2 allocations"
    shim "${MEMORY[@]}" many_lines
    report_has "other places: 540 allocations"
    traced 'summary["held_bytes"] == 3000 << 20'
}

@test "pinned memory has its total, and on WSL2 its cap" {
    local steps=(CUDAFIX_INJECT=cuMemAllocHost:error=2:when=3 "$STEPS" init retain pin=3M pin=4M pin=1M)
    shim "${steps[@]}"
    said "has pinned 7 MiB" "more memory"
    on_wsl "${steps[@]}"
    said "has pinned 7 MiB" "WSL2 caps pinned memory"
}

@test "reservations that add up, less those that were given back" {
    shim CUDAFIX_INJECT=cuMemAddressReserve:error=2:when=3 "$STEPS" start reserve=4G reserve=8G unreserve=8G reserve=1G
    said "has reserved 4 GiB already, in 1 range."
    [[ -z $SANITIZERS ]] || return 0 # A sanitizer's shadow takes the addresses.
    shim "${MEMORY[@]}" reserve_for_ever
    found address-space
    [[ $stderr =~ "has reserved "[0-9]+" TiB already" ]] || fail "no total"
    shim "$STEPS" limit=64G start reserve=4G reserve=100G
    said "ulimit -v is 64 GiB" "has reserved 4 GiB already, in 1 range."
}

@test "a modest reservation that is refused" {
    export CUDAFIX_INJECT=cuMemAddressReserve:error=2
    on_wsl "${MEMORY[@]}" reserve libggml-cuda.so
    found reservation-refused
    said "refused to reserve 32 GiB" "on WSL2" CUDAFIX_FIXES=hide-vmm GGML_CUDA_NO_VMM
    shim "$STEPS" start reserve=32G
    said "Why is not known." CUDAFIX_FIXES=hide-vmm
}
